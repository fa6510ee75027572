#include "core/passes/schedule.h"

#include <algorithm>
#include <map>
#include <queue>
#include <set>
#include <tuple>

#include "core/graph/function.h"

namespace tenon {
namespace {

class Scheduler {
 public:
  Scheduler(const Graph& graph, std::span<const Output> feeds)
      : graph_(graph), states_(graph.num_nodes()), loops_(1) {
    for (const Output& feed : feeds) {
      fed_.emplace(feed.node->id, feed.index);
      states_[feed.node->id].has_fed_output = true;
    }
  }

  std::vector<ScheduleItem> Run(std::span<const Output> fetches, std::span<Node* const> targets) {
    for (const Output& fetch : fetches) {
      if (!IsFed(fetch)) Need(fetch.node);
    }
    for (const Node* target : targets) {
      if (!IsFedPlaceholder(target)) Need(target);
    }
    for (size_t i = 0; i < needed_.size(); ++i) AddDependencies(needed_[i]);
    for (const Node* node : needed_) {
      if (states_[node->id].waiting == 0) MakeReady(node);
    }
    Drain();
    for (const Node* node : needed_) {
      Require(states_[node->id].is_done, Describe(node->name, *node->op),
              " cannot be scheduled: the loops around it are malformed");
    }
    for (const Output& fetch : fetches) {
      Require(IsFed(fetch) || states_[fetch.node->id].output_loop == 0, fetch,
              " is inside a loop, so it cannot be fetched");
    }
    return std::move(order_);
  }

 private:
  // Whether it comes last, the node's id, and the loop that it opens or else 0.
  using Ready = std::tuple<bool, int, int>;

  struct Loop {
    int parent = 0;
    int depth = 0;
    int waiting_enters = 0;
    const Node* enter = nullptr;
    std::priority_queue<Ready, std::vector<Ready>, std::greater<>> ready;
  };

  struct NodeState {
    bool has_fed_output = false;
    bool is_needed = false;
    bool is_done = false;
    int waiting = 0;
    int loop = 0;
    int output_loop = 0;
    std::vector<const Node*> successors;
  };

  bool IsFed(const Output& output) const {
    return states_[output.node->id].has_fed_output &&
           fed_.contains({output.node->id, output.index});
  }

  bool IsFedPlaceholder(const Node* node) const {
    return states_[node->id].has_fed_output && IsPlaceholder(*node->op);
  }

  void Need(const Node* node) {
    if (!std::exchange(states_[node->id].is_needed, true)) needed_.push_back(node);
  }

  void AddDependencies(const Node* node) {
    const auto wait_for = [&](const Node* source) {
      Need(source);
      ++states_[node->id].waiting;
      states_[source->id].successors.push_back(node);
    };
    const std::string_view routing = RoutingName(*node->op);
    for (const Output& input : node->inputs) {
      if (IsFed(input)) continue;
      routing == "Merge" && IsBackEdge(input) ? Need(input.node) : wait_for(input.node);
    }
    for (const Node* source : node->control_inputs) {
      if (!IsFedPlaceholder(source)) wait_for(source);
    }
    if (routing == "Enter") ++loops_[LoopOf(node)].waiting_enters;
  }

  int LoopOf(const Node* enter) {
    const auto [entry, is_new] =
        loop_ids_.emplace(enter->op->attrs.String("frame_name"), loops_.size());
    if (is_new) loops_.emplace_back().enter = enter;
    return entry->second;
  }

  void MakeReady(const Node* node) {
    const bool comes_last = RoutingName(*node->op) == "NextIteration";
    loops_[states_[node->id].loop].ready.emplace(comes_last, node->id, 0);
  }

  void Drain() {
    for (int current = 0; current != 0 || !loops_[0].ready.empty();) {
      Loop& loop = loops_[current];
      if (loop.ready.empty()) {
        order_.push_back({ScheduleItem::Kind::kLoopEnd, loop.enter});
        current = loop.parent;
        continue;
      }
      const auto [comes_last, id, inner_loop] = loop.ready.top();
      loop.ready.pop();
      if (inner_loop == 0) {
        Emit(graph_.node(id), current);
      } else {
        order_.push_back({ScheduleItem::Kind::kLoopBegin, loops_[inner_loop].enter});
        current = inner_loop;
      }
    }
  }

  void Emit(const Node* node, int loop) {
    order_.push_back({ScheduleItem::Kind::kNode, node});
    NodeState& state = states_[node->id];
    state.is_done = true;
    state.output_loop = loop;
    const std::string_view routing = RoutingName(*node->op);
    if (routing == "Enter") {
      state.output_loop = LoopOf(node);
      Loop& inner = loops_[state.output_loop];
      RequireWellFormed(inner.depth == 0 || inner.parent == loop, node);
      inner.parent = loop;
      inner.depth = loops_[loop].depth + 1;
      if (--inner.waiting_enters == 0)
        loops_[loop].ready.emplace(false, node->id, state.output_loop);
    } else if (routing == "Exit") {
      RequireWellFormed(loop != 0, node);
      state.output_loop = loops_[loop].parent;
    } else if (routing == "NextIteration") {
      RequireWellFormed(loop != 0, node);
      for (const Consumer& consumer : node->consumers) {
        const NodeState& merge = states_[consumer.node->id];
        RequireWellFormed(!merge.is_needed || (merge.is_done && merge.loop == loop), node);
      }
    }
    for (const Node* successor : state.successors) {
      NodeState& next = states_[successor->id];
      // Values from the top level are usable anywhere, so that feeds may replace any tensor.
      RequireWellFormed(next.loop == 0 || state.output_loop == 0 || next.loop == state.output_loop,
                        successor);
      if (state.output_loop != 0) next.loop = state.output_loop;
      if (--next.waiting == 0) MakeReady(successor);
    }
  }

  static void RequireWellFormed(bool condition, const Node* node) {
    if (condition) return;
    Fail(Code::kInvalidArgument, Describe(node->name, *node->op),
         " is not in the loop that its neighbours are in");
  }

  const Graph& graph_;
  std::vector<NodeState> states_;
  std::set<std::pair<int, int>> fed_;
  std::vector<const Node*> needed_;
  std::vector<Loop> loops_;  // The first is the top level.
  std::map<std::string_view, int> loop_ids_;
  std::vector<ScheduleItem> order_;
};

}  // namespace

std::vector<ScheduleItem> Schedule(const Graph& graph, std::span<const Output> feeds,
                                   std::span<const Output> fetches,
                                   std::span<Node* const> targets) {
  return Scheduler(graph, feeds).Run(fetches, targets);
}

std::string_view RoutingName(const TypedOp& op) {
  if (op.def == nullptr || !op.def->Has(kEngineOp) || IsDirectCall(op)) return {};
  const std::string_view name = op.name;
  return name.starts_with("Ref") ? name.substr(3) : name;
}

bool IsPlaceholder(const TypedOp& op) { return op.name == "Placeholder"; }

}  // namespace tenon
