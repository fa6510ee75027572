// The features that speech models compute from a waveform.
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/cpu/fourier.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

int64_t PaddedWindow(const Attrs& attrs) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(attrs.Int("window_size")));
}

void SpectrogramShape(ShapeContext& c) {
  const Shape input = c.InputWithRank(0, 2);
  const int64_t window = c.attrs().Int("window_size");
  const int64_t stride = c.attrs().Int("stride");
  Require(window > 1 && window <= INT32_MAX, "window_size must be from 2 to 2^31 - 1, but is ",
          window);
  Require(stride > 0, "stride must be positive, but is ", stride);
  Dim frames = kUnknownDim;
  if (input[0] != kUnknownDim) frames = input[0] < window ? 0 : 1 + (input[0] - window) / stride;
  c.SetOutput(0, {input[1], frames, PaddedWindow(c.attrs()) / 2 + 1});
}

class Spectrogram {
 public:
  explicit Spectrogram(const BindContext& c)
      : fourier_(PaddedWindow(c.attrs()), {.real = true}),
        hann_(c.attrs().Int("window_size")),
        stride_(c.attrs().Int("stride")),
        bins_(c.output_shape(0)[2]),
        squared_(c.attrs().Bool("magnitude_squared")) {
    for (size_t i = 0; i < hann_.size(); ++i) {
      hann_[i] = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / hann_.size());
    }
  }

  void operator()(Step& s) const {
    constexpr int64_t kBatch = 16;
    const int64_t lines = s.output(0).size() / bins_;
    const int64_t batch = std::min(kBatch, lines);
    const int64_t share = fourier_.ScratchSize(batch) + 2 * bins_ * batch;
    auto* scratch = s.Scratch<double>(share * ThreadLimit());
    ParallelTasks((lines + batch - 1) / batch, [&](int64_t task, int worker) {
      double* frames = scratch + (worker + 1) * share - 2 * bins_ * batch;
      const int64_t first = task * batch;
      const int64_t count = std::min(batch, lines - first);
      const auto window = [&](int64_t i) { return Window(s, first + i, frames + 2 * bins_ * i); };
      fourier_.Run(count, 1, window, scratch + worker * share);
      float* out = s.out<float>(0) + first * bins_;
      for (int64_t i = 0; i < count * bins_; ++i) {
        const double* bin = frames + 2 * i;
        const auto power = static_cast<float>(bin[0] * bin[0] + bin[1] * bin[1]);
        out[i] = squared_ ? power : std::sqrt(power);
      }
    });
  }

 private:
  // Readies a frame to be transformed in place.
  Fourier<double>::Line Window(Step& s, int64_t line, double* frame) const {
    const Dim channels = s.output(0).dim(0);
    const Dim frames = s.output(0).dim(1);
    const float* samples = s.in<float>(0) + line % frames * stride_ * channels + line / frames;
    for (size_t i = 0; i < hann_.size(); ++i) frame[i] = samples[i * channels] * hann_[i];
    std::fill(frame + hann_.size(), frame + 2 * bins_, 0);
    return {frame, frame};
  }

  Fourier<double> fourier_;
  std::vector<double> hann_;
  int64_t stride_;
  int64_t bins_;
  bool squared_;
};

Kernel SpectrogramCpu(const BindContext& c) {
  if (c.output_shape(0).num_elements() == 0) return [](Step& /*s*/) {};
  return Spectrogram(c);
}

void MfccShape(ShapeContext& c) {
  const Shape spectrogram = c.InputWithRank(0, 3);
  c.InputWithRank(1, 0);
  const int64_t coefficients = c.attrs().Int("dct_coefficient_count");
  Require(coefficients >= (c.at_run_time() ? 1 : 0),
          "dct_coefficient_count must be positive, but is ", coefficients);
  c.SetOutput(0, {spectrogram[0], spectrogram[1], coefficients});
}

double Mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

