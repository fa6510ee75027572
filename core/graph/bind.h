// Turns an op and concrete inputs into a kernel. Programs, constant folding and CallOp share this.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/graph/kernel.h"
#include "core/graph/shape_context.h"

namespace tenon {

// Reusing one Binder saves allocations.
class Binder {
 public:
  // Runs the shape function and then the op's `cpu`. Only value inputs need to have elements. The
  // kernel is null for a view, and for a pure op whose outputs are all empty.
  Kernel Bind(const TypedOp& op, const BindContext::Node& node,
              std::span<const Tensor* const> inputs);

  // From the last Bind. Where one is not fully known, the kernel allocates the output.
  std::span<const Shape> output_shapes() const { return output_shapes_; }

 private:
  std::vector<TensorFacts> facts_;
  std::vector<Shape> output_shapes_;
};

// Binds and runs once. The results own their elements.
std::vector<Tensor> Evaluate(const TypedOp& op, const BindContext::Node& node,
                             std::span<const Tensor* const> inputs);

}  // namespace tenon
