// Gathers, scatters and partitions.
#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

// The shape of what is gathered from: a tensor, or a variable.
Value SourceShape(const GradContext& g, DType dtype = DType::kInt32) {
  return g.dtype(0) == DType::kResource ? VariableShapeOf(g.x(), dtype) : ShapeOf(g.x(), dtype);
}

Value AsIndices(const Value& x) {
  return Contains(kIndices, x.dtype()) ? x : Cast(x, DType::kInt32);
}

// The gradient of gathering whole rows, which is sparse.
void Rows(GradContext& g) {
  const Value& indices = g.x(1);
  const Value shape = SourceShape(g);
  Value values = g.dy();
  if (indices.rank() != 1) {
    const std::optional<Ints> known = shape.ints();
    const Value count = NumElements(indices);
    values = Reshape(values, known ? Join({count, Ints(known->begin() + 1, known->end())})
                                   : Join({count, SliceAxis(shape, 0, 1)}));
  }
  g.Set(0, Gradient::Sparse(AsIndices(Flatten(indices)), values, shape));
}

// Views the source as [batch, outer, length, inner], the indices as [batch, 1, count], and so the
// output as [batch, outer, count, inner]. Its gradient adds into the rows of `inner` elements.
void AlongAxis(GradContext& g, const Value& axis, const Value& batch_rank) {
  const Value shape = SourceShape(g, DType::kInt64);
  const auto product = [](const Value& dims, const Operand& begin, const Operand& end) {
    return Op("Prod", {SliceAxis(dims, 0, begin, end), 0});
  };
  const Value batch = product(shape, 0, batch_rank);
  const Value outer = product(shape, batch_rank, axis);
  const Value length = GatherRows(shape, axis);
  const Value inner = product(shape, axis + 1, kToEnd);
  const Value count = product(ShapeOf(g.x(1), DType::kInt64), batch_rank, kToEnd);
  const Value starts = Reshape(Iota(batch * outer) * length, Join({batch, outer, 1}));
  const Value rows = starts + Reshape(Cast(g.x(1), DType::kInt64), Join({batch, 1, count}));
  const Value dy = Reshape(g.dy(), Join({batch, outer, count, inner}));
  g.Set(0, Reshape(Op("UnsortedSegmentSum", {dy, rows, batch * outer * length}), shape));
}

Value BatchRank(const GradContext& g) {
  const int64_t batch_dims = g.attrs().Int("batch_dims");
  const Value given = g.Scalar(static_cast<double>(batch_dims), DType::kInt32);
  return batch_dims < 0 ? given + RankOf(g.x(1)) : given;
}

void GatherV2(GradContext& g) {
  if (g.x(2).ints() == Ints{0} && g.attrs().Int("batch_dims") == 0) return Rows(g);
  AlongAxis(g, Reshape(NormalizedAxes(g.x(2), RankOf(g.x())), Ints{}), BatchRank(g));
}

void ResourceGather(GradContext& g) {
  if (g.attrs().Int("batch_dims") == 0) return Rows(g);
  const Value batch_rank = BatchRank(g);
  AlongAxis(g, batch_rank, batch_rank);
}

// An index that the op ignores is also ignored on the way back.
Attrs PolicyOf(const GradContext& g) {
  return g.attrs().Has("bad_indices_policy") ? g.Pick({"bad_indices_policy"}) : Attrs{};
}

void GatherNd(GradContext& g) {
  const Value indices = AsIndices(g.x(1));
  const Attrs policy = PolicyOf(g);
  const bool ignores =
      policy.Has("bad_indices_policy") && policy.String("bad_indices_policy") == "IGNORE";
  if (indices.rank() == 2 && indices.shape()[1] == 1 && !ignores) {
    return g.Set(0, Gradient::Sparse(Flatten(indices), g.dy(), SourceShape(g)));
  }
  // ScatterNd would take a single index for a list of them, so add an axis.
  g.Set(0, Op("ScatterNd",
              {ExpandDims(indices, 0), ExpandDims(g.dy(), 0), SourceShape(g, indices.dtype())},
              policy));
}

