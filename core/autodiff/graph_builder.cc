#include "core/autodiff/graph_builder.h"

#include <optional>

#include "core/autodiff/custom_gradients.h"
#include "core/graph/build.h"

namespace tenon::autodiff {
namespace {

class GraphValue final : public Value::Impl {
 public:
  explicit GraphValue(const Output& output) : output_(output) {}

  const Output& output() const { return output_; }
  const TensorFacts& facts() const {
    if (!facts_) facts_ = output_.node->graph->FactsOf(output_);
    return *facts_;
  }

  DType dtype() const override { return output_.dtype(); }
  const Shape& shape() const override { return facts().shape; }
  const Tensor* constant() const override { return facts().value ? &facts().value : nullptr; }

 private:
  Output output_;
  mutable std::optional<TensorFacts> facts_;
};

const GraphValue& ImplOf(const Value& value) {
  value.builder();  // Throws if it is empty.
  return static_cast<const GraphValue&>(*value.impl());
}

}  // namespace

Value GraphBuilder::Wrap(const Output& output) {
  return {*this, std::make_shared<GraphValue>(output)};
}

Values GraphBuilder::WrapOutputs(Node* node) {
  Values values;
  for (int i = 0; i < node->num_outputs(); ++i) values.push_back(Wrap({node, i}));
  return values;
}

const Output& GraphBuilder::OutputOf(const Value& value) { return ImplOf(value).output(); }

const TensorFacts& GraphBuilder::FactsOf(const Value& value) { return ImplOf(value).facts(); }

Node* GraphBuilder::AddNode(std::string_view op, std::span<const Value> inputs, Attrs attrs) {
  NodeSpec spec = {.op = std::string(op), .name = "", .attrs = std::move(attrs)};
  for (const Value& input : inputs) spec.inputs.push_back(Use(input));
  const std::string_view base = IsValidNodeName(op) ? op : "Call";
  spec.name = graph_.UniqueName(scope_.empty() ? std::string(base) : StrCat(scope_, "/", base));
  return BuildNode(graph_, std::move(spec));
}

Value GraphBuilder::AddArgument(std::string_view name, DType dtype, const TensorFacts& facts) {
  Node* node = graph_.AddNode(
      graph_.UniqueName(name),
      MakeTypedOp(graph_.ops().Get("Placeholder"), {{"dtype", dtype}, {"shape", facts.shape}}));
  node->hints = {{facts.shape, facts.handle}};
  return Wrap({node, 0});
}

Node* GraphBuilder::AddCall(const std::shared_ptr<const Function>& function,
                            std::span<const Value> inputs) {
  graph_.AddFunctionWithCallees(function);
  const auto call = function->MakeCall();
  return AddNode(function->is_stateful() ? "StatefulPartitionedCall" : "PartitionedCall", inputs,
                 {{"f", FunctionName{function->name(), {}}},
                  {"Tin", DTypesOf(call->inputs)},
                  {"Tout", DTypesOf(call->outputs)}});
}

Values GraphBuilder::Apply(std::string_view op, std::span<const Value> inputs, Attrs attrs) {
  return WrapOutputs(AddNode(op, inputs, std::move(attrs)));
}

Value GraphBuilder::Constant(Tensor value) {
  const DType dtype = value.dtype();
  return Wrap({AddNode("Const", {}, {{"dtype", dtype}, {"value", std::move(value)}}), 0});
}

Value GraphBuilder::DynamicShape(const Value& x, DType dtype) {
  return Apply("Shape", {&x, 1}, {{"out_type", dtype}}).front();
}

VariableType GraphBuilder::TypeOfVariable(const Value& handle) {
  const std::vector<HandleType>& held = FactsOf(handle).handle;
  return held.empty() ? VariableType() : VariableType{held[0].dtype, held[0].shape};
}

Output SourceOf(Output output) {
  while (output.node->op->name == "Identity" && !output.node->op->attrs.Has(kGradientNameAttr)) {
    const Output& input = output.node->inputs[0];
    if (input.node->op->outputs[input.index].is_ref) break;
    output = input;
  }
  return output;
}

std::vector<DType> DTypesOf(std::span<const Port> ports) {
  std::vector<DType> dtypes;
  for (const Port& port : ports) dtypes.push_back(port.dtype);
  return dtypes;
}

}  // namespace tenon::autodiff
