// Local response normalisation of one pixel: each channel is multiplied by
// (bias + alpha * the sum of squares of the channels within `radius` of it) ^ -beta.
#pragma once

#include <cstdint>

namespace tenon {

struct ResponseNorm {
  int64_t scratch_size() const { return 3 * channels + 2 * radius; }

  void Apply(const float* x, float* y, float* scratch) const;
  void Backpropagate(const float* y_grad, const float* x, const float* y, float* x_grad,
                     float* scratch) const;

  int64_t channels;
  int64_t radius;
  float bias;
  float alpha;
  float beta;
};

}  // namespace tenon
