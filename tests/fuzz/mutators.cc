// Changes to graphs that keep them well-formed messages, so that most inputs get past the parser.

#include <algorithm>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "proto/saved_model.pb.h"
#include "tenon/graph.h"
#include "tests/fuzz/targets.h"

namespace tenon::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr int64_t kMaxElements = 2048;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  // Changes, removes or repeats any one field, at any depth.
  void ChangeAnyField(Message& root) {
    std::vector<Field> fields;
    std::vector<std::string> strings;
    Collect(root, fields, strings);
    if (fields.empty()) return;
    const auto [message, field, index] = Pick(fields);
    const auto& reflection = *message->GetReflection();
    const bool is_message = field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE;
    if (index >= 0 && is_message && OneIn(2)) {
      reflection.AddMessage(message, field)
          ->CopyFrom(reflection.GetRepeatedMessage(*message, field, index));
    } else if (is_message || OneIn(8)) {
      if (index < 0) return reflection.ClearField(message, field);
      reflection.SwapElements(message, field, index, reflection.FieldSize(*message, field) - 1);
      reflection.RemoveLast(message, field);
    } else {
      ChangeValue(*message, field, index, strings);
    }
  }

  // Changes a constant's shape or values, an attribute, a size throughout, or a type throughout.
  void ChangeOperand(proto::GraphDef& graph) {
    if (graph.node().empty()) return;
    if (OneIn(6)) return Resize(graph);
    if (OneIn(16)) return Retype(graph);
    proto::NodeDef& node = *graph.mutable_node(Below(graph.node_size()));
    proto::TensorProto* tensor = ValueOf(node);
    if (tensor == nullptr) return ChangeAttr(node);
    if (OneIn(2)) return ChangeElement(*tensor);
    auto& dims = *tensor->mutable_tensor_shape()->mutable_dim();
    if (dims.empty() || OneIn(6)) {
      dims.Add()->set_size(Size());
    } else if (OneIn(6)) {
      dims.RemoveLast();
    } else {
      dims[Below(dims.size())].set_size(Size());
      // Only an empty tensor can have a huge dimension.
      if (OneIn(6) && dims.size() > 1) {
        dims[Below(dims.size())].set_size(std::max<int64_t>(Integer(0), 0));
        dims[Below(dims.size())].set_size(0);
      }
    }
    Refill(*tensor);
  }

  bool OneIn(size_t count) { return Below(count) == 0; }

 private:
  struct Field {
    Message* message;
    const FieldDescriptor* field;
    int index;  // -1 unless it is repeated.
  };

  size_t Below(size_t count) { return random_() % count; }

  template <typename Items>
  auto Pick(const Items& items) -> std::decay_t<decltype(items[0])> {
    return items[Below(std::size(items))];
  }

  int64_t Size() {
    constexpr int64_t kSizes[] = {0, 0, 0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 65};
    return Pick(kSizes);
  }

  // Sizes in between would only make runs slow.
  int64_t Integer(int64_t old) {
    constexpr int64_t kEdges[] = {INT32_MAX, INT32_MIN,        1 << 30,          int64_t{1} << 31,
                                  INT64_MAX, int64_t{1} << 32, int64_t{1} << 62, INT64_MIN};
    if (OneIn(3)) return Pick(kEdges) + static_cast<int64_t>(OneIn(4) ? Below(3) : 1) - 1;
    if (OneIn(2)) return old + static_cast<int64_t>(Below(5)) - 2;
    return OneIn(4) ? -Size() : Size();
  }

  float Real() {
    using Limits = std::numeric_limits<float>;
    const float edges[] = {
        0, 0.5F, 1, 3, 1e-40F, 1e10F, 1e30F, Limits::infinity(), Limits::quiet_NaN()};
    return OneIn(3) ? -Pick(edges) : Pick(edges);
  }

  std::string Text(std::string text) {
    constexpr std::string_view kPieces = "0123456789:^/-.,>%{}\\ e\x80\xc3\xf0\xff";
    const size_t at = Below(text.size() + 1);
    if (OneIn(4)) return text.substr(0, at);
    const char piece = OneIn(2) ? Pick(kPieces) : static_cast<char>(random_());
    return text.replace(at, Below(2), 1, piece);
  }

  static void Collect(Message& message, std::vector<Field>& fields,
                      std::vector<std::string>& strings) {
    const auto& reflection = *message.GetReflection();
    std::vector<const FieldDescriptor*> present;
    reflection.ListFields(message, &present);
    for (const FieldDescriptor* field : present) {
      const bool is_list = field->is_repeated();
      const int end = is_list ? reflection.FieldSize(message, field) : 0;
      for (int i = is_list ? 0 : -1; i < end; ++i) {
        fields.push_back({&message, field, i});
        if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
          Collect(is_list ? *reflection.MutableRepeatedMessage(&message, field, i)
                          : *reflection.MutableMessage(&message, field),
                  fields, strings);
        } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
          strings.push_back(is_list ? reflection.GetRepeatedString(message, field, i)
                                    : reflection.GetString(message, field));
        }
      }
    }
  }

  void ChangeValue(Message& message, const FieldDescriptor* field, int index,
                   const std::vector<std::string>& strings) {
    using Reflection = google::protobuf::Reflection;
    const Reflection& reflection = *message.GetReflection();
    const auto set = [&](auto single, auto repeated, auto value) {
      if (index < 0) return (reflection.*single)(&message, field, value);
      (reflection.*repeated)(&message, field, index, value);
    };
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return set(&Reflection::SetInt32, &Reflection::SetRepeatedInt32, Integer(0));
      case FieldDescriptor::CPPTYPE_INT64:
        return set(&Reflection::SetInt64, &Reflection::SetRepeatedInt64, Integer(0));
      case FieldDescriptor::CPPTYPE_FLOAT:
        return set(&Reflection::SetFloat, &Reflection::SetRepeatedFloat, Real());
      case FieldDescriptor::CPPTYPE_BOOL:
        return set(&Reflection::SetBool, &Reflection::SetRepeatedBool, OneIn(2));
      case FieldDescriptor::CPPTYPE_ENUM:
        return set(&Reflection::SetEnumValue, &Reflection::SetRepeatedEnumValue,
                   Below(32) + (OneIn(8) ? 100 : 0));
      case FieldDescriptor::CPPTYPE_STRING: {
        const std::string old = index < 0 ? reflection.GetString(message, field)
                                          : reflection.GetRepeatedString(message, field, index);
        return set(&Reflection::SetString, &Reflection::SetRepeatedString,
                   OneIn(3) ? Text(old) : Pick(strings));
      }
      default:
        return;
    }
  }

  static proto::TensorProto* ValueOf(proto::NodeDef& node) {
    for (proto::AttrEntry& attr : *node.mutable_attr()) {
      if (attr.value().has_tensor()) return attr.mutable_value()->mutable_tensor();
    }
    return nullptr;
  }

  // Repeats or cuts the elements to fit the shape.
  static void Refill(proto::TensorProto& tensor) {
    int64_t count = 1;
    for (const auto& dim : tensor.tensor_shape().dim()) {
      count =
          std::min(count * std::clamp<int64_t>(dim.size(), 0, kMaxElements + 1), kMaxElements + 1);
    }
    if (count > kMaxElements) {
      tensor.clear_tensor_shape();
      count = 1;
    }
    while (tensor.string_val_size() > count) tensor.mutable_string_val()->RemoveLast();
    if (tensor.dtype() == proto::DT_STRING) return;
    const std::string old = tensor.tensor_content();
    std::string& content = *tensor.mutable_tensor_content();
    content.assign(count * TF_DataTypeSize(static_cast<TF_DataType>(tensor.dtype())), '\0');
    for (size_t i = 0; i < content.size() && !old.empty(); ++i) content[i] = old[i % old.size()];
  }

  template <typename T, typename Change>
  void ChangeOne(std::string& content, Change change) {
    if (content.size() < sizeof(T)) return;
    char* at = &content[Below(content.size() / sizeof(T)) * sizeof(T)];
    T value;
    std::memcpy(&value, at, sizeof(T));
    value = static_cast<T>(change(value));
    std::memcpy(at, &value, sizeof(T));
  }

  void ChangeElement(proto::TensorProto& tensor) {
    std::string& content = *tensor.mutable_tensor_content();
    if (content.empty()) return ChangeAnyField(tensor);
    const auto integer = [&](int64_t old) { return Integer(old); };
    const auto real = [&](double) { return Real(); };
    switch (tensor.dtype()) {
      case proto::DT_INT32:
        return ChangeOne<int32_t>(content, integer);
      case proto::DT_INT64:
        return ChangeOne<int64_t>(content, integer);
      case proto::DT_FLOAT:
      case proto::DT_COMPLEX64:
        return ChangeOne<float>(content, real);
      case proto::DT_DOUBLE:
      case proto::DT_COMPLEX128:
        return ChangeOne<double>(content, real);
      default:
        return ChangeOne<uint8_t>(content, [&](uint8_t) { return random_(); });
    }
  }

  // It also sets the attributes that the node leaves at their defaults.
  void ChangeAttr(proto::NodeDef& node) {
    const TN_OpInfo* op = TN_FindOp(node.op().c_str());
    if (op == nullptr || op->num_attrs == 0) return;
    const TN_OpAttr& declared = op->attrs[Below(op->num_attrs)];
    auto& attrs = *node.mutable_attr();
    const auto found = std::ranges::find(attrs, declared.name, &proto::AttrEntry::key);
    proto::AttrEntry& attr = found != attrs.end() ? *found : *attrs.Add();
    attr.set_key(declared.name);
    proto::AttrValue& value = *attr.mutable_value();
    if (declared.is_list && declared.type == TF_ATTR_INT && OneIn(4)) {
      value.mutable_list()->add_i(Integer(0));
    } else if (declared.is_list || declared.type == TF_ATTR_SHAPE) {
      ChangeAnyField(value);
    } else if (declared.type == TF_ATTR_INT) {
      value.set_i(Integer(value.i()));
    } else if (declared.type == TF_ATTR_FLOAT) {
      value.set_f(Real());
    } else if (declared.type == TF_ATTR_BOOL) {
      value.set_b(OneIn(2));
    } else if (declared.type == TF_ATTR_TYPE) {
      value.set_type(Type());
    } else if (declared.allowed.count > 0) {
      const TF_StringView allowed = declared.allowed.strings[Below(declared.allowed.count)];
      value.set_s(allowed.data, allowed.len);
    } else {
      value.set_s(Text(value.s()));
    }
  }

  proto::DataType Type() { return static_cast<proto::DataType>(1 + Below(proto::DT_UINT64)); }

  // Inputs that had to agree on a size still do.
  void Resize(proto::GraphDef& graph) {
    const int64_t size = Size();
    int64_t old = -1;
    for (int i = 0, first = Below(graph.node_size()); i < graph.node_size(); ++i) {
      proto::TensorProto* tensor = ValueOf(*graph.mutable_node((first + i) % graph.node_size()));
      if (tensor == nullptr || tensor->tensor_shape().dim().empty()) continue;
      auto& dims = *tensor->mutable_tensor_shape()->mutable_dim();
      if (old < 0) old = Pick(dims).size();
      for (auto& dim : dims) {
        if (dim.size() == old) dim.set_size(size);
      }
      Refill(*tensor);
    }
  }

  void Retype(proto::GraphDef& graph) {
    const proto::TensorProto* chosen = ValueOf(*graph.mutable_node(Below(graph.node_size())));
    if (chosen == nullptr) return;
    const proto::DataType old = chosen->dtype();
    const proto::DataType type = old == proto::DT_INT32 && OneIn(2) ? proto::DT_INT64 : Type();
    for (proto::NodeDef& node : *graph.mutable_node()) {
      for (proto::AttrEntry& attr : *node.mutable_attr()) {
        if (attr.value().has_type() && attr.value().type() == old) {
          attr.mutable_value()->set_type(type);
        }
      }
      if (proto::TensorProto* tensor = ValueOf(node); tensor != nullptr && tensor->dtype() == old) {
        tensor->set_dtype(type);
        Refill(*tensor);
      }
    }
  }

  std::mt19937_64 random_;
};

template <typename Root, typename Change>
std::string Mutate(std::string_view input, unsigned seed, Change change) {
  Root root;
  if (!root.ParseFromArray(input.data(), input.size())) return "";
  Mutator mutator(seed);
  do {
    (mutator.*change)(root);
  } while (mutator.OneIn(3));
  return root.SerializeAsString();
}

}  // namespace

std::string MutateGraphDef(std::string_view input, unsigned seed) {
  return Mutate<proto::GraphDef>(input, seed, &Mutator::ChangeAnyField);
}

std::string MutateOperands(std::string_view input, unsigned seed) {
  return Mutate<proto::GraphDef>(input, seed, &Mutator::ChangeOperand);
}

std::string MutateSavedModel(std::string_view input, unsigned seed) {
  return Mutate<proto::SavedModel>(input, seed, &Mutator::ChangeAnyField);
}

}  // namespace tenon::fuzz
