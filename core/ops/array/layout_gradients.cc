// Ops that reshape, reorder, join, cut or pad a tensor.
#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

void ReshapeBack(GradContext& g) { g.Set(0, ReshapeLike(g.dy(), g.x())); }

void Transpose(GradContext& g) {
  const Value order = NormalizedAxes(g.x(1), NumElements(g.x(1)));
  const std::optional<Ints> known = order.ints();
  if (!known) return g.Set(0, Op(g.op_name(), {g.dy(), Op("InvertPermutation", {order})}));
  Ints inverse(known->size());
  for (int i = 0; i < std::ssize(inverse); ++i) inverse[(*known)[i]] = i;
  g.Set(0, Op(g.op_name(), {g.dy(), inverse}));
}

void Reverse(GradContext& g) { g.Set(0, Op(g.op_name(), {g.dy(), g.x(1)})); }

void ReverseSequence(GradContext& g) {
  g.Set(0, Op("ReverseSequence", {g.dy(), g.x(1)}, g.Pick({"batch_dim", "seq_dim"})));
}

// Each axis splits into the repeats and the original length.
void Tile(GradContext& g) {
  const Value pairs = Op("Pack", {Cast(g.x(1), DType::kInt32), ShapeOf(g.x())}, {{"axis", 1}});
  const Value repeats = Iota(RankOf(g.x())) * 2;
  g.Set(0, ReshapeLike(Sum(Reshape(g.dy(), Flatten(pairs)), repeats), g.x()));
}

void Pack(GradContext& g) {
  const Values parts = OpN("Unpack", {g.dy()}, g.Pick({"axis"}, {{"num", g.num_inputs()}}));
  for (int i = 0; i < g.num_inputs(); ++i) g.Set(i, parts[i]);
}

// Each part takes its own rows of a sparse gradient, or its own slice of every row.
void ConcatSparse(GradContext& g, ArgRange parts, int axis) {
  const Gradient& whole = g.incoming();
  const DType index_type = axis == 0 ? whole.indices.dtype() : DType::kInt32;
  Value begin = g.Scalar(0, index_type);
  for (int i = parts.begin; i < parts.end; ++i) {
    const Value end = begin + DimOf(g.x(i), axis, index_type);
    if (g.Needs(i) && axis == 0) {
      const Value is_inside = Op("LogicalAnd", {Op("GreaterEqual", {whole.indices, begin}),
                                                Op("Less", {whole.indices, end})});
      const Value own = Flatten(Op("Where", {is_inside}));
      g.Set(i, Gradient::Sparse(GatherRows(whole.indices, own) - begin,
                                GatherRows(whole.values, own), ShapeOf(g.x(i))));
    } else if (g.Needs(i)) {
      g.Set(i, Gradient::Sparse(whole.indices, SliceAxis(whole.values, axis, begin, end),
                                ShapeOf(g.x(i))));
    }
    begin = end;
  }
}

// The length of each part along `axis`, which may be negative.
Value PartLengths(const GradContext& g, ArgRange parts, const Value& axis) {
  if (const Tensor* known = axis.constant()) {
    Shape lengths;
    for (int i = parts.begin; i < parts.end && parts.size() <= kMaxRank; ++i) {
      lengths.Append(g.x(i).shape().dim(known->ToInt()));
    }
    if (lengths.rank() == parts.size() && lengths.is_fully_known()) {
      return g.Vector(Ints(lengths.begin(), lengths.end()));
    }
  }
  Values shapes;
  for (int i = parts.begin; i < parts.end; ++i) shapes.push_back(ShapeOf(g.x(i)));
  return Op("GatherV2", {Op("Pack", {shapes}), NormalizedAxes(axis, RankOf(g.y())), 1});
}

