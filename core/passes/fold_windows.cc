#include "core/passes/fold_windows.h"

#include <algorithm>

#include "core/passes/match.h"

namespace tenon {
namespace {

using Ints = std::vector<int64_t>;

constexpr int64_t kMaxPadding = 1 << 20;

bool AreAll(std::span<const int64_t> values, int64_t expected) {
  return std::ranges::all_of(values, [&](int64_t value) { return value == expected; });
}

std::optional<Ints> Amounts(const Value* value, const Shape& shape) {
  std::optional<Ints> amounts = ConstantInts(value);
  const auto is_sane = [](int64_t amount) { return amount >= 0 && amount < kMaxPadding; };
  return amounts && value->shape() == shape && std::ranges::all_of(*amounts, is_sane)
             ? amounts
             : std::nullopt;
}

// An unpadded NHWC op. A 1-D one reads its input through an ExpandDims, which this looks past.
struct Window {
  static std::optional<Window> Match(Instr& instr) {
    if (!instr.is_pure() || !instr.IsAnyOf({"Conv2D", "DepthwiseConv2dNative", "MaxPool"}) ||
        instr.attrs().String("padding") != "VALID" || instr.inputs[0]->shape().rank() != 4 ||
        instr.attrs().String("data_format") != "NHWC") {
      return {};
    }
    const Instr* expand = MadeBy(instr.inputs[0], {"ExpandDims"});
    if (expand == nullptr) return Window{instr, instr.inputs[0], nullptr, {1, 2}};
    const std::optional<Ints> axis = ConstantInts(expand->inputs[1]);
    if (!axis || axis->size() != 1) return {};
    const int64_t added = (*axis)[0] < 0 ? (*axis)[0] + 4 : (*axis)[0];
    if (added != 1 && added != 2) return {};
    return Window{instr, expand->inputs[0], expand, {3 - added}};
  }

  // A copy of the op, placed before `last`, that reads `source` with these paddings.
  Instr* Rebuild(Body& body, Instr* last, Value* source, const Ints& paddings, Attrs attrs) const {
    std::vector<Value*> inputs = instr.inputs;
    inputs[0] = expand == nullptr
                    ? source
                    : body.Insert(last, "ExpandDims", {source, expand->inputs[1]})->output();
    attrs.Set("padding", "EXPLICIT");
    attrs.Set("explicit_paddings", paddings);
    Instr* rebuilt = body.Insert(last, instr.op->name, inputs, std::move(attrs));
    rebuilt->name = instr.name;
    return rebuilt;
  }

  int64_t spatial_rank() const { return std::ssize(axes); }

  Instr& instr;
  Value* input;
  const Instr* expand;
  Ints axes;  // Where the input's spatial axes are among the op's four.
};

// Pooling ignores its padding, which is the same as padding with zeros if nothing is negative.
bool PoolsTheSame(const Instr& pool, const Value* input, const Ints& paddings) {
  const std::span<const int64_t> window = pool.attrs().Ints("ksize");
  if (window.size() != 4 || window[3] != 1 || MadeBy(input, {"Relu", "Relu6"}) == nullptr) {
    return false;
  }
  return std::max(paddings[2], paddings[3]) < window[1] &&
         std::max(paddings[4], paddings[5]) < window[2];
}

void FoldPad(Body& body, const Window& window) {
  const Instr* pad = MadeBy(window.input, {"Pad"});
  if (pad == nullptr) return;
  const std::optional<Ints> amounts = Amounts(pad->inputs[1], {window.spatial_rank() + 2, 2});
  if (!amounts || !AreAll(std::span(*amounts).first(2), 0) ||
      !AreAll(std::span(*amounts).last(2), 0)) {
    return;
  }
  Ints paddings(8);
  for (size_t i = 0; i < window.axes.size(); ++i) {
    std::copy_n(&(*amounts)[2 * (i + 1)], 2, &paddings[2 * window.axes[i]]);
  }
  Instr& instr = window.instr;
  if (instr.Is("MaxPool") && !PoolsTheSame(instr, pad->inputs[0], paddings)) return;
  body.Redirect(&instr, window.Rebuild(body, &instr, pad->inputs[0], paddings, instr.attrs()));
}

void FoldDilation(Body& body, const Window& window) {
  const Instr& conv = window.instr;
  const Instr* split = MadeBy(window.input, {"SpaceToBatchND"});
  if (split == nullptr || conv.Is("MaxPool") || !AreAll(conv.attrs().Ints("strides"), 1) ||
      !AreAll(conv.attrs().Ints("dilations"), 1)) {
    return;
  }
  const Instr* squeeze = window.expand != nullptr ? OnlyReadBy(conv.output(), {"Squeeze"}) : &conv;
  if (squeeze == nullptr) return;
  if (squeeze != &conv) {
    const std::span<const int64_t> dropped = squeeze->attrs().Ints("squeeze_dims");
    if (dropped.size() != 1 || (dropped[0] + 4) % 4 != 3 - window.axes[0]) return;
  }
  Instr* join = OnlyReadBy(squeeze->output(), {"BatchToSpaceND"});
  if (join == nullptr || join->inputs[0] != squeeze->output()) return;
  const int64_t rank = window.spatial_rank();
  const std::optional<Ints> block = Amounts(split->inputs[1], {rank});
  const std::optional<Ints> padded = Amounts(split->inputs[2], {rank, 2});
  const std::optional<Ints> cropped = Amounts(join->inputs[2], {rank, 2});
  if (!block || !padded || !cropped || block != Amounts(join->inputs[1], {rank})) return;

  Ints dilations(4, 1);
  Ints paddings(8);
  for (int64_t i = 0; i < rank; ++i) {
    // A known length means that SpaceToBatchND's own checks have passed.
    if (window.input->shape().dim(i + 1) == kUnknownDim) return;
    dilations[window.axes[i]] = (*block)[i];
    for (const int side : {0, 1}) {
      const int64_t amount = (*padded)[2 * i + side] - (*cropped)[2 * i + side];
      if (amount < 0) return;
      paddings[2 * window.axes[i] + side] = amount;
    }
  }
  Attrs attrs = conv.attrs();
  attrs.Set("dilations", dilations);
  Instr* result = window.Rebuild(body, join, split->inputs[0], paddings, std::move(attrs));
  if (squeeze != &conv) result = body.Insert(join, "Squeeze", {result->output()}, squeeze->attrs());
  body.Redirect(join, result);
}

}  // namespace

void FoldWindows(Body& body) {
  for (Instr& instr : body.instrs()) {
    if (const std::optional<Window> window = Window::Match(instr)) {
      FoldPad(body, *window);
      FoldDilation(body, *window);
    }
  }
}

}  // namespace tenon
