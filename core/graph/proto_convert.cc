#include "core/graph/proto_convert.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "core/base/dispatch.h"
#include "core/graph/function.h"
#include "core/graph/messages.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/unknown_field_set.h"
#include "proto/graph.pb.h"

namespace tenon {
namespace {

// NodeDef's `experimental_type`. Nothing here reads inside it, so its message is not declared.
constexpr int kFullTypeField = 7;

// Copies `stride` list values per element, and repeats the last element to fill the tensor.
template <typename T, typename List>
void FillFromList(const List& list, Tensor& tensor, int stride = 1) {
  const int64_t size = tensor.size() * stride;
  const int64_t given = std::min<int64_t>(list.size() / stride * stride, size);
  if (given == 0) return ClearElements(tensor.dtype(), tensor.data(), tensor.size());
  T* out = tensor.data<T>();
  for (int i = 0; i < given; ++i) out[i] = static_cast<T>(list[i]);
  if (stride == 1) return std::fill(out + given, out + size, out[given - 1]);
  for (int64_t i = given; i < size; ++i) out[i] = out[i - stride];
}

void FillFromLists(const proto::TensorProto& message, Tensor& tensor) {
  switch (tensor.dtype()) {
    case DType::kFloat:
      return FillFromList<float>(message.float_val(), tensor);
    case DType::kDouble:
      return FillFromList<double>(message.double_val(), tensor);
    case DType::kComplex64:
      return FillFromList<float>(message.scomplex_val(), tensor, 2);
    case DType::kComplex128:
      return FillFromList<double>(message.dcomplex_val(), tensor, 2);
    case DType::kHalf:
    case DType::kBFloat16:
      return FillFromList<uint16_t>(message.half_val(), tensor);
    case DType::kString:
      return FillFromList<TString>(message.string_val(), tensor);
    case DType::kBool:
      return FillFromList<bool>(message.bool_val(), tensor);
    case DType::kInt64:
      return FillFromList<int64_t>(message.int64_val(), tensor);
    case DType::kUint32:
      return FillFromList<uint32_t>(message.uint32_val(), tensor);
    case DType::kUint64:
      return FillFromList<uint64_t>(message.uint64_val(), tensor);
    default:
      break;
  }
  if (!message.float8_val().empty() && SizeOf(tensor.dtype()) == 1) {
    return FillFromList<char>(message.float8_val(), tensor);
  }
  if (SizeOf(tensor.dtype()) == 1) return FillFromList<int8_t>(message.int_val(), tensor);
  if (SizeOf(tensor.dtype()) == 2) return FillFromList<int16_t>(message.int_val(), tensor);
  FillFromList<int32_t>(message.int_val(), tensor);
}

// A varint length for each string, and then all their bytes.
Tensor StringsFromContent(const std::string& content, const Shape& shape) {
  Require(shape.num_elements() <= content.size(), "tensor_content is too short for shape ", shape);
  Tensor tensor(DType::kString, shape);
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(content.data()),
                                            static_cast<int>(content.size()));
  std::vector<uint32_t> lengths(tensor.size());
  for (uint32_t& length : lengths) Require(in.ReadVarint32(&length), "a string length is cut off");
  std::string_view rest = std::string_view(content).substr(in.CurrentPosition());
  TString* out = tensor.data<TString>();
  for (const uint32_t length : lengths) {
    Require(length <= rest.size(), "a string in tensor_content is cut off");
    *out++ = rest.substr(0, length);
    rest.remove_prefix(length);
  }
  Require(rest.empty(), "tensor_content has ", rest.size(), " bytes too many");
  return tensor;
}

// Carries a tensor that we cannot decode to the exporter, which writes it as it came.
struct UndecodableTensor : Error {
  UndecodableTensor(const Error& cause, const proto::TensorProto* message)
      : Error(cause), message(message) {}

  const proto::TensorProto* message;
};

class ProtoTensor final : public DeferredTensor {
 public:
  explicit ProtoTensor(const proto::TensorProto& message) : message_(message) {}

  const Tensor& Get() const override {
    const std::lock_guard lock(mutex_);
    try {
      if (!tensor_) tensor_ = FromProto(message_);
    } catch (const Error& error) {
      throw UndecodableTensor(error, &message_);
    }
    return tensor_;
  }

