// Small services for the kernels of layers and images.
#pragma once

#include "core/ops/op.h"

namespace tenon {

// Converts by the rules of Cast. A tensor that has the dtype already is borrowed.
Tensor ConvertedTo(DType dtype, const Tensor& tensor);

// Runs `body` over ranges of [0, count) as ParallelFor does, with room for `floats` values.
void ParallelWithScratch(Step& s, int64_t count, double nanos_per_item, int64_t floats,
                         FunctionRef<void(int64_t begin, int64_t end, float* scratch)> body);

}  // namespace tenon
