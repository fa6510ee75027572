#include "tools/op_reference.h"

#include "core/autodiff/graph_gradients.h"
#include "core/device_ops/device_ops.h"
#include "core/ops/gradient.h"

namespace tenon {
namespace {

constexpr const char* kIntroduction = R"(
Inputs, outputs, attributes and their defaults are TensorFlow's. `tenon check MODEL` lists the ops
that a model needs and that are not here.

The dtypes are those that an op's definition admits. Tenon computes each one for which TensorFlow has
a CPU kernel, quantised dtypes aside. Any other gives `UNIMPLEMENTED`.

Under Gradient, "yes" means that the op has a rule, and "stops" that gradients end there. Asking for
a gradient through an op marked "no" is an error. Gradient ops inside an exported training graph run
like any other op, whatever that column says.

Under GPU, "yes" is a kernel for float32, float16 and bfloat16, "any" is an op that works on a tensor
wherever it is, and "no" runs on the CPU. GPUs are off until they are turned on; see
[gpu.md](gpu.md).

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

const char* GpuCell(const OpDef& op) {
  if (device::HasDeviceKernel(op.name)) return "yes";
  const bool needs_none = device::WorksAnywhere(op) || op.Has(kEngineOp) ||
                          op.Has(kSessionConstant) || op.name == "Const";
  return needs_none ? "any" : "no";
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
  const char* gradient = autodiff::IsFunctionalOp(op.name) ? "yes" : "no";
  if (op.gradient != nullptr) gradient = op.gradient->function != nullptr ? "yes" : "stops";
  return StrCat("| ", op.name, " | ", dtypes, " | ", gradient, " | ", GpuCell(op), " |\n");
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
