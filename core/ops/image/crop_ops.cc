// CropAndResize and its gradients.

#include <cmath>
#include <cstring>
#include <optional>

#include "core/ops/image/sampling.h"
#include "core/ops/nn/shape_checks.h"

namespace tenon {
namespace {

// Checks the boxes and the box indices that follow them, and returns their count.
Dim BoxCount(const ShapeContext& c, int boxes) {
  RequireShape(c, boxes, {kUnknownDim, 4});
  return ShapeContext::Merge(c.Input(boxes).dim(0), c.InputWithRank(boxes + 1, 1)[0],
                             "the lengths of boxes and box_ind");
}

void RequireArea(const Shape& images, const char* name) {
  Require(images[1] > 0 && images[2] > 0, name, " must have a height and a width, but has shape ",
          images);
}

void CropShape(ShapeContext& c) {
  const Shape images = c.InputWithRank(0, 4);
  if (c.at_run_time()) RequireArea(images, "image");
  c.SetOutput(0, ShapeWithSize(c, BoxCount(c, 1), 3, images[3]));
}

void RequireCropGrads(const ShapeContext& c, int boxes, const Shape& images) {
  Require(images.is_fully_known(), "the image's size must not be negative, but is ", images);
  RequireArea(images, "the image");
  RequireShape(c, 0, {BoxCount(c, boxes), kUnknownDim, kUnknownDim, images[3]});
  RequireArea(c.Input(0), "grads");
}

void CropGradImageShape(ShapeContext& c) {
  const Shape images = ShapeContext::Merge(c.ShapeFromValue(3), Shape::UnknownDims(4),
                                           "image_size and the rank of an image");
  if (c.at_run_time()) RequireCropGrads(c, 1, images);
  c.SetOutput(0, images);
}

void CropGradBoxesShape(ShapeContext& c) {
  if (c.at_run_time()) RequireCropGrads(c, 2, c.InputWithRank(1, 4));
  c.SetOutput(0, c.Input(2));
}

void RequireValidBoxes(const Step& s, int boxes, int64_t batch) {
  for (const float corner : s.input(boxes).values<float>()) {
    Require(std::isfinite(corner), "boxes must be finite, but hold ", corner);
  }
  for (const int32_t index : s.input(boxes + 1).values<int32_t>()) {
    if (index < 0 || index >= batch) {
      Fail(Code::kOutOfRange, "box_ind holds ", index, ", but there are ", batch, " images");
    }
  }
}

// Where a crop's pixels fall on one axis of the image.
class CropAxis {
 public:
  // `box` is [y1, x1, y2, x2], advanced by one for the width.
  CropAxis(const float* box, int64_t image_length, int64_t crop_length, bool nearest)
      : length_(image_length), last_(static_cast<float>(image_length - 1)), nearest_(nearest) {
    if (crop_length > 1) {
      first_ = box[0] * last_;
      step_ = (box[2] - box[0]) * last_ / static_cast<float>(crop_length - 1);
    } else {
      first_ = 0.5f * (box[0] + box[2]) * last_;
    }
  }

  // Nothing if the pixel lies outside the image.
  std::optional<LerpTap> At(int64_t index) const {
    const float position = first_ + static_cast<float>(index) * step_;
    if (!(position >= 0 && position <= last_)) return std::nullopt;
    return LerpTapAt(nearest_ ? std::round(position) : position, length_);
  }

 private:
  int64_t length_;
  float last_;
  bool nearest_;
  float first_;
  float step_ = 0;
};

struct Crops {
  CropAxis Rows(const float* box) const { return {box, images.height, crops.height, nearest}; }
  CropAxis Columns(const float* box) const { return {box + 1, images.width, crops.width, nearest}; }

  // Calls `visit(y, x, row tap, column tap)` for each pixel of the crop that is inside the image.
  void ForEachPixel(const float* box,
                    FunctionRef<void(int64_t, int64_t, LerpTap, LerpTap)> visit) const {
    const CropAxis rows = Rows(box);
    const CropAxis columns = Columns(box);
    for (int64_t y = 0; y < crops.height; ++y) {
      const auto row = rows.At(y);
      for (int64_t x = 0; row && x < crops.width; ++x) {
        if (const auto column = columns.At(x)) visit(y, x, *row, *column);
      }
    }
  }

