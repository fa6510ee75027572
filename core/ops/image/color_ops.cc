// Color spaces and color adjustments, and drawing boxes.

#include <array>
#include <cmath>
#include <cstring>

#include "core/cpu/batch_norm.h"
#include "core/ops/image/sampling.h"
#include "core/ops/nn/shape_checks.h"

namespace tenon {
namespace {

template <typename T>
using Pixel = std::array<T, 3>;

// In sixths of a turn, from -1 to 5. `range` is the highest channel less the lowest.
template <typename T>
T HueOf(Pixel<T> rgb, T highest, T range) {
  const auto [red, green, blue] = rgb;
  if (!(range > 0)) return 0;
  if (red == highest) return (green - blue) / range;
  return green == highest ? (blue - red) / range + 2 : (red - green) / range + 4;
}

// The color with a hue in [0, 6] whose channels span [lowest, lowest + range].
template <typename T>
Pixel<T> ColorOf(T hue, T lowest, T range) {
  const auto channel = [&](T ramp) {
    return lowest + range * std::min(std::max(ramp, T{0}), T{1});
  };
  return {channel(std::abs(hue - 3) - 1), channel(2 - std::abs(hue - 2)),
          channel(2 - std::abs(hue - 4))};
}

template <typename T>
Pixel<T> RgbToHsv(Pixel<T> rgb) {
  const T value = std::ranges::max(rgb);
  const T range = value - std::ranges::min(rgb);
  const T hue = HueOf(rgb, value, range) / 6;
  return {hue < 0 ? hue + 1 : hue, value > 0 ? range / value : 0, value};
}

template <typename T>
Pixel<T> HsvToRgb(Pixel<T> hsv) {
  const auto [hue, saturation, value] = hsv;
  return ColorOf(6 * hue, (1 - saturation) * value, saturation * value);
}

template <typename T, typename Convert>
void MapPixels(Step& s, const Convert& convert) {
  ParallelFor(s.input(0).size() / 3, 6, [&](int64_t begin, int64_t end) {
    const T* in = s.in<T>(0);
    T* out = s.out<T>(0);
    for (int64_t i = 3 * begin; i < 3 * end; i += 3) {
      const Pixel<T> pixel = convert(Pixel<T>{in[i], in[i + 1], in[i + 2]});
      std::copy_n(pixel.begin(), 3, out + i);
    }
  });
}

void ColorSpaceShape(ShapeContext& c) {
  Shape images = c.InputWithMinRank(0, 1);
  if (c.at_run_time() && images.dim(-1) != 3) {
    Fail(Code::kFailedPrecondition, "images must have 3 channels, but have shape ", images);
  }
  if (images.has_rank())
    images[images.rank() - 1] = ShapeContext::Merge(images.dim(-1), 3, "the channel count and 3");
  c.SetOutput(0, images);
}

Kernel RgbToHsvCpu(const BindContext& c) {
  return Dispatch<kFloats>(c.dtype(0), []<typename T>() -> Kernel {
    return +[](Step& s) { MapPixels<T>(s, [](Pixel<T> rgb) { return RgbToHsv(rgb); }); };
  });
}

Kernel HsvToRgbCpu(const BindContext& c) {
  return Dispatch<kFloats>(c.dtype(0), []<typename T>() -> Kernel {
    return +[](Step& s) { MapPixels<T>(s, [](Pixel<T> hsv) { return HsvToRgb(hsv); }); };
  });
}

void AdjustShape(ShapeContext& c) {
  c.InputWithRank(1, 0);
  c.SetOutput(0, c.InputWithMinRank(0, 3));
}

void AdjustRgbShape(ShapeContext& c) {
  AdjustShape(c);
  Require(!c.at_run_time() || c.Input(0).dim(-1) == 3,
          "images must have 3 channels, but have shape ", c.Input(0));
}

Kernel AdjustHueCpu(const BindContext&) {
  return [](Step& s) {
    const float turns = *s.in<float>(1);
    const float shift = 6 * (turns - std::floor(turns));
    MapPixels<float>(s, [shift](Pixel<float> rgb) {
      const float lowest = std::ranges::min(rgb);
      const float highest = std::ranges::max(rgb);
      const float hue = HueOf(rgb, highest, highest - lowest) + shift;
      const float wrap = (hue < 0 ? 6.0f : 0.0f) - (hue >= 6 ? 6.0f : 0.0f);
      return ColorOf(hue + wrap, lowest, highest - lowest);
    });
  };
}

Kernel AdjustSaturationCpu(const BindContext&) {
  return [](Step& s) {
    MapPixels<float>(s, [scale = *s.in<float>(1)](Pixel<float> rgb) {
      const auto [hue, saturation, value] = RgbToHsv(rgb);
      return HsvToRgb<float>({hue, std::min(1.0f, std::max(0.0f, saturation * scale)), value});
    });
  };
}

// Scales each channel's distance from its mean over the image.
Kernel AdjustContrastCpu(const BindContext& c) {
  const Shape& shape = c.shape(0);
  return [split = AxisSplit{shape.dim(-3) * shape.dim(-2), shape.dim(-1), 1}](Step& s) {
    const int64_t channels = split.length;
    auto* sums = s.Scratch<double>(3 * channels);
    auto* means = reinterpret_cast<float*>(sums + 2 * channels);
    float* factors = means + channels;
    std::fill_n(factors, channels, *s.in<float>(1));
    for (int64_t first = 0; first < s.input(0).size(); first += split.outer * channels) {
      const ChannelTerm image{s.in<float>(0) + first, means, factors};
      std::fill_n(means, channels, 0.0f);
      SumChannelTerms(split, image, image, sums, sums + channels);
      for (int64_t i = 0; i < channels; ++i)
        means[i] = static_cast<float>(sums[i] / static_cast<double>(split.outer));
      AddChannelTerms(split, image, {}, means, s.out<float>(0) + first);
    }
  };
}

void DrawShape(ShapeContext& c) {
  const Shape images = c.InputWithRank(0, 4);
  c.SetOutput(0, images);
  const bool has_colors = c.num_inputs() == 3;
  if (has_colors && !c.at_run_time()) return;
  Require(images[3] < 0 || images[3] == 1 || images[3] == 3 || images[3] == 4,
          "images must have 1, 3 or 4 channels, but have shape ", images);
  RequireShape(c, 1, {c.at_run_time() ? images[0] : kUnknownDim, kUnknownDim, 4});
  if (has_colors) {
    Require(c.InputWithRank(2, 2)[1] >= images[3], "colors of shape ", c.Input(2),
            " have fewer channels than the images' ", images[3]);
  }
}

// Draws those edges of the box [y1, x1, y2, x2] that are inside the image.
void DrawBox(const ImageSize& size, const float* box, const float* color, float* image) {
  const auto pixel_of = [](float fraction, int64_t length) {
    const float position = fraction * static_cast<float>(length - 1);
    return position > -1 ? static_cast<int64_t>(std::min(position, 2 * static_cast<float>(length)))
                         : -1;
  };
  const int64_t top = pixel_of(box[0], size.height);
  const int64_t left = pixel_of(box[1], size.width);
  const int64_t bottom = pixel_of(box[2], size.height);
  const int64_t right = pixel_of(box[3], size.width);
  if (top > bottom || left > right) return;
  const auto paint = [&](int64_t y, int64_t x) {
    if (y < 0 || y >= size.height || x < 0 || x >= size.width) return;
    std::copy_n(color, size.channels, image + (y * size.width + x) * size.channels);
  };
  for (int64_t x = left; x <= right; ++x) {
    paint(top, x);
    paint(bottom, x);
  }
  for (int64_t y = top; y <= bottom; ++y) {
    paint(y, left);
    paint(y, right);
  }
}

Kernel DrawCpu(const BindContext& c) {
  static constexpr float kPalette[][4] = {
      {1, 1, 0, 1},     {0, 0, 1, 1},   {1, 0, 0, 1},   {0, 1, 0, 1}, {0.5, 0, 0.5, 1},
      {0.5, 0.5, 0, 1}, {0.5, 0, 0, 1}, {0, 0, 0.5, 1}, {0, 1, 1, 1}, {1, 0, 1, 1}};
  const int64_t given_colors = c.num_inputs() == 3 ? c.shape(2)[0] : 0;
  return [size = ImageSize(c.shape(0)), boxes = c.shape(1)[1], given_colors](Step& s) {
    std::memcpy(s.out(0), s.in(0), s.input(0).bytes());
    for (int64_t i = 0; i < size.batch * boxes; ++i) {
      const int64_t box = i % boxes;
      const float* color = given_colors > 0
                               ? s.in<float>(2) + box % given_colors * s.input(2).dim(1)
                               : kPalette[box % std::size(kPalette)];
      DrawBox(size, s.in<float>(1) + 4 * i, color, s.out<float>(0) + i / boxes * size.image_size());
    }
  };
}

constexpr const char* kAnyFloat = "T: {float16, bfloat16, float32, float64} = float32";
constexpr const char* kHalfOrFloat = "T: {float16, float32} = float32";

constexpr OpSpec kOps[] = {
    {.signature = "RGBToHSV(images: T) -> (output: T)",
     .attrs = kAnyFloat,
     .shape = ColorSpaceShape,
     .cpu = RgbToHsvCpu,
     .flags = kHalvesAsFloat},
    {.signature = "HSVToRGB(images: T) -> (output: T)",
     .attrs = kAnyFloat,
     .shape = ColorSpaceShape,
     .cpu = HsvToRgbCpu,
     .flags = kHalvesAsFloat},
    {.signature = "AdjustHue(images: T, delta: float32) -> (output: T)",
     .attrs = kHalfOrFloat,
     .shape = AdjustRgbShape,
     .cpu = AdjustHueCpu,
     .flags = kHalvesAsFloat},
    {.signature = "AdjustSaturation(images: T, scale: float32) -> (output: T)",
     .attrs = kHalfOrFloat,
     .shape = AdjustRgbShape,
     .cpu = AdjustSaturationCpu,
     .flags = kHalvesAsFloat},
    {.signature = "AdjustContrastv2(images: T, contrast_factor: float32) -> (output: T)",
     .attrs = kHalfOrFloat,
     .shape = AdjustShape,
     .cpu = AdjustContrastCpu,
     .flags = kHalvesAsFloat},
    {.signature = "DrawBoundingBoxes(images: T, boxes: float32) -> (output: T)",
     .attrs = kHalfOrFloat,
     .shape = DrawShape,
     .cpu = DrawCpu,
     .flags = kHalvesAsFloat},
    {.signature = "DrawBoundingBoxesV2(images: T, boxes: float32, colors: float32) -> (output: T)",
     .attrs = kHalfOrFloat,
     .shape = DrawShape,
     .cpu = DrawCpu,
     .flags = kHalvesAsFloat},
};

}  // namespace

OpList ColorOps() { return kOps; }

}  // namespace tenon
