// The functions that read or write a Protobuf message of the core's own types.

#include <cstdlib>
#include <cstring>

#include "c_api/graph_handles.h"
#include "core/graph/export.h"
#include "core/graph/function.h"
#include "core/graph/messages.h"
#include "core/ops/builtin.h"
#include "proto/graph.pb.h"
#include "tensorflow/c/c_api_experimental.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

template <typename Message, typename T>
std::string Serialize(const T& object) {
  Message message;
  ToProto(object, message);
  return SerializeMessage(message);
}

}  // namespace

void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status) {
  Guard(status, [&] {
    const auto message =
        ParseMessage<proto::TensorProto>(BytesOf(from, "the TensorProto"), "TensorProto");
    *NotNull(to, "the destination tensor") = TF_Tensor(FromProto(message));
  });
}

TF_Buffer* TF_GetAllOpList() {
  return Guard(nullptr, [] { return NewBuffer(SerializeOpList(BuiltinOps())); });
}

void TF_GraphGetOpDef(TF_Graph* graph, const char* op_type, TF_Buffer* op_def, TF_Status* status) {
  ReadGraph(graph, status, [&](const Graph& impl) {
    if (const auto function = impl.FindFunction(NotNull(op_type, "the op type"))) {
      proto::FunctionDef message;
      function->ToProto(message);
      return Fill(op_def, SerializeMessage(message.signature()));
    }
    const OpDef* def = op_type[0] == '_' ? nullptr : impl.ops().Find(op_type);
    if (def == nullptr) Fail(Code::kNotFound, "there is no op or function named '", op_type, "'");
    Fill(op_def, Serialize<proto::OpDef>(*def));
  });
}

void TF_GraphVersions(TF_Graph* graph, TF_Buffer* version_def, TF_Status* status) {
  ReadGraph(graph, status, [&](const Graph& impl) {
    proto::VersionDef message;
    message.set_producer(impl.producer_version());
    Fill(version_def, SerializeMessage(message));
  });
}

void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* graph_def, TF_Status* status) {
  Guard(status, [&] { Fill(graph_def, SerializeGraph(*NotNull(graph, "the graph")->impl)); });
}

void TN_GraphToGraphDefWithShapes(TF_Graph* graph, TF_Buffer* graph_def, TF_Status* status) {
  Guard(status, [&] {
    Fill(graph_def, SerializeGraph(*NotNull(graph, "the graph")->impl, {.add_shapes = true}));
  });
}

const char* TF_GraphDebugString(TF_Graph* graph, size_t* length) {
  if (length != nullptr) *length = 0;
  return Guard(nullptr, [&] {
    const std::string text = GraphAsText(*NotNull(graph, "the graph")->impl);
    char* copy = strdup(text.c_str());
    if (copy != nullptr && length != nullptr) *length = text.size();
    return copy;
  });
}

void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* node_def, TF_Status* status) {
  Guard(status, [&] {
    const Node& node = *Unwrap(NotNull(oper, "the operation"));
    const std::shared_lock lock(node.graph->mutex());
    Fill(node_def, Serialize<proto::NodeDef>(node));
  });
}

void TF_OperationGetAttrValueProto(TF_Operation* oper, const char* name, TF_Buffer* value,
                                   TF_Status* status) {
  Guard(status, [&] { Fill(value, SerializeAttrValue(AttrOf(oper, name))); });
}

void TF_OperationGetAttrTensorShapeProto(TF_Operation* oper, const char* name, TF_Buffer* value,
                                         TF_Status* status) {
  Guard(status,
        [&] { Fill(value, Serialize<proto::TensorShapeProto>(AttrOf(oper, name).GetShape())); });
}

void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* oper, const char* name,
                                             TF_Buffer** values, int max_values,
                                             TF_Status* status) {
  Guard(status, [&] {
    const std::span<const Shape> shapes = AttrOf(oper, name).Shapes();
    const size_t count = std::min(Array(values, max_values, "values").size(), shapes.size());
    HandOver(shapes.first(count), values, TF_DeleteBuffer, [](const Shape& shape) {
      return NewBuffer(Serialize<proto::TensorShapeProto>(shape));
    });
  });
}