 private:
  proto::TensorProto message_;
  mutable std::mutex mutex_;
  mutable Tensor tensor_;
};

// Whether decoding could fail for reasons of our own, or take far more memory than the message.
bool ShouldDefer(const proto::TensorProto& message) {
  const DType dtype = DTypeFromNumber(message.dtype());
  if (dtype == DType::kInvalid || dtype == DType::kResource || dtype == DType::kVariant)
    return true;
  return message.tensor_content().empty() && FromProto(message.tensor_shape()).num_elements() > 64;
}

FunctionName FunctionFromProto(const proto::NameAttrList& message) {
  RequireOrdinaryAttrs(message);
  FunctionName function{message.name(), {}};
  for (const auto& entry : message.attr())
    function.attrs.Set(entry.key(), FromProto(entry.value()));
  return function;
}

template <typename List, typename Convert>
AttrValue MapList(const List& list, const Convert& convert) {
  std::vector<decltype(convert(list[0]))> items;
  items.reserve(list.size());
  for (const auto& item : list) items.push_back(convert(item));
  return AttrValue(std::move(items));
}

AttrValue ListFromProto(const proto::AttrValue::ListValue& list) {
  const auto same = [](const auto& item) { return item; };
  const auto decoded = [](const auto& item) { return FromProto(item); };
  if (!list.s().empty()) return MapList(list.s(), same);
  if (!list.i().empty()) return MapList(list.i(), same);
  if (!list.f().empty()) return MapList(list.f(), same);
  if (!list.b().empty()) return MapList(list.b(), same);
  if (!list.type().empty()) return MapList(list.type(), DTypeFromNumber);
  if (!list.shape().empty()) return MapList(list.shape(), decoded);
  if (!list.tensor().empty()) return MapList(list.tensor(), decoded);
  if (!list.func().empty()) return MapList(list.func(), FunctionFromProto);
  return AttrValue::EmptyList();
}

proto::DataType TypeToProto(DType dtype) { return static_cast<proto::DataType>(dtype); }

template <typename T, typename List>
void AddFirstElement(const Tensor& tensor, List* list) {
  for (size_t i = 0; i < SizeOf(tensor.dtype()) / sizeof(T); ++i) list->Add(tensor.data<T>()[i]);
}

// Writes the first element to the dtype's list, if it has one.
bool AddFirstElement(const Tensor& tensor, proto::TensorProto& message) {
  const auto add = [&]<typename T>(T, auto* list) {
    AddFirstElement<T>(tensor, list);
    return true;
  };
  switch (tensor.dtype()) {
    case DType::kFloat:
      return add(float{}, message.mutable_float_val());
    case DType::kDouble:
      return add(double{}, message.mutable_double_val());
    case DType::kComplex64:
      return add(float{}, message.mutable_scomplex_val());
    case DType::kComplex128:
      return add(double{}, message.mutable_dcomplex_val());
    case DType::kHalf:
    case DType::kBFloat16:
      return add(uint16_t{}, message.mutable_half_val());
    case DType::kBool:
      return add(bool{}, message.mutable_bool_val());
    case DType::kInt8:
      return add(int8_t{}, message.mutable_int_val());
    case DType::kUint8:
      return add(uint8_t{}, message.mutable_int_val());
    case DType::kInt16:
      return add(int16_t{}, message.mutable_int_val());
    case DType::kUint16:
      return add(uint16_t{}, message.mutable_int_val());
    case DType::kInt32:
      return add(int32_t{}, message.mutable_int_val());
    case DType::kInt64:
      return add(int64_t{}, message.mutable_int64_val());
    case DType::kUint32:
      return add(uint32_t{}, message.mutable_uint32_val());
    case DType::kUint64:
      return add(uint64_t{}, message.mutable_uint64_val());
    default:
      return false;
  }
}

// As TensorFlow does, this lists a single element. It lists one that fills a large tensor too,
// which would otherwise grow between import and export.
void AttrTensorToProto(const Tensor& tensor, proto::TensorProto& message) {
  constexpr size_t kLargeBytes = 1 << 10;
  const size_t width = SizeOf(tensor.dtype());
  const bool repeats =
      tensor.bytes() > kLargeBytes &&
      std::memcmp(tensor.data(), tensor.data() + width, tensor.bytes() - width) == 0;
  if ((tensor.size() == 1 || repeats) && AddFirstElement(tensor, message)) {
    message.set_dtype(TypeToProto(tensor.dtype()));
    return ToProto(tensor.shape(), *message.mutable_tensor_shape());
  }
  ToProto(tensor, message);
}

void AttrTensorToProto(const AttrValue& value, proto::TensorProto& message) {
  try {
    AttrTensorToProto(value.GetTensor(), message);
  } catch (const UndecodableTensor& tensor) {
    message = *tensor.message;
  }
}

void FunctionToProto(const FunctionName& function, proto::NameAttrList& message) {
  message.set_name(function.name);
  AttrsToProto(function.attrs, message);
}

void ListToProto(const AttrValue& value, proto::AttrValue::ListValue& list) {
  for (size_t i = 0; i < value.list_size(); ++i) {
    const AttrKind kind = value.kind();
    if (kind == AttrKind::kString) list.add_s(value.Strings()[i]);
    if (kind == AttrKind::kInt) list.add_i(value.Ints()[i]);
    if (kind == AttrKind::kFloat) list.add_f(value.Floats()[i]);
    if (kind == AttrKind::kBool) list.add_b(value.Bools()[i] != 0);
    if (kind == AttrKind::kType) list.add_type(TypeToProto(value.Types()[i]));
    if (kind == AttrKind::kShape) ToProto(value.Shapes()[i], *list.add_shape());
    if (kind == AttrKind::kTensor) AttrTensorToProto(value.Tensors()[i], *list.add_tensor());
    if (kind == AttrKind::kFunction) FunctionToProto(value.Functions()[i], *list.add_func());
  }
}

void ArgToProto(const OpDef::Arg& arg, proto::OpDef::ArgDef& message) {
  message.set_name(arg.name);
  message.set_type(TypeToProto(arg.dtype));
  message.set_type_attr(arg.type_attr);
  message.set_number_attr(arg.number_attr);
  message.set_type_list_attr(arg.type_list_attr);
  message.set_is_ref(arg.is_ref);
}

void AttrDefToProto(const OpDef::Attr& attr, proto::OpDef::AttrDef& message) {
  message.set_name(attr.name);
  message.set_type(AttrTypeName(attr.kind, attr.is_list));
  if (attr.default_value) ToProto(*attr.default_value, *message.mutable_default_value());
  message.set_has_minimum(attr.minimum.has_value());
  message.set_minimum(attr.minimum.value_or(0));
  const auto allowed = [&] { return message.mutable_allowed_values()->mutable_list(); };
  for (const std::string& text : attr.allowed_strings) allowed()->add_s(text);
  for (int i = 0; i < kNumDTypes; ++i) {
    const auto dtype = static_cast<DType>(i);
    if (Contains(attr.allowed_types, dtype)) allowed()->add_type(TypeToProto(dtype));
  }
}

}  // namespace

