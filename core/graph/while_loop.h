// Building a version 1 loop, of Enter, Merge, Switch, NextIteration and Exit nodes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/graph/graph.h"

namespace tenon {

// A condition or a body, in a graph of its own.
struct LoopPart {
  const Graph& graph;
  std::span<const Output> inputs;  // Placeholders, one for each loop variable.
  std::span<const Output> outputs;
};

// Returns the variables' final values. The names start with `name`, which gets a suffix if it is in
// use. The caller holds the three graphs' locks. If it throws, `graph` is as it was.
std::vector<Output> BuildWhileLoop(Graph& graph, const std::string& name,
                                   std::span<const Output> initial_values,
                                   const LoopPart& condition, const LoopPart& body);

}  // namespace tenon
