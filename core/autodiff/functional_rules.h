// The rules of ops that call functions. Each makes its node give the intermediate values that the
// gradient needs, by changing it in place, and adds a node of the same kind for the gradient.
#pragma once

#include "core/autodiff/graph_gradients.h"

namespace tenon::autodiff {

void CallGradient(NodeGradient& n);
void BranchGradient(NodeGradient& n);
void LoopGradient(NodeGradient& n);

// What the three share.

// Which inputs, from `first` on, need a gradient; and which outputs have one.
std::vector<bool> NeededInputs(const GradContext& g, int first);
std::vector<bool> OutputsWithGradients(const GradContext& g);

// RewriteNode, for a change that appends outputs of these dtypes. It also lengthens the attributes
// that list the outputs' dtypes and shapes.
void AppendOutputs(NodeGradient& n, NodeSpec change, std::string_view dtypes_attr,
                   std::span<const DType> dtypes);

// Sets the gradients of the inputs from `first` on. TensorFlow treats an output without a gradient
// as if it had zeros, so an input that affects only such outputs gets zeros rather than none. This
// does the same, without the arithmetic.
void SetInputGradients(NodeGradient& n, int first, std::vector<Gradient> gradients);

}  // namespace tenon::autodiff
