// Maximum and average pooling in two and three dimensions, and their gradients.

#include <cmath>
#include <cstring>
#include <limits>

#include "core/cpu/pooling.h"
#include "core/ops/nn/shape_checks.h"
#include "core/ops/nn/window.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

// What is left of the real dtypes once the engine has widened the narrow ones.
constexpr TypeSet kPooledTypes = kFloats | kWideInts;
constexpr uint8_t kWidened = kHalvesAsFloat | kSmallIntsAsInt32;

// The window's size and strides along every axis: attributes, or the last two inputs of a V2 op.
struct PoolSteps {
  ImageFormat format;
  std::vector<int64_t> ksize;
  std::vector<int64_t> strides;

  int64_t channels_per_window() const { return ksize[format.channel_axis()]; }
};

ImageFormat FormatOf(const OpContext& c) {
  return ImageFormat::FromAttrs(c.attrs(), c.op_name().find("3D") == std::string::npos ? 2 : 3);
}

PoolSteps StepsFromAttrs(const OpContext& c) {
  const auto ksize = c.attrs().Ints("ksize");
  const auto strides = c.attrs().Ints("strides");
  return {FormatOf(c), {ksize.begin(), ksize.end()}, {strides.begin(), strides.end()}};
}

PoolSteps StepsOf(const BindContext& c) {
  if (c.attrs().Has("ksize")) return StepsFromAttrs(c);
  return {FormatOf(c), c.value(c.num_inputs() - 2).ToInts(), c.value(c.num_inputs() - 1).ToInts()};
}

std::optional<PoolSteps> StepsOf(const ShapeContext& c) {
  if (c.attrs().Has("ksize")) return StepsFromAttrs(c);
  const int first = c.num_inputs() - 2;
  for (const int i : {first, first + 1}) {
    ShapeContext::Merge(c.InputWithRank(i, 1)[0], 4, "the length of ksize or strides, and 4");
  }
  auto ksize = c.IntValues(first);
  auto strides = c.IntValues(first + 1);
  if (!ksize || !strides) return std::nullopt;
  return PoolSteps{FormatOf(c), std::move(*ksize), std::move(*strides)};
}

Window SlidePool(const Attrs& attrs, const PoolSteps& steps, const Shape& image, bool at_run_time) {
  RequireOnePerAxis(steps.ksize, steps.format, "ksize");
  const auto sizes =
      std::span(steps.ksize).subspan(steps.format.spatial_axis(0), steps.format.spatial_rank);
  return Window::Slide(attrs, steps.format, image, sizes, {steps.strides}, at_run_time);
}

void RequireRunnable(const OpContext& c, const PoolSteps& steps, const Window& window) {
  const auto unsupported = [&](const char* what) {
    Fail(Code::kUnimplemented, what, " is not supported; ksize is ", steps.ksize,
         " and strides is ", steps.strides);
  };
  if (steps.ksize[0] != 1 || steps.strides[0] != 1) unsupported("pooling across the batch");
  const int64_t group = steps.channels_per_window();
  if (group != steps.strides[steps.format.channel_axis()]) {
    unsupported("a channel stride other than the window's channel count");
  }
  for (const WindowAxis& axis : window.axes) {
    Require(std::max(axis.pad_before, axis.pad_after) < axis.size, "paddings of ", axis.pad_before,
            " and ", axis.pad_after, " must be smaller than the window's size of ", axis.size);
    if (group != 1 && (axis.size != 1 || axis.stride != 1)) {
      unsupported("pooling across both channels and space");
    }
  }
  if (group == 1) return;
  if (c.op_name() != "MaxPool" && c.op_name() != "MaxPoolV2")
    unsupported("pooling across channels");
  if (window.channels % group != 0) unsupported("a window that does not divide the channels");
}

