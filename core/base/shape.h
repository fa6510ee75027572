#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace tenon {

using Dim = int64_t;
inline constexpr Dim kUnknownDim = -1;
inline constexpr int kMaxRank = 254;  // TensorFlow's limit.

// A shape's element counts before, along and after one axis.
struct AxisSplit {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

// A list of dimensions; `Shape{}` is a scalar's. In static inference a dimension may be
// kUnknownDim and the rank may be unknown. Up to six dimensions need no allocation.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Dim> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  explicit Shape(std::span<const Dim> dims) { Append(dims); }
  static Shape UnknownRank();
  static Shape Filled(int64_t rank, Dim dim);
  static Shape UnknownDims(int64_t rank) { return Filled(rank, kUnknownDim); }

  Shape(const Shape& other) { *this = other; }
  Shape(Shape&& other) noexcept { *this = static_cast<Shape&&>(other); }
  Shape& operator=(const Shape& other);
  Shape& operator=(Shape&& other) noexcept;
  ~Shape() { delete[] spilled_; }

  bool has_rank() const { return has_rank_; }
  int rank() const { return has_rank_ ? size_ : -1; }
  bool is_scalar() const { return rank() == 0; }
  bool is_fully_known() const;
  // kUnknownDim unless the shape is fully known. Throws if the product overflows.
  int64_t num_elements() const;

  // Unchecked: `axis` must be in [0, rank).
  Dim operator[](int64_t axis) const { return begin()[axis]; }
  Dim& operator[](int64_t axis) { return begin()[axis]; }
  // Checked. A negative axis counts from the end; an unknown rank gives kUnknownDim.
  Dim dim(int64_t axis) const;

  std::span<const Dim> dims() const { return {begin(), end()}; }
  const Dim* begin() const { return spilled_ != nullptr ? spilled_ : inline_; }
  const Dim* end() const { return begin() + size_; }
  Dim* begin() { return spilled_ != nullptr ? spilled_ : inline_; }
  Dim* end() { return begin() + size_; }

  // These leave an unknown rank unknown.
  void Append(Dim dim) { Append(std::span(&dim, 1)); }
  void Append(std::span<const Dim> dims);
  void Insert(int axis, Dim dim);
  void Erase(int axis);
  // Dimensions [begin, end). As in Python, negative positions count from the end and both clamp.
  Shape Sub(int begin, int end = kMaxRank) const;

  // Needs a fully known shape, and `axis` in [0, rank).
  AxisSplit SplitAt(int axis) const;
  // Whether some fully known shape fits both.
  bool IsCompatibleWith(const Shape& other) const;

  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.size_ != b.size_ || a.has_rank_ != b.has_rank_) return false;
    for (int i = 0; i < a.size_; ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }

 private:
  static constexpr int kInlineRank = 6;

  Dim inline_[kInlineRank] = {};
  Dim* spilled_ = nullptr;  // kMaxRank dimensions.
  int size_ = 0;
  bool has_rank_ = true;
};

// The dimensions of `a` and then `b`; of unknown rank if either is.
Shape Concat(const Shape& a, const Shape& b);
// The most specific shape that both fit.
Shape Relax(const Shape& a, const Shape& b);
// NumPy's broadcasting, of partly known shapes too. Throws if they do not broadcast.
Shape BroadcastShapes(const Shape& a, const Shape& b);
// Maps [-rank, rank) to [0, rank), and throws otherwise.
int NormalizeAxis(int64_t axis, int rank);

// Arithmetic in which unknown dimensions stay unknown and overflow throws.
Dim AddDims(Dim a, Dim b);
Dim MultiplyDims(Dim a, Dim b);

// Writes "[2,?,3]", or "<unknown>".
void AppendTo(std::string& out, const Shape& shape);

}  // namespace tenon
