#pragma once

#include <array>
#include <cstdint>

namespace tenon {

// Along one axis, tap t of output position i reads input position i * stride + t * dilation - pad.
// Positions outside the input read as zero.
struct ConvAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;

  // Output positions [begin, end).
  struct Range {
    int64_t begin;
    int64_t end;
  };
  // The positions at which `count` taps from `tap` on all read inside the input.
  Range Inside(int64_t tap, int64_t count = 1) const;
  // Whether each output position reads just the same input position.
  bool is_identity() const {
    return taps == 1 && pad == 0 && input == output && (stride == 1 || input == 1);
  }
};

// A convolution of images [batch, depth, height, width, groups * in_channels] with a filter
// [depth, height, width, in_channels, groups * out_channels]. Images of lower rank have leading
// axes of length one. A depthwise convolution has one input channel per group.
struct ConvGeometry {
  int64_t batch = 1;
  std::array<ConvAxis, 3> axes;
  int64_t groups = 1;
  int64_t in_channels = 1;
  int64_t out_channels = 1;

  int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
  int64_t input_pixels() const { return batch * axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_pixels() const { return batch * axes[0].output * axes[1].output * axes[2].output; }
  int64_t input_width() const { return groups * in_channels; }
  int64_t output_width() const { return groups * out_channels; }
  bool is_depthwise() const { return in_channels == 1 && groups > 1; }

  // The same convolution with as few and as long lines of pixels as possible.
  ConvGeometry Simplified() const;
};

}  // namespace tenon
