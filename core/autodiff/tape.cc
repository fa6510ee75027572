#include "core/autodiff/tape.h"

#include <algorithm>

#include "core/base/small_array.h"

namespace tenon::autodiff {
namespace {

bool CarriesGradient(const eager::Handle& tensor) {
  return IsDifferentiable(tensor.tensor.dtype());
}

void Keep(const eager::Handle& tensor, bool keeps_elements, EagerValue& kept) {
  if (keeps_elements) {
    kept.handle = tensor;
  } else {
    kept.handle.tensor.SetLayout(tensor.tensor.dtype(), tensor.tensor.shape());
  }
}

void DifferentiateOp(EagerBuilder& builder, const TypedOp& op,
                     const std::shared_ptr<EagerValue[]>& values,
                     std::span<GradContext::Input> inputs, std::span<GradContext::Output> outputs) {
  if (op.def->gradient == nullptr) FailMissingRule(op.name);
  const EagerValue* next = values.get();
  for (GradContext::Input& input : inputs) input.value = {builder, {values, next++}};
  for (GradContext::Output& output : outputs) output.value = {builder, {values, next++}};
  try {
    ApplyRule(*op.def->gradient, builder, op, inputs, outputs);
  } catch (Error& error) {
    error.AddContext(StrCat("gradient of ", op.name));
    throw;
  }
}

}  // namespace

void Tape::Watch(const eager::Handle& tensor) {
  if (is_spent_ || !CarriesGradient(tensor) || Tracks(tensor)) return;
  slots_.emplace(tensor.id, trace_.AddSlots(1));
  if (tensor.tensor.dtype() == DType::kResource) watched_variables_.push_back(tensor);
}

bool Tape::TracksAny(eager::Inputs tensors) const {
  return std::ranges::any_of(tensors, [&](const eager::Handle* tensor) { return Tracks(*tensor); });
}

int Tape::SlotOf(const eager::Handle& tensor) const {
  const auto found = slots_.find(tensor.id);
  return found == slots_.end() ? Trace::kNoSlot : found->second;
}

bool Tape::FindSlots(eager::Inputs inputs, std::span<int> slots) const {
  if (is_spent_) return false;
  for (size_t i = 0; i < inputs.size(); ++i) slots[i] = SlotOf(*inputs[i]);
  return std::ranges::any_of(slots, [](int slot) { return slot != Trace::kNoSlot; });
}

void Tape::Track(std::span<const eager::Handle> outputs, int first_slot) {
  for (int i = 0; i < outputs.size(); ++i) {
    if (CarriesGradient(outputs[i])) slots_[outputs[i].id] = first_slot + i;
  }
}

void Tape::AddStep(Step step, std::span<const int> inputs, std::span<const eager::Handle> outputs) {
  steps_.push_back(std::move(step));
  try {
    const int first_slot = trace_.AddStep(inputs, static_cast<int>(outputs.size()));
    Track(outputs, first_slot);
  } catch (...) {
    is_spent_ = true;  // Out of memory, and the record has a hole.
    throw;
  }
}

void Tape::RecordOp(const std::shared_ptr<const TypedOp>& op, eager::Inputs inputs,
                    std::span<const eager::Handle> outputs) {
  SmallArray<int> slots(inputs.size());
  if (std::ranges::none_of(outputs, CarriesGradient) || !FindSlots(inputs, slots)) return;
  const GradientRule* rule = op->def->gradient;
  if (rule != nullptr && rule->function == nullptr) {
    // As in TensorFlow, the outputs can still be sources.
    if (op->name != "StopGradient")
      Track(outputs, trace_.AddSlots(static_cast<int>(outputs.size())));
    return;
  }
  Step step = {.op = op};
  if (rule != nullptr) {
    step.values = std::make_shared<EagerValue[]>(inputs.size() + outputs.size());
    EagerValue* next = step.values.get();
    for (size_t i = 0; i < inputs.size(); ++i) {
      Keep(*inputs[i], rule->KeepsInput(op->inputs[i]), *next++);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      Keep(outputs[i], rule->KeepsOutput(op->outputs[i]), *next++);
    }
  }
  AddStep(std::move(step), slots, outputs);
}

void Tape::Record(const std::shared_ptr<const Backprop>& backprop, eager::Inputs inputs,
                  std::span<const eager::Handle> outputs) {
  SmallArray<int> slots(inputs.size());
  if (FindSlots(inputs, slots)) AddStep({.backprop = backprop}, slots, outputs);
}

std::vector<Gradient> Tape::ComputeGradients(EagerBuilder& builder, eager::Inputs targets,
                                             std::vector<Gradient> seeds, eager::Inputs sources) {
  if (is_spent_) {
    Fail(Code::kFailedPrecondition, "a tape that is not persistent gives gradients only once");
  }
  std::vector<Trace::Seed> placed;
  for (size_t i = 0; i < targets.size(); ++i) {
    if (!Tracks(*targets[i])) continue;
    placed.push_back(
        {SlotOf(*targets[i]), SeedFor(builder.Wrap(*targets[i]), std::move(seeds[i]))});
  }
  std::vector<int> source_slots;
  source_slots.reserve(sources.size());
  for (const eager::Handle* source : sources) source_slots.push_back(SlotOf(*source));

  // If the walk fails, the steps that it has not freed go with this list.
  std::vector<Step> spent;
  const bool spends = !is_persistent_;
  if (spends) {
    is_spent_ = true;
    spent.swap(steps_);
    slots_.clear();
  }
  return trace_.WalkBack(
      std::move(placed), source_slots,
      [&](int index, std::span<GradContext::Input> inputs, std::span<GradContext::Output> outputs) {
        if (!spends && is_spent_) Fail(Code::kFailedPrecondition, "the tape was used up meanwhile");
        // A copy, since a persistent tape that is recording adds steps meanwhile.
        const Step step = spends ? std::move(spent[index]) : steps_[index];
        if (step.backprop != nullptr) return (*step.backprop)(builder, inputs, outputs);
        DifferentiateOp(builder, *step.op, step.values, inputs, outputs);
      },
      [&](int /*index*/) {
        if (spends) spent.pop_back();
      });
}

}  // namespace tenon::autodiff
