// Cuts a window from each image, and fills what lies outside it with noise.

#include <cmath>
#include <random>

#include "core/ops/image/sampling.h"
#include "core/ops/nn/shape_checks.h"

namespace tenon {
namespace {

enum class Noise : uint8_t { kZero, kUniform, kGaussian };

Noise NoiseOf(const Attrs& attrs) {
  const std::string& name = attrs.String("noise");
  const bool uniform = attrs.Bool("uniform_noise");
  if (name == "uniform" || (name.empty() && uniform)) return Noise::kUniform;
  Require(!uniform, "uniform_noise contradicts noise '", name, "'");
  Require(name.empty() || name == "gaussian" || name == "zero",
          "noise must be uniform, gaussian or zero, not '", name, "'");
  return name == "zero" ? Noise::kZero : Noise::kGaussian;
}

void GlimpseShape(ShapeContext& c) {
  NoiseOf(c.attrs());
  const Shape images = c.InputWithRank(0, 4);
  RequireShape(c, 2, {images[0], 2});
  c.SetOutput(0, ShapeWithSize(c, std::max(images[0], c.Input(2).dim(0)), 1, images[3], 0));
}

// Fills every `step`-th element of `out` with noise that has the range, and if Gaussian the mean
// and deviation, of every `step`-th element of `image`.
void FillLike(std::span<const float> image, int64_t step, Noise noise, std::minstd_rand& random,
              std::span<float> out) {
  float low = image[0];
  float high = low;
  double sum = 0;
  double squares = 0;
  double count = 0;
  for (size_t i = 0; i < image.size(); i += step, ++count) {
    low = std::min(low, image[i]);
    high = std::max(high, image[i]);
    sum += image[i];
    squares += double{image[i]} * image[i];
  }
  const double mean = sum / count;
  const double deviation = std::sqrt(std::max(squares / count - mean * mean, 0.0));
  std::normal_distribution<double> normal;
  std::uniform_real_distribution<double> uniform;
  for (size_t i = 0; i < out.size(); i += step) {
    const double value = noise == Noise::kUniform ? low + uniform(random) * (high - low)
                                                  : mean + normal(random) * deviation;
    out[i] = std::min(std::max(static_cast<float>(value), low), high);
  }
}

struct Glimpse {
  // Where the window starts on an axis, kept within a window's length of the image.
  int64_t Start(float offset, int64_t image_length, int64_t window_length) const {
    const auto length = static_cast<float>(image_length);
    const auto window = static_cast<float>(window_length);
    const bool is_relative = centered && normalized;
    if (normalized) offset *= length;
    if (centered) offset = (is_v2 && !is_relative ? offset : offset / 2) + length / 2;
    if (!is_v2 || is_relative) offset -= window / 2;
    return static_cast<int64_t>(offset > -window ? std::min(offset, length) : -window);
  }

  void FillWithNoise(std::span<const float> image, std::minstd_rand& random,
                     std::span<float> window) const {
    if (noise == Noise::kZero || image.empty())
      return std::fill(window.begin(), window.end(), 0.0f);
    const int64_t step = noise == Noise::kUniform ? 1 : in.channels;
    for (int64_t c = 0; c < step; ++c)
      FillLike(image.subspan(c), step, noise, random, window.subspan(c));
  }

  void operator()(Step& s) const {
    std::minstd_rand random;  // The op is stateless, so every run draws the same noise.
    for (int64_t i = 0; i < in.batch; ++i) {
      const auto image = s.input(0).values<float>().subspan(i * in.image_size(), in.image_size());
      const auto window =
          s.output(0).values<float>().subspan(i * out.image_size(), out.image_size());
      const int64_t top = Start(s.in<float>(2)[2 * i], in.height, out.height);
      const int64_t left = Start(s.in<float>(2)[2 * i + 1], in.width, out.width);
      const int64_t first_y = std::max<int64_t>(top, 0);
      const int64_t first_x = std::max<int64_t>(left, 0);
      const int64_t rows = std::min(top + out.height, in.height) - first_y;
      const int64_t columns = std::min(left + out.width, in.width) - first_x;
      if (rows < out.height || columns < out.width) FillWithNoise(image, random, window);
      for (int64_t y = first_y; columns > 0 && y < first_y + rows; ++y) {
        std::copy_n(&image[(y * in.width + first_x) * in.channels], columns * in.channels,
                    &window[((y - top) * out.width + first_x - left) * in.channels]);
      }
    }
  }

  ImageSize in;
  ImageSize out;
  bool centered;
  bool normalized;
  bool is_v2;
  Noise noise;
};

Kernel GlimpseCpu(const BindContext& c) {
  return Glimpse{ImageSize(c.shape(0)),       ImageSize(c.output_shape(0)),
                 c.attrs().Bool("centered"),  c.attrs().Bool("normalized"),
                 c.op_name().ends_with("V2"), NoiseOf(c.attrs())};
}

constexpr const char* kAttrs =
    "centered: bool = true; normalized: bool = true; uniform_noise: bool = true; noise: string = "
    "'uniform'";

constexpr OpSpec kOps[] = {
    {.signature =
         "ExtractGlimpse(input: float32, size: int32, offsets: float32) -> (glimpse: float32)",
     .attrs = kAttrs,
     .shape = GlimpseShape,
     .cpu = GlimpseCpu,
     .value_inputs = "size"},
    {.signature =
         "ExtractGlimpseV2(input: float32, size: int32, offsets: float32) -> (glimpse: float32)",
     .attrs = kAttrs,
     .shape = GlimpseShape,
     .cpu = GlimpseCpu,
     .value_inputs = "size"},
};

}  // namespace

OpList GlimpseOps() { return kOps; }

}  // namespace tenon
