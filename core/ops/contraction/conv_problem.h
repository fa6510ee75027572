#pragma once

#include <string_view>

#include "core/cpu/conv_geometry.h"
#include "core/ops/nn/window.h"

namespace tenon {

enum class ConvKind : uint8_t {
  k2D,
  k3D,
  kDepthwise,  // The filter is [height, width, channels, multiplier].
  kAnyRank,    // The Conv op, which has several batch axes and names its groups.
};

// A convolution op's attributes with the shapes of its image and filter, checked against each
// other. The shapes may be partly unknown, except that kAnyRank needs their ranks.
class ConvProblem {
 public:
  ConvProblem(ConvKind kind, const Attrs& attrs, const Shape& image, const Shape& filter,
              bool at_run_time);

  bool channels_first() const { return window_.format.channels_first; }
  Shape OutputShape() const;
  // Needs fully known shapes.
  ConvGeometry Geometry() const;

 private:
  void MatchChannels(ConvKind kind, const Attrs& attrs, const Shape& filter);
  void CheckSteps(ConvKind kind, const WindowSteps& steps) const;

  Window window_;
  Shape batch_;
  Dim groups_ = kUnknownDim;
  Dim output_channels_ = kUnknownDim;
};

}  // namespace tenon
