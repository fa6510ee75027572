// The kernel behind MatMul, BatchMatMul and Einsum.
#pragma once

#include <vector>

#include "core/ops/contraction/strided_loops.h"
#include "core/ops/op.h"

namespace tenon {

// Binds the sum over `axes` of input 0 times input 1. The result has the shape `product`, and
// reaches output 0 through FusedTail. Operands are copied only if their strides demand it.
Kernel BindProduct(const BindContext& c, std::vector<LoopAxis> axes, const Shape& product,
                   std::array<bool, 2> conjugate = {});

}  // namespace tenon
