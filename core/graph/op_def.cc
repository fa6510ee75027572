// Parses OpSpec's notation.
#include "core/graph/op_def.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace tenon {
namespace {

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text), rest_(text) {}

  bool AtEnd() {
    SkipSpace();
    return rest_.empty();
  }

  bool Accept(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Reject(token);
  }

  // A name, a number or a quoted string.
  std::string_view Word() {
    if (Accept("'")) {
      const std::string_view word = Consume(rest_.find('\''));
      Expect("'");
      return word;
    }
    const std::string_view word = Consume(rest_.find_first_of(" ,;:*=>()[]{}"));
    if (word.empty()) Reject("a word");
    return word;
  }

  template <typename T>
  T Number() {
    const std::string_view word = Word();
    T number{};
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, number).ptr != end) Reject("a number");
    return number;
  }

  DType Type() {
    const std::optional<DType> dtype = DTypeFromName(Word());
    if (!dtype) Reject("a dtype");
    return *dtype;
  }

  // Reads comma-separated items up to `close`.
  template <typename Read>
  auto List(std::string_view close, const Read& read) {
    std::vector<decltype(read())> items;
    while (!Accept(close)) {
      if (!items.empty()) Expect(",");
      items.push_back(read());
    }
    return items;
  }

  [[noreturn]] void Reject(std::string_view expected) const {
    Fail(Code::kInternal, "malformed op spec \"", text_, "\": expected ", expected, " before \"",
         rest_, "\"");
  }

 private:
  void SkipSpace() { Consume(rest_.find_first_not_of(' ')); }

  std::string_view Consume(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view text_;
  std::string_view rest_;
};

TypeSet NamedTypes(std::string_view name) {
  if (name == "numbertype") return kNumeric | kQuantized;
  if (name == "realnumbertype") return kReals;
  if (name == "quantizedtype") return kQuantized;
  const std::optional<DType> dtype = DTypeFromName(name);
  return dtype ? Types(*dtype) : 0;
}

void ParseKind(Scanner& in, OpDef::Attr& attr) {
  if (in.Accept("{")) {
    const auto words = in.List("}", [&] { return std::string(in.Word()); });
    if (std::ranges::all_of(words, NamedTypes)) {
      attr.kind = AttrKind::kType;
      for (const std::string& word : words) attr.allowed_types |= NamedTypes(word);
    } else {
      attr.kind = AttrKind::kString;
      attr.allowed_strings = words;
    }
    return;
  }
  const std::string_view word = in.Word();
  for (int kind = 0; kind < static_cast<int>(AttrKind::kNone); ++kind) {
    attr.kind = static_cast<AttrKind>(kind);
    if (word == AttrTypeName(attr.kind, false)) return;
  }
  attr.kind = AttrKind::kType;
  attr.allowed_types = NamedTypes(word);
  if (attr.allowed_types == 0) in.Reject("a kind of attribute");
}

Shape ParseShape(Scanner& in) {
  if (in.Accept("?")) return Shape::UnknownRank();
  in.Expect("[");
  return Shape(in.List("]", [&] { return in.Number<int64_t>(); }));
}

AttrValue ParseDefault(Scanner& in, const OpDef::Attr& attr) {
  if (attr.is_list) {
    in.Expect("[");
    if (in.Accept("]")) return AttrValue::EmptyList(attr.kind);
  }
  const auto one_or_many = [&](const auto& read) {
    return attr.is_list ? AttrValue(in.List("]", read)) : AttrValue(read());
  };
  switch (attr.kind) {
    case AttrKind::kString:
      return one_or_many([&] { return std::string(in.Word()); });
    case AttrKind::kInt:
      return one_or_many([&] { return in.Number<int64_t>(); });
    case AttrKind::kFloat:
      return one_or_many([&] { return in.Number<float>(); });
    case AttrKind::kBool:
      return one_or_many([&] { return in.Word() == "true"; });
    case AttrKind::kType:
      return one_or_many([&] { return in.Type(); });
    case AttrKind::kShape:
      return one_or_many([&] { return ParseShape(in); });
    default:
      in.Reject("no default");
  }
}

OpDef::Attr ParseAttr(Scanner& in) {
  OpDef::Attr attr;
  attr.name = in.Word();
  in.Expect(":");
  attr.is_list = in.Accept("list(");
  ParseKind(in, attr);
  if (attr.is_list) in.Expect(")");
  if (in.Accept(">=")) attr.minimum = in.Number<int64_t>();
  if (in.Accept("=")) attr.default_value = ParseDefault(in, attr);
  return attr;
}

OpDef::Arg ParseArg(Scanner& in, const std::vector<OpDef::Attr>& attrs) {
  OpDef::Arg arg;
  arg.name = in.Word();
  in.Expect(":");
  arg.is_ref = in.Accept("Ref(");
  std::string_view type = in.Word();
  if (in.Accept("*")) {
    arg.number_attr = type;
    type = in.Word();
  }
  if (const auto attr = std::ranges::find(attrs, type, &OpDef::Attr::name); attr != attrs.end()) {
    (attr->is_list ? arg.type_list_attr : arg.type_attr) = type;
  } else if (const std::optional<DType> dtype = DTypeFromName(type)) {
    arg.dtype = *dtype;
  } else {
    in.Reject("a dtype or type attribute");
  }
  if (arg.is_ref) in.Expect(")");
  return arg;
}

void MarkArgs(std::string_view names, std::vector<OpDef::Arg>& args, bool OpDef::Arg::* mark) {
  for (Scanner in(names); !in.AtEnd(); in.Accept(",")) {
    const auto arg = std::ranges::find(args, in.Word(), &OpDef::Arg::name);
    if (arg == args.end()) in.Reject("an input's name");
    (*arg).*mark = true;
  }
}

}  // namespace

OpDef::OpDef(const OpSpec& spec) : spec(spec) {
  for (Scanner in(spec.attrs); !in.AtEnd();) {
    attrs.push_back(ParseAttr(in));
    if (!in.AtEnd()) in.Expect(";");
  }
  Scanner in(spec.signature);
  const auto read_arg = [&] { return ParseArg(in, attrs); };
  name = in.Word();
  in.Expect("(");
  inputs = in.List(")", read_arg);
  in.Expect("->");
  in.Expect("(");
  outputs = in.List(")", read_arg);
  MarkArgs(spec.value_inputs, inputs, &Arg::by_value);
  MarkArgs(spec.kept_inputs, inputs, &Arg::kept);
}

}  // namespace tenon