// The result of pooling `image`, as far as it is known.
Shape PooledShape(const ShapeContext& c, const Shape& image) {
  const AttrValue* format = c.attrs().Find("data_format");
  if (format != nullptr && format->String() == "NCHW_VECT_C") {
    Require(!c.at_run_time(), "data_format must be NHWC or NCHW on the CPU, not NCHW_VECT_C");
    return Shape::UnknownDims(5);
  }
  const std::optional<PoolSteps> steps = StepsOf(c);
  if (!steps) return Shape::UnknownRank();
  const Window window = SlidePool(c.attrs(), *steps, image, c.at_run_time());
  if (c.at_run_time()) RequireRunnable(c, *steps, window);
  const bool groups_channels = window.channels >= 0 && c.op_name().starts_with("Max");
  return window.OutputShape(groups_channels ? window.channels / steps->channels_per_window()
                                            : window.channels);
}

void PoolShape(ShapeContext& c) {
  const Shape pooled = PooledShape(c, c.Input(0));
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, pooled);
}

void MaxPoolGradShape(ShapeContext& c) {
  c.SetOutput(0, c.InputWithRank(0, FormatOf(c).rank()));
  if (!c.at_run_time()) return;
  const Shape pooled = PooledShape(c, c.Input(0));
  RequireShape(c, 1, pooled);
  RequireShape(c, 2, pooled);
}

void MaxPoolGradGradShape(ShapeContext& c) {
  const Shape pooled = PooledShape(c, c.Input(0));
  RequireShape(c, 1, pooled);
  RequireShape(c, 2, c.Input(0));
  c.SetOutput(0, pooled);
}

void AvgPoolGradShape(ShapeContext& c) {
  const Shape image =
      ShapeContext::Merge(c.ShapeFromValue(0), Shape::UnknownDims(FormatOf(c).rank()),
                          "orig_input_shape and the rank of an image");
  c.SetOutput(0, image);
  if (!c.at_run_time()) return;
  Require(image.is_fully_known(), "orig_input_shape must not be negative, but is ", image);
  RequireShape(c, 1, PooledShape(c, image));
}

// Cuts a pooling into runs. Channels-first images become as many images of one channel.
class Pooling {
 public:
  // Gets the offsets of the run's first tap in the image, and of its first pooled element.
  using Visit = FunctionRef<void(const PoolRun& run, int64_t image, int64_t pooled)>;

  Pooling(const BindContext& c, const Shape& image) {
    const PoolSteps steps = StepsOf(c);
    window_ = SlidePool(c.attrs(), steps, image, true);
    if (steps.channels_per_window() > 1) {
      SlideOverChannels(steps.channels_per_window());
    } else if (window_.format.channels_first) {
      window_.batch *= std::exchange(window_.channels, 1);
    }
    const WindowAxis& width = window_.width();
    whole_begin_ = (width.pad_before + width.stride - 1) / width.stride;
    whole_end_ = std::min(
        width.output, (width.input + width.pad_before - width.size + width.stride) / width.stride);
    row_nanos_ = 20 + 0.05 * static_cast<double>(width.output * (window_.channels + 4)) *
                          static_cast<double>(MostTaps() + 2);
  }

  // Visits output rows in parallel.
  void ForEachRun(Visit visit) const {
    ParallelFor(window_.batch * rows_per_image(), row_nanos_,
                [&](int64_t begin, int64_t end) { VisitRows(begin, end, visit); });
  }

  // Zeroes each image of `image_grad` and visits its runs on one thread, since windows overlap.
  void ForEachRunInOrder(Tensor& image_grad, Visit visit) const {
    const int64_t rows = rows_per_image();
    const int64_t bytes = window_.input_pixels() * window_.channels * SizeOf(image_grad.dtype());
    ParallelFor(window_.batch, 3 * row_nanos_ * static_cast<double>(rows),
                [&](int64_t begin, int64_t end) {
                  for (int64_t image = begin; image < end; ++image) {
                    std::memset(image_grad.data() + image * bytes, 0, bytes);
                    VisitRows(image * rows, (image + 1) * rows, visit);
                  }
                });
  }

 private:
  int64_t rows_per_image() const { return window_.depth().output * window_.height().output; }

