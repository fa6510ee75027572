// The reverse walk, which graphs, function bodies and tapes share.
#pragma once

#include <span>
#include <vector>

#include "core/base/function_ref.h"
#include "core/ops/gradient.h"

namespace tenon::autodiff {

// Which tensors were computed from which, in order. Tensors are numbered, and known as slots.
class Trace {
 public:
  // For an input that carries no gradient.
  static constexpr int kNoSlot = -1;

  struct Seed {
    int slot;
    Gradient gradient;
  };

  // Sets the inputs' gradients. It is given the outputs' gradients and which inputs need one.
  using StepRule = FunctionRef<void(int step, std::span<GradContext::Input> inputs,
                                    std::span<GradContext::Output> outputs)>;

  // For tensors that no step computes. Returns the first of the new slots.
  int AddSlots(int count);
  // Returns the first of its outputs' slots. Steps are numbered from 0.
  int AddStep(std::span<const int> inputs, int num_outputs);

  // The gradient of each source, which may be kNoSlot. `rule` sees only the steps that lie between
  // a source and a seed, and may add more. `passed` is then told of each step, needed or not.
  std::vector<Gradient> WalkBack(std::vector<Seed> seeds, std::span<const int> sources,
                                 StepRule rule, FunctionRef<void(int step)> passed) const;

 private:
  struct Step {
    int first_input;  // In `inputs_`.
    int num_inputs;
    int first_output;
    int num_outputs;
  };

  std::vector<Step> steps_;
  std::vector<int> inputs_;
  int num_slots_ = 0;
};

// Runs a rule on inputs and outputs whose values are set, hiding the values that it does not keep.
void ApplyRule(const GradientRule& rule, Builder& builder, const TypedOp& op,
               std::span<GradContext::Input> inputs, std::span<GradContext::Output> outputs);

// Throws NOT_FOUND.
[[noreturn]] void FailMissingRule(std::string_view op);

// The weight that a caller gives a target, checked and broadcast to its shape; ones if it is none.
Gradient SeedFor(const Value& target, Gradient given);

// A growing table declares no rows. Unknown for any other resource that is not a variable.
VariableType TypeOfVariable(const Tensor& handle);
// The dtype and static shape of a tensor's gradient.
VariableType GradientTypeOf(const Value& x);
// The run-time shape of a tensor's gradient.
Value GradientShapeOf(const Value& x, DType dtype);

}  // namespace tenon::autodiff
