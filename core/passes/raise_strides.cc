#include "core/passes/raise_strides.h"

#include <algorithm>

namespace tenon {
namespace {

using Ints = std::vector<int64_t>;

// Keeps the arithmetic on paddings far from overflow.
constexpr int64_t kMaxStep = 1 << 10;

Ints IntsOf(const Instr& conv, std::string_view name) {
  const std::span<const int64_t> values = conv.attrs().Ints(name);
  return {values.begin(), values.end()};
}

bool IsPlainConv(const Instr& instr) {
  const auto is_sane = [&](std::string_view name) {
    const Ints steps = IntsOf(instr, name);
    return steps.size() == 4 && steps[0] == 1 && steps[3] == 1 && std::ranges::min(steps) > 0 &&
           std::ranges::max(steps) < kMaxStep;
  };
  return instr.IsAnyOf({"Conv2D", "_FusedConv2D"}) && instr.is_pure() &&
         instr.attrs().String("data_format") == "NHWC" && is_sane("strides") &&
         is_sane("dilations") && instr.inputs[1]->shape().rank() == 4 &&
         instr.inputs[1]->shape().is_fully_known();
}

bool OnlySamples(const Instr& reader, const Value* image) {
  return IsPlainConv(reader) && reader.inputs[0] == image &&
         std::ranges::count(reader.inputs, image) == 1 &&
         reader.inputs[1]->shape().Sub(0, 2) == Shape{1, 1} &&
         reader.attrs().String("padding") != "EXPLICIT";
}

bool HasResidual(const Instr& conv) {
  return conv.Is("_FusedConv2D") && conv.attrs().Bool("has_residual");
}

bool CanTakeStride(const Instr& conv) {
  if (!IsPlainConv(conv) || IntsOf(conv, "strides") != Ints(4, 1)) return false;
  const Shape pixels = conv.output()->shape().Sub(1, 3);
  // Known sizes have passed the convolution's checks. A residual must cover all the pixels.
  return pixels.rank() == 2 && pixels.num_elements() > 0 &&
         conv.inputs[0]->shape().Sub(1, 3).is_fully_known() &&
         (!HasResidual(conv) || conv.inputs.back()->shape().Sub(1, -1) == pixels);
}

void GiveStride(Body& body, Instr& conv, const Ints& strides) {
  Attrs attrs = conv.attrs();
  attrs.Set("strides", strides);
  const Shape& filter = conv.inputs[1]->shape();
  if (attrs.String("padding") == "SAME" && filter[0] * filter[1] > 1) {
    // SAME would pad differently under the new stride.
    Ints paddings(8);
    for (const int axis : {1, 2}) {
      const int64_t total = (filter[axis - 1] - 1) * attrs.Ints("dilations")[axis];
      paddings[2 * axis] = total / 2;
      paddings[2 * axis + 1] = total - total / 2;
    }
    attrs.Set("padding", "EXPLICIT");
    attrs.Set("explicit_paddings", paddings);
  }
  std::vector<Value*> inputs = conv.inputs;
  if (HasResidual(conv)) {
    Value* zeros = body.Constant(Tensor::Vector(Ints(4)));
    Value* steps = body.Constant(Tensor::Vector(strides));
    inputs.back() = body.Insert(&conv, "StridedSlice", {inputs.back(), zeros, zeros, steps},
                                {{"begin_mask", 15}, {"end_mask", 15}})
                        ->output();
  }
  body.Replace(&conv, conv.op->name, inputs, std::move(attrs));
}

bool RaiseStride(Body& body, Instr& conv) {
  if (!CanTakeStride(conv) || conv.output()->is_result) return false;
  const std::vector<Instr*> readers = conv.output()->users;
  if (readers.empty() || !IsPlainConv(*readers[0])) return false;
  const Ints strides = IntsOf(*readers[0], "strides");
  const auto samples_alike = [&](const Instr* reader) {
    return OnlySamples(*reader, conv.output()) && IntsOf(*reader, "strides") == strides;
  };
  if (strides == Ints(4, 1) || !std::ranges::all_of(readers, samples_alike)) return false;
  GiveStride(body, conv, strides);
  for (Instr* reader : readers) {
    Attrs attrs = reader->attrs();
    attrs.Set("strides", Ints(4, 1));
    body.Replace(reader, reader->op->name, reader->inputs, std::move(attrs));
  }
  return true;
}

}  // namespace

void RaiseStrides(Body& body) {
  // A convolution that has taken a stride may pass it on, once the one that it replaces is gone.
  for (bool changed = true; changed;) {
    changed = false;
    for (Instr& instr : body.instrs()) changed |= RaiseStride(body, instr);
    if (changed) body.RemoveUnused();
  }
}

}  // namespace tenon