  ImageSize images;
  ImageSize crops;
  bool nearest;
};

Crops CropsOf(const BindContext& c, const Shape& images, const Shape& crops) {
  return {ImageSize(images), ImageSize(crops), c.attrs().String("method") == "nearest"};
}

// Interpolation would turn an infinite pixel into NaN, so the nearest one is copied instead.
template <typename T>
void CopyPixels(const Tensor& images, int64_t row, std::span<const LerpTap> columns, float* out) {
  const ImageSize size(images.shape());
  for (const LerpTap& column : columns) {
    const T* pixel = images.data<T>() + row * size.row_size() + column.lower * size.channels;
    for (int64_t c = 0; c < size.channels; ++c) *out++ = static_cast<float>(pixel[c]);
  }
}

// Writes crop rows [begin, end) of one box. `taps` has room for one per column.
void CropRows(const Crops& geometry, float outside, Step& s, int64_t box, int64_t begin,
              int64_t end, LerpTap* taps, float* scratch) {
  const ImageSize& crops = geometry.crops;
  const float* corners = s.in<float>(1) + 4 * box;
  const int64_t image = s.in<int32_t>(2)[box];
  const CropAxis rows = geometry.Rows(corners);
  const CropAxis columns = geometry.Columns(corners);
  // Positions are monotonic, so the columns inside the image are consecutive.
  int64_t first = 0;
  int64_t count = 0;
  for (int64_t x = 0; x < crops.width; ++x) {
    if (const auto tap = columns.At(x)) {
      if (count == 0) first = x;
      taps[count++] = *tap;
    }
  }
  const std::span<const LerpTap> inside(taps, count);
  BilinearSampler sampler(s.input(0), inside, scratch);
  for (int64_t y = begin; y < end; ++y) {
    float* out = s.out<float>(0) + box * crops.image_size() + y * crops.row_size();
    const auto row = rows.At(y);
    if (!row || count < crops.width) std::fill_n(out, crops.row_size(), outside);
    if (!row) continue;
    out += first * crops.channels;
    if (geometry.nearest) {
      const auto copy =
          Dispatch<kReals>(s.input(0).dtype(), []<typename T>() { return &CopyPixels<T>; });
      copy(s.input(0), image * geometry.images.height + row->lower, inside, out);
    } else {
      sampler.SampleRow(image, *row, out);
    }
  }
}

Kernel CropCpu(const BindContext& c) {
  return [geometry = CropsOf(c, c.shape(0), c.output_shape(0)),
          outside = c.attrs().Float("extrapolation_value")](Step& s) {
    RequireValidBoxes(s, 1, geometry.images.batch);
    const ImageSize& crops = geometry.crops;
    const int64_t tap_floats = crops.width * int64_t{sizeof(LerpTap) / sizeof(float)};
    const double row_nanos =
        static_cast<double>(crops.width) * (3 + 0.3 * static_cast<double>(crops.channels));
    ParallelWithScratch(s, crops.batch * crops.height, row_nanos, tap_floats + 2 * crops.row_size(),
                        [&](int64_t begin, int64_t end, float* scratch) {
                          for (int64_t box = begin / crops.height; box * crops.height < end;
                               ++box) {
                            const int64_t top = box * crops.height;
                            CropRows(geometry, outside, s, box, std::max<int64_t>(begin - top, 0),
                                     std::min(end - top, crops.height),
                                     reinterpret_cast<LerpTap*>(scratch), scratch + tap_floats);
                          }
                        });
  };
}

template <typename T>
void AddWeighted(const float* grad, float row_weight, float column_weight, int64_t channels,
                 void* to) {
  for (int64_t c = 0; c < channels; ++c) {
    static_cast<T*>(to)[c] += static_cast<T>(column_weight * (row_weight * grad[c]));
  }
}

Kernel CropGradImageCpu(const BindContext& c) {
  const auto add =
      Dispatch<kFloats>(c.output_dtype(0), []<typename T>() { return &AddWeighted<T>; });
  return [geometry = CropsOf(c, c.output_shape(0), c.shape(0)), add](Step& s) {
    const ImageSize& images = geometry.images;
    const ImageSize& crops = geometry.crops;
    RequireValidBoxes(s, 1, images.batch);
    std::memset(s.out(0), 0, s.output(0).bytes());
    const int64_t pixel_bytes = images.channels * SizeOf(s.output(0).dtype());
    // Boxes overlap, so each thread takes all the boxes of its images.
    const double image_nanos =
        4 * static_cast<double>(s.input(0).size()) / static_cast<double>(images.batch);
    ParallelFor(images.batch, image_nanos, [&](int64_t begin, int64_t end) {
      for (int64_t box = 0; box < crops.batch; ++box) {
        const int64_t image = s.in<int32_t>(2)[box];
        if (image < begin || image >= end) continue;
        geometry.ForEachPixel(s.in<float>(1) + 4 * box, [&](int64_t y, int64_t x, LerpTap row,
                                                            LerpTap column) {
          const float* grad =
              s.in<float>(0) + ((box * crops.height + y) * crops.width + x) * crops.channels;
          const auto spread = [&](int64_t to_y, float y_weight, int64_t to_x, float x_weight) {
            add(grad, y_weight, x_weight, crops.channels,
                s.out(0) + ((image * images.height + to_y) * images.width + to_x) * pixel_bytes);
          };
          spread(row.lower, 1 - row.weight, column.lower, 1 - column.weight);
          if (geometry.nearest) return;
          spread(row.lower, 1 - row.weight, column.upper, column.weight);
          spread(row.upper, row.weight, column.lower, 1 - column.weight);
          spread(row.upper, row.weight, column.upper, column.weight);
        });
      }
    });
  };
}

// Adds to the gradients of a box's two edges on one axis, given that of a pixel's position.
void AddToEdges(float position_grad, int64_t index, int64_t crop_length, int64_t image_length,
                float* box_grad) {
  const float along =
      crop_length > 1 ? static_cast<float>(index) / static_cast<float>(crop_length - 1) : 0.5f;
  const float grad = position_grad * static_cast<float>(image_length - 1);
  box_grad[0] += grad * (1 - along);
  box_grad[2] += grad * along;
}

Kernel CropGradBoxesCpu(const BindContext& c) {
  return [geometry = CropsOf(c, c.shape(1), c.shape(0))](Step& s) {
    const ImageSize& images = geometry.images;
    const ImageSize& crops = geometry.crops;
    RequireValidBoxes(s, 2, images.batch);
    const Tensor pixels = ConvertedTo(DType::kFloat, s.input(1));
    std::memset(s.out(0), 0, s.output(0).bytes());
    for (int64_t box = 0; box < crops.batch; ++box) {
      const float* image = pixels.data<float>() + s.in<int32_t>(3)[box] * images.image_size();
      geometry.ForEachPixel(
          s.in<float>(2) + 4 * box, [&](int64_t y, int64_t x, LerpTap row, LerpTap column) {
            const float* grad =
                s.in<float>(0) + ((box * crops.height + y) * crops.width + x) * crops.channels;
            const float* top = image + row.lower * images.row_size();
            const float* bottom = image + row.upper * images.row_size();
            float y_grad = 0;
            float x_grad = 0;
            for (int64_t c = 0; c < crops.channels; ++c) {
              const int64_t left = column.lower * crops.channels + c;
              const int64_t right = column.upper * crops.channels + c;
              y_grad += grad[c] * std::lerp(bottom[left] - top[left], bottom[right] - top[right],
                                            column.weight);
              x_grad += grad[c] *
                        std::lerp(top[right] - top[left], bottom[right] - bottom[left], row.weight);
            }
            AddToEdges(y_grad, y, crops.height, images.height, s.out<float>(0) + 4 * box);
            AddToEdges(x_grad, x, crops.width, images.width, s.out<float>(0) + 4 * box + 1);
          });
    }
  };
}

#define PIXEL_TYPES "T: {uint8, uint16, int8, int16, int32, int64, float16, float32, float64}; "

constexpr OpSpec kOps[] = {
    {.signature = "CropAndResize(image: T, boxes: float32, box_ind: int32, crop_size: int32) -> "
                  "(crops: float32)",
     .attrs =
         PIXEL_TYPES "method: {bilinear, nearest} = 'bilinear'; extrapolation_value: float = 0",
     .shape = CropShape,
     .cpu = CropCpu,
     .value_inputs = "crop_size"},
    {.signature = "CropAndResizeGradImage(grads: float32, boxes: float32, box_ind: int32, "
                  "image_size: int32) -> (output: T)",
     .attrs = "T: {float32, float16, float64}; method: {bilinear, nearest} = 'bilinear'",
     .shape = CropGradImageShape,
     .cpu = CropGradImageCpu,
     .value_inputs = "image_size",
     .flags = kHalvesAsFloat},
    {.signature = "CropAndResizeGradBoxes(grads: float32, image: T, boxes: float32, box_ind: "
                  "int32) -> (output: float32)",
     .attrs = PIXEL_TYPES "method: {bilinear} = 'bilinear'",
     .shape = CropGradBoxesShape,
     .cpu = CropGradBoxesCpu},
};

}  // namespace

OpList CropOps() { return kOps; }

}  // namespace tenon
