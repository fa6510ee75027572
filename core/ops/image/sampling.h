// What the ops that resample batches of channels-last images share.
#pragma once

#include <span>

#include "core/cpu/resampling.h"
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

// Converts by the rules of Cast. A tensor that has the dtype already is borrowed.
Tensor ConvertedTo(DType dtype, const Tensor& tensor);

// The pixels around `position`, which may lie somewhat outside an axis of `length` pixels.
LerpTap LerpTapAt(float position, int64_t length);

// Runs `body` over ranges of [0, count) as ParallelFor does, with room for `floats` values.
void ParallelWithScratch(Step& s, int64_t count, double nanos_per_item, int64_t floats,
                         FunctionRef<void(int64_t begin, int64_t end, float* scratch)> body);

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
