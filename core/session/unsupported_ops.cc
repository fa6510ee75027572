#include <set>

#include "core/graph/function.h"
#include "core/passes/lower.h"
#include "core/passes/optimize.h"
#include "core/passes/place.h"
#include "core/passes/schedule.h"
#include "core/session/session.h"

namespace tenon {

std::vector<std::string> UnsupportedOps(const Graph& graph, const RunRequest& request) {
  const std::shared_lock lock(graph.mutex());
  for (const Output& output : request.feeds) graph.CheckOutput(output);
  std::set<std::string> unsupported;
  std::set<std::string> seen_functions;
  std::vector<FunctionName> pending;
  const auto visit = [&](const Graph& nodes, const RunRequest& part) {
    for (const ScheduleItem& item : Schedule(nodes, part.feeds, part.fetches, part.targets)) {
      if (item.node->op->def == nullptr) unsupported.insert(item.node->op->name);
      for (FunctionName& function : CalledFunctions(*item.node->op)) {
        // SymbolicGradient may name an op.
        if (graph.ops().Find(function.name) != nullptr) continue;
        if (seen_functions.insert(function.name).second) pending.push_back(std::move(function));
      }
    }
  };
  visit(graph, request);
  while (!pending.empty()) {
    const auto body = Instantiate(graph, pending.back());
    pending.pop_back();
    visit(body->graph, {body->arguments, body->results, body->effects});
  }
  return {unsupported.begin(), unsupported.end()};
}

std::vector<std::string> GpuFallbackOps(const Graph& graph, const RunRequest& request) {
  const std::shared_lock lock(graph.mutex());
  std::vector<HandleType> feed_types;
  for (const Output& feed : request.feeds) {
    graph.CheckOutput(feed);
    feed_types.push_back({feed.dtype(), Shape::UnknownRank()});
  }
  for (const Output& fetch : request.fetches) graph.CheckOutput(fetch);
  const device::Placement placement{
      .is_active = true, .gpus = {0}, .preferred = 0, .is_soft = true};
  LowerRequest lowering{request.feeds, feed_types, request.fetches, request.targets};
  lowering.placement = &placement;
  Resources resources;
  Lowered lowered = Lower(graph, lowering, resources);
  Optimize(lowered.module, true);
  const std::set<std::string> ops = Place(lowered.module, placement, {});
  return {ops.begin(), ops.end()};
}

}  // namespace tenon
