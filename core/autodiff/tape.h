#pragma once

#include <functional>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/autodiff/eager_builder.h"
#include "core/autodiff/trace.h"

namespace tenon::autodiff {

// Sets the gradients of one recorded step's inputs. The values in both lists are empty.
using Backprop = std::function<void(EagerBuilder& builder, std::span<GradContext::Input> inputs,
                                    std::span<GradContext::Output> outputs)>;

// What was computed from watched tensors. tape_stack.h feeds it. For one thread at a time.
class Tape {
 public:
  Tape(std::shared_ptr<eager::Context> context, bool is_persistent, bool watches_accessed_variables)
      : context_(std::move(context)),
        is_persistent_(is_persistent),
        watches_accessed_variables_(watches_accessed_variables) {}

  eager::Context& context() const { return *context_; }
  bool is_persistent() const { return is_persistent_; }
  void set_persistent(bool is_persistent) { is_persistent_ = is_persistent; }
  bool watches_accessed_variables() const { return watches_accessed_variables_; }

  void Watch(const eager::Handle& tensor);
  const std::vector<eager::Handle>& watched_variables() const { return watched_variables_; }
  // Whether the tensor is watched, or was computed from one that is.
  bool Tracks(const eager::Handle& tensor) const { return slots_.contains(tensor.id); }
  bool TracksAny(eager::Inputs tensors) const;

  // These do nothing unless an input is tracked. An output's latest record is the one that counts.
  void RecordOp(const std::shared_ptr<const TypedOp>& op, eager::Inputs inputs,
                std::span<const eager::Handle> outputs);
  void Record(const std::shared_ptr<const Backprop>& backprop, eager::Inputs inputs,
              std::span<const eager::Handle> outputs);

  // One gradient, or none, for each source. A seed that is none stands for ones. Unless the tape is
  // persistent this frees what it kept, and a second call throws FAILED_PRECONDITION.
  std::vector<Gradient> ComputeGradients(EagerBuilder& builder, eager::Inputs targets,
                                         std::vector<Gradient> seeds, eager::Inputs sources);

 private:
  // An op with its inputs and then its outputs, or else a Backprop.
  struct Step {
    std::shared_ptr<const TypedOp> op = {};
    std::shared_ptr<EagerValue[]> values = {};
    std::shared_ptr<const Backprop> backprop = {};
  };

  int SlotOf(const eager::Handle& tensor) const;
  // False if no input is tracked.
  bool FindSlots(eager::Inputs inputs, std::span<int> slots) const;
  void Track(std::span<const eager::Handle> outputs, int first_slot);
  void AddStep(Step step, std::span<const int> inputs, std::span<const eager::Handle> outputs);

  const std::shared_ptr<eager::Context> context_;
  bool is_persistent_;
  const bool watches_accessed_variables_;
  bool is_spent_ = false;
  Trace trace_;
  std::vector<Step> steps_;
  std::unordered_map<uint64_t, int> slots_;  // By handle id.
  std::vector<eager::Handle> watched_variables_;
};

}  // namespace tenon::autodiff
