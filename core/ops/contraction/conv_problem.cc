#include "core/ops/contraction/conv_problem.h"

namespace tenon {

ConvProblem::ConvProblem(ConvKind kind, const Attrs& attrs, const Shape& image, const Shape& filter,
                         bool at_run_time) {
  ImageFormat format = ImageFormat::FromAttrs(attrs, kind == ConvKind::k3D ? 3 : 2);
  int batch_rank = 1;
  Shape flat = image;
  if (kind == ConvKind::kAnyRank) {
    const int64_t batch_dims = attrs.Int("batch_dims");
    Require(batch_dims >= 0 && (image.rank() - batch_dims == 3 || image.rank() - batch_dims == 4),
            "the input must have ", batch_dims,
            " batch axes, two or three spatial ones and the channels, but has shape ", image);
    batch_rank = static_cast<int>(batch_dims);
    format = {image.rank() - batch_rank - 1, attrs.String("data_format") == "CHANNELS_FIRST"};
    flat = Concat({image.Sub(0, batch_rank).num_elements()}, image.Sub(batch_rank));
  }
  const Shape taps = filter.has_rank() ? filter : Shape::UnknownDims(format.rank());
  Require(taps.rank() == format.rank(), "the filter must have rank ", format.rank(),
          ", but has shape ", filter);
  const WindowSteps steps = {attrs.Ints("strides"), attrs.Ints("dilations")};
  if (kind != ConvKind::kAnyRank) RequireOnePerAxis(steps.dilations, format, "dilations");
  window_ = Window::Slide(attrs, format, flat, taps.dims(), steps, at_run_time);
  batch_ = image.has_rank() ? image.Sub(0, batch_rank) : Shape{kUnknownDim};
  MatchChannels(kind, attrs, taps);
  if (at_run_time) CheckSteps(kind, steps);
}

void ConvProblem::MatchChannels(ConvKind kind, const Attrs& attrs, const Shape& filter) {
  const Dim per_group = filter.dim(-2);
  if (kind == ConvKind::kDepthwise) {
    groups_ = ShapeContext::Merge(window_.channels, per_group, "image and filter channels");
    output_channels_ = MultiplyDims(groups_, filter.dim(-1));
    return;
  }
  output_channels_ = filter.dim(-1);
  if (window_.channels == kUnknownDim || per_group == kUnknownDim) return;
  Require(per_group > 0 && window_.channels > 0 && window_.channels % per_group == 0,
          "the image's channels must be a positive multiple of the filter's ", per_group,
          " input channels, but are ", window_.channels);
  groups_ = window_.channels / per_group;
  Require(kind != ConvKind::kAnyRank || attrs.Int("groups") == groups_,
          "the image's and the filter's channels make ", groups_,
          " groups, which differs from the groups attribute");
  Require(output_channels_ == kUnknownDim || output_channels_ % groups_ == 0, "the filter's ",
          output_channels_, " output channels must divide into ", groups_, " groups");
}

void ConvProblem::CheckSteps(ConvKind kind, const WindowSteps& steps) const {
  // TensorFlow's kernels differ in the code that they give.
  const Code code = kind == ConvKind::k2D || kind == ConvKind::kAnyRank ? Code::kUnimplemented
                                                                        : Code::kInvalidArgument;
  for (const auto& [name, values] :
       {std::pair("strides", steps.strides), std::pair("dilations", steps.dilations)}) {
    if (!values.empty() && (values[0] != 1 || values[window_.format.channel_axis()] != 1)) {
      Fail(code, name, " must be 1 for the batch and the channels, but are ", values);
    }
  }
  Require(kind != ConvKind::kDepthwise || window_.height().stride == window_.width().stride,
          "the strides along the height and the width must be equal, but are ", steps.strides);
}

Shape ConvProblem::OutputShape() const {
  return Concat(batch_, window_.OutputShape(output_channels_).Sub(1));
}

ConvGeometry ConvProblem::Geometry() const {
  ConvGeometry geometry;
  geometry.batch = window_.batch;
  geometry.groups = std::max<Dim>(groups_, 1);
  geometry.in_channels = window_.channels / geometry.groups;
  geometry.out_channels = output_channels_ / geometry.groups;
  for (int i = 0; i < kMaxSpatialRank; ++i) {
    const WindowAxis& axis = window_.axes[i];
    geometry.axes[i] = {axis.input,  axis.output,   axis.size,
                        axis.stride, axis.dilation, axis.pad_before};
  }
  return geometry;
}

}  // namespace tenon
