#pragma once

#include <cstdint>

namespace tenon {

// Evenly spaced levels from `low` to `high`, of which one is exactly zero.
struct QuantGrid {
  // Shifts [min, max] so that zero falls on one of the levels [first_level, last_level].
  QuantGrid(float min, float max, int first_level, int last_level);

  float low;
  float high;
  float step;
  float inverse_step;
  // TensorFlow's ops differ in whether they divide by the step or multiply by its inverse, which
  // decides ties.
  bool divides = false;
};

// Replaces each value by the nearest level.
void SnapToGrid(const QuantGrid& grid, const float* in, int64_t count, float* out);

}  // namespace tenon
