#include "core/graph/bind.h"

#include "core/graph/op_def.h"
#include "core/graph/widen.h"

namespace tenon {

Kernel Binder::Bind(const TypedOp& op, const BindContext::Node& node,
                    std::span<const Tensor* const> inputs) {
  if (op.def == nullptr) Fail(Code::kUnimplemented, "Tenon does not implement the op ", op.name);
  const OpSpec& spec = op.def->spec;
  const size_t num_outputs = op.outputs.size();
  if (facts_.size() < num_outputs) facts_.resize(num_outputs);
  for (size_t i = 0; i < num_outputs; ++i) facts_[i].shape = Shape::UnknownRank();
  ShapeContext context(op, inputs, std::span(facts_).first(num_outputs));
  if (spec.shape != nullptr) spec.shape(context);

  bool has_nothing_to_do = spec.effect == Effect::kPure && num_outputs > 0;
  output_shapes_.resize(num_outputs);
  for (size_t i = 0; i < num_outputs; ++i) {
    output_shapes_[i] = op.outputs[i].is_ref ? Shape::UnknownRank() : facts_[i].shape;
    if (output_shapes_[i].num_elements() != 0) has_nothing_to_do = false;
  }
  if (op.def->Has(kViewOfInput)) {
    if (op.outputs[0].is_ref) output_shapes_[0] = inputs[0]->shape();
    Require(output_shapes_[0].num_elements() == inputs[0]->size(), "cannot view ", *inputs[0],
            " as ", output_shapes_[0]);
    return {};
  }
  if (has_nothing_to_do) return {};
  if (spec.cpu == nullptr) Fail(Code::kUnimplemented, op.name, " runs only inside a session");
  if (NeedsWidening(op)) return BindWidened(op, node, inputs, output_shapes_);
  return spec.cpu(BindContext(op, node, inputs, output_shapes_));
}

std::vector<Tensor> Evaluate(const TypedOp& op, const BindContext::Node& node,
                             std::span<const Tensor* const> inputs) {
  Binder binder;
  const Kernel kernel = binder.Bind(op, node, inputs);
  const std::span<const Shape> shapes = binder.output_shapes();
  std::vector<Tensor> results;
  if (op.def->Has(kViewOfInput)) {
    results.push_back(inputs[0]->Reshaped(shapes[0]));
    return results;
  }

  std::vector<Slot> slots(inputs.size() + shapes.size());
  std::vector<Step::Input> step_inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    slots[i].tensor.SetLayout(inputs[i]->dtype(), inputs[i]->shape());
    slots[i].tensor.AliasData(*inputs[i]);
    step_inputs.push_back({&slots[i], false});
  }
  Memory scratch;
  Step step(op, step_inputs.data(), slots.data() + inputs.size(), scratch, nullptr);
  for (int i = 0; i < shapes.size(); ++i) {
    if (shapes[i].is_fully_known()) step.Allocate(i, shapes[i]);
  }
  if (kernel) kernel.Run(step);
  for (int i = 0; i < shapes.size(); ++i) {
    if (!step.output(i)) Fail(Code::kInternal, op.name, " did not produce output ", i);
    results.push_back(std::move(step.output(i)));
  }
  return results;
}

}  // namespace tenon