// The part of `x` that a scatter writes to. Scatters take a vector as a list of rows.
Value Scattered(const GradContext& g, const Value& x, int indices_input) {
  Value indices = AsIndices(g.x(indices_input));
  if (indices.rank() == 1) {
    indices = ExpandDims(indices, 1);
  } else if (indices.rank() < 0) {
    const Value added = Cast(Op("Equal", {RankOf(indices), 1}), DType::kInt32);
    indices = Reshape(indices, Join({ShapeOf(indices), Op("Fill", {Flatten(added), 1})}));
  }
  return ReshapeLike(Op("GatherNd", {x, indices}, PolicyOf(g)), g.x(indices_input + 1));
}

void TensorScatterUpdate(GradContext& g) {
  if (g.Needs(0)) {
    g.Set(0, Op("TensorScatterUpdate", {g.dy(), g.x(1), ZerosLike(g.x(2))}, PolicyOf(g)));
  }
  if (g.Needs(2)) g.Set(2, Scattered(g, g.dy(), 1));
}

void TensorScatterAdd(GradContext& g) {
  g.Set(0, g.dy());
  if (!g.Needs(2)) return;
  const Value gradient = Scattered(g, g.dy(), 1);
  g.Set(2, g.op_name() == "TensorScatterSub" ? -gradient : gradient);
}

// Ties share the gradient equally.
void TensorScatterExtremum(GradContext& g) {
  const Value kept = Matches(g.x(0), g.y());
  const Value taken = Matches(g.x(2), Scattered(g, g.y(), 1));
  const Value share = g.dy() / Op("TensorScatterAdd", {kept, g.x(1), taken}, PolicyOf(g));
  if (g.Needs(0)) g.Set(0, share * kept);
  if (g.Needs(2)) g.Set(2, Scattered(g, share, 1) * taken);
}

void DynamicPartition(GradContext& g) {
  const Value rows = ReshapeLike(Iota(NumElements(g.x(1))), g.x(1));
  const Values moved = OpN("DynamicPartition", {rows, g.x(1)}, g.Pick({"num_partitions"}));
  g.Set(0, ReshapeLike(Op("DynamicStitch", {moved, g.dys()}), g.x()));
}

// As in TensorFlow, a row that a later one overwrites gets the gradient too.
void DynamicStitch(GradContext& g) {
  const int count = g.num_inputs() / 2;
  for (int i = 0; i < count; ++i) {
    if (g.Needs(count + i)) g.Set(count + i, GatherRows(g.dy(), g.x(i)));
  }
}

void TopK(GradContext& g) {
  const Value outer = Cast(DimsOf(g.x(), 0, -1), DType::kInt64);
  const Value starts = Iota(Op("Prod", {outer, 0})) * DimOf(g.x(), -1, DType::kInt64) + 1;
  const Value positions = Reshape(starts, Join({outer, 1})) + Cast(g.y(1), DType::kInt64);
  g.Set(0, ScatterBack(g.dy(), positions, g.x()));
}

constexpr GradientRule kRules[] = {
    {"Gather", Rows, kX1},
    {"GatherV2", GatherV2, kX1 | kX2},
    {"GatherNd", GatherNd, kX1},
    {"ResourceGather", ResourceGather, kX1},
    {"ResourceGatherNd", GatherNd, kX1},
    {"ScatterNd", [](GradContext& g) { g.Set(1, Scattered(g, g.dy(), 0)); }, kX0},
    {"TensorScatterUpdate", TensorScatterUpdate, kX1},
    {"TensorScatterAdd", TensorScatterAdd, kX1},
    {"TensorScatterSub", TensorScatterAdd, kX1},
    {"TensorScatterMax", TensorScatterExtremum, kAllX | kY0},
    {"TensorScatterMin", TensorScatterExtremum, kAllX | kY0},
    {"DynamicPartition", DynamicPartition, kX1},
    {"DynamicStitch", DynamicStitch, kX0},
    {"ParallelDynamicStitch", DynamicStitch, kX0},
    {"TopK", TopK, kY1},
    {"TopKV2", TopK, kY1},
};

}  // namespace

GradientList GatherGradients() { return kRules; }

}  // namespace tenon::autodiff
