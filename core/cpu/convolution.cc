#include "core/cpu/convolution.h"

#include <utility>
#include <vector>

#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/cpu/depthwise.h"
#include "core/cpu/depthwise_lines.h"
#include "core/cpu/direct_convolution.h"
#include "core/cpu/winograd.h"

namespace tenon {
namespace {

// Vectorises across channels. Its passes have one channel in and one out per group; with a
// multiplier, they read a copy of the input in which each channel is repeated.
class DepthwiseConvolution : public Convolution {
 public:
  DepthwiseConvolution(std::vector<ConvPass> passes, int64_t multiplier)
      : passes_(std::move(passes)),
        multiplier_(multiplier),
        channels_(passes_[0].geometry().groups),
        block_rows_(std::clamp<int64_t>(kBlockFloats / channels_ / 6, 2, 16) * 6),
        slides_(passes_.size() == 1 && CanSlideDepthwise(passes_[0].geometry())) {
    for (const ConvPass& pass : passes_) {
      packed_size_ += std::ssize(pass.tap_offsets) * channels_;
      worker_bytes_ = std::max(worker_bytes_, pass.patches.ScratchBytes(block_rows_));
    }
    if (multiplier > 1) {
      repeated_size_ = CheckedMultiply(passes_[0].geometry().input_pixels(), channels_);
    }
  }

  std::string layout_name() const override {
    std::string name = "depthwise";
    for (const ConvPass& pass : passes_) name += pass.view_name();
    return name;
  }
  int64_t packed_size() const override { return RoundUp(packed_size_, 16); }
  void Pack(const float* filter, float* packed) const override {
    for (const ConvPass& pass : passes_) {
      for (const int64_t tap : pass.tap_offsets)
        packed = std::copy_n(filter + tap, channels_, packed);
    }
  }

  size_t ScratchBytes() const override {
    return worker_bytes_ * ThreadLimit() + CheckedMultiply(repeated_size_, sizeof(float));
  }
  void Run(const float* input, const float* packed, float* out, const Epilogue& epilogue,
           std::byte* scratch) const override {
    if (multiplier_ > 1) {
      auto* repeated = reinterpret_cast<float*>(scratch + worker_bytes_ * ThreadLimit());
      RepeatChannels(input, repeated_size_ / multiplier_, multiplier_, repeated);
      input = repeated;
    }
    if (slides_) {
      return SlideDepthwise(passes_[0].geometry(), input, packed, out, epilogue);
    }
    for (const ConvPass& pass : passes_) {
      const int64_t pixels = pass.geometry().output_pixels();
      const int64_t blocks = DivideRoundingUp(pixels, block_rows_);
      const double work = static_cast<double>(pixels * channels_) *
                          static_cast<double>(pass.patches.segments() + 2);
      const int64_t tasks =
          work < kMinParallelWork ? 1 : std::min<int64_t>(blocks, 8 * ThreadLimit());
      ParallelTasks(tasks, [&](int64_t task, int worker) {
        for (int64_t i = blocks * task / tasks; i < blocks * (task + 1) / tasks; ++i) {
          const int64_t first = i * block_rows_;
          DepthwiseBlock(pass.patches.Block(input, first, std::min(block_rows_, pixels - first),
                                            scratch + worker * worker_bytes_),
                         channels_, packed, out + pass.out_offset, epilogue.At(0, pass.out_offset));
        }
      });
      packed += pass.patches.segments() * channels_;
    }
  }

 private:
  static constexpr int64_t kBlockFloats = 8 << 10;
  static constexpr double kMinParallelWork = 200'000;

  std::vector<ConvPass> passes_;
  int64_t multiplier_;
  int64_t channels_;
  int64_t block_rows_;
  bool slides_;
  int64_t packed_size_ = 0;
  int64_t repeated_size_ = 0;
  size_t worker_bytes_ = 0;
};

// Plans that each fill a part of the output.
class Convolutions : public Convolution {
 public:
  explicit Convolutions(std::vector<std::unique_ptr<Convolution>> parts)
      : parts_(std::move(parts)) {}

  std::string layout_name() const override {
    std::string name;
    for (const auto& part : parts_) name += part->layout_name();
    return name;
  }
  int64_t packed_size() const override {
    int64_t size = 0;
    for (const auto& part : parts_) size += part->packed_size();
    return size;
  }
  void Pack(const float* filter, float* packed) const override {
    for (const auto& part : parts_) {
      part->Pack(filter, packed);
      packed += part->packed_size();
    }
  }

  size_t ScratchBytes() const override {
    size_t bytes = 0;
    for (const auto& part : parts_) bytes = std::max(bytes, part->ScratchBytes());
    return bytes;
  }
  void Run(const float* input, const float* packed, float* out, const Epilogue& epilogue,
           std::byte* scratch) const override {
    for (const auto& part : parts_) {
      part->Run(input, packed, out, epilogue, scratch);
      packed += part->packed_size();
    }
  }

 private:
  std::vector<std::unique_ptr<Convolution>> parts_;
};

std::unique_ptr<Convolution> PlanPasses(std::vector<ConvPass> passes, bool constant_filter) {
  std::vector<std::unique_ptr<Convolution>> parts;
  std::vector<ConvPass> direct;
  for (ConvPass& pass : passes) {
    if (const auto tile = constant_filter ? ChooseWinogradTile(pass.geometry()) : std::nullopt) {
      parts.push_back(PlanWinograd(std::move(pass), *tile));
    } else {
      direct.push_back(std::move(pass));
    }
  }
  if (!direct.empty()) parts.push_back(std::make_unique<DirectConvolution>(std::move(direct)));
  if (parts.size() == 1) return std::move(parts[0]);
  return std::make_unique<Convolutions>(std::move(parts));
}

}  // namespace

std::unique_ptr<Convolution> Convolution::Forward(const ConvGeometry& given, bool constant_filter) {
  ConvGeometry geometry = given.Simplified();
  if (geometry.is_depthwise()) {
    geometry.groups *= std::exchange(geometry.out_channels, 1);
    return std::make_unique<DepthwiseConvolution>(std::vector{ForwardPass(geometry)},
                                                  given.out_channels);
  }
  return PlanPasses({ForwardPass(geometry)}, constant_filter);
}

std::unique_ptr<Convolution> Convolution::Transposed(const ConvGeometry& given,
                                                     bool constant_filter) {
  const ConvGeometry geometry = given.Simplified();
  if (geometry.is_depthwise() && geometry.out_channels == 1) {
    return std::make_unique<DepthwiseConvolution>(TransposedPasses(geometry), 1);
  }
  return PlanPasses(TransposedPasses(geometry), constant_filter);
}

}  // namespace tenon
