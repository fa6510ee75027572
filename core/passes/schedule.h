#pragma once

#include <span>
#include <vector>

#include "core/graph/graph.h"

namespace tenon {

struct ScheduleItem {
  enum class Kind : uint8_t { kNode, kLoopBegin, kLoopEnd };

  Kind kind;
  const Node* node;  // For a loop's markers, one of its Enter nodes.
};

// The nodes that computing `fetches` and running `targets` needs, given `feeds`. The order follows
// data and control edges, and otherwise creation. Each version 1 loop is contiguous, after its
// Enter nodes, with its NextIteration nodes last. Throws if loops are malformed.
std::vector<ScheduleItem> Schedule(const Graph& graph, std::span<const Output> feeds,
                                   std::span<const Output> fetches, std::span<Node* const> targets);

// The op's name without the "Ref" of version 1 control flow's twins for references.
std::string_view RoutingName(const TypedOp& op);

bool IsPlaceholder(const TypedOp& op);

}  // namespace tenon
