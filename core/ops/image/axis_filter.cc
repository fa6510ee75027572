#include "core/ops/image/axis_filter.h"

#include <cctype>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "core/ops/image/sampling.h"

namespace tenon {
namespace {

// Keys's cubic convolution kernel with parameter `a`, at a distance in [0, 2].
float KeysCubic(double a, float x) {
  return static_cast<float>(x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1
                                   : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a);
}

template <int kRadius>
float Lanczos(float x) {
  constexpr float kPi = std::numbers::pi_v<float>;
  if (x > kRadius) return 0;
  if (x <= 1e-3f) return 1;
  return kRadius * std::sin(kPi * x) * std::sin(kPi * x / kRadius) / (kPi * kPi * x * x);
}

float Gaussian(float x) { return x >= 1.5f ? 0 : std::exp(-2 * x * x); }

float Box(float x) {
  if (x == 0.5f) return 0.5f;
  return x < 0.5f ? 1 : 0;
}

float Triangle(float x) { return x < 1 ? 1 - x : 0; }

float CatmullRom(float x) { return x >= 2 ? 0 : KeysCubic(-0.5, x); }

// Mitchell and Netravali's cubic with B = C = 1/3.
float Mitchell(float x) {
  if (x >= 2) return 0;
  if (x >= 1) return ((-7.0f / 18 * x + 2) * x - 10.0f / 3) * x + 16.0f / 9;
  return (7.0f / 6 * x - 2) * x * x + 8.0f / 9;
}

struct SamplingKernel {
  std::string_view name;
  float radius;
  float (*weight)(float distance);
};

const SamplingKernel& FindSamplingKernel(std::string_view name) {
  static constexpr SamplingKernel kKernels[] = {{"lanczos1", 1, Lanczos<1>},
                                                {"lanczos3", 3, Lanczos<3>},
                                                {"lanczos5", 5, Lanczos<5>},
                                                {"gaussian", 1.5f, Gaussian},
                                                {"box", 1, Box},
                                                {"triangle", 1, Triangle},
                                                {"keyscubic", 2, CatmullRom},
                                                {"mitchellcubic", 2, Mitchell}};
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  std::string names;
  for (const SamplingKernel& kernel : kKernels) {
    if (std::ranges::equal(name, kernel.name, {}, lower)) return kernel;
    names += StrCat(names.empty() ? "" : ", ", kernel.name);
  }
  Fail(Code::kInvalidArgument, "kernel_type must be one of ", names, ", not '", name, "'");
}

}  // namespace

ResizeAxis::ResizeAxis(const Attrs& attrs, int64_t input, int64_t output)
    : input(input),
      output(output),
      align_corners(attrs.Bool("align_corners")),
      half_pixel_centers(attrs.Has("half_pixel_centers") && attrs.Bool("half_pixel_centers")) {
  const int64_t ends = align_corners && input > 1 && output > 1 ? 1 : 0;
  scale = static_cast<float>(input - ends) / static_cast<float>(output - ends);
}

int64_t ResizeAxis::Nearest(int64_t index) const {
  const float position = (static_cast<float>(index) + (half_pixel_centers ? 0.5f : 0.0f)) * scale;
  return std::min(static_cast<int64_t>(align_corners ? std::round(position) : position), input - 1);
}

void AxisFilter::AddTap(int64_t index, float weight) {
  indices_.push_back(std::clamp<int64_t>(index, 0, inputs_ - 1));
  weights_.push_back(weight);
}

bool AxisFilter::Normalize() {
  const std::span<float> open = std::span(weights_).subspan(starts_.back());
  const float total = std::accumulate(open.begin(), open.end(), 0.0f);
  if (!(std::abs(total) >= 1000 * std::numeric_limits<float>::min())) return false;
  for (float& weight : open) weight *= 1 / total;
  return true;
}

AxisFilter AxisFilter::Nearest(const ResizeAxis& axis) {
  AxisFilter filter(axis.input);
  for (int64_t i = 0; i < axis.output; ++i) {
    filter.AddTap(axis.Nearest(i), 1);
    filter.EndOutput();
  }
  return filter;
}

AxisFilter AxisFilter::Linear(const ResizeAxis& axis) {
  AxisFilter filter(axis.input);
  for (int64_t i = 0; i < axis.output; ++i) {
    const LerpTap tap = LerpTapAt(axis.Position(i), axis.input);
    filter.AddTap(tap.lower, 1 - tap.weight);
    filter.AddTap(tap.upper, tap.weight);
    filter.EndOutput();
  }
  return filter;
}

// With half-pixel centers, taps outside the image are dropped; without, they repeat its edge.
AxisFilter AxisFilter::Cubic(const ResizeAxis& axis) {
  constexpr float kPhases = 1024;  // TensorFlow reads its weights from a table of this many.
  AxisFilter filter(axis.input);
  for (int64_t i = 0; i < axis.output; ++i) {
    const float position = axis.Position(i);
    const float below = std::floor(position);
    const float phase = std::nearbyint((position - below) * kPhases) / kPhases;
    for (int tap = -1; tap <= 2; ++tap) {
      const int64_t index = static_cast<int64_t>(below) + tap;
      const bool dropped = axis.half_pixel_centers && (index < 0 || index >= axis.input);
      const float distance = std::abs(static_cast<float>(tap) - phase);
      filter.AddTap(index,
                    dropped ? 0 : KeysCubic(axis.half_pixel_centers ? -0.5 : -0.75, distance));
    }
    if (axis.half_pixel_centers) filter.Normalize();
    filter.EndOutput();
  }
  return filter;
}

AxisFilter AxisFilter::Area(const ResizeAxis& axis) {
  AxisFilter filter(axis.input);
  for (int64_t i = 0; i < axis.output; ++i) {
    const float begin = axis.Position(i);
    const float end = axis.Position(i + 1);
    const auto limit = static_cast<int64_t>(std::ceil(end));
    for (auto index = static_cast<int64_t>(begin); index < limit; ++index) {
      const auto left = static_cast<float>(index);
      const bool contains_all = left < begin && left + 1 > end;
      const float overlap = std::min(left + 1, end) - std::max(left, begin);
      filter.AddTap(index, contains_all ? 1 : overlap / axis.scale);
    }
    filter.EndOutput();
  }
  return filter;
}

AxisFilter AxisFilter::Sampled(std::string_view kernel_name, bool antialias,
                               const Placement& axis) {
  const SamplingKernel& kernel = FindSamplingKernel(kernel_name);
  const float step = 1 / axis.scale;
  const float stretch = antialias ? std::max(step, 1.0f) : 1;
  const float reach = kernel.radius * stretch;
  const auto length = static_cast<float>(axis.input);
  const auto inside = [&](float index) {
    return std::min(static_cast<int64_t>(std::clamp(index, 0.0f, length)), axis.input - 1);
  };
  AxisFilter filter(axis.input);
  for (int64_t i = 0; i < axis.output; ++i) {
    const float center = (static_cast<float>(i) + 0.5f) * step - step * axis.translation;
    if (center >= 0 && center <= length) {
      const int64_t last = inside(std::floor(center + reach - 0.5f));
      for (int64_t index = inside(std::ceil(center - reach - 0.5f)); index <= last; ++index) {
        const float offset = static_cast<float>(index) + 0.5f - center;
        filter.AddTap(index, kernel.weight(std::abs(offset * (1 / stretch))));
      }
      if (!filter.Normalize()) {
        filter.indices_.resize(filter.starts_.back());
        filter.weights_.resize(filter.starts_.back());
      }
    }
    filter.EndOutput();
  }
  return filter;
}

AxisFilter AxisFilter::Transposed() const {
  AxisFilter result(outputs());
  result.starts_.assign(inputs_ + 1, 0);
  for (const int64_t index : indices_) ++result.starts_[index + 1];
  std::partial_sum(result.starts_.begin(), result.starts_.end(), result.starts_.begin());
  result.indices_.resize(indices_.size());
  result.weights_.resize(weights_.size());
  std::vector<int64_t> next = result.starts_;
  for (int64_t output = 0; output < outputs(); ++output) {
    for (int64_t tap = starts_[output]; tap < starts_[output + 1]; ++tap) {
      const int64_t place = next[indices_[tap]]++;
      result.indices_[place] = output;
      result.weights_[place] = weights_[tap];
    }
  }
  return result;
}

void AxisFilter::Apply(const AxisFilter& rows, const AxisFilter& columns, const Tensor& images,
                       Step& s) {
  const ImageSize in(images.shape());
  const ImageSize out(s.output(0).shape());
  // Gradients of float64 images are computed in float32, as their inputs are.
  const bool is_float = s.output(0).dtype() == DType::kFloat;
  Tensor result = is_float ? s.output(0).View() : Tensor(DType::kFloat, s.output(0).shape());
  const int64_t taps_per_row = std::ssize(rows.indices_) / out.height + 1;
  const int64_t vectors_per_pixel = in.channels / 8 + 1;
  const double row_nanos = 0.1 * static_cast<double>(in.row_size() * taps_per_row) +
                           static_cast<double>(std::ssize(columns.indices_) * vectors_per_pixel);
  ParallelWithScratch(s, out.batch * out.height, row_nanos, in.row_size() + kBlendPadding,
                      [&](int64_t begin, int64_t end, float* blended) {
                        for (int64_t row = begin; row < end; ++row) {
                          BlendPixels(images.data<float>() + row / out.height * in.image_size(),
                                      &rows.starts_[row % out.height], rows.indices_.data(),
                                      rows.weights_.data(), 1, in.row_size(), blended);
                          BlendPixels(blended, columns.starts_.data(), columns.indices_.data(),
                                      columns.weights_.data(), out.width, in.channels,
                                      result.data<float>() + row * out.row_size());
                        }
                      });
  if (!is_float) s.SetOutput(0, ConvertedTo(s.output(0).dtype(), result));
}

}  // namespace tenon
