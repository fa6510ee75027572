// Batch normalisation of 4-D and 5-D images, and its gradient.

#include <cmath>
#include <limits>

#include "core/cpu/batch_norm.h"
#include "core/ops/nn/shape_checks.h"
#include "core/ops/nn/window.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

enum Input : uint8_t { kX, kScale, kOffset, kMean, kVariance };
enum Output : uint8_t { kY, kNewMean, kNewVariance, kSavedMean, kSavedVariance, kReserve };
enum GradInput : uint8_t { kYGrad, kGradX, kGradScale, kGradMean, kGradVariance };
enum GradOutput : uint8_t { kXGrad, kScaleGrad, kOffsetGrad, kUnused1, kUnused2 };

ImageFormat FormatOf(const OpContext& c) {
  return ImageFormat::FromAttrs(c.attrs(),
                                static_cast<int>(c.attrs().String("data_format").size()) - 2);
}

// Merges the channel count of `image` with the lengths of the inputs [begin, end).
Dim MergeChannels(const ShapeContext& c, Shape& image, int begin, int end) {
  Dim& channels = image[FormatOf(c).channel_axis()];
  for (int i = begin; i < end; ++i) {
    RequireShape(c, i, {channels});
    channels = std::max(channels, c.InputWithRank(i, 1)[0]);
  }
  return channels;
}

void BatchNormShape(ShapeContext& c) {
  const bool reads_moments =
      !c.attrs().Bool("is_training") || c.attrs().Float("exponential_avg_factor") != 1;
  Shape image = c.InputWithRank(kX, FormatOf(c).rank());
  const Dim channels = MergeChannels(c, image, kScale, reads_moments ? kVariance + 1 : kMean);
  c.SetOutput(kY, image);
  for (int i = kNewMean; i < kReserve; ++i) c.SetOutput(i, {channels});
  if (c.at_run_time() && c.num_outputs() > kReserve) c.SetOutput(kReserve, {});
}

void BatchNormGradShape(ShapeContext& c) {
  const ImageFormat format = FormatOf(c);
  Shape image = c.InputWithRank(kYGrad, format.rank());
  image[format.channel_axis()] = ShapeContext::Merge(
      image[format.channel_axis()], c.InputWithRank(kGradX, format.rank())[format.channel_axis()],
      "the channel counts of y_backprop and x");
  if (c.at_run_time()) RequireShape(c, kGradX, image);
  const Dim channels = MergeChannels(c, image, kGradScale, kGradVariance + 1);
  c.SetOutput(kXGrad, image);
  for (const int i : {kScaleGrad, kOffsetGrad}) c.SetOutput(i, {channels});
  for (const int i : {kUnused1, kUnused2}) c.SetOutput(i, {0});
}

struct BatchNorm {
  explicit BatchNorm(const BindContext& c)
      : split(c.shape(0).SplitAt(FormatOf(c).channel_axis())),
        count(static_cast<double>(split.outer) * static_cast<double>(split.inner)),
        epsilon(c.attrs().Float("epsilon")),
        is_training(c.attrs().Bool("is_training")) {}

  float InverseDeviation(float variance) const { return 1 / std::sqrt(variance + epsilon); }

  AxisSplit split;
  double count;  // Elements per channel.
  float epsilon;
  bool is_training;
};

// Saves the batch's moments. Two passes keep the variance accurate when the mean is large.
void MeasureMoments(const BatchNorm& norm, Step& s, double* sums) {
  const int64_t channels = norm.split.length;
  double* squares = sums + channels;
  auto* mean = s.out<float>(kSavedMean);
  auto* variance = s.out<float>(kSavedVariance);
  const ChannelTerm x{s.in<float>(kX), mean};
  std::fill_n(mean, channels, 0.0f);
  SumChannelTerms(norm.split, x, x, sums, squares);
  for (int64_t c = 0; c < channels; ++c) mean[c] = static_cast<float>(sums[c] / norm.count);
  SumChannelTerms(norm.split, x, x, sums, squares);
  for (int64_t c = 0; c < channels; ++c) variance[c] = static_cast<float>(squares[c] / norm.count);
}