  int64_t MostTaps() const {
    int64_t taps = 1;
    for (const WindowAxis& axis : window_.axes) taps *= std::min(axis.size, axis.input);
    return taps;
  }

  // Treats the channels as a spatial axis of a one-channel image.
  void SlideOverChannels(int64_t group) {
    const int64_t pixels = window_.input_pixels();
    const WindowAxis channels{.input = window_.channels,
                              .size = group,
                              .stride = group,
                              .output = window_.channels / group};
    window_.channels = 1;
    const WindowAxis across{.input = pixels, .output = pixels};
    window_.axes = {WindowAxis{}, across, channels};
    if (window_.format.channels_first) std::swap(window_.axes[1], window_.axes[2]);
  }

  void VisitRows(int64_t begin, int64_t end, Visit visit) const {
    const auto& [depth, height, width] = window_.axes;
    PoolRun run{};
    run.channels = window_.channels;
    // A stride beyond the row is never taken, and might overflow.
    run.window_step = std::min(width.stride, width.input) * run.channels;
    run.row_step = width.input * run.channels;
    run.plane_step = height.input * run.row_step;
    for (int64_t row = begin; row < end; ++row) {
      const int64_t plane = row / height.output;
      const auto z = depth.TapsAt(plane % depth.output);
      const auto y = height.TapsAt(row % height.output);
      run.planes = z.end - z.begin;
      run.rows = y.end - y.begin;
      const int64_t first_row =
          (plane / depth.output * depth.input + z.origin + z.begin) * run.plane_step +
          (y.origin + y.begin) * run.row_step;
      for (int64_t column = 0; column < width.output; column += run.pixels) {
        const auto x = width.TapsAt(column);
        run.columns = x.end - x.begin;
        run.pixels = column == whole_begin_ ? std::max<int64_t>(whole_end_ - column, 1) : 1;
        visit(run, first_row + (x.origin + x.begin) * run.channels,
              (row * width.output + column) * run.channels);
      }
    }
  }

  Window window_;
  int64_t whole_begin_;  // The output columns whose windows reach into no padding.
  int64_t whole_end_;
  double row_nanos_;
};

// Calls `visit` with each pooled element's first tap and its own offset, both from the run's start.
template <typename Visit>
void ForEachElement(const PoolRun& run, const Visit& visit) {
  for (int64_t p = 0; p < run.pixels; ++p) {
    for (int64_t c = 0; c < run.channels; ++c) visit(p * run.window_step + c, p * run.channels + c);
  }
}

template <typename T>
int64_t FirstMaximum(const PoolRun& run, const T* window) {
  int64_t best = 0;
  T maximum = window[0];
  run.ForEachTap([&](int64_t tap) {
    // A mask, since a branch here would be unpredictable.
    best += (tap - best) & -int64_t{window[tap] > maximum};
    maximum = std::max(maximum, window[tap]);
  });
  return best;
}

// The float versions of the next four are vector kernels.
template <typename T>
void PoolMaxima(const PoolRun& run, const T* image, T* pooled) {
  ForEachElement(run, [&](int64_t first, int64_t i) {
    T best = std::numeric_limits<T>::lowest();
    run.ForEachTap([&](int64_t tap) { best = std::max(best, image[first + tap]); });
    pooled[i] = best;
  });
}

void PoolMeans(const PoolRun& run, const double* image, double* pooled) {
  ForEachElement(run, [&](int64_t first, int64_t i) {
    double sum = 0;
    run.ForEachTap([&](int64_t tap) { sum += image[first + tap]; });
    pooled[i] = sum / static_cast<double>(run.taps());
  });
}

template <typename T>
void SpreadToMaxima(const PoolRun& run, const T* image, const T* pooled_grad, T* image_grad) {
  ForEachElement(run, [&](int64_t first, int64_t i) {
    image_grad[first + FirstMaximum(run, image + first)] += pooled_grad[i];
  });
}

