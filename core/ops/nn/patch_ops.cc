// Ops over dilated windows of channels-last images: patch extraction and grayscale dilation.

#include <cstring>
#include <limits>

#include "core/ops/nn/shape_checks.h"
#include "core/ops/nn/window.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

// The batch and channel entries of a list with one entry per axis must be 1.
void RequireSpatialOnly(const Attrs& attrs, const char* name) {
  if (!attrs.Has(name)) return;
  const auto values = attrs.Ints(name);
  if (values.front() != 1 || values.back() != 1) {
    Fail(Code::kUnimplemented, name, " must be 1 for the batch and the channels, but is ", values);
  }
}

// The window's size is the `ksizes` attribute if there is one, and otherwise the filter's.
Window SlideOver(const OpContext& c, const Shape& image, const Shape& filter, bool at_run_time) {
  const Attrs& attrs = c.attrs();
  const ImageFormat format{.spatial_rank = attrs.Has("rates") ? 2 : 3};
  std::span<const Dim> sizes = filter.dims();
  if (attrs.Has("ksizes")) {
    RequireOnePerAxis(attrs.Ints("ksizes"), format, "ksizes");
    sizes = attrs.Ints("ksizes").subspan(1);
  }
  WindowSteps steps{attrs.Ints("strides")};
  if (attrs.Has("rates")) steps.dilations = attrs.Ints("rates");
  const Window window = Window::Slide(attrs, format, image, sizes, steps, at_run_time);
  if (at_run_time) {
    for (const char* name : {"ksizes", "strides", "rates"}) RequireSpatialOnly(attrs, name);
  }
  return window;
}

// TensorFlow infers neither spatial size unless it can infer both.
Shape OutputShapeOf(const Window& window, Dim channels) {
  Shape shape = window.OutputShape(channels);
  if (std::ranges::any_of(window.axes,
                          [](const WindowAxis& axis) { return axis.input < 0 || axis.size < 0; })) {
    std::fill(shape.begin() + 1, shape.end() - 1, kUnknownDim);
  }
  return shape;
}

void PatchesShape(ShapeContext& c) {
  const Window window = SlideOver(c, c.Input(0), {}, c.at_run_time());
  Dim patch_size = window.channels;
  for (const WindowAxis& axis : window.axes) patch_size = MultiplyDims(patch_size, axis.size);
  c.SetOutput(0, OutputShapeOf(window, patch_size));
}

// Copies one row of taps for each window of an output row, or zeros if `row` is null.
void CopyTapRows(const WindowAxis& width, const std::byte* row, int64_t pixel_bytes,
                 int64_t patch_bytes, std::byte* out) {
  for (int64_t column = 0; column < width.output; ++column, out += patch_bytes) {
    const auto x = width.TapsAt(column);
    if (row == nullptr || x.end - x.begin < width.size)
      std::memset(out, 0, width.size * pixel_bytes);
    if (row == nullptr) continue;
    const int64_t taps_per_copy = width.dilation == 1 ? x.end - x.begin : 1;
    for (int64_t tap = x.begin; tap < x.end; tap += taps_per_copy) {
      std::memcpy(out + tap * pixel_bytes, row + (x.origin + tap * width.dilation) * pixel_bytes,
                  taps_per_copy * pixel_bytes);
    }
  }
}

Kernel PatchesCpu(const BindContext& c) {
  return [window = SlideOver(c, c.shape(0), {}, true)](Step& s) {
    const WindowAxis& depth = window.depth();
    const WindowAxis& height = window.height();
    const WindowAxis& width = window.width();
    const int64_t pixel_bytes = window.channels * SizeOf(s.input(0).dtype());
    const int64_t tap_rows = depth.size * height.size;
    const int64_t patch_bytes = tap_rows * width.size * pixel_bytes;
    const double row_nanos =
        0.06 * static_cast<double>(width.output * (128 * tap_rows + patch_bytes));
    ParallelFor(
        window.batch * depth.output * height.output, row_nanos, [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            const int64_t plane = row / height.output;
            const int64_t first_z = depth.TapsAt(plane % depth.output).origin;
            const int64_t first_y = height.TapsAt(row % height.output).origin;
            for (int64_t tap = 0; tap < tap_rows; ++tap) {
              const int64_t z = first_z + tap / height.size * depth.dilation;
              const int64_t y = first_y + tap % height.size * height.dilation;
              const bool inside = z >= 0 && z < depth.input && y >= 0 && y < height.input;
              const int64_t source = (plane / depth.output * depth.input + z) * height.input + y;
              CopyTapRows(
                  width, inside ? s.in(0) + source * width.input * pixel_bytes : nullptr,
                  pixel_bytes, patch_bytes,
                  s.out(0) + row * width.output * patch_bytes + tap * width.size * pixel_bytes);
            }
          }
        });
  };
}

Shape DilatedShape(const ShapeContext& c) {
  const Shape filter = c.InputWithRank(1, 3);
  const Window window = SlideOver(c, c.Input(0), filter, c.at_run_time());
  if (c.at_run_time()) RequireShape(c, 1, {kUnknownDim, kUnknownDim, window.channels});
  return OutputShapeOf(window, filter[2]);
}

void DilationShape(ShapeContext& c) { c.SetOutput(0, DilatedShape(c)); }

