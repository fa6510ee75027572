// cuBLASLt and cuDNN, whose symbols are resolved at run time.
#pragma once

#include <memory>
#include <string>

#include "core/cuda/kernels.h"

namespace tenon::device::cuda {

// Call it once, before all else. Returns what is missing, or "".
std::string LoadLibraries();

// One stream's handles, workspace and plans. Its device must be current for each call.
class Libraries {
 public:
  Libraries(int device, Target target);
  ~Libraries();

  // The device need not be current for this one.
  bool IsReadyFor(const Work& work) const;
  // Does all the allocating that running the work needs.
  void Prepare(const Work& work);
  // Runs it the fastest way, which may be a tiled kernel of ours. False if there is none.
  bool Run(const Command& command);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon::device::cuda
