#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/base/function_ref.h"
#include "core/eager/bound_kernel.h"
#include "core/graph/function.h"
#include "core/session/session.h"

namespace tenon::eager {

class Callable;
class Context;

// Gives room for a number of outputs, or throws.
using OutputRoom = FunctionRef<std::span<Handle>(size_t count)>;

// An op or a function with its attributes, ready to run on any inputs. It keeps what it has typed,
// bound and compiled for recent inputs. Safe to use from many threads.
class Operation {
 public:
  // `context` must outlive it. `library` has all the functions that it may call; if `def` is a
  // function's signature, that one too.
  Operation(Context& context, const OpDef& def, Attrs attrs, FunctionLibrary library = {});
  ~Operation();

  const OpDef& def() const { return def_; }
  const Attrs& attrs() const { return attrs_; }
  const FunctionLibrary& library() const { return library_; }

  // Type and length attributes that are missing follow from the inputs. The thread's recorder sees
  // the execution.
  void Execute(Inputs inputs, OutputRoom room, const RunOptions& options = {});

 private:
  // The op for one list of input dtypes.
  struct Typed {
    std::shared_ptr<const TypedOp> op;
    std::shared_ptr<Callable> callable;  // If it calls functions.
  };

  struct Idle {
    uint64_t key;
    std::unique_ptr<BoundKernel> kernel;
  };

  void ExecuteWithDevices(Inputs inputs, OutputRoom room, const RunOptions& options);
  Typed TypeFor(Inputs inputs);
  std::shared_ptr<Callable> MakeCallable(const std::shared_ptr<const TypedOp>& op) const;
  std::unique_ptr<BoundKernel> TakeIdle(uint64_t key, uint64_t generation, Inputs inputs);
  void PutIdle(uint64_t key, uint64_t generation, std::unique_ptr<BoundKernel> kernel);

  Context& context_;
  const OpDef& def_;
  const Attrs attrs_;
  const FunctionLibrary library_;
  std::mutex mutex_;
  std::vector<Typed> typed_;  // The newest last.
  std::vector<Idle> idle_;    // The most recently used last.
  uint64_t generation_ = 0;   // That of the idle kernels.
};

}  // namespace tenon::eager
