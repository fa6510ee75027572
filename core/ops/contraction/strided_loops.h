// Contractions as loops over strided memory, for every dtype that has them.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/shape.h"
#include "core/cpu/gemm.h"

namespace tenon {

// One index of `out += a * b`. A tensor that it does not run over has stride zero.
struct LoopAxis {
  static constexpr int kOut = 2;

  int64_t size = 1;
  std::array<int64_t, 3> strides = {};  // Of a, b and out.
};

// Row-major strides, with zero along axes of length one so that those broadcast.
Shape BroadcastingStrides(const Shape& shape);

// Joins neighbours that step through all three tensors as one longer axis would.
std::vector<LoopAxis> MergeAxes(std::span<const LoopAxis> axes);
int64_t CountIterations(std::span<const LoopAxis> axes);
// The offsets into the three tensors at one iteration, counted in row-major order.
std::array<int64_t, 3> OffsetsAt(std::span<const LoopAxis> axes, int64_t iteration);

// Clears the `out_size` elements of `out` and does `out += a`, which transposes, sums, and reads
// or writes diagonals.
void Rearrange(DType dtype, std::span<const LoopAxis> axes, const void* a, void* out,
               int64_t out_size);

// Does `out += a * b` on the calling thread. Gemm is the fast way for float.
using AddProductFunction = void (*)(const GemmShape&, const void* a, const void* b, void* out);
// Throws UNIMPLEMENTED for a dtype that has no arithmetic here.
AddProductFunction AddProductFor(DType dtype);

}  // namespace tenon