Shape FromProto(const proto::TensorShapeProto& message) {
  if (message.unknown_rank()) return Shape::UnknownRank();
  Shape shape;
  for (const auto& dim : message.dim()) shape.Append(std::max(dim.size(), kUnknownDim));
  return shape;
}

Tensor FromProto(const proto::TensorProto& message) {
  const DType dtype = DTypeFromNumber(message.dtype());
  Require(dtype != DType::kInvalid, "a tensor has the unknown dtype ", int{message.dtype()});
  if (dtype == DType::kResource || dtype == DType::kVariant) {
    Fail(Code::kUnimplemented, "serialised ", dtype, " tensors are not supported");
  }
  const Shape shape = FromProto(message.tensor_shape());
  Require(shape.is_fully_known(), "a tensor cannot have the shape ", shape);
  const std::string& content = message.tensor_content();
  if (content.empty() || shape.num_elements() == 0) {
    Tensor tensor = Tensor::Lasting(dtype, shape);
    FillFromLists(message, tensor);
    return tensor;
  }
  if (dtype == DType::kString) return StringsFromContent(content, shape);
  const int64_t bytes = CheckedMultiply(shape.num_elements(), SizeOf(dtype));
  Require(content.size() == bytes, dtype, shape, " takes ", bytes,
          " bytes, but tensor_content has ", content.size());
  Tensor tensor = Tensor::Lasting(dtype, shape);
  std::memcpy(tensor.data(), content.data(), content.size());
  if (dtype == DType::kBool) {
    for (uint8_t& flag : tensor.values<uint8_t>()) flag = flag != 0 ? 1 : 0;
  }
  return tensor;
}

AttrValue FromProto(const proto::AttrValue& message) {
  switch (message.value_case()) {
    case proto::AttrValue::kList:
      return ListFromProto(message.list());
    case proto::AttrValue::kS:
      return message.s();
    case proto::AttrValue::kI:
      return message.i();
    case proto::AttrValue::kF:
      return message.f();
    case proto::AttrValue::kB:
      return message.b();
    case proto::AttrValue::kType:
      return DTypeFromNumber(message.type());
    case proto::AttrValue::kShape:
      return FromProto(message.shape());
    case proto::AttrValue::kTensor:
      if (ShouldDefer(message.tensor())) return {std::make_shared<ProtoTensor>(message.tensor())};
      return FromProto(message.tensor());
    case proto::AttrValue::kPlaceholder:
      return AttrValue::Placeholder(message.placeholder());
    case proto::AttrValue::kFunc:
      return FunctionFromProto(message.func());
    default:
      return {};
  }
}

void ToProto(const Shape& shape, proto::TensorShapeProto& message) {
  message.set_unknown_rank(!shape.has_rank());
  for (const Dim dim : shape) message.add_dim()->set_size(dim);
}

