// The row kernels of image resizing. Interpolation is a + (b - a) * weight, rounded at each step
// as in TensorFlow.
#pragma once

#include <cstdint>
#include <span>

namespace tenon {

// A point between two positions along an axis.
struct LerpTap {
  int64_t lower;
  int64_t upper;
  float weight;  // Of `upper`.
};

// Gives one pixel per tap, from a row of `width` pixels.
void LerpPixels(const float* row, int64_t width, int64_t channels, std::span<const LerpTap> taps,
                float* out);
void LerpPixels(const uint8_t* row, int64_t width, int64_t channels, std::span<const LerpTap> taps,
                float* out);

void LerpRows(const float* lower, const float* upper, float weight, int64_t count, float* out);

// Pixel p of the output is the sum of `weights[k]` times input pixel `indices[k]`, for k from
// `starts[p]` up to `starts[p + 1]`. A pixel is `count` floats. If there are several pixels, `in`
// must be followed by kBlendPadding readable floats.
inline constexpr int64_t kBlendPadding = 3;
void BlendPixels(const float* in, const int64_t* starts, const int64_t* indices,
                 const float* weights, int64_t pixels, int64_t count, float* out);

}  // namespace tenon
