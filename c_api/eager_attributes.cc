// Setting the attributes of an eager op.

#include "c_api/eager_op.h"
#include "c_api/graph_handles.h"
#include "core/graph/messages.h"
#include "proto/graph.pb.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

template <typename Make>
void SetAttr(TFE_Op* op, const char* name, TF_Status* status, Make make) {
  Guard(status,
        [&] { NotNull(op, "the op")->SetAttr(NotNull(name, "the attribute's name"), make()); });
}

// For setters that have no status.
template <typename Make>
void SetAttr(TFE_Op* op, const char* name, Make make) noexcept {
  if (op == nullptr) return;
  try {
    op->SetAttr(NotNull(name, "an attribute's name"), make());
  } catch (...) {
    if (!op->error) op->error = std::current_exception();
  }
}

template <typename T, typename Convert>
auto ListOf(T* values, int count, Convert convert) {
  std::vector<decltype(convert(*values))> list;
  for (T& value : Array(values, count, "an attribute's values")) list.push_back(convert(value));
  return list;
}

std::string TextOf(const void* data, size_t length) { return std::string(BytesAt(data, length)); }

FunctionName NameOf(const TFE_Op* function) {
  return {NotNull(function, "an attribute's function")->def->name, function->attrs};
}

}  // namespace

void TFE_OpSetAttrString(TFE_Op* op, const char* attr_name, const void* value, size_t length) {
  SetAttr(op, attr_name, [&] { return TextOf(value, length); });
}

void TFE_OpSetAttrInt(TFE_Op* op, const char* attr_name, int64_t value) {
  SetAttr(op, attr_name, [&] { return value; });
}

void TFE_OpSetAttrFloat(TFE_Op* op, const char* attr_name, float value) {
  SetAttr(op, attr_name, [&] { return value; });
}

void TFE_OpSetAttrBool(TFE_Op* op, const char* attr_name, unsigned char value) {
  SetAttr(op, attr_name, [&] { return value != 0; });
}

void TFE_OpSetAttrType(TFE_Op* op, const char* attr_name, TF_DataType value) {
  SetAttr(op, attr_name, [&] { return DTypeFromNumber(value); });
}

void TFE_OpSetAttrShape(TFE_Op* op, const char* attr_name, const int64_t* dims, int num_dims,
                        TF_Status* status) {
  SetAttr(op, attr_name, status, [&] { return PartialShape(dims, num_dims); });
}

void TFE_OpSetAttrFunction(TFE_Op* op, const char* attr_name, const TFE_Op* value) {
  SetAttr(op, attr_name, [&] { return NameOf(value); });
}

void TFE_OpSetAttrFunctionName(TFE_Op* op, const char* attr_name, const char* data, size_t length) {
  SetAttr(op, attr_name, [&] { return FunctionName{TextOf(data, length), {}}; });
}

void TFE_OpSetAttrTensor(TFE_Op* op, const char* attr_name, TF_Tensor* tensor, TF_Status* status) {
  SetAttr(op, attr_name, status, [&] { return NotNull(tensor, "the tensor")->impl.Clone(); });
}

void TFE_OpSetAttrStringList(TFE_Op* op, const char* attr_name, const void* const* values,
                             const size_t* lengths, int num_values) {
  SetAttr(op, attr_name, [&] {
    const size_t* length = Array(lengths, num_values, "an attribute's lengths").data();
    return ListOf(values, num_values, [&](const void* text) { return TextOf(text, *length++); });
  });
}

void TFE_OpSetAttrIntList(TFE_Op* op, const char* attr_name, const int64_t* values,
                          int num_values) {
  SetAttr(op, attr_name, [&] { return ListOf(values, num_values, [](int64_t i) { return i; }); });
}

void TFE_OpSetAttrFloatList(TFE_Op* op, const char* attr_name, const float* values,
                            int num_values) {
  SetAttr(op, attr_name, [&] { return ListOf(values, num_values, [](float f) { return f; }); });
}

void TFE_OpSetAttrBoolList(TFE_Op* op, const char* attr_name, const unsigned char* values,
                           int num_values) {
  SetAttr(op, attr_name, [&] { return ListOf(values, num_values, [](int b) { return b != 0; }); });
}

void TFE_OpSetAttrTypeList(TFE_Op* op, const char* attr_name, const TF_DataType* values,
                           int num_values) {
  SetAttr(op, attr_name, [&] { return ListOf(values, num_values, DTypeFromNumber); });
}

void TFE_OpSetAttrShapeList(TFE_Op* op, const char* attr_name, const int64_t** dims,
                            const int* num_dims, int num_values, TF_Status* status) {
  SetAttr(op, attr_name, status, [&] {
    const int* rank = Array(num_dims, num_values, "ranks").data();
    return ListOf(dims, num_values,
                  [&](const int64_t* each) { return PartialShape(each, *rank++); });
  });
}

void TFE_OpSetAttrFunctionList(TFE_Op* op, const char* attr_name, const TFE_Op** values,
                               int num_values) {
  SetAttr(op, attr_name,
          [&] { return ListOf(values, num_values, [](const TFE_Op* f) { return NameOf(f); }); });
}

void TFE_OpSetAttrValueProto(const TFE_Op* op, const char* attr_name, const void* proto,
                             size_t proto_len, TF_Status* status) {
  SetAttr(const_cast<TFE_Op*>(op), attr_name, status, [&] {
    return FromProto(ParseMessage<proto::AttrValue>(BytesAt(proto, proto_len), "AttrValue"));
  });
}
