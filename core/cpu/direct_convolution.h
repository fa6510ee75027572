#pragma once

#include <vector>

#include "core/cpu/conv_passes.h"
#include "core/cpu/convolution.h"

namespace tenon {

// Multiplies each pixel's patch, where it lies in the input, by the filter.
class DirectConvolution final : public Convolution {
 public:
  explicit DirectConvolution(std::vector<ConvPass> passes);

  std::string layout_name() const override;
  int64_t packed_size() const override { return packed_size_; }
  void Pack(const float* filter, float* packed) const override;

  size_t ScratchBytes() const override;
  void Run(const float* input, const float* packed, float* out, const Epilogue& epilogue,
           std::byte* scratch) const override;

  // Computes some output pixels of a forward convolution on the calling thread. `out` and the
  // epilogue's residual are at the first of them.
  size_t worker_bytes() const { return worker_bytes_; }
  void RunPixels(const float* input, const float* packed, int64_t first, int64_t count, float* out,
                 const Epilogue& epilogue, std::byte* scratch) const;

 private:
  struct Pass : ConvPass {
    MatrixLayout layout;
    int64_t packed_offset;
  };
  struct Operands {
    const float* input;
    const float* packed;
    float* out;
    Epilogue epilogue;
  };

  static void RunTask(const Pass& pass, const ProductSplit::Task& task, const Operands& operands,
                      std::byte* scratch);
  static void RunRange(const Pass& pass, int64_t begin, int64_t end, const Operands& operands,
                       std::byte* scratch);

  std::vector<Pass> passes_;
  int64_t packed_size_ = 0;
  size_t worker_bytes_ = 0;
};

}  // namespace tenon
