#pragma once

#include <cstddef>

#include "core/cpu/patches.h"

namespace tenon {

// The gradient of a float convolution with respect to its filter, which must not be empty.
class FilterGradient {
 public:
  explicit FilterGradient(const ConvGeometry& geometry);

  // Enough for the threads at hand.
  size_t ScratchBytes() const;
  void Run(const float* input, const float* out_gradient, float* filter_gradient,
           std::byte* scratch) const;

 private:
  void AddPixels(const float* input, const float* out_gradient, int64_t begin, int64_t end,
                 float* sums, std::byte* scratch) const;

  int64_t multiplier_;  // Of a depthwise convolution, and otherwise one.
  Patches patches_;
  int64_t filter_size_;
  int64_t block_rows_;
  // The pixels are cut into shares by the shape alone, and the shares' sums are added in order.
  int64_t shares_;
  size_t worker_bytes_;
};

}  // namespace tenon
