#include "core/autodiff/trace.h"

#include <algorithm>

#include "core/base/small_array.h"
#include "core/device/residence.h"
#include "core/embedding/variable.h"
#include "core/graph/variable.h"

namespace tenon::autodiff {
namespace {

// Dense terms are summed once there are this many, so that a tape does not hold them all.
constexpr size_t kMaxPendingTerms = 8;

struct Slot {
  void Add(Gradient gradient) {
    if (!gradient) return;
    if (!first) {
      first = std::move(gradient);
      return;
    }
    more.push_back(std::move(gradient));
    if (more.size() == kMaxPendingTerms && std::ranges::none_of(more, &Gradient::is_sparse)) Sum();
  }

  Gradient& Sum() {
    if (more.empty()) return first;
    more.insert(more.begin(), std::move(first));
    first = Accumulate(more);
    more.clear();
    return first;
  }

  bool is_source = false;
  bool depends_on_source = false;
  Gradient first;
  std::vector<Gradient> more;
};

}  // namespace

int Trace::AddSlots(int count) {
  num_slots_ += count;
  return num_slots_ - count;
}

int Trace::AddStep(std::span<const int> inputs, int num_outputs) {
  const auto first_input = static_cast<int>(inputs_.size());
  inputs_.insert(inputs_.end(), inputs.begin(), inputs.end());
  steps_.push_back({first_input, static_cast<int>(inputs.size()), num_slots_, num_outputs});
  return AddSlots(num_outputs);
}

std::vector<Gradient> Trace::WalkBack(std::vector<Seed> seeds, std::span<const int> sources,
                                      StepRule rule, FunctionRef<void(int step)> passed) const {
  std::vector<Slot> slots(num_slots_);
  for (const int source : sources) {
    if (source != kNoSlot) slots[source].is_source = slots[source].depends_on_source = true;
  }
  const auto is_needed = [&](int slot) { return slot != kNoSlot && slots[slot].depends_on_source; };
  const auto follows_source = [&](const Step& step) {
    return std::ranges::any_of(std::span(inputs_).subspan(step.first_input, step.num_inputs),
                               is_needed);
  };
  for (const Step& step : steps_) {
    if (!follows_source(step)) continue;
    for (int i = 0; i < step.num_outputs; ++i)
      slots[step.first_output + i].depends_on_source = true;
  }
  for (Seed& seed : seeds) {
    if (is_needed(seed.slot)) slots[seed.slot].Add(std::move(seed.gradient));
  }

  for (int index = static_cast<int>(steps_.size()) - 1; index >= 0; passed(index--)) {
    const Step step = steps_[index];  // A copy, since `rule` may add steps.
    const std::span produced = std::span(slots).subspan(step.first_output, step.num_outputs);
    const auto has_gradient = [](const Slot& slot) { return static_cast<bool>(slot.first); };
    if (std::ranges::none_of(produced, has_gradient) || !follows_source(step)) continue;

    SmallArray<GradContext::Input, 6> inputs(step.num_inputs);
    SmallArray<GradContext::Output, 6> outputs(step.num_outputs);
    for (int i = 0; i < step.num_inputs; ++i) {
      inputs[i].is_needed = is_needed(inputs_[step.first_input + i]);
    }
    for (int i = 0; i < step.num_outputs; ++i) {
      Gradient& sum = produced[i].Sum();
      outputs[i].gradient = produced[i].is_source ? sum : std::move(sum);
    }
    rule(index, inputs, outputs);
    for (int i = 0; i < step.num_inputs; ++i) {
      if (!inputs[i].is_needed) continue;
      slots[inputs_[step.first_input + i]].Add(std::move(inputs[i].gradient));
    }
  }

  std::vector<Gradient> results;
  results.reserve(sources.size());
  for (const int source : sources) {
    results.push_back(source == kNoSlot ? Gradient() : slots[source].Sum());
  }
  return results;
}

void ApplyRule(const GradientRule& rule, Builder& builder, const TypedOp& op,
               std::span<GradContext::Input> inputs, std::span<GradContext::Output> outputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!rule.KeepsInput(op.inputs[i])) inputs[i].value = inputs[i].value.ShapeOnly();
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!rule.KeepsOutput(op.outputs[i])) outputs[i].value = outputs[i].value.ShapeOnly();
  }
  GradContext context(builder, op, inputs, outputs);
  rule.function(context);
}

void FailMissingRule(std::string_view op) {
  Fail(Code::kNotFound, "no gradient is defined for the op ", op);
}

Gradient SeedFor(const Value& target, Gradient given) {
  if (!given) return OnesLike(target);
  const VariableType type = GradientTypeOf(target);
  Require(type.dtype == DType::kInvalid || given.values.dtype() == type.dtype, "a target is ",
          type.dtype, ", but the gradient given for it is ", given.values.dtype());
  if (given.is_sparse()) {
    if (!given.dense_shape) given.dense_shape = GradientShapeOf(target, DType::kInt32);
    return given;
  }
  const Shape& shape = given.values.shape();
  if (shape.IsCompatibleWith(type.shape)) return given;
  bool broadcasts = shape.rank() <= type.shape.rank();
  for (int back = -1; broadcasts && back >= -shape.rank(); --back) {
    const Dim dim = shape.dim(back);
    broadcasts = dim == 1 || Shape{dim}.IsCompatibleWith({type.shape.dim(back)});
  }
  Require(broadcasts, "a target has shape ", type.shape, ", but the gradient given for it has ",
          "shape ", shape);
  return Op("BroadcastTo", {given.values, GradientShapeOf(target, DType::kInt32)});
}

VariableType TypeOfVariable(const Tensor& handle) {
  if (handle.dtype() != DType::kResource || handle.size() != 1) return {};
  const Object* object = handle.scalar<ObjectRef>().get();
  if (const auto* table = dynamic_cast<const embedding::EmbeddingVariable*>(object)) {
    return {table->dtype(), Concat({0}, table->row_shape())};
  }
  const auto* variable = dynamic_cast<const Variable*>(object);
  if (variable == nullptr) return {};
  VariableType type = {variable->dtype()};
  if (variable->is_initialized()) {
    const device::VariableAccess direct(device::VariableAccess::kDirect);
    variable->Inspect([&](const Tensor& value) { type = {value.dtype(), value.shape()}; });
  }
  return type;
}

VariableType GradientTypeOf(const Value& x) {
  if (x.dtype() == DType::kResource) return x.builder().TypeOfVariable(x);
  return {x.dtype(), x.shape()};
}

Value GradientShapeOf(const Value& x, DType dtype) {
  return x.dtype() == DType::kResource ? VariableShapeOf(x, dtype) : ShapeOf(x, dtype);
}

}  // namespace tenon::autodiff
