// Pooling of channels-last float images, a run of neighbouring output pixels at a time.
#pragma once

#include <cstdint>

namespace tenon {

// Consecutive output pixels of one row whose windows, cut to the image, have the same shape. A
// window has at least one tap. Steps count elements.
struct PoolRun {
  // Calls `visit` with each tap's offset from the first, in raster order.
  template <typename Visit>
  [[gnu::always_inline]] void ForEachTap(const Visit& visit) const {
    for (int64_t plane = 0; plane < planes; ++plane) {
      for (int64_t row = 0; row < rows; ++row) {
        int64_t offset = plane * plane_step + row * row_step;
        for (int64_t column = 0; column < columns; ++column, offset += channels) visit(offset);
      }
    }
  }
  int64_t taps() const { return planes * rows * columns; }

  int64_t pixels;
  int64_t channels;
  int64_t window_step;  // From one pixel's window to the next one's.
  int64_t planes;
  int64_t rows;
  int64_t columns;
  int64_t plane_step;
  int64_t row_step;
};

// `image` and `image_grad` point to the first window's first tap; `pooled` and `pooled_grad` to
// the run's first pixel.

// As in TensorFlow, NaNs are skipped and no result is below the lowest finite float.
void PoolMaxima(const PoolRun& run, const float* image, float* pooled);
void PoolMeans(const PoolRun& run, const float* image, float* pooled);

// These add to `image_grad`. Of equal maxima, the first gets the gradient.
void SpreadToMaxima(const PoolRun& run, const float* image, const float* pooled_grad,
                    float* image_grad);
void SpreadEvenly(const PoolRun& run, const float* pooled_grad, float* image_grad);

}  // namespace tenon
