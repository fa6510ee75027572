// Reductions along one axis.
#pragma once

#include <cstdint>

namespace tenon {

// For each o < outer and c < columns, out[o * columns + c] combines in[(o * length + i) * stride
// + c] over all i < length. A stride of 1 means that each reduced run is contiguous.
struct ReduceBlock {
  const void* in;
  void* out;
  int64_t outer;
  int64_t length;
  int64_t columns;
  int64_t stride;
};
using ReduceLoop = void (*)(const ReduceBlock&);

// On float32. Rounding error grows with the length, so reduce long axes in pieces. Any NaN gives
// NaN, and an empty axis gives 0 or the infinity that every number beats.
void SumFloats(const ReduceBlock& block);
void SumSquaredFloats(const ReduceBlock& block);
void MaxFloats(const ReduceBlock& block);
void MinFloats(const ReduceBlock& block);

// The position of the first largest or smallest element. As in TensorFlow, NaN never wins, and the
// answer is 0 if no element beats the last finite number.
int64_t PositionOfExtreme(const float* in, int64_t count, bool largest);

}  // namespace tenon
