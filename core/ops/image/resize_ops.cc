// The Resize ops, ScaleAndTranslate, and their gradients.

#include <array>
#include <cstring>

#include "core/ops/image/axis_filter.h"
#include "core/ops/image/sampling.h"
#include "core/ops/nn/shape_checks.h"

namespace tenon {
namespace {

void RequireResizable(const ShapeContext& c, const Shape& images) {
  if (!c.at_run_time()) return;
  Require(images[1] > 0 && images[2] > 0, "images must have a height and a width, but have shape ",
          images);
  Require(std::max(images[1], images[2]) < INT32_MAX, "images of shape ", images, " are too large");
  if (c.attrs().Has("half_pixel_centers")) {
    Require(!c.attrs().Bool("half_pixel_centers") || !c.attrs().Bool("align_corners"),
            "half_pixel_centers and align_corners cannot both be true");
  }
}

void SizedShape(ShapeContext& c) {
  const Shape images = c.InputWithRank(0, 4);
  RequireResizable(c, images);
  c.SetOutput(0, ShapeWithSize(c, images[0], 1, images[3]));
}

void ResizeShape(ShapeContext& c) {
  SizedShape(c);
  Require(!c.at_run_time() || c.Input(0)[3] > 0, "images must have a channel, but have shape ",
          c.Input(0));
}

void ResizeGradShape(ShapeContext& c) {
  c.SetOutput(0, c.Input(1));
  if (!c.at_run_time()) return;
  const Shape original = c.InputWithRank(1, 4);
  RequireResizable(c, original);
  RequireShape(c, 0, {original[0], kUnknownDim, kUnknownDim, original[3]});
  RequireResizable(c, c.Input(0));
}

template <void (*kShape)(ShapeContext&)>
void WithPlacement(ShapeContext& c) {
  kShape(c);
  if (!c.at_run_time()) return;
  RequireShape(c, 2, {2});
  RequireShape(c, 3, {2});
}

// Of the forward op, which a gradient op runs backwards.
ResizeAxis AxisOf(const BindContext& c, int axis, bool is_gradient = false) {
  const Dim given = c.shape(0)[axis];
  const Dim made = c.output_shape(0)[axis];
  return {c.attrs(), is_gradient ? made : given, is_gradient ? given : made};
}

// Binding comes before the output is allocated, so tables wait for the first run: an absurd size
// then fails to allocate, rather than filling the memory with a table.
template <typename Table, typename Entry>
void FillOnce(Table& table, const ResizeAxis& axis, const Entry& entry) {
  if (!table.empty()) return;
  table.resize(axis.output);
  for (int64_t i = 0; i < axis.output; ++i) table[i] = entry(i);
}

Kernel BilinearCpu(const BindContext& c) {
  if (c.shape(0) == c.output_shape(0)) {
    return [](Step& s) {
      const Tensor images = ConvertedTo(DType::kFloat, s.input(0));
      std::memcpy(s.out(0), images.data(), images.bytes());
    };
  }
  return [y = AxisOf(c, 1), x = AxisOf(c, 2), columns = std::vector<LerpTap>()](Step& s) mutable {
    FillOnce(columns, x, [&](int64_t i) { return LerpTapAt(x.Position(i), x.input); });
    const ImageSize out(s.output(0).shape());
    const double row_nanos =
        static_cast<double>(out.width) * (1.5 + 0.2 * static_cast<double>(out.channels));
    ParallelWithScratch(s, out.batch * out.height, row_nanos, 2 * out.row_size(),
                        [&](int64_t begin, int64_t end, float* scratch) {
                          BilinearSampler sampler(s.input(0), columns, scratch);
                          for (int64_t row = begin; row < end; ++row) {
                            sampler.SampleRow(row / out.height,
                                              LerpTapAt(y.Position(row % out.height), y.input),
                                              s.out<float>(0) + row * out.row_size());
                          }
                        });
  };
}

// `kBytes` is a pixel's size, or 0 if that is known only at run time.
template <int64_t kBytes>
void PickPixels(const std::byte* row, std::span<const int64_t> columns, int64_t pixel_bytes,
                std::byte* out) {
  const int64_t bytes = kBytes > 0 ? kBytes : pixel_bytes;
  for (const int64_t column : columns) {
    std::memcpy(out, row + column * bytes, bytes);
    out += bytes;
  }
}

auto PixelPicker(int64_t pixel_bytes) {
  switch (pixel_bytes) {
    case 1:
      return PickPixels<1>;
    case 2:
      return PickPixels<2>;
    case 3:
      return PickPixels<3>;
    case 4:
      return PickPixels<4>;
    case 8:
      return PickPixels<8>;
    case 12:
      return PickPixels<12>;
    case 16:
      return PickPixels<16>;
    default:
      return PickPixels<0>;
  }
}

Kernel NearestCpu(const BindContext& c) {
  const int64_t pixel_bytes = c.shape(0)[3] * SizeOf(c.dtype(0));
  return [y = AxisOf(c, 1), x = AxisOf(c, 2), pixel_bytes, pick = PixelPicker(pixel_bytes),
          columns = std::vector<int64_t>()](Step& s) mutable {
    FillOnce(columns, x, [&](int64_t i) { return x.Nearest(i); });
    const int64_t row_bytes = x.output * pixel_bytes;
    const double row_nanos =
        0.5 * static_cast<double>(x.output) + 0.04 * static_cast<double>(row_bytes);
    ParallelFor(s.output(0).dim(0) * y.output, row_nanos, [&](int64_t begin, int64_t end) {
      int64_t previous = -1;
      for (int64_t row = begin; row < end; ++row) {
        const int64_t source = row / y.output * y.input + y.Nearest(row % y.output);
        std::byte* out = s.out(0) + row * row_bytes;
        if (std::exchange(previous, source) == source) {
          std::memcpy(out, out - row_bytes, row_bytes);
        } else {
          pick(s.in(0) + source * x.input * pixel_bytes, columns, pixel_bytes, out);
        }
      }
    });
  };
}

// `make(i)` gives the forward op's filter for the i-th spatial axis. It is called on the first run.
template <typename Make>
Kernel FilterKernel(bool is_gradient, Make make) {
  return [is_gradient, make, filters = std::vector<AxisFilter>()](Step& s) mutable {
    while (filters.size() < 2) {
      AxisFilter filter = make(filters.size());
      filters.push_back(is_gradient ? filter.Transposed() : std::move(filter));
    }
    AxisFilter::Apply(filters[0], filters[1], ConvertedTo(DType::kFloat, s.input(0)), s);
  };
}

Kernel ResizeByFilter(const BindContext& c, AxisFilter (*filter)(const ResizeAxis&)) {
  const bool is_gradient = c.op_name().ends_with("Grad");
  const std::array axes = {AxisOf(c, 1, is_gradient), AxisOf(c, 2, is_gradient)};
  return FilterKernel(is_gradient, [axes, filter](size_t i) { return filter(axes[i]); });
}

Kernel BilinearGradCpu(const BindContext& c) { return ResizeByFilter(c, AxisFilter::Linear); }
Kernel BicubicCpu(const BindContext& c) { return ResizeByFilter(c, AxisFilter::Cubic); }
Kernel AreaCpu(const BindContext& c) { return ResizeByFilter(c, AxisFilter::Area); }

template <typename T>
void AddToPixels(const void* row, std::span<const int64_t> columns, int64_t channels, void* out) {
  const T* from = static_cast<const T*>(row);
  for (const int64_t column : columns) {
    T* to = static_cast<T*>(out) + column * channels;
    for (int64_t c = 0; c < channels; ++c) to[c] += *from++;
  }
}

Kernel NearestGradCpu(const BindContext& c) {
  if (c.dtype(0) == DType::kFloat) return ResizeByFilter(c, AxisFilter::Nearest);
  const auto add = Dispatch<Types(DType::kDouble, DType::kInt32)>(
      c.dtype(0), []<typename T>() { return &AddToPixels<T>; });
  return [y = AxisOf(c, 1, true), x = AxisOf(c, 2, true), add,
          columns = std::vector<int64_t>()](Step& s) mutable {
    FillOnce(columns, x, [&](int64_t i) { return x.Nearest(i); });
    const ImageSize grads(s.input(0).shape());
    const int64_t pixel_bytes = grads.channels * SizeOf(s.input(0).dtype());
    std::memset(s.out(0), 0, s.output(0).bytes());
    ParallelFor(grads.batch, static_cast<double>(grads.image_size()),
                [&](int64_t begin, int64_t end) {
                  for (int64_t row = begin * y.output; row < end * y.output; ++row) {
                    const int64_t target = row / y.output * y.input + y.Nearest(row % y.output);
                    add(s.in(0) + row * x.output * pixel_bytes, columns, grads.channels,
                        s.out(0) + target * x.input * pixel_bytes);
                  }
                });
  };
}

Kernel ScaleAndTranslateCpu(const BindContext& c) {
  const bool is_gradient = c.op_name().ends_with("Grad");
  std::array<AxisFilter::Placement, 2> axes{};
  for (int i = 0; i < 2; ++i) {
    axes[i] = {c.shape(0)[i + 1], c.output_shape(0)[i + 1], c.value(2).data<float>()[i],
               c.value(3).data<float>()[i]};
    if (is_gradient) std::swap(axes[i].input, axes[i].output);
    Require(axes[i].scale > 0, "scale must be positive, but is ", axes[i].scale);
  }
  return FilterKernel(is_gradient, [axes, &attrs = c.attrs()](size_t i) {
    return AxisFilter::Sampled(attrs.String("kernel_type"), attrs.Bool("antialias"), axes[i]);
  });
}

#define PIXEL_TYPES \
  "T: {int8, uint8, int16, uint16, int32, int64, float16, float32, float64, bfloat16}; "
#define ALIGNMENT "align_corners: bool = false; half_pixel_centers: bool = false"
#define SAMPLING "kernel_type: string = 'lanczos3'; antialias: bool = true"

constexpr OpSpec kOps[] = {
    {.signature = "ResizeBilinear(images: T, size: int32) -> (resized_images: float32)",
     .attrs = PIXEL_TYPES ALIGNMENT,
     .shape = ResizeShape,
     .cpu = BilinearCpu,
     .value_inputs = "size"},
    {.signature = "ResizeBilinearGrad(grads: float32, original_image: T) -> (output: T)",
     .attrs = "T: {float32, bfloat16, float16, float64}; " ALIGNMENT,
     .shape = ResizeGradShape,
     .cpu = BilinearGradCpu},
    {.signature = "ResizeNearestNeighbor(images: T, size: int32) -> (resized_images: T)",
     .attrs = PIXEL_TYPES ALIGNMENT,
     .shape = ResizeShape,
     .cpu = NearestCpu,
     .value_inputs = "size"},
    {.signature = "ResizeNearestNeighborGrad(grads: T, size: int32) -> (output: T)",
     .attrs = "T: {uint8, int8, int32, float16, float32, float64, bfloat16}; " ALIGNMENT,
     .shape = SizedShape,
     .cpu = NearestGradCpu,
     .value_inputs = "size",
     .flags = kHalvesAsFloat | kSmallIntsAsInt32},
    {.signature = "ResizeBicubic(images: T, size: int32) -> (resized_images: float32)",
     .attrs = PIXEL_TYPES ALIGNMENT,
     .shape = ResizeShape,
     .cpu = BicubicCpu,
     .value_inputs = "size"},
    {.signature = "ResizeBicubicGrad(grads: float32, original_image: T) -> (output: T)",
     .attrs = "T: {float32, float64}; " ALIGNMENT,
     .shape = ResizeGradShape,
     .cpu = BicubicCpu},
    {.signature = "ResizeArea(images: T, size: int32) -> (resized_images: float32)",
     .attrs = PIXEL_TYPES "align_corners: bool = false",
     .shape = ResizeShape,
     .cpu = AreaCpu,
     .value_inputs = "size"},
    {.signature = "ScaleAndTranslate(images: T, size: int32, scale: float32, translation: float32) "
                  "-> (resized_images: float32)",
     .attrs = PIXEL_TYPES SAMPLING,
     .shape = WithPlacement<ResizeShape>,
     .cpu = ScaleAndTranslateCpu,
     .value_inputs = "size, scale, translation"},
    {.signature = "ScaleAndTranslateGrad(grads: T, original_image: T, scale: float32, translation: "
                  "float32) -> (output: T)",
     .attrs = "T: {float32}; " SAMPLING,
     .shape = WithPlacement<ResizeGradShape>,
     .cpu = ScaleAndTranslateCpu,
     .value_inputs = "scale, translation"},
};

}  // namespace

OpList ResizeOps() { return kOps; }

}  // namespace tenon
