#include "core/ops/gradient.h"

namespace tenon::autodiff {
namespace {

// The gradient's indices are keys or ids, and its dense shape has no rows.
void GatherRows(GradContext& g) {
  const Shape stored = g.builder().TypeOfVariable(g.x(0)).shape;
  const Shape row =
      g.x(1).rank() >= 0 && g.y().rank() >= 0 ? g.y().shape().Sub(g.x(1).rank()) : stored.Sub(1);
  if (!row.is_fully_known()) {
    Fail(Code::kUnimplemented, "the gradient of a table needs to know the shape of its rows");
  }
  const auto with_rows = [&](Dim count) {
    const Shape shape = Concat({count}, row);
    return Ints(shape.begin(), shape.end());
  };
  const bool is_flat = g.x(1).rank() == 1;
  g.Set(0, Gradient::Sparse(is_flat ? g.x(1) : Op("Reshape", {g.x(1), Ints{-1}}),
                            is_flat ? g.dy() : Op("Reshape", {g.dy(), with_rows(-1)}),
                            g.Vector(with_rows(0))));
}

constexpr GradientRule kRules[] = {
    {"KvResourceGather", GatherRows, kX1},        {"KvResourceGatherV1", GatherRows, kX1},
    {"KvResourceGatherById", GatherRows, kX1},    NotDifferentiable("KvResourceExport"),
    NotDifferentiable("KvResourceInitialValues"), NotDifferentiable("KvVarHandleOp"),
};

}  // namespace

GradientList TableRowGradients() { return kRules; }

}  // namespace tenon::autodiff
