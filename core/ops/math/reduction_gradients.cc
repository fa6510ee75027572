// Reductions and scans.
#include <algorithm>
#include <limits>

#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

// Makes `reduced`, which has the output's shape, broadcast against the input.
Value Unreduced(const GradContext& g, const Value& reduced) {
  if (g.attrs().Bool("keep_dims") || reduced.rank() == 0) return reduced;
  std::optional<Ints> axes = g.x(1).ints();
  const int rank = g.x().rank();
  if (!axes || rank < 0) return Reshape(reduced, ReducedShape(ShapeOf(g.x()), g.x(1)));
  for (int64_t& axis : *axes) axis = NormalizeAxis(axis, rank);
  std::ranges::sort(*axes);
  const bool are_leading = axes->empty() || axes->back() == std::ssize(*axes) - 1;
  if (are_leading) return reduced;
  Shape kept = g.x().shape();
  for (const int64_t axis : *axes) kept[axis] = 1;
  if (kept.is_fully_known()) return Reshape(reduced, Ints(kept.begin(), kept.end()));
  Value expanded = reduced;
  for (const int64_t axis : *axes) expanded = ExpandDims(expanded, static_cast<int>(axis));
  return expanded;
}

// How many elements each output stands for, or 1 if none.
Value ReducedCount(const GradContext& g, DType dtype) {
  if (const std::optional<Ints> axes = g.x(1).ints()) {
    Shape reduced;
    for (const int64_t axis : *axes) reduced.Append(g.x().shape().dim(axis));
    if (reduced.is_fully_known()) {
      return g.Scalar(std::max(static_cast<double>(reduced.num_elements()), 1.0), dtype);
    }
  }
  const Value outputs = Op("Maximum", {NumElements(g.y(), DType::kInt64), 1.0});
  return Cast(Op("Maximum", {NumElements(g.x(), DType::kInt64) / outputs, 1.0}), dtype);
}

void ReduceSum(GradContext& g) { g.Set(0, BroadcastLike(Unreduced(g, g.dy()), g.x())); }

// A half could not hold the count.
void Mean(GradContext& g) {
  const DType wide = Contains(kHalves, g.dtype(0)) ? DType::kFloat : g.dtype(0);
  const Value share = Cast(Cast(g.dy(), wide) / ReducedCount(g, wide), g.dtype(0));
  g.Set(0, BroadcastLike(Unreduced(g, share), g.x()));
}

// Ties share the gradient equally.
void Extremum(GradContext& g) {
  const Value is_chosen = Matches(g.x(), Unreduced(g, g.y()));
  g.Set(0, is_chosen / Sum(is_chosen, g.x(1), /*keep_dims=*/true) * Unreduced(g, g.dy()));
}

void EuclideanNorm(GradContext& g) {
  g.Set(0, g.x() / Unreduced(g, g.y()) * Unreduced(g, RealPart(g.dy())));
}

// For each element, the product of the others along `axis`. Without a division, zeros are no
// special case.
Value ProductOfOthers(const Value& x, int64_t axis) {
  return Op("Cumprod", {x, axis}, {{"exclusive", true}}) *
         Op("Cumprod", {x, axis}, {{"exclusive", true}, {"reverse", true}});
}

Value ProductOfOthers(const Value& x, const Value& axes) {
  if (const std::optional<Ints> known = axes.ints(); known && known->size() == 1) {
    return ProductOfOthers(x, known->front());
  }
  const Value rank = RankOf(x);
  const Value reduced = Flatten(NormalizedAxes(axes, rank));
  const Value kept = Op("ListDiff", {Iota(rank), reduced});
  const auto count = [&](const Value& some) {
    return Op("Prod", {GatherRows(ShapeOf(x), some), 0});
  };
  const Value order = Join({reduced, kept});
  const Value moved = Op("Transpose", {x, order});
  const Value products = ProductOfOthers(Reshape(moved, Join({count(reduced), count(kept)})), 0);
  return ReshapeLike(
      Op("Transpose", {ReshapeLike(products, moved), Op("InvertPermutation", {order})}), x);
}

void Prod(GradContext& g) { g.Set(0, Unreduced(g, g.dy()) * Conj(ProductOfOthers(g.x(), g.x(1)))); }

Value ScanBackwards(const GradContext& g, std::string_view scan, const Value& x) {
  return Op(scan, {x, g.x(1)}, g.Pick({"exclusive"}, {{"reverse", !g.attrs().Bool("reverse")}}));
}

// As in TensorFlow, an element that is zero gets a gradient of zero.
void Cumprod(GradContext& g) {
  g.Set(0, Op("DivNoNan", {ScanBackwards(g, "Cumsum", Conj(g.y()) * g.dy()), Conj(g.x())}));
}

double Lowest(DType dtype) {
  if (dtype == DType::kHalf) return -65504;
  if (dtype == DType::kBFloat16) return -0x1.fep127;
  return dtype == DType::kFloat ? std::numeric_limits<float>::lowest()
                                : std::numeric_limits<double>::lowest();
}

// The gradient is the sum over later j of dy[j] * exp(x - y[j]). It is summed as logarithms, so
// that nothing overflows, and hence once for each sign of dy.
void CumulativeLogsumexp(GradContext& g) {
  const auto positive_part = [&](const Value& dy) {
    const Value is_positive = Op("Greater", {dy, 0.0});
    const Value log = Op("Log", {Op("SelectV2", {is_positive, dy, ScalarLike(1, dy)})});
    const Value terms =
        Op("SelectV2", {is_positive, log - g.y(), ScalarLike(Lowest(dy.dtype()), dy)});
    return Op("Exp", {ScanBackwards(g, "CumulativeLogsumexp", terms) + g.x()});
  };
  g.Set(0, positive_part(g.dy()) - positive_part(-g.dy()));
}

constexpr GradientRule kRules[] = {
    {"Sum", ReduceSum, kX1},
    {"Mean", Mean, kX1},
    {"Max", Extremum, kAllX | kY0},
    {"Min", Extremum, kAllX | kY0},
    {"Prod", Prod, kAllX},
    {"EuclideanNorm", EuclideanNorm, kAllX | kY0},
    {"Cumsum", [](GradContext& g) { g.Set(0, ScanBackwards(g, "Cumsum", g.dy())); }, kX1},
    {"Cumprod", Cumprod, kAllX | kY0},
    {"CumulativeLogsumexp", CumulativeLogsumexp, kAllX | kY0},
};

}  // namespace

GradientList ReductionGradients() { return kRules; }

}  // namespace tenon::autodiff
