// cuBLASLt and cuDNN, whose symbols are resolved at run time.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>

#include "core/device/commands.h"

namespace tenon::device::cuda {

// Call it once, before all else. Returns what is missing, or "".
std::string LoadLibraries();

// One stream's handles, workspace and plans. Its device must be current for every call.
class Libraries {
 public:
  explicit Libraries(cudaStream_t stream);
  ~Libraries();

  // Does all the allocating that running the command needs.
  void Prepare(const Command& command);
  // False if neither library takes the command.
  bool Run(const Command& command);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon::device::cuda