void Concat(GradContext& g) {
  const ArgRange parts = g.InputRange("values");
  Value axis = Cast(g.x(parts.begin == 0 ? parts.end : 0), DType::kInt32);
  if (axis.rank() != 0) axis = Reshape(axis, Ints{});
  if (g.incoming().is_sparse()) {
    const std::optional<Ints> known = g.x(parts.begin == 0 ? parts.end : 0).ints();
    const int rank = g.y().rank();
    if (known && (known->front() >= 0 || rank >= 0)) {
      const int64_t position = known->front();
      return ConcatSparse(g, parts, static_cast<int>(position < 0 ? position + rank : position));
    }
  }
  const Values pieces =
      OpN("SplitV", {g.dy(), PartLengths(g, parts, axis), axis}, {{"num_split", parts.size()}});
  for (int i = 0; i < parts.size(); ++i) g.Set(parts.begin + i, pieces[i]);
}

template <int kValue, int kAxis>
void Split(GradContext& g) {
  g.Set(kValue, g.num_outputs() == 1 ? g.dy() : Op("ConcatV2", {g.dys(), g.x(kAxis)}));
}

Attrs MasksOf(const GradContext& g) {
  return g.Pick({"begin_mask", "ellipsis_mask", "end_mask", "new_axis_mask", "shrink_axis_mask"});
}

// Inputs 1 to 3 are the bounds and strides in every strided op.
Value SliceOfDy(GradContext& g) {
  return Op("StridedSlice", {g.dy(), g.x(1), g.x(2), g.x(3)}, MasksOf(g));
}

void StridedSlice(GradContext& g) {
  const DType type = g.dtype(1) == DType::kInt64 ? DType::kInt64 : DType::kInt32;
  g.Set(0, Op("StridedSliceGrad",
              {ShapeOf(g.x(), type), Cast(g.x(1), type), Cast(g.x(2), type), Cast(g.x(3), type),
               g.dy()},
              MasksOf(g)));
}

void StridedSliceUpdate(GradContext& g) {
  if (g.Needs(0)) {
    g.Set(0, Op("TensorStridedSliceUpdate", {g.dy(), g.x(1), g.x(2), g.x(3), ZerosLike(g.x(4))},
                MasksOf(g)));
  }
  if (!g.Needs(4)) return;
  // The value may also have more axes than the slice, of length 1.
  const Value slice = SliceOfDy(g);
  const bool fits = g.x(4).rank() >= 0 && g.x(4).rank() <= slice.rank();
  g.Set(4, Unbroadcast(fits ? slice : slice + ZerosLike(g.x(4)), g.x(4)));
}

// As in TensorFlow, the value that PadV2 pads with gets no gradient.
void Pad(GradContext& g) {
  if (g.Needs(0)) g.Set(0, Op("Slice", {g.dy(), Column(g.x(1), 0), ShapeOf(g.x(), g.dtype(1))}));
}

void MirrorPad(GradContext& g) {
  const char* transpose = g.op_name() == "MirrorPad" ? "MirrorPadGrad" : "MirrorPad";
  g.Set(0, Op(transpose, {g.dy(), g.x(1)}, g.Pick({"mode"})));
}

// The inverse op takes the same other inputs and attributes.
void Invert(GradContext& g, std::string_view inverse) {
  Values inputs = {g.dy()};
  for (int i = 1; i < g.num_inputs(); ++i) inputs.push_back(g.x(i));
  Attrs attrs;
  for (const char* name : {"block_size", "data_format"}) {
    if (const AttrValue* value = g.attrs().Find(name)) attrs.Set(name, *value);
  }
  g.Set(0, Op(inverse, {inputs}, std::move(attrs)));
}

// The three versions of the matrix diagonal ops: the second adds `k`, and the third `align`.
class Diagonals {
 public:
  Diagonals(const GradContext& g, int k_input)
      : k_(k_input < g.num_inputs() ? g.x(k_input) : g.Scalar(0, DType::kInt32)),
        align_({{"align", g.attrs().Has("align") ? g.attrs().String("align") : "LEFT_LEFT"}}) {}

  Value Get(const Value& matrix) const { return Op("MatrixDiagPartV3", {matrix, k_, 0.0}, align_); }
  Value Set(const Value& matrix, const Value& diagonals) const {
    return Op("MatrixSetDiagV3", {matrix, diagonals, k_}, align_);
  }

 private:
  Value k_;
  Attrs align_;
};

void MatrixDiag(GradContext& g) {
  if (g.Needs(0)) g.Set(0, Diagonals(g, 1).Get(g.dy()));
}

