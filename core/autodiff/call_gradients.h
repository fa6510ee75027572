// Forward and backward functions for a call.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/autodiff/body_gradient.h"

namespace tenon::autodiff {

struct CallDerivative {
  // Gives the function's results, and then the intermediate values that the others need.
  std::shared_ptr<const Function> forward;
  // For gradients of the function's own results.
  Backward first_order;
  // For gradients of the intermediate values too, if that was asked for.
  std::optional<Backward> higher_order;
  // For each of the function's results, the argument whose resource it hands back, or -1. The
  // caller passes the gradient of such a result straight on, which keeps it sparse.
  std::vector<int> handed_back;
};

struct CallRequest {
  Bits needed;  // Of the arguments.
  Bits seeded;  // Of the results.
  std::vector<TensorFacts> arguments;
  bool higher_order = false;
};

// Built once for each request, and kept for as long as the function.
std::shared_ptr<const CallDerivative> DifferentiateCall(Job& job, const Graph& owner,
                                                        const FunctionName& function,
                                                        const CallRequest& request);

// The function that a SymbolicGradient op stands for. `owner` may be locked for reading.
std::shared_ptr<const Function> ExpandSymbolicGradient(Job& job, const Graph& owner,
                                                       const TypedOp& op);

}  // namespace tenon::autodiff
