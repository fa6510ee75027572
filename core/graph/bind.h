// Turns an op and concrete inputs into a kernel. Programs, constant folding and CallOp share this.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/graph/kernel.h"

namespace tenon {

struct BoundOp {
  // Null for a view, and for a pure op whose outputs are all empty.
  Kernel kernel;
  // Where one is not fully known, the kernel allocates the output.
  std::vector<Shape> output_shapes;
};

// Runs the shape function and then the op's `cpu`. Only value inputs need to have elements.
BoundOp Bind(const TypedOp& op, const BindContext::Node& node,
             std::span<const Tensor* const> inputs);

// Binds and runs once. The results own their elements.
std::vector<Tensor> Evaluate(const TypedOp& op, const BindContext::Node& node,
                             std::span<const Tensor* const> inputs);

}  // namespace tenon
