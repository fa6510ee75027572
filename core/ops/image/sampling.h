// What the ops that resample batches of channels-last images share.
#pragma once

#include <span>

#include "core/cpu/resampling.h"
#include "core/ops/nn/kernel_tools.h"
#include "core/ops/op.h"

namespace tenon {

struct ImageSize {
  explicit ImageSize(const Shape& shape)
      : batch(shape[0]), height(shape[1]), width(shape[2]), channels(shape[3]) {}

  int64_t row_size() const { return width * channels; }
  int64_t image_size() const { return height * width * channels; }

  int64_t batch;
  int64_t height;
  int64_t width;
  int64_t channels;
};

// Shape [batch, height, width, channels], with the two in the middle read from `size_input`. At
// run time they must be at least `min_size`.
Shape ShapeWithSize(const ShapeContext& c, Dim batch, int size_input, Dim channels,
                    Dim min_size = 1);

// The pixels around `position`, which may lie somewhat outside an axis of `length` pixels.
LerpTap LerpTapAt(float position, int64_t length);

// Interpolates rows of an image of any real dtype at fixed columns. It remembers the last two
// rows that it read, since the next output row usually needs them again.
class BilinearSampler {
 public:
  // `scratch` has room for two output rows. All arguments must outlive the sampler.
  BilinearSampler(const Tensor& images, std::span<const LerpTap> columns, float* scratch);

  void SampleRow(int64_t image, const LerpTap& row, float* out);

 private:
  using RowFunction = void (*)(const void* row, int64_t width, int64_t channels,
                               std::span<const LerpTap> taps, float* out);

  // Counts rows across the batch. The slot that holds row `keep` is not overwritten.
  const float* Row(int64_t row, int64_t keep);

  const Tensor& images_;
  ImageSize size_;
  std::span<const LerpTap> columns_;
  RowFunction lerp_pixels_;
  float* scratch_;
  int64_t held_[2] = {-1, -1};
};

}  // namespace tenon