template <int kInput>
void DilationGradShape(ShapeContext& c) {
  if (c.at_run_time()) RequireShape(c, 2, DilatedShape(c));
  c.SetOutput(0, c.Input(kInput));
}

// Calls `visit` with the offsets in the image and in the filter of each tap of an output pixel.
template <typename Visit>
void ForEachTap(const Window& window, int64_t pixel, const Visit& visit) {
  const WindowAxis& height = window.height();
  const WindowAxis& width = window.width();
  const int64_t row = pixel / width.output;
  const auto y = height.TapsAt(row % height.output);
  const auto x = width.TapsAt(pixel % width.output);
  for (int64_t i = y.begin; i < y.end; ++i) {
    const int64_t source = row / height.output * height.input + y.origin + i * height.dilation;
    for (int64_t j = x.begin; j < x.end; ++j) {
      visit((source * width.input + x.origin + j * width.dilation) * window.channels,
            (i * width.size + j) * window.channels);
    }
  }
}

template <typename T>
void Dilate(const Window& window, Step& s, int64_t begin, int64_t end) {
  const int64_t channels = window.channels;
  for (int64_t pixel = begin; pixel < end; ++pixel) {
    T* out = s.out<T>(0) + pixel * channels;
    std::fill_n(out, channels, std::numeric_limits<T>::lowest());
    ForEachTap(window, pixel, [&](int64_t in_image, int64_t in_filter) {
      const T* image = s.in<T>(0) + in_image;
      const T* filter = s.in<T>(1) + in_filter;
      for (int64_t c = 0; c < channels; ++c)
        out[c] = std::max(out[c], static_cast<T>(image[c] + filter[c]));
    });
  }
}

// Sums wrap around before they are compared, so narrow integers cannot be widened.
constexpr TypeSet kDilatedTypes = kFloats | kIntegers;

Kernel DilationCpu(const BindContext& c) {
  const auto dilate = Dispatch<kDilatedTypes>(c.dtype(0), []<typename T>() { return &Dilate<T>; });
  return [window = SlideOver(c, c.shape(0), c.shape(1), true), dilate](Step& s) {
    ParallelFor(window.batch * window.output_pixels(), 20 + static_cast<double>(s.input(1).size()),
                [&](int64_t begin, int64_t end) { dilate(window, s, begin, end); });
  };
}

// Each gradient goes to the first tap that attained the maximum, in the image or in the filter.
template <typename T>
void RouteDilationGrad(const Window& window, bool to_filter, Step& s) {
  for (int64_t i = 0; i < s.input(2).size(); ++i) {
    const int64_t c = i % window.channels;
    int64_t target = -1;
    T best{};
    ForEachTap(window, i / window.channels, [&](int64_t in_image, int64_t in_filter) {
      const auto value = static_cast<T>(s.in<T>(0)[in_image + c] + s.in<T>(1)[in_filter + c]);
      if (target >= 0 && !(value > best)) return;
      best = value;
      target = to_filter ? in_filter : in_image;
    });
    if (target >= 0) s.out<T>(0)[target + c] += s.in<T>(2)[i];
  }
}

Kernel DilationGradCpu(const BindContext& c) {
  const auto route =
      Dispatch<kDilatedTypes>(c.dtype(0), []<typename T>() { return &RouteDilationGrad<T>; });
  return [window = SlideOver(c, c.shape(0), c.shape(1), true), route,
          to_filter = c.op_name().ends_with("Filter")](Step& s) {
    std::memset(s.out(0), 0, s.output(0).bytes());
    route(window, to_filter, s);
  };
}

#define DILATED_STEPS "strides: list(int) >= 4; rates: list(int) >= 4; padding: {SAME, VALID}; "

constexpr OpSpec kOps[] = {
    {.signature = "ExtractImagePatches(images: T) -> (patches: T)",
     .attrs = DILATED_STEPS
     "ksizes: list(int) >= 4; T: {bfloat16, float16, float32, float64, int8, int16, int32, int64, "
     "uint8, uint16, uint32, uint64, complex64, complex128, bool}",
     .shape = PatchesShape,
     .cpu = PatchesCpu},
    {.signature = "ExtractVolumePatches(input: T) -> (patches: T)",
     .attrs = "ksizes: list(int) >= 5; strides: list(int) >= 5; T: realnumbertype; padding: {SAME, "
              "VALID}",
     .shape = PatchesShape,
     .cpu = PatchesCpu},
    {.signature = "Dilation2D(input: T, filter: T) -> (output: T)",
     .attrs = DILATED_STEPS "T: realnumbertype",
     .shape = DilationShape,
     .cpu = DilationCpu,
     .flags = kHalvesAsFloat},
    {.signature =
         "Dilation2DBackpropInput(input: T, filter: T, out_backprop: T) -> (in_backprop: T)",
     .attrs = DILATED_STEPS "T: realnumbertype",
     .shape = DilationGradShape<0>,
     .cpu = DilationGradCpu,
     .flags = kHalvesAsFloat},
    {.signature =
         "Dilation2DBackpropFilter(input: T, filter: T, out_backprop: T) -> (filter_backprop: T)",
     .attrs = DILATED_STEPS "T: realnumbertype",
     .shape = DilationGradShape<1>,
     .cpu = DilationGradCpu,
     .flags = kHalvesAsFloat},
};

}  // namespace

OpList PatchOps() { return kOps; }

}  // namespace tenon
