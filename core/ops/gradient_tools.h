// Shorthands that several files of gradient rules share.
#pragma once

#include <cstdint>

#include "core/ops/gradient.h"  // IWYU pragma: export

namespace tenon::autodiff {

// The rule of an op that hands its first input on. A sparse gradient stays sparse.
void PassThrough(GradContext& g);
// The same dense or sparse layout, holding other values.
Gradient WithValues(const Gradient& gradient, Value values);

// Sizes and shapes. They are constants where possible, and `x` may be shape-only. As in Python,
// negative positions count from the end.

inline constexpr int kToEnd = INT32_MAX;

Value DimOf(const Value& x, int axis, DType dtype = DType::kInt32);
Value DimsOf(const Value& x, int begin, int end = kToEnd);
// Joins integer scalars and vectors into a vector, with the dtype of the first Value among them.
Value Join(Operands parts);
// 0, 1, ... up to `count`, in its dtype.
Value Iota(const Value& count);
// `axes` as int32 in [0, rank).
Value NormalizedAxes(const Value& axes, const Value& rank);
// `shape` with 1 at each of `axes`.
Value ReducedShape(const Value& shape, const Value& axes);

// Layout.

Value Reshape(const Value& x, const Operand& shape);
Value Flatten(const Value& x);
Value ExpandDims(const Value& x, int axis);
// `like` may be shape-only.
Value BroadcastLike(const Value& x, const Value& like);
// The positions [begin, end) of one axis. The bounds are int32 scalars.
Value SliceAxis(const Value& x, int axis, const Operand& begin, const Operand& end = kToEnd);
// One position of the last axis, which is dropped.
Value Column(const Value& x, int position);
// Zeros of `shape` with `x` at `offsets`, or at the origin if that is empty.
Value PadTo(const Value& x, const Value& shape, const Value& offsets = {});
Value GatherRows(const Value& x, const Value& rows);
// The same, with zeros for negative rows.
Value GatherRowsOrZeros(const Value& x, const Value& rows);

// An op that only moves elements, and fills the rest with zeros, can be run on Positions(x) to
// learn where each one went. ScatterBack then returns the gradient along those paths.
Value Positions(const Value& x);
Value ScatterBack(const Value& dy, const Value& moved_positions, const Value& x);

// Arithmetic.

Value Square(const Value& x);
Value Sum(const Value& x, const Operand& axes, bool keep_dims = false);
Value SumAll(const Value& x);
// `x` where `condition` holds and zero elsewhere, or the reverse. All broadcast.
Value Where(const Value& condition, const Value& x);
Value Unless(const Value& condition, const Value& x);
// 1 where `a` equals `b` and 0 elsewhere, in their dtype.
Value Matches(const Value& a, const Operand& b);
DType RealTypeOf(DType dtype);
// Zeroes the imaginary part and keeps the dtype: for outputs that are real whatever their dtype.
Value RealPart(const Value& x);

// Matrices, in the last two axes.

enum class Adjoin : uint8_t { kNeither, kFirst, kSecond };
Value MatMul(const Value& a, const Value& b, Adjoin adjoin = Adjoin::kNeither);
Value Adjoint(const Value& x);

}  // namespace tenon::autodiff
