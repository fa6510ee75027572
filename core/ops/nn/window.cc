#include "core/ops/nn/window.h"

namespace tenon {
namespace {

// The pairs of the `explicit_paddings` attribute, which are empty unless the padding is EXPLICIT.
std::span<const int64_t> ExplicitPaddings(const Attrs& attrs, ImageFormat format) {
  std::span<const int64_t> pads;
  if (attrs.Has("explicit_paddings")) pads = attrs.Ints("explicit_paddings");
  if (attrs.String("padding") != "EXPLICIT") {
    Require(pads.empty(), "explicit_paddings must be empty unless padding is EXPLICIT, but is ",
            pads);
    return pads;
  }
  const int expected = 2 * format.rank();
  Require(std::ssize(pads) == expected, "explicit_paddings must have ", expected,
          " values, but is ", pads);
  Require(std::ranges::all_of(pads, [](int64_t pad) { return pad >= 0; }),
          "explicit_paddings must not be negative, but is ", pads);
  for (const int64_t axis : {0, format.channel_axis()}) {
    Require(pads[2 * axis] == 0 && pads[2 * axis + 1] == 0,
            "explicit_paddings must be zero for the batch and the channels, but is ", pads);
  }
  return pads;
}

Dim DilatedSize(const WindowAxis& axis) {
  if (axis.size < 0) return kUnknownDim;
  return std::max<Dim>(CheckedAdd(CheckedMultiply(axis.size - 1, axis.dilation), 1), 0);
}

void SlideSame(WindowAxis& axis) {
  axis.output = CheckedAdd(axis.input, axis.stride - 1) / axis.stride;
  if (axis.size < 0) return;
  const int64_t reach = CheckedAdd((axis.output - 1) * axis.stride, DilatedSize(axis));
  const int64_t padding = std::max<int64_t>(reach - axis.input, 0);
  axis.pad_before = padding / 2;
  axis.pad_after = padding - axis.pad_before;
}

void SlideInsidePadding(WindowAxis& axis, bool at_run_time) {
  const int64_t padded = CheckedAdd(axis.input, CheckedAdd(axis.pad_before, axis.pad_after));
  const int64_t slack = padded - DilatedSize(axis);
  axis.output = CheckedAdd(slack, axis.stride) / axis.stride;
  Require(at_run_time ? axis.output >= 0 : slack >= 0, "a window that spans ", DilatedSize(axis),
          " does not fit an input of length ", padded, ", padding included");
}

}  // namespace

ImageFormat ImageFormat::FromAttrs(const Attrs& attrs, int spatial_rank) {
  const AttrValue* name = attrs.Find("data_format");
  return {spatial_rank, name != nullptr && name->String().starts_with("NC")};
}

void RequireOnePerAxis(std::span<const int64_t> values, ImageFormat format, std::string_view name) {
  Require(std::ssize(values) == format.rank(), name, " must have ", format.rank(),
          " values, but is ", values);
  Require(std::ranges::all_of(values, [](int64_t v) { return v > 0 && v <= INT32_MAX; }), name,
          " must be positive and below 2^31, but is ", values);
}

Window Window::Slide(const Attrs& attrs, ImageFormat format, const Shape& image,
                     std::span<const Dim> sizes, WindowSteps steps, bool at_run_time) {
  Require(!image.has_rank() || image.rank() == format.rank(), "the image must have rank ",
          format.rank(), ", but has shape ", image);
  RequireOnePerAxis(steps.strides, format, "strides");
  if (!steps.dilations.empty()) RequireOnePerAxis(steps.dilations, format, "dilations");
  const std::span<const int64_t> pads = ExplicitPaddings(attrs, format);
  const bool same = attrs.String("padding") == "SAME";

  Window window{format, image.dim(0), image.dim(format.channel_axis()), {}};
  for (int i = 0; i < format.spatial_rank; ++i) {
    const int64_t position = format.spatial_axis(i);
    WindowAxis& axis = window.axes[kMaxSpatialRank - format.spatial_rank + i];
    axis.input = image.dim(position);
    axis.size = sizes[i];
    axis.stride = steps.strides[position];
    axis.dilation = steps.dilations.empty() ? 1 : steps.dilations[position];
    axis.output = kUnknownDim;
    if (!pads.empty()) {
      axis.pad_before = pads[2 * position];
      axis.pad_after = pads[2 * position + 1];
    }
    if (axis.input < 0) continue;
    if (same) {
      SlideSame(axis);
    } else if (axis.size >= 0) {
      SlideInsidePadding(axis, at_run_time);
    }
  }
  return window;
}

Shape Window::OutputShape(Dim output_channels) const {
  Shape shape = Shape::Filled(format.rank(), batch);
  shape[format.channel_axis()] = output_channels;
  for (int i = 0; i < format.spatial_rank; ++i) shape[format.spatial_axis(i)] = spatial(i).output;
  return shape;
}

}  // namespace tenon
