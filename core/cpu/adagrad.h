#pragma once

#include <cstdint>

namespace tenon {

// A step of Adagrad on floats. A square root and a division bound it, so wide vectors pay.
struct AdagradStep {
  void Apply(int64_t count, const float* grad, float* var, float* accum) const;

  float rate;
  float epsilon;
};

}  // namespace tenon