// Triangular mel filters over magnitudes, a logarithm, and a cosine transform.
class Mfcc {
 public:
  explicit Mfcc(const BindContext& c)
      : bins_(c.shape(0)[2]),
        channels_(c.attrs().Int("filterbank_channel_count")),
        coefficients_(c.output_shape(0)[2]) {
    Require(bins_ >= 2, "the spectrogram needs at least 2 bins, but has ", bins_);
    Require(channels_ >= coefficients_ && channels_ < INT32_MAX,
            "filterbank_channel_count must be at ", "least dct_coefficient_count, ", coefficients_,
            ", and below 2^31, but is ", channels_);
    PlaceFilters(c.value(1).ToInt(), c.attrs().Float("lower_frequency_limit"),
                 c.attrs().Float("upper_frequency_limit"));
    cosines_ = Tensor(DType::kDouble, {coefficients_, channels_});
    for (int64_t i = 0; i < cosines_.size(); ++i) {
      const int64_t coefficient = i / channels_;
      const double angle = std::numbers::pi / channels_ * coefficient * (i % channels_ + 0.5);
      cosines_.data<double>()[i] = std::sqrt(2.0 / channels_) * std::cos(angle);
    }
  }

  void operator()(Step& s) const {
    const double nanos_per_frame = 3.0 * bins_ + (10.0 + coefficients_) * channels_;
    ParallelFor(s.output(0).size() / coefficients_, nanos_per_frame,
                [&](int64_t begin, int64_t end) {
                  std::vector<double> energies(channels_ + 2);
                  for (int64_t frame = begin; frame < end; ++frame) {
                    Compute(s.in<float>(0) + frame * bins_, energies,
                            s.out<float>(0) + frame * coefficients_);
                  }
                });
  }

 private:
  // A bin lies between the peaks of two filters. Peak 0 and the last are the band's limits.
  struct Share {
    int64_t lower_peak;
    double lower_weight;
  };

  void PlaceFilters(int64_t sample_rate, double lower, double upper) {
    Require(sample_rate > 0, "sample_rate must be positive, but is ", sample_rate);
    Require(lower >= 0 && upper > lower, "the frequency limits must rise from 0 or more, but are ",
            lower, " and ", upper);
    const double hertz_per_bin = 0.5 * sample_rate / (bins_ - 1);
    exceeds_spectrum_ = upper / hertz_per_bin >= bins_;
    if (exceeds_spectrum_) return;
    const double spacing = (Mel(upper) - Mel(lower)) / (channels_ + 1);
    first_bin_ = static_cast<int64_t>(1.5 + lower / hertz_per_bin);
    int64_t peak = 0;
    for (int64_t bin = first_bin_; bin <= upper / hertz_per_bin; ++bin) {
      const double position = (Mel(bin * hertz_per_bin) - Mel(lower)) / spacing;
      while (peak < channels_ && peak + 1 < position) ++peak;
      shares_.push_back({peak, peak + 1 - position});
    }
  }

  void Compute(const float* powers, std::span<double> energies, float* out) const {
    // TensorFlow gives zeros, and no error, for a band that the spectrum does not cover.
    std::fill_n(out, coefficients_, 0);
    if (exceeds_spectrum_) return;
    std::ranges::fill(energies, 0);
    for (size_t i = 0; i < shares_.size(); ++i) {
      const double magnitude = std::sqrt(double{powers[first_bin_ + i]});
      const double lower = magnitude * shares_[i].lower_weight;
      energies[shares_[i].lower_peak] += lower;
      energies[shares_[i].lower_peak + 1] += magnitude - lower;
    }
    const std::span<double> filters = energies.subspan(1, channels_);
    for (double& energy : filters) energy = std::log(std::max(energy, 1e-12));
    for (int64_t i = 0; i < coefficients_; ++i) {
      const double* cosines = cosines_.data<double>() + i * channels_;
      out[i] = static_cast<float>(std::inner_product(filters.begin(), filters.end(), cosines, 0.0));
    }
  }

  int64_t bins_;
  int64_t channels_;
  int64_t coefficients_;
  bool exceeds_spectrum_ = false;
  int64_t first_bin_ = 0;
  std::vector<Share> shares_;
  Tensor cosines_;
};

Kernel MfccCpu(const BindContext& c) { return Mfcc(c); }

constexpr OpSpec kOps[] = {
    {.signature = "AudioSpectrogram(input: float32) -> (spectrogram: float32)",
     .attrs = "window_size: int; stride: int; magnitude_squared: bool = false",
     .shape = SpectrogramShape,
     .cpu = SpectrogramCpu},
    {.signature = "Mfcc(spectrogram: float32, sample_rate: int32) -> (output: float32)",
     .attrs = "upper_frequency_limit: float = 4000; lower_frequency_limit: float = 20; "
              "filterbank_channel_count: int = 40; dct_coefficient_count: int = 13",
     .shape = MfccShape,
     .cpu = MfccCpu,
     .value_inputs = "sample_rate"},
};

}  // namespace

OpList AudioOps() { return kOps; }

}  // namespace tenon
