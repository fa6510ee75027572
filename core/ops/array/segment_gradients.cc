#include <algorithm>
#include <string>

#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

// Moves between the rows of a sorted or unsorted segment op and its segments.
class Segments {
 public:
  explicit Segments(const GradContext& g) : g_(g), is_sorted_(g.num_inputs() == 2) {}

  Value Reduce(std::string_view how, const Value& rows) const {
    if (is_sorted_) return Op(StrCat("Segment", how), {rows, g_.x(1)});
    return Op(StrCat("UnsortedSegment", how), {rows, g_.x(1), g_.x(2)});
  }

  // An unsorted op drops the rows whose id is negative.
  Value Spread(const Value& segments) const {
    return is_sorted_ ? GatherRows(segments, g_.x(1)) : GatherRowsOrZeros(segments, g_.x(1));
  }

  // Each row's part of its segment's gradient, split among the rows that count as 1.
  Value Shares(const Value& dy, const Value& counted) const {
    return Spread(dy / Op("Maximum", {Reduce("Sum", counted), 1.0}));
  }

 private:
  const GradContext& g_;
  bool is_sorted_;
};

void SegmentSum(GradContext& g) { g.Set(0, Segments(g).Spread(g.dy())); }

void SegmentMean(GradContext& g) {
  const Value unit_axes = OnesLike(DimsOf(g.x(), 1));
  const Value ones =
      Op("Fill", {Join({DimOf(g.x(), 0), unit_axes}), g.Scalar(1, RealTypeOf(g.dtype(0)))});
  const Segments segments(g);
  const Value counts = Op("Maximum", {segments.Reduce("Sum", ones), 1.0});
  g.Set(0, segments.Spread(g.dy() / Cast(counts, g.dtype(0))));
}

// Ties share the gradient equally.
void SegmentExtremum(GradContext& g) {
  const Segments segments(g);
  const Value is_chosen = Op("Equal", {g.x(), segments.Spread(g.y())});
  g.Set(0, Where(is_chosen, segments.Shares(g.dy(), Cast(is_chosen, g.dtype(0)))));
}

// The product of the others is the whole product over the element. For a zero, it is the product
// without zeros if that is the only one.
void SegmentProd(GradContext& g) {
  const Segments segments(g);
  const Value is_zero = Op("Equal", {g.x(), 0.0});
  const Value zeros = segments.Reduce("Sum", Cast(is_zero, DType::kInt32));
  const Value nonzero = Op("SelectV2", {is_zero, ScalarLike(1, g.x()), g.x()});
  const Value others = Op("SelectV2", {is_zero, segments.Spread(segments.Reduce("Prod", nonzero)),
                                       segments.Spread(g.y()) / nonzero});
  g.Set(0, segments.Spread(Unless(Op("Greater", {zeros, 1}), g.dy())) * Conj(others));
}

// "SparseSegmentMean", say, from the name of any op of that family.
std::string FamilyOf(const GradContext& g) {
  const std::string& name = g.op_name();
  return name.substr(0, std::min(name.find("With"), name.find("Grad")));
}

void SparseSegment(GradContext& g) {
  const bool is_sparse = g.attrs().Bool("sparse_gradient");
  const Values result =
      OpN(FamilyOf(g) + (is_sparse ? "GradV2" : "Grad"), {g.dy(), g.x(1), g.x(2), DimOf(g.x(), 0)});
  g.Set(0,
        is_sparse ? Gradient::Sparse(result[1], result[0], ShapeOf(g.x())) : Gradient(result[0]));
}

// The second version gives only the rows that occur, and lists them.
void SparseSegmentGrad(GradContext& g) {
  const Value dy =
      g.num_outputs() == 1 ? g.dy() : Op("UnsortedSegmentSum", {g.dy(), g.y(1), g.x(3)});
  g.Set(0, Op(FamilyOf(g) + "WithNumSegments", {dy, g.x(1), g.x(2), DimOf(g.x(), 0)}));
}

constexpr Kept kIds = kX1 | kX2;

constexpr GradientRule kRules[] = {
    {"SegmentSum", SegmentSum, kIds},
    {"SegmentMean", SegmentMean, kIds},
    {"SegmentMax", SegmentExtremum, kAllX | kY0},
    {"SegmentMin", SegmentExtremum, kAllX | kY0},
    {"SegmentProd", SegmentProd, kAllX | kY0},
    {"UnsortedSegmentSum", SegmentSum, kIds},
    {"UnsortedSegmentMax", SegmentExtremum, kAllX | kY0},
    {"UnsortedSegmentMin", SegmentExtremum, kAllX | kY0},
    {"UnsortedSegmentProd", SegmentProd, kAllX | kY0},
    {"SparseSegmentSum", SparseSegment, kIds},
    {"SparseSegmentMean", SparseSegment, kIds},
    {"SparseSegmentSqrtN", SparseSegment, kIds},
    {"SparseSegmentSumWithNumSegments", SparseSegment, kIds},
    {"SparseSegmentMeanWithNumSegments", SparseSegment, kIds},
    {"SparseSegmentSqrtNWithNumSegments", SparseSegment, kIds},
    {"SparseSegmentSumGrad", SparseSegmentGrad, kIds},
    {"SparseSegmentMeanGrad", SparseSegmentGrad, kIds},
    {"SparseSegmentSqrtNGrad", SparseSegmentGrad, kIds},
    {"SparseSegmentSumGradV2", SparseSegmentGrad, kIds | kX3 | kY1},
    {"SparseSegmentMeanGradV2", SparseSegmentGrad, kIds | kX3 | kY1},
    {"SparseSegmentSqrtNGradV2", SparseSegmentGrad, kIds | kX3 | kY1},
};

}  // namespace

GradientList SegmentGradients() { return kRules; }

}  // namespace tenon::autodiff
