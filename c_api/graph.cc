// Graphs, and the edges of their operations.

#include "c_api/graph_handles.h"
#include "core/base/memory_use.h"
#include "core/ops/builtin.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

TF_DataType TypeOf(const Port* port) {
  constexpr int kReferenceOffset = 100;
  if (port == nullptr) return Wrap(DType::kInvalid);
  return static_cast<TF_DataType>(Wrap(port->dtype) + (port->is_ref ? kReferenceOffset : 0));
}

// Stands in for a NULL operation.
const Node& NodeOrNothing(TF_Operation* oper) {
  static const Node& nothing = *new Node{.id = -1, .op = std::make_shared<TypedOp>()};
  return oper != nullptr ? *Unwrap(oper) : nothing;
}

int ListLength(TF_Operation* oper, const char* argument, std::vector<OpDef::Arg> OpDef::* args,
               std::vector<Port> TypedOp::* ports) {
  const Node& node = *Unwrap(NotNull(oper, "the operation"));
  const OpDef& def = node.op->def != nullptr ? *node.op->def : node.graph->ops().Get(node.op->name);
  const std::vector<OpDef::Arg>& declared = def.*args;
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

void TF_DeleteGraph(TF_Graph* graph) {
  const MemoryReturn memory;
  delete graph;
}

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name) {
  return ReadGraph(graph, nullptr, [&](const Graph& impl) {
    return Wrap(impl.FindNode(NotNull(name, "the name")));
  });
}

TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position) {
  return ReadGraph(graph, nullptr, [&](const Graph& impl) -> TF_Operation* {
    if (position == nullptr || *position >= static_cast<size_t>(impl.num_nodes())) return nullptr;
    return Wrap(impl.node(static_cast<int>((*position)++)));
  });
}

int TN_GraphNumOperations(TF_Graph* graph) {
  return ReadGraph(graph, nullptr, [](const Graph& impl) { return impl.num_nodes(); });
}

int TN_OperationId(TF_Operation* oper) { return NodeOrNothing(oper).id; }

const char* TF_OperationName(TF_Operation* oper) { return NodeOrNothing(oper).name.c_str(); }

const char* TF_OperationOpType(TF_Operation* oper) { return NodeOrNothing(oper).op->name.c_str(); }

const char* TF_OperationDevice(TF_Operation* oper) { return NodeOrNothing(oper).device.c_str(); }

int TF_OperationNumInputs(TF_Operation* oper) {
  return static_cast<int>(NodeOrNothing(oper).inputs.size());
}

int TF_OperationNumOutputs(TF_Operation* oper) { return NodeOrNothing(oper).num_outputs(); }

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
  WrapOut(NodeOrNothing(oper).inputs, inputs, max_inputs);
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
  return WrapOut(NodeOrNothing(oper).control_inputs, inputs, max_inputs);
}

int TF_OperationNumControlOutputs(TF_Operation* oper) {
  return TF_OperationGetControlOutputs(oper, nullptr, 0);
}

int TF_OperationGetControlOutputs(TF_Operation* oper, TF_Operation** outputs, int max_outputs) {
  if (oper == nullptr) return 0;
  const std::shared_lock lock(Unwrap(oper)->graph->mutex());
  return WrapOut(Unwrap(oper)->control_consumers, outputs, max_outputs);
}
