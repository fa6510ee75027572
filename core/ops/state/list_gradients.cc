// The gradient of a list is a list of the same length, in which an unset item stands for zeros.
// The gradient of an optional is an optional.
#include "core/ops/gradient.h"

namespace tenon::autodiff {
namespace {

Attrs ElementType(const GradContext& g) { return g.Pick({"element_dtype"}); }

Value Length(const Value& list) { return Op("TensorListLength", {list}); }

Value ElementShape(const Value& list) {
  return Op("TensorListElementShape", {list}, {{"shape_type", DType::kInt32}});
}

// The run-time shape of one row of a tensor.
Value RowShape(const Value& x) {
  const Shape row = x.shape().Sub(1);
  if (row.is_fully_known()) {
    return x.builder().Constant(Tensor::FromInts(DType::kInt32, {row.rank()}, row.dims()));
  }
  return Op("StridedSlice", {ShapeOf(x), Ints{1}, Ints{0}, Ints{1}}, {{"end_mask", 1}});
}

// Tells later rules that the gradient has the tensor's static shape.
Value ShapedLike(const Value& gradient, const Value& x) {
  if (gradient.shape() == x.shape() || !x.shape().has_rank()) return gradient;
  return gradient.dtype() == DType::kVariant ? gradient : ReshapeLike(gradient, x);
}

// The gradient of the list at input 0, with every item unset.
Value ZeroList(GradContext& g) {
  return Op("TensorListReserve", {ElementShape(g.x(0)), Length(g.x(0))}, ElementType(g));
}

void FromTensorGradient(GradContext& g) {
  const Value rows = Op("TensorListStack", {g.dy(), RowShape(g.x(0))}, ElementType(g));
  g.Set(0, ShapedLike(rows, g.x(0)));
}

void StackGradient(GradContext& g) {
  g.Set(0, Op("TensorListFromTensor", {g.dy(), ElementShape(g.x(0))}));
}

void SplitGradient(GradContext& g) {
  const Value piece = Op("ConcatV2", {Ints{-1}, RowShape(g.x(0)), 0});
  g.Set(0, ShapedLike(Op("TensorListConcatV2", {g.dy(), piece, g.x(2)}, ElementType(g)), g.x(0)));
}

void ConcatGradient(GradContext& g) {
  g.Set(0, Op("TensorListSplit", {g.dy(), ElementShape(g.x(0)), g.y(1)}));
}

// The gradient of the rows that input `input` wrote at the indices that follow it.
void SetScatteredRows(GradContext& g, int input) {
  if (!g.Needs(input)) return;
  const Value& indices = g.x(input + 1);
  const Value rows =
      Op("TensorListGather", {g.dy(), indices, RowShape(g.x(input))}, ElementType(g));
  g.Set(input, ShapedLike(rows, g.x(input)));
}

void ScatterIntoGradient(GradContext& g) {
  SetScatteredRows(g, 1);
  if (!g.Needs(0)) return;
  const Value cleared =
      Op("TensorListScatterIntoExistingList", {g.dy(), ZerosLike(g.x(1)), g.x(2)});
  g.Set(0, Op("TensorListResize", {cleared, Length(g.x(0))}));
}

void GatherGradient(GradContext& g) {
  if (g.dy().dtype() == DType::kVariant) {
    return g.Set(0, Op("TensorListScatterIntoExistingList", {ZeroList(g), g.dy(), g.x(1)}));
  }
  // An item that was gathered twice gets both gradients.
  const Values unique = OpN("Unique", {g.x(1)});
  const Value sums = Op("UnsortedSegmentSum", {g.dy(), unique[1], NumElements(unique[0])});
  g.Set(0, Op("TensorListScatterIntoExistingList", {ZeroList(g), sums, unique[0]}));
}

void GetItemGradient(GradContext& g) {
  g.Set(0, Op("TensorListSetItem", {ZeroList(g), g.x(1), g.dy()}));
}

void SetItemGradient(GradContext& g) {
  if (g.Needs(2)) {
    const Value item = Op("TensorListGetItem", {g.dy(), g.x(1), ShapeOf(g.x(2))}, ElementType(g));
    g.Set(2, ShapedLike(item, g.x(2)));
  }
  if (!g.Needs(0)) return;
  const Value cleared = Op("TensorListSetItem", {g.dy(), g.x(1), ZerosLike(g.x(2))});
  const bool may_grow = g.attrs().Bool("resize_if_index_out_of_bounds");
  g.Set(0, may_grow ? Op("TensorListResize", {cleared, Length(g.x(0))}) : cleared);
}

void PushBackGradient(GradContext& g) {
  const Values popped = OpN("TensorListPopBack", {g.dy(), ShapeOf(g.x(1))}, ElementType(g));
  g.Set(0, popped[0]);
  if (g.Needs(1)) g.Set(1, ShapedLike(popped[1], g.x(1)));
}

void PopBackGradient(GradContext& g) { g.Set(0, Op("TensorListPushBack", {g.dy(0), g.dy(1)})); }

void OptionalFromValueGradient(GradContext& g) {
  std::vector<DType> dtypes;
  std::vector<Shape> shapes;
  for (int i = 0; i < g.num_inputs(); ++i) {
    dtypes.push_back(g.dtype(i));
    shapes.push_back(g.x(i).shape());
  }
  const Values parts =
      OpN("OptionalGetValue", {g.dy()},
          {{"output_types", std::move(dtypes)}, {"output_shapes", std::move(shapes)}});
  for (int i = 0; i < g.num_inputs(); ++i) g.Set(i, parts[i]);
}

constexpr GradientRule kRules[] = {
    {"TensorListFromTensor", FromTensorGradient},
    {"TensorListStack", StackGradient},
    {"TensorListSplit", SplitGradient, kX2},
    {"TensorListConcat", ConcatGradient, kY1},
    {"TensorListConcatV2", ConcatGradient, kY1},
    {"TensorListScatter", [](GradContext& g) { SetScatteredRows(g, 0); }, kX1},
    {"TensorListScatterV2", [](GradContext& g) { SetScatteredRows(g, 0); }, kX1},
    {"TensorListScatterIntoExistingList", ScatterIntoGradient, kX2},
    {"TensorListGather", GatherGradient, kX1},
    {"TensorListGetItem", GetItemGradient, kX1},
    {"TensorListSetItem", SetItemGradient, kX1},
    {"TensorListPushBack", PushBackGradient},
    {"TensorListPopBack", PopBackGradient},
    {"TensorListResize",
     [](GradContext& g) { g.Set(0, Op("TensorListResize", {g.dy(), Length(g.x(0))})); }},
    NotDifferentiable("TensorListLength"),
    NotDifferentiable("TensorListConcatLists"),
    NotDifferentiable("TensorListPushBackBatch"),
    NotDifferentiable("TensorListElementShape"),
    {"OptionalFromValue", OptionalFromValueGradient},
    {"OptionalGetValue", [](GradContext& g) { g.Set(0, Op("OptionalFromValue", {g.dys()})); }},
};

}  // namespace

GradientList ListGradients() { return kRules; }

}  // namespace tenon::autodiff
