#include "core/passes/inlined_size.h"

#include <map>

#include "core/graph/function.h"
#include "core/graph/limits.h"

namespace tenon {
namespace {

class Measurer {
 public:
  explicit Measurer(const Graph& owner) : owner_(owner) {}

  void Add(const Node& node, int depth, GraphSize& size) {
    size.Add(1, std::ssize(node.inputs) + node.num_outputs());
    if (node.op->def == nullptr || !node.op->def->Has(kEngineOp)) return;
    for (const FunctionName& function : CalledFunctions(*node.op)) {
      const GraphSize& callee = SizeOf(function, depth + 1);
      size.Add(callee.nodes(), callee.ports());
    }
  }

 private:
  // A recursive call is not inlined, and finds the empty size that stands in meanwhile. Lowering
  // reports a function that is too deep or malformed, if it gets there.
  const GraphSize& SizeOf(const FunctionName& function, int depth) {
    const auto [entry, is_new] = sizes_.try_emplace(function.name, kInlinedRun);
    if (!is_new || depth > kMaxFunctionDepth) return entry->second;
    std::shared_ptr<const FunctionBody> body;
    try {
      body = Instantiate(owner_, function);
    } catch (const Error&) {
      return entry->second;
    }
    GraphSize size(kInlinedRun);
    for (int id = 0; id < body->graph.num_nodes(); ++id) Add(*body->graph.node(id), depth, size);
    return entry->second = size;
  }

  const Graph& owner_;
  std::map<std::string, GraphSize> sizes_;
};

}  // namespace

void RequireSmallOnceInlined(const Graph& graph, std::span<const ScheduleItem> items) {
  Measurer measurer(graph);
  GraphSize size(kInlinedRun);
  for (const ScheduleItem& item : items) measurer.Add(*item.node, 0, size);
}

}  // namespace tenon
