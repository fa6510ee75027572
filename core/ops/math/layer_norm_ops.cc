// Layer normalisation and RMS normalisation over the last `num_axes` axes, as one op. It takes one
// input, or two to add first. Every operand broadcasts, as in the ops that it replaces.
#include "core/cpu/normalize.h"
#include "core/ops/math/elementwise.h"

namespace tenon {
namespace {

constexpr int kScale = 0;
constexpr int kOffset = 1;
constexpr int kFirstTerm = 2;

void LayerNormShape(ShapeContext& c) {
  const Shape sum = BroadcastShapes(c.Input(kFirstTerm), c.Input(c.num_inputs() - 1));
  if (sum.has_rank()) NormalizeAxis(-c.attrs().Int("num_axes"), sum.rank());
  c.SetOutput(0, BroadcastShapes(sum, BroadcastShapes(c.Input(kScale), c.Input(kOffset))));
}

void Normalize(const LayerNorm& norm, const float* in, const float* residual, Tensor& out) {
  const int64_t length = norm.length;
  ParallelFor(out.size() / length, 20 + 0.3 * static_cast<double>(length),
              [&](int64_t begin, int64_t end) {
                const int64_t first = begin * length;
                NormalizeRows(norm, in + first, residual == nullptr ? nullptr : residual + first,
                              out.data<float>() + first, end - begin);
              });
}

// For operands that do more broadcasting than the fused loop can.
void NormalizeInParts(LayerNorm norm, Step& s) {
  const Tensor sum = s.num_inputs() > kFirstTerm + 1
                         ? CallOp1("AddV2", {s.input(kFirstTerm), s.input(kFirstTerm + 1)})
                         : s.input(kFirstTerm).View();
  auto* neutral = s.Scratch<float>(2 * norm.length);
  norm.scale = neutral;
  norm.offset = std::fill_n(neutral, norm.length, 1.0f);
  std::fill_n(neutral + norm.length, norm.length, 0.0f);
  Tensor normal(DType::kFloat, sum.shape());
  Normalize(norm, sum.data<float>(), nullptr, normal);
  s.SetOutput(0, CallOp1("AddV2", {CallOp1("Mul", {normal, s.input(kScale)}), s.input(kOffset)}));
}

Kernel LayerNormCpu(const BindContext& c) {
  const Shape sum = BroadcastShapes(c.shape(kFirstTerm), c.shape(c.num_inputs() - 1));
  const int first_axis = -static_cast<int>(c.attrs().Int("num_axes"));
  const Shape row = sum.Sub(first_axis);
  const LayerNorm norm = {row.num_elements(), c.attrs().Float("epsilon"),
                          c.attrs().Bool("centered"), nullptr, nullptr};
  bool is_plain = true;
  for (int i = 0; i < c.num_inputs(); ++i) {
    const int64_t size = i < kFirstTerm ? norm.length : c.output_shape(0).num_elements();
    is_plain &= c.shape(i).num_elements() == size && c.shape(i).Sub(first_axis) == row;
  }
  if (!is_plain) return [norm](Step& s) { NormalizeInParts(norm, s); };
  return [norm = norm](Step& s) mutable {
    norm.scale = s.in<float>(kScale);
    norm.offset = s.in<float>(kOffset);
    const float* residual = s.num_inputs() > kFirstTerm + 1 ? s.in<float>(kFirstTerm + 1) : nullptr;
    Normalize(norm, s.in<float>(kFirstTerm), residual, s.output(0));
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "_LayerNorm(scale: float32, offset: float32, terms: N*float32) -> (y: float32)",
     .attrs = "N: int >= 1; num_axes: int >= 1; epsilon: float; centered: bool",
     .shape = LayerNormShape,
     .cpu = LayerNormCpu},
};

}  // namespace

OpList LayerNormOps() { return kOps; }

}  // namespace tenon
