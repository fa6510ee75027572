// Color spaces and color adjustments, and drawing boxes.

#include <cstring>

#include "core/cpu/batch_norm.h"
#include "core/cpu/color.h"
#include "core/ops/image/sampling.h"
#include "core/ops/nn/shape_checks.h"

namespace tenon {
namespace {

template <ColorChange kChange>
Kernel ColorCpu(const BindContext& c) {
  return Dispatch<kFloats>(c.dtype(0), []<typename T>() -> Kernel {
    return +[](Step& s) {
      const float amount = s.num_inputs() > 1 ? *s.in<float>(1) : 0;
      ParallelFor(s.input(0).size() / 3, 1.5, [&](int64_t begin, int64_t end) {
        ChangeColors(kChange, amount, s.in<T>(0) + 3 * begin, end - begin, s.out<T>(0) + 3 * begin);
      });
    };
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

void AdjustShape(ShapeContext& c) {
  c.InputWithRank(1, 0);
  c.SetOutput(0, c.InputWithMinRank(0, 3));
}

void AdjustRgbShape(ShapeContext& c) {
  AdjustShape(c);
  Require(!c.at_run_time() || c.Input(0).dim(-1) == 3,
          "images must have 3 channels, but have shape ", c.Input(0));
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
  c.SetOutput(0, c.Input(0));
  const bool has_colors = c.num_inputs() == 3;
  if (has_colors && !c.at_run_time()) return;
  const Shape images = c.InputWithRank(0, 4);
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
      // The default on a gray image is white, which is the first color's first channel.
      const float* color = kPalette[size.channels == 1 ? 0 : box % std::size(kPalette)];
      if (given_colors > 0) color = s.in<float>(2) + box % given_colors * s.input(2).dim(1);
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
     .cpu = ColorCpu<ColorChange::kRgbToHsv>,
     .flags = kHalvesAsFloat},
    {.signature = "HSVToRGB(images: T) -> (output: T)",
     .attrs = kAnyFloat,
     .shape = ColorSpaceShape,
     .cpu = ColorCpu<ColorChange::kHsvToRgb>,
     .flags = kHalvesAsFloat},
    {.signature = "AdjustHue(images: T, delta: float32) -> (output: T)",
     .attrs = kHalfOrFloat,
     .shape = AdjustRgbShape,
     .cpu = ColorCpu<ColorChange::kRotateHue>,
     .flags = kHalvesAsFloat},
    {.signature = "AdjustSaturation(images: T, scale: float32) -> (output: T)",
     .attrs = kHalfOrFloat,
     .shape = AdjustRgbShape,
     .cpu = ColorCpu<ColorChange::kScaleSaturation>,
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