void SpreadEvenly(const PoolRun& run, const double* pooled_grad, double* image_grad) {
  ForEachElement(run, [&](int64_t first, int64_t i) {
    const double share = pooled_grad[i] / static_cast<double>(run.taps());
    run.ForEachTap([&](int64_t tap) { image_grad[first + tap] += share; });
  });
}

using tenon::PoolMaxima;
using tenon::PoolMeans;
using tenon::SpreadEvenly;
using tenon::SpreadToMaxima;

// Does one run's work for one dtype.
using RunKernel = void (*)(Step& s, const PoolRun& run, int64_t image, int64_t pooled);

Kernel GatherFromWindows(const BindContext& c, RunKernel kernel) {
  // Padding alone can give an empty image a result, whose windows have no taps.
  Require(c.shape(0).num_elements() > 0, "cannot pool the empty image ", c.shape(0), " into ",
          c.output_shape(0));
  return [pooling = Pooling(c, c.shape(0)), kernel](Step& s) {
    pooling.ForEachRun(
        [&](const PoolRun& run, int64_t image, int64_t pooled) { kernel(s, run, image, pooled); });
  };
}

Kernel ScatterToWindows(const BindContext& c, RunKernel kernel) {
  return [pooling = Pooling(c, c.output_shape(0)), kernel](Step& s) {
    pooling.ForEachRunInOrder(s.output(0), [&](const PoolRun& run, int64_t image, int64_t pooled) {
      kernel(s, run, image, pooled);
    });
  };
}

Kernel MaxPoolCpu(const BindContext& c) {
  return GatherFromWindows(c, Dispatch<kPooledTypes>(c.dtype(0), []<typename T>() -> RunKernel {
                             return [](Step& s, const PoolRun& run, int64_t image, int64_t pooled) {
                               PoolMaxima(run, s.in<T>(0) + image, s.out<T>(0) + pooled);
                             };
                           }));
}

Kernel AvgPoolCpu(const BindContext& c) {
  return GatherFromWindows(c, Dispatch<kFloats>(c.dtype(0), []<typename T>() -> RunKernel {
                             return [](Step& s, const PoolRun& run, int64_t image, int64_t pooled) {
                               PoolMeans(run, s.in<T>(0) + image, s.out<T>(0) + pooled);
                             };
                           }));
}

Kernel MaxPoolGradCpu(const BindContext& c) {
  return ScatterToWindows(c, Dispatch<kPooledTypes>(c.dtype(0), []<typename T>() -> RunKernel {
                            return [](Step& s, const PoolRun& run, int64_t image, int64_t pooled) {
                              SpreadToMaxima(run, s.in<T>(0) + image, s.in<T>(2) + pooled,
                                             s.out<T>(0) + image);
                            };
                          }));
}

// Unlike the 2-D op, TensorFlow gives the whole gradient to every tap that is near the maximum.
Kernel MaxPool3DGradCpu(const BindContext& c) {
  return ScatterToWindows(c, [](Step& s, const PoolRun& run, int64_t image, int64_t pooled) {
    constexpr float kNear = 1e-5f;
    const float* input = s.in<float>(0) + image;
    float* image_grad = s.out<float>(0) + image;
    ForEachElement(run, [&](int64_t first, int64_t i) {
      const float maximum = s.in<float>(1)[pooled + i];
      const float grad = s.in<float>(2)[pooled + i];
      run.ForEachTap([&](int64_t tap) {
        image_grad[first + tap] += std::abs(input[first + tap] - maximum) < kNear ? grad : 0.0f;
      });
    });
  });
}

Kernel AvgPoolGradCpu(const BindContext& c) {
  return ScatterToWindows(c, Dispatch<kFloats>(c.dtype(1), []<typename T>() -> RunKernel {
                            return [](Step& s, const PoolRun& run, int64_t image, int64_t pooled) {
                              SpreadEvenly(run, s.in<T>(1) + pooled, s.out<T>(0) + image);
                            };
                          }));
}

