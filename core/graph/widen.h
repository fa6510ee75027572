// kHalvesAsFloat and kSmallIntsAsInt32: one wrapper in place of a kernel per narrow dtype.
#pragma once

#include <span>

#include "core/graph/kernel.h"

namespace tenon {

bool NeedsWidening(const TypedOp& op);

// Binds the op for wide dtypes, and converts inputs and outputs around each run.
Kernel BindWidened(const TypedOp& op, const BindContext::Node& node,
                   std::span<const Tensor* const> inputs, std::span<const Shape> output_shapes);

}  // namespace tenon
