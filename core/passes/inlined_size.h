#pragma once

#include <span>

#include "core/graph/graph.h"
#include "core/passes/schedule.h"

namespace tenon {

inline constexpr const char* kInlinedRun = "the run, with its calls inlined,";

// Throws RESOURCE_EXHAUSTED if inlining these nodes' calls, and every branch, would pass the limits
// of core/graph/limits.h. It visits each function once, where inlining may take 2^depth steps.
void RequireSmallOnceInlined(const Graph& graph, std::span<const ScheduleItem> items);

}  // namespace tenon
