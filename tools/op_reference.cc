#include "tools/op_reference.h"

namespace tenon {
namespace {

constexpr const char* kIntroduction = R"(
Inputs, outputs, attributes and their defaults are TensorFlow's. `tenon check MODEL` lists the ops
that a model needs and that are not here.

The dtypes are those that an op's definition admits. Tenon computes each one for which TensorFlow has
a CPU kernel, quantised dtypes aside. Any other gives `UNIMPLEMENTED`. A gradient is what lets Tenon
differentiate the op itself; gradient ops inside an exported training graph run like any other op.

| Group | Dtypes |
|---|---|
)";

struct Group {
  const char* name;
  TypeSet members;
};

// Wider groups come before their parts.
constexpr Group kGroups[] = {
    {"numbers", kNumeric},   {"reals", kReals},       {"floats", kFloats | kHalves},
    {"integers", kIntegers}, {"complex", kComplexes}, {"quantised", kQuantized},
};

void AppendItem(std::string& list, const char* separator, std::string_view item) {
  list += StrCat(list.empty() ? "" : separator, item);
}

std::string Described(TypeSet types, std::span<const Group> groups) {
  std::string text;
  for (const Group& group : groups) {
    if ((types & group.members) != group.members) continue;
    AppendItem(text, ", ", group.name);
    types &= ~group.members;
  }
  for (int number = 0; number < kNumDTypes; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (Contains(types, dtype)) AppendItem(text, ", ", NameOf(dtype));
  }
  return text.empty() ? "any" : text;
}

std::string Row(const OpDef& op) {
  std::string dtypes;
  for (const OpDef::Attr& attr : op.attrs) {
    if (attr.kind != AttrKind::kType) continue;
    AppendItem(dtypes, "; ", StrCat("`", attr.name, "`: ", Described(attr.allowed_types, kGroups)));
  }
  TypeSet fixed = 0;
  for (const auto* args : {&op.inputs, &op.outputs}) {
    for (const OpDef::Arg& arg : *args) {
      if (arg.dtype != DType::kInvalid) fixed |= Types(arg.dtype);
    }
  }
  if (dtypes.empty() && fixed != 0) dtypes = Described(fixed, {});
  return StrCat("| ", op.name, " | ", dtypes, " | ", op.gradient != nullptr ? "yes" : "no",
                " | no |\n");
}

}  // namespace

std::string OpReference(const OpTable& ops) {
  std::string rows;
  int count = 0;
  for (const std::string_view name : ops.Names()) {
    if (name.starts_with('_')) continue;
    rows += Row(ops.Get(name));
    ++count;
  }
  std::string page =
      StrCat("<!-- Generated: bazel run //tools:print_op_reference > docs/ops.md -->\n",
             "# Ops\n\nTenon runs these ", count, " ops on the CPU.", kIntroduction);
  for (const Group& group : kGroups) {
    page += StrCat("| ", group.name, " | ", Described(group.members, {}), " |\n");
  }
  return StrCat(page, "\n| Op | Dtypes | Gradient | GPU |\n|---|---|---|---|\n", rows);
}

}  // namespace tenon