void ToProto(const Tensor& tensor, proto::TensorProto& message) {
  message.set_dtype(TypeToProto(tensor.dtype()));
  ToProto(tensor.shape(), *message.mutable_tensor_shape());
  if (IsPlain(tensor.dtype())) return message.set_tensor_content(tensor.data(), tensor.bytes());
  if (tensor.dtype() != DType::kString) {
    Fail(Code::kUnimplemented, tensor.dtype(), " tensors cannot be serialised");
  }
  for (const TString& text : tensor.values<TString>()) {
    message.add_string_val(text.data(), text.size());
  }
}

void ToProto(const AttrValue& value, proto::AttrValue& message) {
  if (value.is_list()) return ListToProto(value, *message.mutable_list());
  switch (value.kind()) {
    case AttrKind::kString:
      return message.set_s(value.String());
    case AttrKind::kInt:
      return message.set_i(value.Int());
    case AttrKind::kFloat:
      return message.set_f(value.Float());
    case AttrKind::kBool:
      return message.set_b(value.Bool());
    case AttrKind::kType:
      return message.set_type(TypeToProto(value.Type()));
    case AttrKind::kShape:
      return ToProto(value.GetShape(), *message.mutable_shape());
    case AttrKind::kTensor:
      return AttrTensorToProto(value, *message.mutable_tensor());
    case AttrKind::kPlaceholder:
      return message.set_placeholder(value.PlaceholderName());
    case AttrKind::kFunction:
      return FunctionToProto(value.Function(), *message.mutable_func());
    case AttrKind::kNone:
      return;
  }
}

void ToProto(const Node& node, proto::NodeDef& message) {
  message.set_name(node.name);
  message.set_op(node.op->name);
  message.set_device(node.device);
  for (const Output& input : node.inputs) {
    message.add_input(input.index == 0 ? input.node->name : StrCat(input));
  }
  for (const Node* source : node.control_inputs) message.add_input("^" + source->name);
  AttrsToProto(node.op->attrs, message);
  if (std::ranges::any_of(node.hints, [](const auto& hint) { return !hint.handle.empty(); })) {
    std::vector<std::string> handles;
    for (const OutputHint& hint : node.hints) handles.push_back(SerializeHandleData(hint.handle));
    SetAttr(message, kOutputHandlesAttr, std::move(handles));
  }
  if (!node.full_type.empty()) {
    proto::NodeDef::GetReflection()->MutableUnknownFields(&message)->AddLengthDelimited(
        kFullTypeField, node.full_type);
  }
}

Shape ParseShape(std::string_view bytes) {
  return FromProto(ParseMessage<proto::TensorShapeProto>(bytes, "TensorShapeProto"));
}

AttrValue ParseAttrValue(std::string_view bytes) {
  return FromProto(ParseMessage<proto::AttrValue>(bytes, "AttrValue"));
}

std::string SerializeAttrValue(const AttrValue& value) {
  proto::AttrValue message;
  ToProto(value, message);
  return SerializeMessage(message);
}

std::string FullTypeOf(const proto::NodeDef& message) {
  const auto& fields = proto::NodeDef::GetReflection()->GetUnknownFields(message);
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == kFullTypeField && field.type() == field.TYPE_LENGTH_DELIMITED) {
      return field.length_delimited();
    }
  }
  return "";
}

std::vector<HandleType> ParseHandleData(std::string_view bytes) {
  const auto message = ParseMessage<proto::HandleData>(bytes, "HandleData");
  std::vector<HandleType> handle;
  for (const auto& item : message.shape_and_type()) {
    handle.push_back({DTypeFromNumber(item.dtype()), FromProto(item.shape())});
  }
  return handle;
}

std::string SerializeHandleData(std::span<const HandleType> handle) {
  proto::HandleData message;
  message.set_is_set(!handle.empty());
  for (const HandleType& type : handle) {
    auto& item = *message.add_shape_and_type();
    item.set_dtype(TypeToProto(type.dtype));
    ToProto(type.shape, *item.mutable_shape());
  }
  return message.SerializeAsString();
}

void ToProto(const OpDef& def, proto::OpDef& message) {
  message.set_name(def.name);
  for (const OpDef::Arg& arg : def.inputs) ArgToProto(arg, *message.add_input_arg());
  for (const OpDef::Arg& arg : def.outputs) ArgToProto(arg, *message.add_output_arg());
  for (const OpDef::Attr& attr : def.attrs) AttrDefToProto(attr, *message.add_attr());
  message.set_is_stateful(IsStateful(def));
}

std::string SerializeOpList(const OpTable& ops) {
  proto::OpList list;
  for (const std::string_view name : ops.Names()) {
    if (!name.starts_with('_')) ToProto(ops.Get(name), *list.add_op());
  }
  return list.SerializeAsString();
}

}  // namespace tenon
