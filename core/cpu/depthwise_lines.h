// Depthwise convolution for the usual filters, which loads each input once for all the taps along a
// line. It takes one channel in and one out per group, and weights shaped [taps, groups].
#pragma once

#include <cstdint>

#include "core/cpu/conv_geometry.h"
#include "core/cpu/epilogue.h"

namespace tenon {

bool CanSlideDepthwise(const ConvGeometry& geometry);

// Some output lines of one image.
struct DepthwiseLines {
  int64_t begin;
  int64_t end;
  const float* input;  // Line y is at `y % input_lines`, so that it can be a ring.
  int64_t input_lines;
  const float* weights;
  float* out;  // At line `begin`, as is the epilogue's residual.
  Epilogue epilogue;
};

// On the calling thread.
void SlideDepthwise(const ConvGeometry& geometry, const DepthwiseLines& lines);

// The whole convolution, on the threads at hand.
void SlideDepthwise(const ConvGeometry& geometry, const float* input, const float* weights,
                    float* out, const Epilogue& epilogue);

}  // namespace tenon