Kernel MaxPoolGradGradCpu(const BindContext& c) {
  return GatherFromWindows(c, Dispatch<kPooledTypes>(c.dtype(0), []<typename T>() -> RunKernel {
                             return [](Step& s, const PoolRun& run, int64_t image, int64_t pooled) {
                               ForEachElement(run, [&](int64_t first, int64_t i) {
                                 const T* window = s.in<T>(0) + image + first;
                                 const T maximum = s.in<T>(1)[pooled + i];
                                 int64_t match = -1;
                                 run.ForEachTap([&](int64_t tap) {
                                   if (match < 0 && window[tap] == maximum) match = tap;
                                 });
                                 s.out<T>(0)[pooled + i] =
                                     match < 0 ? T{} : s.in<T>(2)[image + first + match];
                               });
                             };
                           }));
}

template <typename T>
void PoolWithArgmax(Step& s, const PoolRun& run, int64_t image, int64_t pooled,
                    int64_t first_index) {
  const T* in = s.in<T>(0) + image;
  T* out = s.out<T>(0) + pooled;
  const bool wide = s.output(1).dtype() == DType::kInt64;
  ForEachElement(run, [&](int64_t first, int64_t i) {
    const int64_t best = first + FirstMaximum(run, in + first);
    out[i] = in[best];
    if (wide) {
      s.out<int64_t>(1)[pooled + i] = first_index + best;
    } else {
      s.out<int32_t>(1)[pooled + i] = static_cast<int32_t>(first_index + best);
    }
  });
}

Kernel MaxPoolWithArgmaxCpu(const BindContext& c) {
  const auto pool =
      Dispatch<kPooledTypes>(c.dtype(0), []<typename T>() { return &PoolWithArgmax<T>; });
  const int64_t period =
      c.shape(0).Sub(c.attrs().Bool("include_batch_in_index") ? 0 : 1).num_elements();
  Require(c.output_dtype(1) == DType::kInt64 || period <= INT32_MAX,
          "int32 cannot index an input of shape ", c.shape(0));
  return [pooling = Pooling(c, c.shape(0)), pool, period](Step& s) {
    pooling.ForEachRun([&](const PoolRun& run, int64_t image, int64_t pooled) {
      pool(s, run, image, pooled, image % period);
    });
  };
}

#define WINDOW_2D "ksize: list(int) >= 4; strides: list(int) >= 4; "
#define WINDOW_3D                                                            \
  "ksize: list(int) >= 5; strides: list(int) >= 5; padding: {SAME, VALID}; " \
  "data_format: {NDHWC, NCDHW} = 'NDHWC'; "
#define PADDED_2D "padding: {SAME, VALID}; data_format: {NHWC, NCHW} = 'NHWC'; "
#define EXPLICITLY_PADDED "padding: {SAME, VALID, EXPLICIT}; explicit_paddings: list(int) = []; "
#define MAX_TYPES                                                                                \
  "T: {float16, bfloat16, float32, float64, int32, int64, uint8, int16, int8, uint16, qint8} = " \
  "float32; "
#define AVERAGE_TYPES "T: {float16, bfloat16, float32, float64}"

