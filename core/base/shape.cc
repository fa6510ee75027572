#include "core/base/shape.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/base/error.h"

namespace tenon {
namespace {

void RequireRank(int64_t rank) {
  Require(rank >= 0 && rank <= kMaxRank, "a shape cannot have ", rank, " dimensions; the limit is ",
          kMaxRank);
}

}  // namespace

Shape Shape::UnknownRank() {
  Shape shape;
  shape.has_rank_ = false;
  return shape;
}

Shape Shape::Filled(int64_t rank, Dim dim) {
  RequireRank(rank);
  Shape shape;
  for (int i = 0; i < rank; ++i) shape.Append(dim);
  return shape;
}

Shape& Shape::operator=(const Shape& other) {
  if (this == &other) return *this;
  if (spilled_ == nullptr && other.spilled_ == nullptr) {
    std::memcpy(inline_, other.inline_, sizeof(inline_));
    size_ = other.size_;
  } else {
    size_ = 0;
    has_rank_ = true;
    Append(other.dims());
  }
  has_rank_ = other.has_rank_;
  return *this;
}

Shape& Shape::operator=(Shape&& other) noexcept {
  if (this == &other) return *this;
  std::memcpy(inline_, other.inline_, sizeof(inline_));
  delete[] spilled_;
  spilled_ = std::exchange(other.spilled_, nullptr);
  size_ = std::exchange(other.size_, 0);
  has_rank_ = other.has_rank_;
  return *this;
}

bool Shape::is_fully_known() const {
  return has_rank_ && std::ranges::all_of(dims(), [](Dim dim) { return dim >= 0; });
}

int64_t Shape::num_elements() const {
  if (!has_rank_) return kUnknownDim;
  int64_t count = 1;
  bool overflows = false;
  for (const Dim dim : dims()) {
    if (dim < 0) return kUnknownDim;
    overflows |= __builtin_mul_overflow(count, dim, &count);
  }
  Require(!overflows, "shape ", *this, " has too many elements");
  return count;
}

Dim Shape::dim(int64_t axis) const {
  return has_rank_ ? (*this)[NormalizeAxis(axis, size_)] : kUnknownDim;
}

void Shape::Append(std::span<const Dim> dims) {
  if (!has_rank_) return;
  const auto size = static_cast<int64_t>(size_ + dims.size());
  if (size > kInlineRank) {
    RequireRank(size);
    if (spilled_ == nullptr) {
      spilled_ = new Dim[kMaxRank];
      std::copy_n(inline_, size_, spilled_);
    }
  }
  for (const Dim dim : dims) begin()[size_++] = dim;
}

void Shape::Insert(int axis, Dim dim) {
  if (!has_rank_) return;
  Append(dim);
  std::rotate(begin() + NormalizeAxis(axis, size_), end() - 1, end());
}

void Shape::Erase(int axis) {
  if (!has_rank_) return;
  Dim* erased = begin() + NormalizeAxis(axis, size_);
  std::copy(erased + 1, end(), erased);
  --size_;
}

Shape Shape::Sub(int begin, int end) const {
  if (!has_rank_) return UnknownRank();
  const auto position = [&](int i) { return std::clamp(i < 0 ? i + size_ : i, 0, size_); };
  return Shape(dims().subspan(position(begin), std::max(0, position(end) - position(begin))));
}

AxisSplit Shape::SplitAt(int axis) const {
  AxisSplit split{1, dim(axis), 1};
  for (int i = 0; i < axis; ++i) split.outer *= (*this)[i];
  for (int i = axis + 1; i < size_; ++i) split.inner *= (*this)[i];
  return split;
}

bool Shape::IsCompatibleWith(const Shape& other) const {
  return !has_rank_ || !other.has_rank_ ||
         std::ranges::equal(dims(), other.dims(),
                            [](Dim a, Dim b) { return a == b || a < 0 || b < 0; });
}

Shape Concat(const Shape& a, const Shape& b) {
  if (!b.has_rank()) return b;
  Shape result = a;
  result.Append(b.dims());
  return result;
}

Shape Relax(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank()) return Shape::UnknownRank();
  Shape result = a;
  for (int i = 0; i < a.rank(); ++i) {
    if (a[i] != b[i]) result[i] = kUnknownDim;
  }
  return result;
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::UnknownRank();
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  Dim* aligned = result.end() - shorter.rank();
  for (const Dim other : shorter) {
    Dim& dim = *aligned++;
    if (dim == other || other == 1) continue;
    Require(dim == 1 || dim < 0 || other < 0, "shapes ", a, " and ", b, " do not broadcast");
    // An unknown dimension beside a known one must be that or 1; TensorFlow infers nothing from 0.
    if (dim <= 1) dim = dim == 1 || other > 1 ? other : kUnknownDim;
  }
  return result;
}

int NormalizeAxis(int64_t axis, int rank) {
  Require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dim AddDims(Dim a, Dim b) { return a < 0 || b < 0 ? kUnknownDim : CheckedAdd(a, b); }

Dim MultiplyDims(Dim a, Dim b) {
  if (a == 0 || b == 0) return 0;
  return a < 0 || b < 0 ? kUnknownDim : CheckedMultiply(a, b);
}

void AppendTo(std::string& out, const Shape& shape) {
  if (!shape.has_rank()) {
    out += "<unknown>";
    return;
  }
  out += '[';
  for (int i = 0; i < shape.rank(); ++i) {
    if (i > 0) out += ',';
    out += shape[i] == kUnknownDim ? "?" : std::to_string(shape[i]);
  }
  out += ']';
}

}  // namespace tenon
