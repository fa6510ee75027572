// Graphs, and the edges of their operations.

#include <shared_mutex>

#include "c_api/handles.h"
#include "core/ops/builtin.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

TF_DataType TypeOf(const Port* port) {
  constexpr int kReferenceOffset = 100;
  if (port == nullptr) return Wrap(DType::kInvalid);
  return static_cast<TF_DataType>(Wrap(port->dtype) + (port->is_ref ? kReferenceOffset : 0));
}

Shape ShapeOf(TF_Graph* handle, TF_Output output) {
  const Graph& graph = *NotNull(handle, "the graph")->impl;
  const std::shared_lock lock(graph.mutex());
  graph.CheckOutput(Unwrap(output));
  return graph.ShapeOf(Unwrap(output));
}

int ListLength(TF_Operation* oper, const char* argument, std::vector<OpDef::Arg> OpDef::* args,
               std::vector<Port> TypedOp::* ports) {
  const Node& node = *Unwrap(NotNull(oper, "the operation"));
  const std::vector<OpDef::Arg>& declared = node.graph->ops().Get(node.op->name).*args;
  const std::string_view name = NotNull(argument, "the argument's name");
  const auto found = std::ranges::find(declared, name, &OpDef::Arg::name);
  Require(found != declared.end(), node.op->name, " node '", node.name, "' has no argument '", name,
          "' on that side");
  return static_cast<int>(
      std::ranges::count(*node.op.*ports, found - declared.begin(), &Port::arg));
}

}  // namespace

TF_Graph* TF_NewGraph() {
  return Guard(nullptr, [] { return new TF_Graph{std::make_shared<Graph>(BuiltinOps())}; });
}

void TF_DeleteGraph(TF_Graph* graph) { delete graph; }

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name) {
  const std::shared_lock lock(graph->impl->mutex());
  return name != nullptr ? Wrap(graph->impl->FindNode(name)) : nullptr;
}

TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position) {
  const std::shared_lock lock(graph->impl->mutex());
  if (*position >= static_cast<size_t>(graph->impl->num_nodes())) return nullptr;
  return Wrap(graph->impl->node(static_cast<int>((*position)++)));
}

int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status) {
  return Guard(status, [&] { return ShapeOf(graph, output).rank(); }, -1);
}

void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int num_dims,
                            TF_Status* status) {
  Guard(status, [&] {
    const Shape shape = ShapeOf(graph, output);
    Require(num_dims == shape.rank(), "asked for ", num_dims, " dimensions of ", Unwrap(output),
            ", but its shape is ", shape);
    if (num_dims > 0) std::ranges::copy(shape, NotNull(dims, "the array of dimensions"));
  });
}

const char* TF_OperationName(TF_Operation* oper) { return Unwrap(oper)->name.c_str(); }

const char* TF_OperationOpType(TF_Operation* oper) { return Unwrap(oper)->op->name.c_str(); }

const char* TF_OperationDevice(TF_Operation* oper) { return Unwrap(oper)->device.c_str(); }

int TF_OperationNumInputs(TF_Operation* oper) {
  return static_cast<int>(Unwrap(oper)->inputs.size());
}

int TF_OperationNumOutputs(TF_Operation* oper) { return Unwrap(oper)->num_outputs(); }

TF_DataType TF_OperationInputType(TF_Input input) {
  if (input.oper == nullptr) return TypeOf(nullptr);
  return TypeOf(ItemAt(Unwrap(input.oper)->op->inputs, input.index));
}

TF_DataType TF_OperationOutputType(TF_Output output) {
  if (output.oper == nullptr) return TypeOf(nullptr);
  return TypeOf(ItemAt(Unwrap(output.oper)->op->outputs, output.index));
}

int TF_OperationInputListLength(TF_Operation* oper, const char* argument, TF_Status* status) {
  return Guard(
      status, [&] { return ListLength(oper, argument, &OpDef::inputs, &TypedOp::inputs); }, -1);
}

int TF_OperationOutputListLength(TF_Operation* oper, const char* argument, TF_Status* status) {
  return Guard(
      status, [&] { return ListLength(oper, argument, &OpDef::outputs, &TypedOp::outputs); }, -1);
}

TF_Output TF_OperationInput(TF_Input input) {
  const Output* source =
      input.oper != nullptr ? ItemAt(Unwrap(input.oper)->inputs, input.index) : nullptr;
  return source != nullptr ? Wrap(*source) : TF_Output{nullptr, -1};
}

void TF_OperationAllInputs(TF_Operation* oper, TF_Output* inputs, int max_inputs) {
  WrapOut(Unwrap(oper)->inputs, inputs, max_inputs);
}

int TF_OperationOutputNumConsumers(TF_Output output) {
  return TF_OperationOutputConsumers(output, nullptr, 0);
}

int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int max_consumers) {
  if (output.oper == nullptr) return 0;
  const Node& node = *Unwrap(output.oper);
  const std::shared_lock lock(node.graph->mutex());
  int count = 0;
  for (const Consumer& consumer : node.consumers) {
    if (consumer.node->inputs[consumer.index].index != output.index) continue;
    if (consumers != nullptr && count < max_consumers) consumers[count] = Wrap(consumer);
    ++count;
  }
  return count;
}

int TF_OperationNumControlInputs(TF_Operation* oper) {
  return TF_OperationGetControlInputs(oper, nullptr, 0);
}

int TF_OperationGetControlInputs(TF_Operation* oper, TF_Operation** inputs, int max_inputs) {
  return WrapOut(Unwrap(oper)->control_inputs, inputs, max_inputs);
}

int TF_OperationNumControlOutputs(TF_Operation* oper) {
  return TF_OperationGetControlOutputs(oper, nullptr, 0);
}

int TF_OperationGetControlOutputs(TF_Operation* oper, TF_Operation** outputs, int max_outputs) {
  const std::shared_lock lock(Unwrap(oper)->graph->mutex());
  return WrapOut(Unwrap(oper)->control_consumers, outputs, max_outputs);
}
