// Ops on sparse and ragged tensors. Only their values have gradients.
#include <algorithm>

#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

// The elements of `dense` at `indices`, where it broadcasts against the sparse tensor.
class Broadcast {
 public:
  // `shape` is of int64 and has the sparse tensor's rank.
  Broadcast(const Value& indices, const Value& shape)
      : shape_(shape), indices_(Op("Minimum", {indices, shape - 1})) {}

  Value Gather(const Value& dense) const {
    return Op("GatherNd", {Reshape(dense, shape_), indices_});
  }
  Value Scatter(const Value& values) const { return Op("ScatterNd", {indices_, values, shape_}); }

 private:
  Value shape_;
  Value indices_;
};

// Numbers the distinct rows of a matrix in the order in which they first occur.
Value RowIds(const Value& rows) { return OpN("UniqueV2", {rows, Ints{0}})[1]; }

void SparseAdd(GradContext& g) {
  const Value count = DimOf(g.y(0), 0);
  for (const int i : {1, 4}) {
    if (!g.Needs(i)) continue;
    // An element that fell below the threshold is not among the sum's.
    const Value ids = SliceAxis(RowIds(Op("ConcatV2", {g.y(0), g.x(i - 1), 0})), 0, count);
    const Value places = Op("SelectV2", {Op("Less", {ids, count}), ids, -1});
    g.Set(i, ReshapeLike(GatherRowsOrZeros(g.dy(1), places), g.x(i)));
  }
}

void DenseAdd(GradContext& g) {
  if (g.Needs(1)) g.Set(1, Op("GatherNd", {g.dy(), Cast(g.x(0), DType::kInt64)}));
  g.Set(3, g.dy());
}

void DenseCwise(GradContext& g) {
  const Value& dense = g.x(3);
  const Value added = Op("Fill", {Flatten(NumElements(g.x(2)) - RankOf(dense)), 1});
  const Broadcast broadcast(g.x(0), Cast(Join({added, ShapeOf(dense)}), DType::kInt64));
  Value by_values = g.dy();
  Value by_dense = g.dy();
  if (g.op_name() == "SparseDenseCwiseMul") {
    by_values = g.dy() * Conj(broadcast.Gather(dense));
    by_dense = g.dy() * Conj(g.x(1));
  } else if (g.op_name() == "SparseDenseCwiseDiv") {
    const Value divisors = Conj(broadcast.Gather(dense));
    by_values = g.dy() / divisors;
    by_dense = by_values * -Conj(g.x(1)) / divisors;
  }
  g.Set(1, by_values);
  if (g.Needs(3)) g.Set(3, ReshapeLike(broadcast.Scatter(by_dense), dense));
}

void ReduceSum(GradContext& g) {
  g.Set(1, Broadcast(g.x(0), ReducedShape(g.x(2), g.x(3))).Gather(g.dy()));
}

void DenseMatMul(GradContext& g) {
  const bool adjoin_a = g.attrs().Bool("adjoint_a");
  const bool adjoin_b = g.attrs().Bool("adjoint_b");
  if (g.Needs(1)) {
    const Value b = adjoin_b ? Adjoint(g.x(3)) : g.x(3);
    const Value products = GatherRows(g.dy(), Column(g.x(0), adjoin_a ? 1 : 0)) *
                           Conj(GatherRows(b, Column(g.x(0), adjoin_a ? 0 : 1)));
    g.Set(1, adjoin_a ? Conj(Sum(products, 1)) : Sum(products, 1));
  }
  if (!g.Needs(3)) return;
  const Value by_b =
      Op("SparseTensorDenseMatMul", {g.x(0), g.x(1), g.x(2), g.dy()}, {{"adjoint_a", !adjoin_a}});
  g.Set(3, adjoin_b ? Adjoint(by_b) : by_b);
}

void Softmax(GradContext& g) {
  const Value rows = RowIds(SliceAxis(g.x(0), 1, 0, -1));
  const Value sums = Op("UnsortedSegmentSum", {g.dy() * g.y(), rows, NumElements(rows)});
  g.Set(1, (g.dy() - GatherRows(sums, rows)) * g.y());
}

// SparseReorder and SparseSlice only move values.
void MovedValues(GradContext& g) {
  Values inputs = {g.x(0), Positions(g.x(1))};
  for (int i = 2; i < g.num_inputs(); ++i) inputs.push_back(g.x(i));
  g.Set(1, ScatterBack(g.dy(1), OpN(g.op_name(), {inputs})[1], g.x(1)));
}

void ToDense(GradContext& g) {
  const Value rank = NumElements(g.x(1));
  const Value indices = Reshape(g.x(0), Join({-1, rank}));
  const Value listed = Op("GatherNd", {g.dy(), indices});
  if (g.Needs(2)) g.Set(2, Unbroadcast(listed, g.x(2)));
  if (g.Needs(3)) g.Set(3, SumAll(g.dy()) - SumAll(listed));
}

