#include "core/ops/contraction/strided_loops.h"

#include <algorithm>

#include "core/base/dispatch.h"

namespace tenon {
namespace {

constexpr TypeSet kContracted = kFloats | kIndices | kComplexes;

template <typename T>
T Times(T a, T b) {
  return a * b;
}
// Without the library's recovery of infinities, as in TensorFlow's matrix kernels.
template <typename T>
std::complex<T> Times(std::complex<T> a, std::complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

constexpr int64_t kPanelDepth = 256;

// Square tiles over a packed panel of b. Tiles at the edges repeat their last row and column.
template <typename T>
void AddProduct(const GemmShape& shape, const void* a, const void* b, void* out) {
  constexpr int64_t kSide = std::is_arithmetic_v<T> ? 4 : 2;
  T panel[kPanelDepth][kSide];
  for (int64_t first = 0; first < shape.depth; first += kPanelDepth) {
    const int64_t depth = std::min(kPanelDepth, shape.depth - first);
    for (int64_t column = 0; column < shape.columns; column += kSide) {
      const int64_t width = std::min(kSide, shape.columns - column);
      for (int64_t c = 0; c < kSide; ++c) {
        const T* from = static_cast<const T*>(b) + first * shape.b_depth_stride +
                        (column + std::min(c, width - 1)) * shape.b_column_stride;
        for (int64_t k = 0; k < depth; ++k) panel[k][c] = from[k * shape.b_depth_stride];
      }
      for (int64_t row = 0; row < shape.rows; row += kSide) {
        const int64_t height = std::min(kSide, shape.rows - row);
        const T* rows[kSide];
        for (int64_t r = 0; r < kSide; ++r) {
          rows[r] = static_cast<const T*>(a) + first * shape.a_depth_stride +
                    (row + std::min(r, height - 1)) * shape.a_row_stride;
        }
        T sums[kSide][kSide] = {};
        for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 4
          for (int64_t r = 0; r < kSide; ++r) {
            const T value = rows[r][k * shape.a_depth_stride];
#pragma GCC unroll 4
            for (int64_t c = 0; c < kSide; ++c) sums[r][c] += Times(value, panel[k][c]);
          }
        }
        for (int64_t r = 0; r < height; ++r) {
          T* to = static_cast<T*>(out) + (row + r) * shape.out_row_stride + column;
          for (int64_t c = 0; c < width; ++c) to[c] += sums[r][c];
        }
      }
    }
  }
}

template <typename T>
void AddLine(const LoopAxis& axis, const void* a, void* out) {
  const T* from = static_cast<const T*>(a);
  T* to = static_cast<T*>(out);
  const auto [from_stride, unused, to_stride] = axis.strides;
  for (int64_t i = 0; i < axis.size; ++i) to[i * to_stride] += from[i * from_stride];
}

}  // namespace

Shape BroadcastingStrides(const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int i = shape.rank() - 1; i >= 0; stride *= shape[i--]) {
    strides[i] = shape[i] == 1 ? 0 : stride;
  }
  return strides;
}

std::vector<LoopAxis> MergeAxes(std::span<const LoopAxis> axes) {
  std::vector<LoopAxis> merged;
  for (const LoopAxis& axis : axes) {
    const auto continues = [&](int64_t outer, int64_t inner) { return outer == inner * axis.size; };
    if (!merged.empty() && std::ranges::equal(merged.back().strides, axis.strides, continues)) {
      merged.back() = {merged.back().size * axis.size, axis.strides};
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

int64_t CountIterations(std::span<const LoopAxis> axes) {
  int64_t count = 1;
  for (const LoopAxis& axis : axes) count = CheckedMultiply(count, axis.size);
  return count;
}

std::array<int64_t, 3> OffsetsAt(std::span<const LoopAxis> axes, int64_t iteration) {
  std::array<int64_t, 3> offsets = {};
  for (auto axis = axes.rbegin(); axis != axes.rend() && iteration > 0; ++axis) {
    const int64_t index = iteration % axis->size;
    iteration /= axis->size;
    for (int i = 0; i < 3; ++i) offsets[i] += index * axis->strides[i];
  }
  return offsets;
}

void Rearrange(DType dtype, std::span<const LoopAxis> axes, const void* a, void* out,
               int64_t out_size) {
  const auto add_line = Dispatch<kContracted>(dtype, []<typename T>() { return &AddLine<T>; });
  ClearElements(dtype, out, out_size);
  if (axes.empty()) return add_line({}, a, out);
  if (CountIterations(axes) == 0) return;
  const std::span<const LoopAxis> outer = axes.first(axes.size() - 1);
  const size_t width = SizeOf(dtype);
  for (int64_t i = 0, lines = CountIterations(outer); i < lines; ++i) {
    const auto offsets = OffsetsAt(outer, i);
    add_line(axes.back(), static_cast<const std::byte*>(a) + offsets[0] * width,
             static_cast<std::byte*>(out) + offsets[LoopAxis::kOut] * width);
  }
}

AddProductFunction AddProductFor(DType dtype) {
  return Dispatch<kContracted>(dtype, []<typename T>() { return &AddProduct<T>; });
}

}  // namespace tenon
