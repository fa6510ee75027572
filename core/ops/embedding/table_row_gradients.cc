#include "core/ops/gradient.h"

namespace tenon::autodiff {
namespace {

// The gradient's indices are keys or ids, and its dense shape has no rows.
void GatherRows(GradContext& g) {
  const Value row_shape =
      Op("Slice", {ShapeOf(g.y()), Op("Reshape", {RankOf(g.x(1)), Ints{1}}), Ints{-1}});
  const Value count = Op("Reshape", {NumElements(g.x(1)), Ints{1}});
  const bool is_flat = g.x(1).rank() == 1;
  const auto with_rows = [&](const Value& rows) { return Op("ConcatV2", {rows, row_shape, 0}); };
  g.Set(0, Gradient::Sparse(is_flat ? g.x(1) : Op("Reshape", {g.x(1), count}),
                            is_flat ? g.dy() : Op("Reshape", {g.dy(), with_rows(count)}),
                            with_rows(g.Vector({0}))));
}

constexpr GradientRule kRules[] = {
    {"KvResourceGather", GatherRows, kX1},        {"KvResourceGatherV1", GatherRows, kX1},
    {"KvResourceGatherById", GatherRows, kX1},    NotDifferentiable("KvResourceExport"),
    NotDifferentiable("KvResourceInitialValues"), NotDifferentiable("KvVarHandleOp"),
};

}  // namespace

GradientList TableRowGradients() { return kRules; }

}  // namespace tenon::autodiff
