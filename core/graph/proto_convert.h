// Between our own types and their messages. Malformed messages throw INVALID_ARGUMENT.
#pragma once

#include <string>

#include "core/graph/attrs.h"

namespace tenon {

namespace proto {
class AttrValue;
class NodeDef;
class OpDef;
class TensorProto;
class TensorShapeProto;
}  // namespace proto

struct Node;
struct OpDef;
class OpTable;

Shape FromProto(const proto::TensorShapeProto& message);
Tensor FromProto(const proto::TensorProto& message);
AttrValue FromProto(const proto::AttrValue& message);

void ToProto(const Shape& shape, proto::TensorShapeProto& message);
// Plain elements go in `tensor_content`.
void ToProto(const Tensor& tensor, proto::TensorProto& message);
void ToProto(const AttrValue& value, proto::AttrValue& message);
void ToProto(const Node& node, proto::NodeDef& message);
void ToProto(const OpDef& def, proto::OpDef& message);

// An OpList of every op that is not internal.
std::string SerializeOpList(const OpTable& ops);

}  // namespace tenon
