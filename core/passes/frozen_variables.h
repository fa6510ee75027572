#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/graph/variable.h"

namespace tenon {

// A program that read this variable as a constant is right while the version stays the same.
struct FrozenVariable {
  std::shared_ptr<Variable> variable;
  uint64_t version;
};

// Decides which variables one program may read as constants. It is optimistic: a variable is frozen
// when first read, and the program is built again if a write to it turns up later.
class FrozenVariables {
 public:
  explicit FrozenVariables(std::span<const std::shared_ptr<Variable>> excluded);

  // The value behind a constant handle, or an empty tensor if it must be read at run time.
  Tensor Read(const Tensor& handle);
  // `handle` is null if it is not known until run time, and so could be any variable's.
  void NoteWrite(const Tensor* handle);

  // Whether a frozen variable was written. If so, starts afresh without those variables.
  bool RestartIfWritten();
  std::vector<FrozenVariable> List() const;

 private:
  struct Snapshot {
    std::shared_ptr<Variable> variable;
    Variable::Watched watched;
  };

  std::unordered_map<const Object*, Snapshot> frozen_;
  std::unordered_set<const Object*> excluded_;
  bool excludes_all_ = false;
  bool has_conflict_ = false;
};

}  // namespace tenon