constexpr OpSpec kOps[] = {
    {.signature = "MaxPool(input: T) -> (output: T)",
     .attrs =
         MAX_TYPES WINDOW_2D EXPLICITLY_PADDED "data_format: {NHWC, NCHW, NCHW_VECT_C} = 'NHWC'",
     .shape = PoolShape,
     .cpu = MaxPoolCpu,
     .flags = kWidened},
    {.signature = "MaxPoolV2(input: T, ksize: int32, strides: int32) -> (output: T)",
     .attrs = MAX_TYPES "padding: {SAME, VALID}; data_format: {NHWC, NCHW, NCHW_VECT_C} = 'NHWC'",
     .shape = PoolShape,
     .cpu = MaxPoolCpu,
     .value_inputs = "ksize, strides",
     .flags = kWidened},
    {.signature = "MaxPool3D(input: T) -> (output: T)",
     .attrs = WINDOW_3D "T: {float16, bfloat16, float32}",
     .shape = PoolShape,
     .cpu = MaxPoolCpu,
     .flags = kHalvesAsFloat},
    {.signature = "MaxPoolWithArgmax(input: T) -> (output: T, argmax: Targmax)",
     .attrs = WINDOW_2D "Targmax: {int32, int64} = int64; padding: {SAME, VALID}; "
                        "include_batch_in_index: bool = false; T: realnumbertype",
     .shape = PoolShape,
     .cpu = MaxPoolWithArgmaxCpu,
     .flags = kWidened},
    {.signature = "MaxPoolGrad(orig_input: T, orig_output: T, grad: T) -> (output: T)",
     .attrs = WINDOW_2D EXPLICITLY_PADDED
     "data_format: {NHWC, NCHW} = 'NHWC'; T: realnumbertype = float32",
     .shape = MaxPoolGradShape,
     .cpu = MaxPoolGradCpu,
     .flags = kWidened},
    {.signature = "MaxPoolGradV2(orig_input: T, orig_output: T, grad: T, ksize: int32, strides: "
                  "int32) -> (output: T)",
     .attrs = PADDED_2D "T: realnumbertype = float32",
     .shape = MaxPoolGradShape,
     .cpu = MaxPoolGradCpu,
     .value_inputs = "ksize, strides",
     .flags = kWidened},
    {.signature = "MaxPool3DGrad(orig_input: TInput, orig_output: TInput, grad: T) -> (output: T)",
     .attrs = WINDOW_3D
     "T: {float16, bfloat16, float32} = float32; TInput: {float16, bfloat16, float32} = float32",
     .shape = MaxPoolGradShape,
     .cpu = MaxPool3DGradCpu,
     .flags = kHalvesAsFloat},
    {.signature = "MaxPoolGradGrad(orig_input: T, orig_output: T, grad: T) -> (output: T)",
     .attrs = WINDOW_2D PADDED_2D "T: realnumbertype",
     .shape = MaxPoolGradGradShape,
     .cpu = MaxPoolGradGradCpu,
     .flags = kWidened},
    {.signature = "MaxPoolGradGradV2(orig_input: T, orig_output: T, grad: T, ksize: int32, "
                  "strides: int32) -> (output: T)",
     .attrs = PADDED_2D "T: realnumbertype",
     .shape = MaxPoolGradGradShape,
     .cpu = MaxPoolGradGradCpu,
     .value_inputs = "ksize, strides",
     .flags = kWidened},
    {.signature = "MaxPool3DGradGrad(orig_input: T, orig_output: T, grad: T) -> (output: T)",
     .attrs = WINDOW_3D "T: realnumbertype",
     .shape = MaxPoolGradGradShape,
     .cpu = MaxPoolGradGradCpu,
     .flags = kWidened},
    {.signature = "AvgPool(value: T) -> (output: T)",
     .attrs = WINDOW_2D PADDED_2D AVERAGE_TYPES,
     .shape = PoolShape,
     .cpu = AvgPoolCpu,
     .flags = kHalvesAsFloat},
    {.signature = "AvgPool3D(input: T) -> (output: T)",
     .attrs = WINDOW_3D AVERAGE_TYPES,
     .shape = PoolShape,
     .cpu = AvgPoolCpu,
     .flags = kHalvesAsFloat},
    {.signature = "AvgPoolGrad(orig_input_shape: int32, grad: T) -> (output: T)",
     .attrs = WINDOW_2D PADDED_2D AVERAGE_TYPES,
     .shape = AvgPoolGradShape,
     .cpu = AvgPoolGradCpu,
     .value_inputs = "orig_input_shape",
     .flags = kHalvesAsFloat},
    {.signature = "AvgPool3DGrad(orig_input_shape: int32, grad: T) -> (output: T)",
     .attrs = WINDOW_3D AVERAGE_TYPES,
     .shape = AvgPoolGradShape,
     .cpu = AvgPoolGradCpu,
     .value_inputs = "orig_input_shape",
     .flags = kHalvesAsFloat},
};

}  // namespace

OpList PoolOps() { return kOps; }

}  // namespace tenon
