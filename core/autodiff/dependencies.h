// Which results can pass a gradient to which arguments, seeing through the functions on the way.
#pragma once

#include <span>
#include <vector>

#include "core/graph/function.h"

namespace tenon::autodiff {

using Bits = std::vector<bool>;
// One row for each result, with a bit for each argument.
using Dependencies = std::vector<Bits>;

// `owner` has the functions that are called.
Dependencies DependenciesOf(std::span<const Output> arguments, std::span<const Output> results,
                            const Graph& owner);
Dependencies DependenciesOf(const TypedOp& op, const Graph& owner);

// Follows a loop body's dependencies through any number of iterations, none included.
Dependencies Iterated(Dependencies body);

bool Intersect(const Bits& a, const Bits& b);
// Both have one size.
void Unite(Bits& bits, const Bits& more);

}  // namespace tenon::autodiff
