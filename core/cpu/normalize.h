// Softmax and layer normalisation of consecutive rows, on the calling thread.
#pragma once

#include <cstdint>

namespace tenon {

// `out` may be `in`.
void SoftmaxRows(const float* in, float* out, int64_t rows, int64_t length);
void LogSoftmaxRows(const float* in, float* out, int64_t rows, int64_t length);

// (x - mean) / sqrt(variance + epsilon) * scale + offset.
struct LayerNorm {
  int64_t length;
  float epsilon;
  bool centered;       // If not, the mean counts as zero: that is RMS normalisation.
  const float* scale;  // `length` elements each.
  const float* offset;
};

// Normalises `in`, or its sum with `residual` unless that is null. `out` may be either of them.
void NormalizeRows(const LayerNorm& norm, const float* in, const float* residual, float* out,
                   int64_t rows);

}  // namespace tenon
