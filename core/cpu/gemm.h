#pragma once

#include <cstdint>

#include "core/cpu/row_block.h"

namespace tenon {

// out[rows, columns] = a[rows, depth] * b[depth, columns], with strides in elements.
struct GemmShape {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t a_row_stride = depth;
  int64_t a_depth_stride = 1;
  int64_t b_depth_stride = columns;
  int64_t b_column_stride = 1;
  int64_t out_row_stride = columns;
};

// A float matrix product, planned for one shape and the current CpuTarget. Sizes are in floats.
class Gemm {
 public:
  // With `prepacked`, Run takes what Pack made of b. Otherwise it takes b itself.
  Gemm(const GemmShape& shape, bool prepacked);

  // Whether a constant b should be packed once. A vector times a very large matrix is bound by
  // memory whatever the layout, so a packed copy would only take room and time.
  static bool GainsFromPacking(const GemmShape& shape);

  // The packed form depends on b alone.
  int64_t packed_size() const { return layout_.packed_size(); }
  void Pack(const float* b, float* packed) const;

  // Whether Run could leave out the rows of a prepacked b that meet zeros in a, as after a Relu.
  bool CanSkipZeros() const;
  // Lets it. Every element of b must be finite, since zero times any other is NaN.
  void SkipZeros() { skips_zeros_ = true; }

  int64_t scratch_size() const { return a_scratch_ + b_scratch_; }
  // Uses the threads at hand if the product is large enough. `scratch` should be aligned.
  void Run(const float* a, const float* b, const BlockOutput& out, float* scratch) const;

 private:
  GemmShape shape_;
  MatrixLayout layout_;
  int64_t a_scratch_ = 0;
  int64_t b_scratch_ = 0;
  bool skips_zeros_ = false;
};

}  // namespace tenon
