// Projective transforms of images.

#include <cmath>

#include "core/ops/image/sampling.h"
#include "core/ops/nn/shape_checks.h"

namespace tenon {
namespace {

constexpr int kCoefficients = 8;

enum class FillMode : uint8_t { kConstant, kReflect, kWrap, kNearest };

FillMode ParseFillMode(const std::string& name) {
  if (name == "REFLECT") return FillMode::kReflect;
  if (name == "WRAP") return FillMode::kWrap;
  if (name == "NEAREST") return FillMode::kNearest;
  Require(name == "CONSTANT", "fill_mode must be CONSTANT, REFLECT, WRAP or NEAREST, not '", name,
          "'");
  return FillMode::kConstant;
}

// Brings a position onto an axis of `length` pixels, unless the mode fills with a constant.
float Fold(float position, float length, FillMode mode) {
  const float last = length - 1;
  if (mode == FillMode::kConstant || (position >= 0 && position <= last)) return position;
  if (length <= 1) return 0;
  if (mode == FillMode::kReflect) {
    position -= 2 * length * std::trunc(position / (2 * length));
    if (position < -length) {
      position += 2 * length;
    } else if (position < 0 || position >= length) {
      position = (position < 0 ? 0 : 2 * length) - position - 1;
    }
  } else if (mode == FillMode::kWrap) {
    // TensorFlow counts the turns in units of one pixel less than it then moves by.
    position -= length * (std::trunc(position / last) - (position < 0 ? 1.0f : 0.0f));
  }
  return std::clamp(position, 0.0f, last);
}

struct Projection {
  // Writes one output row, which is counted across the batch.
  template <typename T>
  void WriteRow(Step& s, int64_t row) const {
    const int64_t index = row / out.height;
    const float* m = s.in<float>(1) + (shares_transform ? 0 : index * kCoefficients);
    const T* image = s.in<T>(0) + index * in.image_size();
    const T fill = FillValue<T>(s);
    const auto y = static_cast<float>(row % out.height);
    const auto height = static_cast<float>(in.height);
    const auto width = static_cast<float>(in.width);
    // Null outside the image. The arguments are whole numbers, or not finite.
    const auto pixel_at = [&](float at_y, float at_x) -> const T* {
      if (!(at_y >= 0 && at_y < height && at_x >= 0 && at_x < width)) return nullptr;
      return image +
             (static_cast<int64_t>(at_y) * in.width + static_cast<int64_t>(at_x)) * in.channels;
    };
    T* result = s.out<T>(0) + row * out.row_size();
    for (int64_t column = 0; column < out.width; ++column, result += in.channels) {
      const auto x = static_cast<float>(column);
      const float depth = m[6] * x + m[7] * y + 1;
      const float from_x = Fold((m[0] * x + m[1] * y + m[2]) / depth, width, mode);
      const float from_y = Fold((m[3] * x + m[4] * y + m[5]) / depth, height, mode);
      if (depth == 0 || nearest) {
        const T* pixel = depth == 0 ? nullptr : pixel_at(std::round(from_y), std::round(from_x));
        for (int64_t c = 0; c < in.channels; ++c) result[c] = pixel != nullptr ? pixel[c] : fill;
        continue;
      }
      const float top = std::floor(from_y);
      const float left = std::floor(from_x);
      const T* corners[] = {pixel_at(top, left), pixel_at(top, left + 1), pixel_at(top + 1, left),
                            pixel_at(top + 1, left + 1)};
      for (int64_t c = 0; c < in.channels; ++c) {
        const auto value = [&](int k) {
          return static_cast<float>(corners[k] != nullptr ? corners[k][c] : fill);
        };
        const auto across = [&](int k) {
          return (left + 1 - from_x) * value(k) + (from_x - left) * value(k + 1);
        };
        result[c] = Narrowed<T>((top + 1 - from_y) * across(0) + (from_y - top) * across(2));
      }
    }
  }

  template <typename T>
  static T FillValue(const Step& s) {
    return Narrowed<T>(s.num_inputs() > 3 ? *s.in<float>(3) : 0);
  }

  // Converting a float that does not fit to an integer is undefined, so those go by way of int64.
  template <typename T>
  static T Narrowed(float value) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(std::abs(value) < 0x1p63f ? static_cast<int64_t>(value) : INT64_MIN);
    } else {
      return value;
    }
  }

  ImageSize in;
  ImageSize out;
  FillMode mode;
  bool nearest;
  bool shares_transform;
};

void ProjectionShape(ShapeContext& c) {
  const Shape images = c.InputWithRank(0, 4);
  c.SetOutput(0, ShapeWithSize(c, images[0], 2, images[3]));
  if (!c.at_run_time()) return;
  RequireShape(c, 1, {c.InputWithRank(1, 2)[0] == 1 ? 1 : images[0], kCoefficients});
  RequireScalarsFrom(c, 3);
}

Kernel ProjectionCpu(const BindContext& c) {
  const std::string& interpolation = c.attrs().String("interpolation");
  Require(interpolation == "NEAREST" || interpolation == "BILINEAR",
          "interpolation must be NEAREST or BILINEAR, not '", interpolation, "'");
  const Projection projection{ImageSize(c.shape(0)), ImageSize(c.output_shape(0)),
                              ParseFillMode(c.attrs().String("fill_mode")),
                              interpolation == "NEAREST", c.shape(1)[0] == 1};
  const auto write_row =
      Dispatch < kFloats | kIndices |
      Types(DType::kUint8) > (c.dtype(0), []<typename T>() { return &Projection::WriteRow<T>; });
  return [projection, write_row](Step& s) {
    const ImageSize& out = projection.out;
    ParallelFor(out.batch * out.height, static_cast<double>(out.width * (10 + 2 * out.channels)),
                [&](int64_t begin, int64_t end) {
                  for (int64_t row = begin; row < end; ++row) (projection.*write_row)(s, row);
                });
  };
}

constexpr const char* kAttrs =
    "dtype: {uint8, int32, int64, float16, bfloat16, float32, float64}; interpolation: string; "
    "fill_mode: string = 'CONSTANT'";

constexpr OpSpec kOps[] = {
    {.signature = "ImageProjectiveTransformV2(images: dtype, transforms: float32, output_shape: "
                  "int32) -> (transformed_images: dtype)",
     .attrs = kAttrs,
     .shape = ProjectionShape,
     .cpu = ProjectionCpu,
     .value_inputs = "output_shape",
     .flags = kHalvesAsFloat},
    {.signature = "ImageProjectiveTransformV3(images: dtype, transforms: float32, output_shape: "
                  "int32, fill_value: float32) -> (transformed_images: dtype)",
     .attrs = kAttrs,
     .shape = ProjectionShape,
     .cpu = ProjectionCpu,
     .value_inputs = "output_shape",
     .flags = kHalvesAsFloat},
};

}  // namespace

OpList ProjectionOps() { return kOps; }

}  // namespace tenon
