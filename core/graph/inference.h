// What can be known of an op's outputs before it runs. Graphs and the optimiser share this.
#pragma once

#include <span>
#include <vector>

#include "core/graph/kernel.h"
#include "core/graph/shape_context.h"

namespace tenon {

// Static inference evaluates shape arithmetic, not weights.
inline constexpr int64_t kMaxInferredElements = 16 << 10;

// Runs the shape function, which throws if the inputs do not fit.
std::vector<TensorFacts> InferShapes(const TypedOp& op, std::span<const TensorFacts* const> inputs);

// Adds what is known of the outputs' values. A pure op on known inputs is evaluated, unless it
// fails or its outputs are known to take more than `max_bytes`.
void InferValues(const TypedOp& op, const BindContext::Node& node,
                 std::span<const TensorFacts* const> inputs, size_t max_bytes,
                 std::span<TensorFacts> outputs);

// Reads an integer vector as a shape, as far as it is known. Negative elements are unknown.
Shape ValueAsShape(const TensorFacts& facts);

// The handle data of a value that is one of two. An empty one, which is unknown, gives way.
std::vector<HandleType> RelaxHandles(std::span<const HandleType> a, std::span<const HandleType> b);

}  // namespace tenon
