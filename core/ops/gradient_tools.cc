#include "core/ops/gradient_tools.h"

#include <algorithm>
#include <numeric>

namespace tenon::autodiff {
namespace {

Value IntConstant(const Value& any, DType dtype, const Shape& shape,
                  std::span<const int64_t> numbers) {
  return any.builder().Constant(Tensor::FromInts(dtype, shape, numbers));
}

Value IntVector(const Value& any, std::span<const int64_t> numbers, DType dtype = DType::kInt32) {
  return IntConstant(any, dtype, {std::ssize(numbers)}, numbers);
}

Value AsValue(const Operand& operand, const Value& like) {
  Values values;
  operand.AddTo(values, like);
  return values.at(0);
}

}  // namespace

void PassThrough(GradContext& g) { g.Set(0, g.incoming()); }

Gradient WithValues(const Gradient& gradient, Value values) {
  Gradient result = gradient;
  result.values = std::move(values);
  return result;
}

Value DimOf(const Value& x, int axis, DType dtype) {
  const Dim known = x.shape().dim(axis);
  if (known != kUnknownDim) return IntConstant(x, dtype, {}, {&known, 1});
  return Column(ShapeOf(x, dtype), axis);
}

Value DimsOf(const Value& x, int begin, int end) {
  const Shape known = x.shape().Sub(begin, std::min(end, kMaxRank));
  if (known.is_fully_known()) return IntVector(x, known.dims());
  return Op("StridedSlice", {ShapeOf(x), Ints{begin}, Ints{end}, Ints{1}});
}

Value Join(Operands parts) {
  const auto* first =
      std::ranges::find_if(parts, [](const Operand& part) { return part.first_value(); });
  if (first == parts.end()) Fail(Code::kInternal, "a gradient rule joins no value");
  const Value& like = *first->first_value();
  Values pieces;
  for (const Operand& part : parts) part.AddTo(pieces, like);
  if (std::ranges::all_of(pieces, [](const Value& piece) { return piece.constant(); })) {
    Ints numbers;
    for (const Value& piece : pieces) {
      for (const int64_t number : piece.constant()->ToInts()) numbers.push_back(number);
    }
    return IntVector(like, numbers, like.dtype());
  }
  for (Value& piece : pieces) piece = Cast(Flatten(piece), like.dtype());
  return pieces.size() == 1 ? pieces[0] : Op("ConcatV2", {pieces, 0});
}

Value Iota(const Value& count) { return Op("Range", {0.0, count, 1.0}); }

Value NormalizedAxes(const Value& axes, const Value& rank) {
  std::optional<Ints> known = axes.ints();
  const Tensor* known_rank = rank.constant();
  if (!known || known_rank == nullptr) {
    // A scalar has no axes, and must not cause a division by zero.
    return Op("FloorMod", {Cast(axes, DType::kInt32), Op("Maximum", {rank, 1})});
  }
  for (int64_t& axis : *known) axis = NormalizeAxis(axis, static_cast<int>(known_rank->ToInt()));
  return IntConstant(axes, DType::kInt32, axes.constant()->shape(), *known);
}

Value ReducedShape(const Value& shape, const Value& axes) {
  const Value rank = NumElements(shape);
  const Value reduced = Flatten(NormalizedAxes(axes, rank));
  const Value ones = Cast(OnesLike(reduced), shape.dtype());
  return Op("DynamicStitch", {Iota(rank), reduced, shape, ones});
}

Value Reshape(const Value& x, const Operand& shape) { return Op("Reshape", {x, shape}); }

Value Flatten(const Value& x) { return x.rank() == 1 ? x : Reshape(x, Ints{-1}); }

Value ExpandDims(const Value& x, int axis) { return Op("ExpandDims", {x, axis}); }

Value BroadcastLike(const Value& x, const Value& like) {
  if (like.shape().is_fully_known() && x.shape() == like.shape()) return x;
  return Op("BroadcastTo", {x, ShapeOf(like)});
}

Value SliceAxis(const Value& x, int axis, const Operand& begin, const Operand& end) {
  // The axes before it are an ellipsis if it counts from the end. The others are taken whole.
  const int before = axis < 0 ? 1 : axis;
  const int after = axis < 0 ? -axis - 1 : 0;
  const auto bound = [&](const Operand& at, int64_t otherwise) {
    return Join({Ints(before, otherwise), AsValue(at, x), Ints(after, otherwise)});
  };
  return Op("StridedSlice", {x, bound(begin, 0), bound(end, kToEnd), Ints(before + 1 + after, 1)},
            {{"ellipsis_mask", axis < 0 ? 1 : 0}});
}

Value Column(const Value& x, int position) {
  return Op("StridedSlice", {x, Ints{0, position}, Ints{0, position + 1}, Ints{1, 1}},
            {{"ellipsis_mask", 1}, {"shrink_axis_mask", 2}});
}

Value PadTo(const Value& x, const Value& shape, const Value& offsets) {
  const std::optional<Ints> sizes = shape.ints();
  const std::optional<Ints> starts = offsets ? offsets.ints() : Ints(std::max(x.rank(), 0), 0);
  if (x.shape().is_fully_known() && sizes && starts && std::ssize(*sizes) == x.rank() &&
      std::ssize(*starts) == x.rank()) {
    if (Shape(*sizes) == x.shape()) return x;
    Ints paddings;
    for (int axis = 0; axis < x.rank(); ++axis) {
      paddings.push_back((*starts)[axis]);
      paddings.push_back((*sizes)[axis] - x.shape()[axis] - (*starts)[axis]);
    }
    return Op("Pad", {x, IntConstant(x, DType::kInt64, {x.rank(), 2}, paddings)});
  }
  const Value before = offsets ? Cast(offsets, shape.dtype()) : ZerosLike(shape);
  const Value after = shape - ShapeOf(x, shape.dtype()) - before;
  // The reshape restores what is statically known of `shape`.
  return Reshape(Op("Pad", {x, Op("Pack", {before, after}, {{"axis", 1}})}), shape);
}

Value GatherRows(const Value& x, const Value& rows) { return Op("GatherV2", {x, rows, 0}); }

Value GatherRowsOrZeros(const Value& x, const Value& rows) {
  const std::optional<Ints> known = rows.ints();
  if (known && std::ranges::all_of(*known, [](int64_t row) { return row >= 0; })) {
    return GatherRows(x, rows);
  }
  const Value zeros = Op("Fill", {Join({1, DimsOf(x, 1)}), ScalarLike(0, x)});
  const Value wide = Contains(kIndices, rows.dtype()) ? rows : Cast(rows, DType::kInt64);
  return GatherRows(Op("ConcatV2", {zeros, x, 0}), Op("Maximum", {wide, -1.0}) + 1);
}

// They count from 1, so that a filled-in zero is no position.
Value Positions(const Value& x) { return ReshapeLike(Iota(NumElements(x, DType::kInt64)) + 1, x); }

Value ScatterBack(const Value& dy, const Value& moved_positions, const Value& x) {
  const Value count = NumElements(x, DType::kInt64);
  return ReshapeLike(Op("UnsortedSegmentSum", {dy, moved_positions - 1, count}), x);
}

Value Square(const Value& x) { return Op("Square", {x}); }

Value Sum(const Value& x, const Operand& axes, bool keep_dims) {
  return Op("Sum", {x, axes}, {{"keep_dims", keep_dims}});
}

Value SumAll(const Value& x) { return Sum(Flatten(x), 0); }

Value Where(const Value& condition, const Value& x) {
  return Op("SelectV2", {condition, x, ScalarLike(0, x)});
}

Value Unless(const Value& condition, const Value& x) {
  return Op("SelectV2", {condition, ScalarLike(0, x), x});
}

Value Matches(const Value& a, const Operand& b) { return Cast(Op("Equal", {a, b}), a.dtype()); }

DType RealTypeOf(DType dtype) {
  if (!Contains(kComplexes, dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat : DType::kDouble;
}

Value RealPart(const Value& x) { return Cast(Cast(x, RealTypeOf(x.dtype())), x.dtype()); }

Value MatMul(const Value& a, const Value& b, Adjoin adjoin) {
  return Op("BatchMatMulV2", {a, b},
            {{"adj_x", adjoin == Adjoin::kFirst}, {"adj_y", adjoin == Adjoin::kSecond}});
}

Value Adjoint(const Value& x) {
  if (x.rank() < 2) return Conj(Op("Einsum", {x}, {{"equation", "...ij->...ji"}}));
  Ints order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return Conj(Op("Transpose", {x, order}));
}

}  // namespace tenon::autodiff