// The running variance takes Bessel's correction; the saved one, which normalises, does not.
void UpdateRunningMoments(const BatchNorm& norm, float rate, Step& s) {
  const auto bessel = static_cast<float>(norm.count / std::max(norm.count - 1, 1.0));
  const auto update = [&](int old, int saved, int updated, float correction) {
    for (int64_t c = 0; c < norm.split.length; ++c) {
      const float fresh = rate * correction * s.out<float>(saved)[c];
      s.out<float>(updated)[c] = rate == 1 ? fresh : (1 - rate) * s.in<float>(old)[c] + fresh;
    }
  };
  update(kMean, kSavedMean, kNewMean, 1);
  update(kVariance, kSavedVariance, kNewVariance, bessel);
}

Kernel BatchNormCpu(const BindContext& c) {
  return [norm = BatchNorm(c), rate = c.attrs().Float("exponential_avg_factor")](Step& s) {
    const int64_t channels = norm.split.length;
    if (s.num_outputs() > kReserve) *s.out<float>(kReserve) = 0;
    if (s.input(kX).size() == 0) {
      for (int i = kNewMean; i < kReserve; ++i) {
        std::fill_n(s.out<float>(i), channels, std::numeric_limits<float>::quiet_NaN());
      }
      return;
    }
    auto* scratch = s.Scratch<double>(3 * channels);
    if (norm.is_training) {
      MeasureMoments(norm, s, scratch + channels);
      UpdateRunningMoments(norm, rate, s);
    } else {
      for (const int i : {kNewMean, kSavedMean})
        std::copy_n(s.in<float>(kMean), channels, s.out<float>(i));
      for (const int i : {kNewVariance, kSavedVariance}) {
        std::copy_n(s.in<float>(kVariance), channels, s.out<float>(i));
      }
    }
    auto* factor = reinterpret_cast<float*>(scratch);
    for (int64_t c = 0; c < channels; ++c) {
      factor[c] = s.in<float>(kScale)[c] * norm.InverseDeviation(s.out<float>(kSavedVariance)[c]);
    }
    AddChannelTerms(norm.split, {s.in<float>(kX), s.out<float>(kSavedMean), factor}, {},
                    s.in<float>(kOffset), s.out<float>(kY));
  };
}

// With f = scale / deviation, x_grad is f * y_grad in inference. In training the moments depend on
// x too: f * (y_grad - mean(y_grad) - (x - mean) * mean(y_grad * (x - mean)) / deviation^2).
Kernel BatchNormGradCpu(const BindContext& c) {
  return [norm = BatchNorm(c)](Step& s) {
    const int64_t channels = norm.split.length;
    if (s.input(kGradX).size() == 0) {
      for (const int i : {kScaleGrad, kOffsetGrad}) std::fill_n(s.out<float>(i), channels, 0.0f);
      return;
    }
    auto* sums = s.Scratch<double>(4 * channels);
    double* products = sums + channels;
    auto* zeros = reinterpret_cast<float*>(products + channels);
    float* grad_mean = zeros + channels;
    float* grad_factor = grad_mean + channels;
    float* x_factor = grad_factor + channels;
    std::fill_n(zeros, channels, 0.0f);
    const ChannelTerm x{s.in<float>(kGradX), s.in<float>(kGradMean), x_factor};
    SumChannelTerms(norm.split, {s.in<float>(kYGrad), zeros}, x, sums, products);
    for (int64_t c = 0; c < channels; ++c) {
      const float inverse = norm.InverseDeviation(s.in<float>(kGradVariance)[c]);
      s.out<float>(kScaleGrad)[c] = static_cast<float>(products[c] * inverse);
      s.out<float>(kOffsetGrad)[c] = static_cast<float>(sums[c]);
      grad_mean[c] = norm.is_training ? static_cast<float>(sums[c] / norm.count) : 0;
      grad_factor[c] = s.in<float>(kGradScale)[c] * inverse;
      x_factor[c] =
          -grad_factor[c] * inverse * inverse * static_cast<float>(products[c] / norm.count);
    }
    AddChannelTerms(norm.split, {s.in<float>(kYGrad), grad_mean, grad_factor},
                    norm.is_training ? x : ChannelTerm{}, zeros, s.out<float>(kXGrad));
  };
}

