#include "core/eager/bound_kernel.h"

#include <algorithm>

#include "core/base/fork.h"
#include "core/base/small_array.h"
#include "core/eager/attrs_hash.h"
#include "core/exec/long_step.h"
#include "core/graph/bind.h"
#include "core/graph/op_def.h"
#include "core/graph/widen.h"

namespace tenon::eager {
namespace {

constexpr size_t kMaxKeptBytes = 16 << 10;

// As in TensorFlow, all calls of an op with the same attributes are one node, with one random
// stream and one unnamed resource.
std::string NodeNameOf(const TypedOp& op) {
  if (Resources::IsAnonymous(op.attrs)) {
    const AttrValue* name = op.attrs.Find("debug_name");
    return name != nullptr && !name->String().empty() ? name->String() : op.name;
  }
  const bool is_a_node =
      op.def->Has(kSessionConstant) || op.attrs.Has("seed") || op.attrs.Has("first_n");
  return is_a_node ? StrCat(op.name, "(", HashOf(op.attrs), ")") : op.name;
}

void PassInputs(Step& s) {
  for (int i = 0; i < s.num_outputs(); ++i) s.SetOutput(i, s.input(i));
}

void SwitchKernel(Step& s) {
  const int taken = s.input(1).scalar<bool>() ? 1 : 0;
  s.SetOutput(taken, s.input(0));
  s.SetOutput(1 - taken, Tensor(s.input(0).dtype(), {0}));
}

void MergeKernel(Step& s) {
  s.SetOutput(0, s.input(0));
  s.SetOutput(1, Tensor::Scalar<int32_t>(0));
}

// With no graph around them, the ops that route values see every input as live.
Kernel BindEngineOp(const TypedOp& op, std::span<const Tensor* const> inputs) {
  Require(op.name != "Placeholder", "a placeholder has no value outside a graph");
  if (op.def->spec.shape != nullptr) {
    std::vector<TensorFacts> outputs(op.outputs.size());
    ShapeContext context(op, inputs, outputs);
    op.def->spec.shape(context);
  }
  if (op.name == "Switch") return SwitchKernel;
  if (op.name == "Merge") return MergeKernel;
  return PassInputs;
}

}  // namespace

BoundKernel::BoundKernel(std::shared_ptr<const TypedOp> op, KernelState& state, Inputs inputs)
    : op_(std::move(op)),
      state_(state),
      node_name_(NodeNameOf(*op_)),
      is_view_(op_->def->Has(kViewOfInput)),
      slots_(op_->inputs.size() + op_->outputs.size()),
      output_shapes_(op_->outputs.size(), Shape::UnknownRank()) {
  const SmallArray<const Tensor*> tensors(inputs.size());
  const bool keeps_wide_copies = NeedsWidening(*op_);
  step_inputs_.reserve(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Tensor& input = *(tensors[i] = &inputs[i]->tensor);
    slots_[i].tensor.SetLayout(input.dtype(), input.shape());
    step_inputs_.push_back({&slots_[i], false});
    // A small op allocates its first scratch memory itself, which shows whether it needs any.
    if (input.bytes() > kMaxKeptBytes) needs_scratch_ = true;
    const bool by_value = op_->inputs[i].by_value;
    if ((by_value || keeps_wide_copies) && input.bytes() > kMaxKeptBytes) is_worth_keeping_ = false;
    // A copy, since TFE_TensorHandleResolve lets the caller change the original.
    if (by_value && is_worth_keeping_) value_inputs_.emplace_back(i, input.Clone());
  }
  if (op_->def->Has(kEngineOp)) {
    kernel_ = BindEngineOp(*op_, tensors);
    return;
  }
  if (op_->def->spec.effect == Effect::kOther && node_name_.ends_with(')')) {
    state.NoteStatefulOp(node_name_);
  }
  Binder binder;
  kernel_ = binder.Bind(*op_, {node_name_, state.resources()}, tensors);
  runs_in_fork_window_ = RunsInForkWindow(*op_, tensors, binder.output_shapes());
  for (size_t i = 0; i < output_shapes_.size(); ++i) {
    const Shape& shape = binder.output_shapes()[i];
    if (shape.is_fully_known()) output_shapes_[i] = shape;
    if (keeps_wide_copies && shape.num_elements() > int64_t{kMaxKeptBytes}) {
      is_worth_keeping_ = false;
    }
  }
}

bool BoundKernel::Serves(Inputs inputs) const {
  if (inputs.size() != step_inputs_.size()) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& bound = slots_[i].tensor;
    const Tensor& input = inputs[i]->tensor;
    if (bound.dtype() != input.dtype() || bound.shape() != input.shape()) return false;
  }
  return std::ranges::all_of(value_inputs_, [&](const auto& bound) {
    return Identical(bound.second, inputs[bound.first]->tensor);
  });
}

void BoundKernel::Run(Inputs inputs, std::span<Handle> outputs) {
  if (is_view_) {
    outputs[0].tensor.SetLayout(inputs[0]->tensor.dtype(), output_shapes_[0]);
    outputs[0].tensor.AliasData(inputs[0]->tensor);
  } else {
    RunKernel(inputs, outputs);
  }
  for (Handle& output : outputs) output.id = NewHandleId();
}

void BoundKernel::RunKernel(Inputs inputs, std::span<Handle> outputs) {
  for (size_t i = 0; i < inputs.size(); ++i) slots_[i].tensor.AliasData(inputs[i]->tensor);
  Slot* const results = slots_.data() + inputs.size();
  Memory scratch;
  Step step(*op_, step_inputs_.data(), results, scratch, nullptr);
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (output_shapes_[i].has_rank()) step.Allocate(i, output_shapes_[i]);
  }
  if (kernel_) {
    if (needs_scratch_) scratch = state_.TakeScratch();
    if (runs_in_fork_window_) [[unlikely]] {
      const ForkWindow window;
      kernel_.Run(step);
    } else {
      kernel_.Run(step);
    }
    needs_scratch_ = scratch.size() > 0;
    if (needs_scratch_) state_.ReturnScratch(std::move(scratch));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    Tensor& result = results[i].tensor;
    if (!result) Fail(Code::kInternal, "the kernel did not produce output ", i);
    outputs[i].tensor.SetLayout(result.dtype(), result.shape());
    outputs[i].tensor.MoveDataFrom(result);
  }
  for (size_t i = 0; i < inputs.size(); ++i) slots_[i].tensor.DropData();
}

}  // namespace tenon::eager
