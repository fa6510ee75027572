// How gradient tapes see what a thread executes.
#pragma once

#include <memory>
#include <span>

#include "core/eager/handle.h"
#include "core/graph/typed_op.h"

namespace tenon {
struct RunOptions;
}

namespace tenon::eager {

class Callable;
class Context;

class Recorder {
 public:
  virtual ~Recorder() = default;

  // After an op that calls no function has run. `op->def->gradient` is its rule.
  virtual void RecordOp(Context& context, const std::shared_ptr<const TypedOp>& op, Inputs inputs,
                        std::span<const Handle> outputs) = 0;
  // Before a function runs; the inputs' number and dtypes are right. Returns false to let it run
  // unrecorded, or fills `outputs` in its own way (see Callable::Run) and returns true. An eager
  // If, Case, While or PartitionedCall comes here too, as a function of that one node.
  virtual bool RecordCall(const std::shared_ptr<Callable>& callable, Inputs inputs,
                          std::span<Handle> outputs, const RunOptions& options) = 0;
};

// Null, as at first, records nothing.
Recorder* ThreadRecorder();
// Returns the previous one.
Recorder* SetThreadRecorder(Recorder* recorder);

}  // namespace tenon::eager
