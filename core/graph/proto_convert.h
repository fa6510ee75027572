// Between our own types and their messages. Malformed messages throw INVALID_ARGUMENT.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/attrs.h"
#include "core/graph/shape_context.h"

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

// The same to and from serialised messages.
Shape ParseShape(std::string_view bytes);
AttrValue ParseAttrValue(std::string_view bytes);
std::string SerializeAttrValue(const AttrValue& value);

// A node's attribute that holds, for each output, the serialised HandleData that a user gave it.
inline constexpr std::string_view kOutputHandlesAttr = "_output_handles";

std::vector<HandleType> ParseHandleData(std::string_view bytes);
std::string SerializeHandleData(std::span<const HandleType> handle);

// A node's serialised FullTypeDef, which is empty if it has none.
std::string FullTypeOf(const proto::NodeDef& message);

// An OpList of every op that is not internal.
std::string SerializeOpList(const OpTable& ops);

}  // namespace tenon
