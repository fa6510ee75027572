// Changing operations that are already in a graph.

#include "c_api/graph_handles.h"
#include "core/graph/build.h"
#include "core/graph/proto_convert.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

Node* NodeOf(const Graph& graph, TF_Operation* oper) {
  graph.CheckNode(Unwrap(oper));
  return Unwrap(oper);
}

}  // namespace

void TF_UpdateEdge(TF_Graph* graph, TF_Output source, TF_Input input, TF_Status* status) {
  WriteGraph(graph, status, [&](Graph& impl) {
    UpdateEdge(NodeOf(impl, input.oper), input.index, Unwrap(source));
  });
}

void TF_AddOperationControlInput(TF_Graph* graph, TF_Operation* oper, TF_Operation* input) {
  WriteGraph(graph, nullptr,
             [&](Graph& impl) { impl.AddControlInput(Unwrap(oper), Unwrap(input)); });
}

void TF_RemoveAllControlInputs(TF_Graph* graph, TF_Operation* oper) {
  WriteGraph(graph, nullptr, [&](Graph& impl) { impl.ClearControlInputs(Unwrap(oper)); });
}

void TF_SetRequestedDevice(TF_Graph* graph, TF_Operation* oper, const char* device) {
  WriteGraph(graph, nullptr,
             [&](Graph& impl) { impl.SetDevice(Unwrap(oper), NotNull(device, "the device")); });
}

void TF_SetAttr(TF_Graph* graph, TF_Operation* oper, const char* name, TF_Buffer* value,
                TF_Status* status) {
  WriteGraph(graph, status, [&](Graph& impl) {
    NodeSpec change;
    change.attrs.Set(NotNull(name, "the attribute's name"),
                     ParseAttrValue(BytesOf(value, "the AttrValue")));
    RewriteNode(NodeOf(impl, oper), change);
  });
}

void TF_ClearAttr(TF_Graph* graph, TF_Operation* oper, const char* name, TF_Status* status) {
  WriteGraph(graph, status, [&](Graph& impl) {
    ClearAttr(NodeOf(impl, oper), NotNull(name, "the attribute's name"));
  });
}

void TF_SetFullType(TF_Graph* graph, TF_Operation* oper, const TF_Buffer* full_type) {
  WriteGraph(graph, nullptr, [&](Graph& impl) {
    NodeOf(impl, oper)->full_type = BytesOf(full_type, "the FullTypeDef");
  });
}

void TF_AddWhileInputHack(TF_Graph* graph, TF_Output source, TF_Operation* loop,
                          TF_Status* status) {
  WriteGraph(graph, status, [&](Graph& impl) {
    Node* node = NodeOf(impl, loop);
    if (node->op->name != "While" && node->op->name != "StatelessWhile") {
      Fail(Code::kInternal, Describe(node->name, *node->op), " is not a While");
    }
    NodeSpec change;
    change.inputs = {Unwrap(source)};
    RewriteNode(node, change);
  });
}