void FillEmptyRows(GradContext& g) {
  const Values gradients = OpN(g.op_name() + "Grad", {g.y(3), g.dy(1)});
  g.Set(1, gradients[0]);
  g.Set(3, gradients[1]);
}

// The op takes the listed elements, and sums the others.
void FillEmptyRowsGrad(GradContext& g) {
  g.Set(1, Op("TensorScatterUpdate",
              {BroadcastLike(g.dy(1), g.x(1)), ExpandDims(g.x(0), 1), g.dy(0)}));
}

void RaggedGather(GradContext& g) {
  const int values = g.num_inputs() - 2;
  const int last = g.num_outputs() - 1;
  const Value all_rows = Iota(DimOf(g.x(values), 0, g.dtype(0)));
  const Values moved =
      OpN("RaggedGather", {g.xs("params_nested_splits"), all_rows, g.x(values + 1)},
          g.Pick({"OUTPUT_RAGGED_RANK"}));
  g.Set(values, Gradient::Sparse(moved[last], g.dy(last), ShapeOf(g.x(values))));
}

void RaggedToSparse(GradContext& g) {
  const int values = g.num_inputs() - 1;
  g.Set(values, ReshapeLike(g.dy(1), g.x(values)));
}

void RaggedToTensor(GradContext& g) {
  const Value moved =
      Op("RaggedTensorToTensor",
         {g.x(0), Positions(g.x(1)), g.Scalar(0, DType::kInt64), g.xs("row_partition_tensors")},
         g.Pick({"row_partition_types"}));
  if (g.Needs(1)) g.Set(1, ScatterBack(g.dy(), moved, g.x(1)));
  if (g.Needs(2)) g.Set(2, Unbroadcast(Where(Op("Equal", {moved, 0.0}), g.dy()), g.x(2)));
}

// The gradient of a variant that holds a ragged tensor is another, with the same rows.
void RaggedToVariant(GradContext& g) {
  const int levels = g.num_inputs() - 1;
  const Values parts = OpN(
      "RaggedTensorFromVariant", {g.dy()},
      g.Pick({"Tsplits", "Tvalues"}, {{"input_ragged_rank", -1}, {"output_ragged_rank", levels}}));
  g.Set(levels, ReshapeLike(parts[levels], g.x(levels)));
}

void RaggedFromVariant(GradContext& g) {
  const int levels = g.num_outputs() - 1;
  const int64_t inner = g.attrs().Int("input_ragged_rank");
  int64_t rank = g.x().rank();
  if (rank < 0 && inner >= 0 && levels > 0) rank = levels - inner;
  if (rank < 0) {
    Fail(Code::kUnimplemented, "the gradient of RaggedTensorFromVariant needs its input's rank");
  }
  // The outer levels only restate the shape of the input.
  Values parts;
  for (int64_t level = std::max<int64_t>(rank - 1, 0); level < levels; ++level) {
    parts.push_back(g.y(static_cast<int>(level)));
  }
  const Value encoded = Op("RaggedTensorToVariant", {parts, g.dy(levels)},
                           g.Pick({"Tsplits"}, {{"batched_input", rank > 0}}));
  g.Set(0, rank > 1 ? ReshapeLike(encoded, g.x()) : encoded);
}

constexpr GradientRule kRules[] = {
    {"SparseAdd", SparseAdd, kX0 | kX3 | kY0},
    {"SparseTensorDenseAdd", DenseAdd, kX0},
    {"SparseDenseCwiseAdd", DenseCwise, kX0},
    {"SparseDenseCwiseMul", DenseCwise, kX0 | kX1 | kX3},
    {"SparseDenseCwiseDiv", DenseCwise, kX0 | kX1 | kX3},
    {"SparseReduceSum", ReduceSum, kX0 | kX2 | kX3},
    {"SparseTensorDenseMatMul", DenseMatMul, kAllX},
    {"SparseSoftmax", Softmax, kX0 | kY0},
    {"SparseReorder", MovedValues, kX0 | kX2},
    {"SparseSlice", MovedValues, kX0 | kX2 | kX3 | kX4},
    {"SparseToDense", ToDense, kX0},
    {"SparseFillEmptyRows", FillEmptyRows, kY3},
    {"RaggedFillEmptyRows", FillEmptyRows, kY3},
    {"SparseFillEmptyRowsGrad", FillEmptyRowsGrad, kX0},
    {"RaggedFillEmptyRowsGrad", FillEmptyRowsGrad, kX0},
    {"RaggedGather", RaggedGather, kX0 | kX2},
    {"RaggedTensorToSparse", RaggedToSparse},
    {"RaggedTensorToTensor", RaggedToTensor, kX0 | kX3},
    {"RaggedTensorToVariant", RaggedToVariant},
    {"RaggedTensorFromVariant", RaggedFromVariant, kY0},
};

}  // namespace

GradientList SparseGradients() { return kRules; }

}  // namespace tenon::autodiff
