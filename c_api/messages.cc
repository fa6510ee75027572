// The functions that read or write a Protobuf message of the core's own types.

#include <climits>
#include <shared_mutex>

#include "c_api/handles.h"
#include "core/graph/proto_convert.h"
#include "core/ops/builtin.h"
#include "proto/graph.pb.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

template <typename Message, typename T>
std::string Serialize(const T& object) {
  Message message;
  ToProto(object, message);
  if (message.ByteSizeLong() > INT_MAX) {
    Fail(Code::kResourceExhausted, "a message cannot hold ", message.ByteSizeLong(), " bytes");
  }
  return message.SerializeAsString();
}

}  // namespace

void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status) {
  Guard(status, [&] {
    const std::string_view bytes = BytesOf(from, "the TensorProto");
    proto::TensorProto message;
    Require(bytes.size() <= INT_MAX && message.ParseFromArray(bytes.data(), bytes.size()), "the ",
            bytes.size(), " bytes are not a TensorProto");
    *NotNull(to, "the destination tensor") = TF_Tensor(FromProto(message));
  });
}

TF_Buffer* TF_GetAllOpList() {
  return Guard(nullptr, [] { return NewBuffer(SerializeOpList(BuiltinOps())); });
}

void TF_GraphGetOpDef(TF_Graph* graph, const char* op_type, TF_Buffer* op_def, TF_Status* status) {
  Guard(status, [&] {
    const OpTable& ops = NotNull(graph, "the graph")->impl->ops();
    const OpDef* def = ops.Find(NotNull(op_type, "the op type"));
    if (def == nullptr) Fail(Code::kNotFound, "there is no op '", op_type, "'");
    Fill(op_def, Serialize<proto::OpDef>(*def));
  });
}

void TF_GraphVersions(TF_Graph* graph, TF_Buffer* version_def, TF_Status* status) {
  Guard(status, [&] {
    const std::shared_lock lock(NotNull(graph, "the graph")->impl->mutex());
    proto::VersionDef message;
    message.set_producer(graph->impl->producer_version());
    Fill(version_def, message.SerializeAsString());
  });
}

void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* node_def, TF_Status* status) {
  Guard(status, [&] {
    Fill(node_def, Serialize<proto::NodeDef>(*Unwrap(NotNull(oper, "the operation"))));
  });
}

void TF_OperationGetAttrValueProto(TF_Operation* oper, const char* name, TF_Buffer* value,
                                   TF_Status* status) {
  Guard(status, [&] { Fill(value, Serialize<proto::AttrValue>(AttrOf(oper, name))); });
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
