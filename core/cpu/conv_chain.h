#pragma once

#include <array>
#include <memory>
#include <optional>

#include "core/cpu/direct_convolution.h"

namespace tenon {

// A depthwise convolution together with the convolution before it, the pointwise one after it, or
// both, as in MobileNet. On large images it runs them a few lines at a time, so that the wide
// tensors between them never leave the cache.
class ConvChain {
 public:
  enum Stage : uint8_t { kExpand, kDepthwise, kProject, kNumStages };
  template <typename T>
  using PerStage = std::array<T, kNumStages>;

  // Only the last stage may have a residual.
  struct Weights {
    const float* packed = nullptr;
    Epilogue epilogue;
  };

  // The stages are two-dimensional, and no tensor is empty.
  explicit ConvChain(const PerStage<std::optional<ConvGeometry>>& stages);

  // For packing. The stage must be present.
  const Convolution& plan(Stage stage) const;

  // Enough for the threads at hand.
  size_t ScratchBytes() const;
  void Run(const float* input, const PerStage<Weights>& weights, float* out,
           std::byte* scratch) const;

 private:
  struct Buffers {
    int64_t expanded;  // In floats, as is `filtered`.
    int64_t filtered;
    size_t plan_bytes;

    size_t bytes() const { return (expanded + filtered) * sizeof(float) + plan_bytes; }
  };

  bool RunsByLines() const;
  Buffers BuffersFor(bool by_lines) const;
  void RunWhole(const float* input, const PerStage<Weights>& weights, float* out,
                std::byte* scratch) const;
  // Output lines [begin, end) of one image.
  void RunLines(const float* input, const PerStage<Weights>& weights, int64_t image, int64_t begin,
                int64_t end, float* out, std::byte* scratch) const;

  ConvGeometry middle_;
  std::optional<DirectConvolution> expand_;
  std::unique_ptr<Convolution> depthwise_;
  std::optional<DirectConvolution> project_;
  int64_t out_channels_;
  int64_t step_lines_;  // Of output, computed at once.
  int64_t ring_lines_;  // Of the depthwise input, that one step reads.
};

}  // namespace tenon
