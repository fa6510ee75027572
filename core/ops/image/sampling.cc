#include "core/ops/image/sampling.h"

#include <cmath>

#include "core/ops/nn/shape_checks.h"

namespace tenon {
namespace {

template <typename T>
void LerpPixelsOf(const void* untyped_row, int64_t width, int64_t channels,
                  std::span<const LerpTap> taps, float* out) {
  const T* row = static_cast<const T*>(untyped_row);
  if constexpr (std::is_same_v<T, float> || std::is_same_v<T, uint8_t>) {
    LerpPixels(row, width, channels, taps, out);
  } else {
    for (const LerpTap tap : taps) {
      const T* lower = row + tap.lower * channels;
      const T* upper = row + tap.upper * channels;
      for (int64_t c = 0; c < channels; ++c) {
        const auto start = static_cast<float>(lower[c]);
        *out++ = start + (static_cast<float>(upper[c]) - start) * tap.weight;
      }
    }
  }
}

}  // namespace

Shape ShapeWithSize(const ShapeContext& c, Dim batch, int size_input, Dim channels, Dim min_size) {
  RequireShape(c, size_input, {2});
  const auto size = c.IntValues(size_input);
  if (!size) return {batch, kUnknownDim, kUnknownDim, channels};
  if (std::ranges::min(*size) < (c.at_run_time() ? min_size : kUnknownDim)) {
    Fail(Code::kInvalidArgument, c.InputName(size_input), " must be at least ", min_size,
         " each way, but is ", *size);
  }
  return {batch, (*size)[0], (*size)[1], channels};
}

LerpTap LerpTapAt(float position, int64_t length) {
  const float below = std::floor(position);
  const auto inside = [&](float index) {
    return std::clamp<int64_t>(static_cast<int64_t>(index), 0, length - 1);
  };
  return {inside(below), inside(std::ceil(position)), position - below};
}

BilinearSampler::BilinearSampler(const Tensor& images, std::span<const LerpTap> columns,
                                 float* scratch)
    : images_(images),
      size_(images.shape()),
      columns_(columns),
      lerp_pixels_(Dispatch<kReals>(images.dtype(), []<typename T>() { return &LerpPixelsOf<T>; })),
      scratch_(scratch) {}

void BilinearSampler::SampleRow(int64_t image, const LerpTap& row, float* out) {
  const int64_t lower = image * size_.height + row.lower;
  const int64_t upper = image * size_.height + row.upper;
  const float* lower_row = Row(lower, upper);
  LerpRows(lower_row, Row(upper, lower), row.weight, std::ssize(columns_) * size_.channels, out);
}

const float* BilinearSampler::Row(int64_t row, int64_t keep) {
  const int slot = held_[0] != row && (held_[1] == row || held_[0] == keep) ? 1 : 0;
  float* values = scratch_ + slot * std::ssize(columns_) * size_.channels;
  if (held_[slot] != row) {
    held_[slot] = row;
    lerp_pixels_(images_.data() + row * size_.row_size() * SizeOf(images_.dtype()), size_.width,
                 size_.channels, columns_, values);
  }
  return values;
}

}  // namespace tenon
