// From a graph to the IR: pruning, ordering, inlining and constant folding, in one walk.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/graph/graph.h"
#include "core/passes/frozen_variables.h"
#include "core/passes/ir.h"

namespace tenon {

struct LowerRequest {
  std::span<const Output> feeds;
  // What the program may assume of each feed.
  std::span<const HandleType> feed_types;
  std::span<const Output> fetches;
  std::span<Node* const> targets;
  bool optimize = true;
  // Variables to read at run time, although the program does not write them.
  std::span<const std::shared_ptr<Variable>> changing_variables = {};
  // Per feed, the value that the program may assume, or an empty tensor. May be empty.
  std::span<const Tensor> feed_values = {};
  // Null if all is on the host.
  const device::Placement* placement = nullptr;
};

struct Lowered {
  Module module;
  std::vector<FrozenVariable> frozen_variables;
};

// The caller holds the graph's lock, and has checked that the request's nodes are the graph's.
Lowered Lower(const Graph& graph, const LowerRequest& request, Resources& resources);

}  // namespace tenon