void MatrixDiagPart(GradContext& g) {
  if (g.Needs(0)) g.Set(0, Diagonals(g, 1).Set(ZerosLike(g.x()), g.dy()));
}

void MatrixSetDiag(GradContext& g) {
  const Diagonals diagonals(g, 2);
  if (g.Needs(0)) g.Set(0, diagonals.Set(g.dy(), ZerosLike(g.x(1))));
  if (g.Needs(1)) g.Set(1, diagonals.Get(g.dy()));
}

constexpr Kept kBounds = kX1 | kX2 | kX3;

constexpr GradientRule kRules[] = {
    {"Reshape", ReshapeBack},
    {"ExpandDims", ReshapeBack},
    {"Squeeze", ReshapeBack},
    {"BroadcastTo", [](GradContext& g) { g.Set(0, Unbroadcast(g.dy(), g.x())); }},
    {"Fill", [](GradContext& g) { g.Set(1, ReshapeLike(SumAll(g.dy()), g.x(1))); }},
    {"Tile", Tile, kX1},
    {"Transpose", Transpose, kX1},
    {"ConjugateTranspose", Transpose, kX1},
    {"Reverse", Reverse, kX1},
    {"ReverseV2", Reverse, kX1},
    {"ReverseSequence", ReverseSequence, kX1},
    {"Roll", [](GradContext& g) { g.Set(0, Op("Roll", {g.dy(), -g.x(1), g.x(2)})); }, kX1 | kX2},
    {"Pack", Pack},
    {"Unpack", [](GradContext& g) { g.Set(0, Op("Pack", {g.dys()}, g.Pick({"axis"}))); }},
    {"Concat", Concat, kX0},
    {"ConcatV2", Concat, kX1},
    {"Split", Split<1, 0>, kX0},
    {"SplitV", Split<0, 2>, kX2},
    {"Slice", [](GradContext& g) { g.Set(0, PadTo(g.dy(), ShapeOf(g.x()), g.x(1))); }, kX1},
    {"StridedSlice", StridedSlice, kBounds},
    {"StridedSliceGrad", [](GradContext& g) { g.Set(4, SliceOfDy(g)); }, kBounds},
    {"TensorStridedSliceUpdate", StridedSliceUpdate, kBounds},
    {"Pad", Pad, kX1},
    {"PadV2", Pad, kX1},
    {"MirrorPad", MirrorPad, kX1},
    {"MirrorPadGrad", MirrorPad, kX1},
    {"SpaceToBatch", [](GradContext& g) { Invert(g, "BatchToSpace"); }, kX1},
    {"BatchToSpace", [](GradContext& g) { Invert(g, "SpaceToBatch"); }, kX1},
    {"SpaceToBatchND", [](GradContext& g) { Invert(g, "BatchToSpaceND"); }, kX1 | kX2},
    {"BatchToSpaceND", [](GradContext& g) { Invert(g, "SpaceToBatchND"); }, kX1 | kX2},
    {"SpaceToDepth", [](GradContext& g) { Invert(g, "DepthToSpace"); }},
    {"DepthToSpace", [](GradContext& g) { Invert(g, "SpaceToDepth"); }},
    {"Diag", [](GradContext& g) { Invert(g, "DiagPart"); }},
    {"DiagPart", [](GradContext& g) { Invert(g, "Diag"); }},
    {"MatrixBandPart", [](GradContext& g) { Invert(g, "MatrixBandPart"); }, kX1 | kX2},
    {"MatrixDiag", MatrixDiag},
    {"MatrixDiagV2", MatrixDiag, kX1},
    {"MatrixDiagV3", MatrixDiag, kX1},
    {"MatrixDiagPart", MatrixDiagPart},
    {"MatrixDiagPartV2", MatrixDiagPart, kX1},
    {"MatrixDiagPartV3", MatrixDiagPart, kX1},
    {"MatrixSetDiag", MatrixSetDiag},
    {"MatrixSetDiagV2", MatrixSetDiag, kX2},
    {"MatrixSetDiagV3", MatrixSetDiag, kX2},
};

}  // namespace

GradientList LayoutGradients() { return kRules; }

}  // namespace tenon::autodiff