#define MIXED_TYPES "T: {float16, bfloat16, float32}; "
#define FORWARD "epsilon: float = 0.0001; exponential_avg_factor: float = 1; "
#define BACKWARD "epsilon: float = 0.0001; "
#define ONLY_4D "data_format: {NHWC, NCHW} = 'NHWC'; is_training: bool = true"
#define ALSO_5D "data_format: {NHWC, NCHW, NDHWC, NCDHW} = 'NHWC'; is_training: bool = true"

constexpr OpSpec kOps[] = {
    {.signature = "FusedBatchNorm(x: T, scale: T, offset: T, mean: T, variance: T) -> (y: T, "
                  "batch_mean: T, batch_variance: T, reserve_space_1: T, reserve_space_2: T)",
     .attrs = "T: {float32}; " FORWARD ONLY_4D,
     .shape = BatchNormShape,
     .cpu = BatchNormCpu},
    {.signature = "FusedBatchNormV2(x: T, scale: U, offset: U, mean: U, variance: U) -> (y: T, "
                  "batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U)",
     .attrs = MIXED_TYPES "U: {float32}; " FORWARD ONLY_4D,
     .shape = BatchNormShape,
     .cpu = BatchNormCpu,
     .flags = kHalvesAsFloat},
    {.signature =
         "FusedBatchNormV3(x: T, scale: U, offset: U, mean: U, variance: U) -> (y: T, batch_mean: "
         "U, batch_variance: U, reserve_space_1: U, reserve_space_2: U, reserve_space_3: U)",
     .attrs = MIXED_TYPES "U: {bfloat16, float32}; " FORWARD ALSO_5D,
     .shape = BatchNormShape,
     .cpu = BatchNormCpu,
     .flags = kHalvesAsFloat},
    {.signature = "FusedBatchNormGrad(y_backprop: T, x: T, scale: T, reserve_space_1: T, "
                  "reserve_space_2: T) -> (x_backprop: T, scale_backprop: T, offset_backprop: T, "
                  "reserve_space_3: T, reserve_space_4: T)",
     .attrs = "T: {float32}; " BACKWARD ONLY_4D,
     .shape = BatchNormGradShape,
     .cpu = BatchNormGradCpu},
    {.signature = "FusedBatchNormGradV2(y_backprop: T, x: T, scale: float32, reserve_space_1: U, "
                  "reserve_space_2: U) -> (x_backprop: T, scale_backprop: U, offset_backprop: U, "
                  "reserve_space_3: U, reserve_space_4: U)",
     .attrs = MIXED_TYPES "U: {float32}; " BACKWARD ONLY_4D,
     .shape = BatchNormGradShape,
     .cpu = BatchNormGradCpu,
     .flags = kHalvesAsFloat},
    {.signature = "FusedBatchNormGradV3(y_backprop: T, x: T, scale: float32, reserve_space_1: U, "
                  "reserve_space_2: U, reserve_space_3: U) -> (x_backprop: T, scale_backprop: U, "
                  "offset_backprop: U, reserve_space_4: U, reserve_space_5: U)",
     .attrs = MIXED_TYPES "U: {float32}; " BACKWARD ALSO_5D,
     .shape = BatchNormGradShape,
     .cpu = BatchNormGradCpu,
     .flags = kHalvesAsFloat},
};

}  // namespace

OpList BatchNormOps() { return kOps; }

}  // namespace tenon
