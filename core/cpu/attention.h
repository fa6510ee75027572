#pragma once

#include <cstdint>
#include <vector>

#include "core/cpu/gemm.h"

namespace tenon {

// One head of softmax(scale * query * key + mask) * value. It takes a block of rows at a time, so
// that the scores never leave the cache.
class Attention {
 public:
  struct Shape {
    GemmShape scores;  // Query times key. The query's depth must be contiguous.
    GemmShape mix;     // Scores times value.
    float scale;
    // The mask is a dense matrix, row or column.
    int64_t mask_row_stride;
    int64_t mask_column_stride;
  };
  struct Tensors {
    const float* query;
    const float* key;
    const float* value;
    const float* mask;  // May be null.
    float* out;
  };

  explicit Attention(const Shape& shape);

  // In floats, keeping what follows aligned.
  int64_t scratch_size() const;
  // Computes rows [begin, end) on the calling thread.
  void Run(const Tensors& tensors, int64_t begin, int64_t end, float* scratch) const;

 private:
  Shape shape_;
  MatrixLayout keys_;
  MatrixLayout values_;
  int64_t block_rows_;
  std::vector<float> scales_;
};

}  // namespace tenon
