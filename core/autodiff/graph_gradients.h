// Differentiating a graph, or a function's body.
#pragma once

#include <span>
#include <vector>

#include "core/autodiff/graph_builder.h"
#include "core/autodiff/job.h"

namespace tenon::autodiff {

struct GradientRequest {
  std::vector<Output> ys;
  // One for each y, made by the builder.
  std::vector<Gradient> seeds;
  std::vector<Output> xs;
  // Gradients reach these, but go no further.
  std::vector<Output> stops = {};
  // As libtensorflow's do, and those of TensorFlow's Python do not.
  bool integers_carry_gradients = false;
};

// One gradient, or none, for each x. The builder's graph need not be the one that holds the ys.
std::vector<Gradient> AddGradients(Job& job, GraphBuilder& builder, GradientRequest request);

// What the rule of a node that calls functions, or a custom gradient, is given.
struct NodeGradient {
  Job& job;
  GraphBuilder& builder;
  Node* node;
  // Of the node as it was before any rewriting. It keeps every input and output.
  GradContext& g;
};

// Whether this library differentiates the op, through the functions that it calls.
bool IsFunctionalOp(std::string_view op);
// Whether the op is known not to be differentiable.
bool StopsGradients(const TypedOp& op, const OpTable& ops);

// The nodes that `ys` depend on along the edges that `follows` accepts, each after its inputs.
// A loop's back edges are not followed.
std::vector<Node*> SortedAncestors(
    std::span<const Output> ys, FunctionRef<bool(const Node& node, const Output& input)> follows);

}  // namespace tenon::autodiff
