// How a window slides over an image: the arithmetic that pooling and convolution share.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/graph/shape_context.h"

namespace tenon {

inline constexpr int kMaxSpatialRank = 3;

// Where an image tensor keeps its channels. The batch always comes first.
struct ImageFormat {
  // Reads the `data_format` attribute. Without one, channels come last.
  static ImageFormat FromAttrs(const Attrs& attrs, int spatial_rank);

  int rank() const { return spatial_rank + 2; }
  int channel_axis() const { return channels_first ? 1 : spatial_rank + 1; }
  int spatial_axis(int i) const { return channels_first ? i + 2 : i + 1; }

  int spatial_rank = 2;
  bool channels_first = false;
};

// A window's path along one axis. `input`, `size` and `output` may be unknown in static inference.
struct WindowAxis {
  // Taps [begin, end) of one position fall inside the input; tap t reads origin + t * dilation.
  struct Taps {
    int64_t origin;
    int64_t begin;
    int64_t end;
  };

  Taps TapsAt(int64_t position) const {
    const int64_t origin = position * stride - pad_before;
    const auto taps_below = [&](int64_t limit) {
      const int64_t distance = std::max<int64_t>(limit - origin, 0);
      return std::min(dilation == 1 ? distance : (distance + dilation - 1) / dilation, size);
    };
    return {origin, taps_below(0), taps_below(input)};
  }

  Dim input = 1;
  Dim size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  Dim output = 1;
};

// Has one entry per axis of the image, in its own order. No dilations means ones.
struct WindowSteps {
  std::span<const int64_t> strides;
  std::span<const int64_t> dilations = {};
};

// A window over one to three spatial axes. Fewer than three are led by axes of length one, so that
// one loop nest serves all ranks.
struct Window {
  // Validates everything, with the `padding` and `explicit_paddings` attributes. `image` has the
  // format's rank or an unknown one; `sizes` has one entry per spatial axis. The steps' batch and
  // channel entries are left to the caller, since ops differ in what they allow there.
  //
  // As in TensorFlow, a window larger than the padded image is an error in static inference, while
  // at run time it gives an empty output unless it is too large by two strides or more.
  static Window Slide(const Attrs& attrs, ImageFormat format, const Shape& image,
                      std::span<const Dim> sizes, WindowSteps steps, bool at_run_time);

  const WindowAxis& depth() const { return axes[0]; }
  const WindowAxis& height() const { return axes[1]; }
  const WindowAxis& width() const { return axes[2]; }
  // The i-th of the format's own spatial axes.
  const WindowAxis& spatial(int i) const { return axes[kMaxSpatialRank - format.spatial_rank + i]; }

  int64_t input_pixels() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_pixels() const { return axes[0].output * axes[1].output * axes[2].output; }
  // In the image's format.
  Shape OutputShape(Dim output_channels) const;

  ImageFormat format;
  Dim batch = 0;
  Dim channels = 0;
  std::array<WindowAxis, kMaxSpatialRank> axes;
};

// Throws unless `values` has one entry per axis of the image, each in [1, 2^31).
void RequireOnePerAxis(std::span<const int64_t> values, ImageFormat format, std::string_view name);

}  // namespace tenon
