#include "core/graph/typed_op.h"

#include <algorithm>

#include "core/graph/op_def.h"

namespace tenon {
namespace {

// Bounds the memory that a few bytes of attribute can demand.
constexpr int64_t kMaxArgLength = 1 << 20;

std::string ListTypes(TypeSet types) {
  std::string text;
  for (int i = 0; i < kNumDTypes; ++i) {
    const auto dtype = static_cast<DType>(i);
    if (Contains(types, dtype)) text += StrCat(text.empty() ? "" : ", ", dtype);
  }
  return text;
}

void CheckAllowed(const OpDef::Attr& attr, DType dtype) {
  if (attr.allowed_types == 0 || Contains(attr.allowed_types, dtype)) return;
  Fail(Code::kInvalidArgument, "attribute '", attr.name, "' is ", dtype, ", but must be one of ",
       ListTypes(attr.allowed_types));
}

void CheckAllowed(const OpDef::Attr& attr, const std::string& value) {
  const auto& allowed = attr.allowed_strings;
  if (allowed.empty() || std::ranges::find(allowed, value) != allowed.end()) return;
  std::string choices;
  for (const std::string& each : allowed)
    choices += StrCat(choices.empty() ? "'" : ", '", each, "'");
  Fail(Code::kInvalidArgument, "attribute '", attr.name, "' is '", value, "', but must be one of ",
       choices);
}

void CheckAttr(const OpDef::Attr& attr, const AttrValue& value) {
  if (value.kind() != attr.kind || value.is_list() != attr.is_list) {
    Fail(Code::kInvalidArgument, "attribute '", attr.name, "' must have type ",
         AttrTypeName(attr.kind, attr.is_list), ", but has ",
         AttrTypeName(value.kind(), value.is_list()));
  }
  if (attr.minimum) {
    const int64_t amount = attr.is_list ? static_cast<int64_t>(value.list_size()) : value.Int();
    Require(amount >= *attr.minimum, attr.is_list ? "the length of " : "", "attribute '", attr.name,
            "' is ", amount, ", but must be at least ", *attr.minimum);
  }
  if (attr.kind == AttrKind::kType && attr.is_list) {
    for (const DType dtype : value.Types()) CheckAllowed(attr, dtype);
  } else if (attr.kind == AttrKind::kType) {
    CheckAllowed(attr, value.Type());
  } else if (attr.kind == AttrKind::kString && attr.is_list) {
    for (const std::string& text : value.Strings()) CheckAllowed(attr, text);
  } else if (attr.kind == AttrKind::kString) {
    CheckAllowed(attr, value.String());
  }
}

int64_t LengthOf(const OpDef::Arg& arg, const Attrs& attrs) {
  if (!arg.type_list_attr.empty()) return std::ssize(attrs.Types(arg.type_list_attr));
  if (arg.number_attr.empty()) return 1;
  const int64_t length = attrs.Int(arg.number_attr);
  Require(length >= 0 && length <= kMaxArgLength, "attribute '", arg.number_attr, "' is ", length,
          ", but must be between 0 and ", kMaxArgLength);
  return length;
}

std::vector<Port> LayOut(const std::vector<OpDef::Arg>& args, const Attrs& attrs) {
  std::vector<Port> ports;
  ports.reserve(args.size());
  for (int i = 0; i < args.size(); ++i) {
    const OpDef::Arg& arg = args[i];
    Port port{arg.type_attr.empty() ? arg.dtype : attrs.Type(arg.type_attr), arg.is_ref,
              arg.by_value, arg.kept, i};
    for (int64_t j = 0, length = LengthOf(arg, attrs); j < length; ++j) {
      if (!arg.type_list_attr.empty()) port.dtype = attrs.Types(arg.type_list_attr)[j];
      Require(port.dtype != DType::kInvalid, "argument '", arg.name, "' has no valid dtype");
      ports.push_back(port);
    }
  }
  return ports;
}

bool HasOpenLength(const OpDef::Arg& arg, const Attrs& attrs) {
  const std::string& name = arg.number_attr.empty() ? arg.type_list_attr : arg.number_attr;
  return !name.empty() && !attrs.Has(name);
}

ArgRange RangeOf(std::string_view name, const std::vector<OpDef::Arg>& args,
                 const std::vector<Port>& ports) {
  const auto found = std::ranges::find(args, name, &OpDef::Arg::name);
  if (found == args.end()) Fail(Code::kInternal, "there is no argument named ", name);
  const auto range = std::ranges::equal_range(ports, found - args.begin(), {}, &Port::arg);
  return {static_cast<int>(range.begin() - ports.begin()),
          static_cast<int>(range.end() - ports.begin())};
}

}  // namespace

std::shared_ptr<const TypedOp> MakeTypedOp(const OpDef& def, Attrs attrs) {
  for (const OpDef::Attr& attr : def.attrs) {
    const AttrValue* value = attrs.Find(attr.name);
    if (value == nullptr) {
      if (!attr.default_value)
        Fail(Code::kInvalidArgument, "attribute '", attr.name, "' is missing");
      attrs.Set(attr.name, *attr.default_value);
      continue;
    }
    const bool is_unset = value->kind() == AttrKind::kNone;
    if (attr.is_list && (is_unset || (value->is_list() && value->list_size() == 0))) {
      attrs.Set(attr.name, AttrValue::EmptyList(attr.kind));
    }
    CheckAttr(attr, *value);
  }
  auto op = std::make_shared<TypedOp>();
  op->name = def.name;
  op->def = &def;
  op->inputs = LayOut(def.inputs, attrs);
  op->outputs = LayOut(def.outputs, attrs);
  op->attrs = std::move(attrs);
  return op;
}

std::shared_ptr<const TypedOp> MakeTypedOp(const OpDef& def, Attrs attrs,
                                           std::span<const DType> input_dtypes) {
  int64_t spare = std::ssize(input_dtypes);
  int64_t open_args = 0;
  for (const OpDef::Arg& arg : def.inputs) {
    if (HasOpenLength(arg, attrs)) {
      ++open_args;
    } else {
      spare -= LengthOf(arg, attrs);
    }
  }
  Require(spare >= 0 && (open_args > 0 ? spare % open_args : spare) == 0, def.name, " cannot take ",
          input_dtypes.size(), " inputs");
  std::span<const DType> rest = input_dtypes;
  for (const OpDef::Arg& arg : def.inputs) {
    if (open_args > 0 && HasOpenLength(arg, attrs)) {
      const int64_t length = spare / open_args;
      if (arg.number_attr.empty()) {
        attrs.Set(arg.type_list_attr, std::vector(rest.begin(), rest.begin() + length));
      } else {
        attrs.Set(arg.number_attr, length);
      }
    }
    const int64_t length = LengthOf(arg, attrs);
    if (length > 0 && !arg.type_attr.empty() && !attrs.Has(arg.type_attr)) {
      attrs.Set(arg.type_attr, rest.front());
    }
    rest = rest.subspan(length);
  }
  auto op = MakeTypedOp(def, std::move(attrs));
  for (int i = 0; i < input_dtypes.size(); ++i) {
    if (input_dtypes[i] == op->inputs[i].dtype) continue;
    Fail(Code::kInvalidArgument, def.name, "'s input '", OpContext(*op).InputName(i), "' must be ",
         op->inputs[i].dtype, ", but is ", input_dtypes[i]);
  }
  return op;
}

ArgRange OpContext::InputRange(std::string_view arg) const {
  return RangeOf(arg, op_.def->inputs, op_.inputs);
}

ArgRange OpContext::OutputRange(std::string_view arg) const {
  return RangeOf(arg, op_.def->outputs, op_.outputs);
}

std::string OpContext::InputName(int input) const {
  const OpDef::Arg& arg = op_.def->inputs[op_.inputs[input].arg];
  if (arg.number_attr.empty() && arg.type_list_attr.empty()) return arg.name;
  return StrCat(arg.name, "[", input - InputRange(arg.name).begin, "]");
}

void OpContext::CheckByValue(int input) const {
  if (op_.inputs[input].by_value) return;
  Fail(Code::kInternal, op_.name, " reads '", InputName(input), "', which is not in value_inputs");
}

}  // namespace tenon
