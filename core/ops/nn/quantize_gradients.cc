// Rounding counts as the identity, so that quantised models can be trained.
#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

void FixedRange(GradContext& g) {
  g.Set(0, Op("FakeQuantWithMinMaxArgsGradient", {g.dy(), g.x()},
              g.Pick({"max", "min", "narrow_range", "num_bits"})));
}

void LearnedRange(GradContext& g) {
  const Values gradients = OpN(g.op_name() + "Gradient", {g.dy(), g.x(0), g.x(1), g.x(2)},
                               g.Pick({"narrow_range", "num_bits"}));
  for (const int i : {0, 1, 2}) g.Set(i, gradients[i]);
}

// Unlike the earlier versions, it passes gradients only inside the range.
void RoundTripV4(GradContext& g) {
  const int64_t axis = g.attrs().Int("axis");
  const auto bound = [&](int input) {
    if (axis < 0) return g.x(input);
    const Value later_axes = OnesLike(DimsOf(g.x(), static_cast<int>(axis) + 1));
    return Reshape(g.x(input), Join({NumElements(g.x(input)), later_axes}));
  };
  const Value is_inside =
      Op("LogicalAnd", {Op("GreaterEqual", {g.x(), bound(1)}), Op("LessEqual", {g.x(), bound(2)})});
  g.Set(0, Where(is_inside, g.dy()));
  for (const int i : {1, 2}) {
    if (g.Needs(i)) g.Set(i, ZerosLike(g.x(i)));
  }
}

constexpr GradientRule kRules[] = {
    {"FakeQuantWithMinMaxArgs", FixedRange, kX0},
    {"FakeQuantWithMinMaxVars", LearnedRange, kAllX},
    {"FakeQuantWithMinMaxVarsPerChannel", LearnedRange, kAllX},
    {"QuantizeAndDequantizeV2", PassThrough},
    {"QuantizeAndDequantizeV3", PassThrough},
    {"QuantizeAndDequantizeV4", RoundTripV4, kAllX},
};

}  // namespace

GradientList QuantizeGradients() { return kRules; }

}  // namespace tenon::autodiff
