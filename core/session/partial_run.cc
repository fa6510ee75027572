#include "core/session/partial_run.h"

#include <algorithm>

#include "core/device/call_streams.h"
#include "core/device/residence.h"
#include "core/graph/fed_paths.h"
#include "core/passes/schedule.h"
#include "core/session/runner.h"

namespace tenon {
namespace {

// The positions of `asked` in `declared`, which are marked in `used`.
std::vector<int> Claim(std::span<const Output> asked, std::span<const Output> declared,
                       std::vector<bool>& used, const char* what, const char* done) {
  const std::vector<bool> used_before = used;
  std::vector<int> positions;
  for (const Output& output : asked) {
    const auto found = std::ranges::find(declared, output);
    Require(found != declared.end(), "the ", what, " ", output,
            " was not named when the partial run was set up");
    positions.push_back(static_cast<int>(found - declared.begin()));
    Require(!used_before[positions.back()], output, " has already been ", done);
    for (size_t i = 0; i < declared.size(); ++i) used[i] = used[i] || declared[i] == output;
  }
  return positions;
}

bool All(const std::vector<bool>& flags) { return std::ranges::count(flags, false) == 0; }

// Per step, the first marker of the outermost version 1 loop around it, or -1.
std::vector<int> OutermostLoops(const Program& program) {
  std::vector<int> loops(program.ops.size(), -1);
  for (int i = 0; i < std::ssize(loops); ++i) {
    if (loops[i] >= 0 || program.ops[i].routing != Routing::kLoopBegin) continue;
    std::fill(loops.begin() + i, loops.begin() + program.ops[i].partner + 1, i);
  }
  return loops;
}

}  // namespace

PartialRun::PartialRun(const Graph& graph, Resources& resources, const RunRequest& request,
                       const device::Placement* placement)
    : graph_(graph),
      resources_(resources),
      placement_(placement),
      feeds_(request.feeds.begin(), request.feeds.end()),
      fetches_(request.fetches.begin(), request.fetches.end()),
      targets_(request.targets.begin(), request.targets.end()),
      fed_(feeds_.size()),
      fetched_(fetches_.size()) {
  const std::shared_lock lock(graph.mutex());
  CheckRequest(graph, request);
}

void PartialRun::Continue(const RunRequest& request, Feeds values, std::span<Tensor> results,
                          const Call& call) {
  const std::lock_guard lock(mutex_);
  Require(!is_over_, "the partial run is over");
  {
    const std::shared_lock graph_lock(graph_.mutex());
    CheckRequestNodes(graph_, request);
  }
  std::vector<bool> fed = fed_;
  std::vector<bool> fetched = fetched_;
  const std::vector<int> feeds = Claim(request.feeds, feeds_, fed, "feed", "fed");
  const std::vector<int> fetches = Claim(request.fetches, fetches_, fetched, "fetch", "fetched");
  for (const Node* target : request.targets) {
    Require(std::ranges::count(targets_, target) > 0, "the target '", target->name,
            "' was not named when the partial run was set up");
  }
  if (held_ == nullptr) Compile();
  Compiled& compiled = *held_->compiled;
  for (size_t i = 0; i < feeds.size(); ++i) {
    CheckFeed(request.feeds[i], compiled.feed_types()[feeds[i]].dtype, values[i]);
  }
  const bool is_last = All(fed) && All(fetched);
  const std::vector<bool> wanted =
      is_last ? std::vector(has_run_.size(), true) : StepsFor(fetches, request.targets, fed);

  fed_ = std::move(fed);
  fetched_ = std::move(fetched);
  Frame& frame = held_->frame;
  try {
    // The caller may change or delete its tensors before the steps that read them run.
    for (size_t i = 0; i < feeds.size(); ++i) {
      const Tensor value = device::IsOnDevice(*values[i]) ? *values[i] : values[i]->Clone();
      frame.ShareParam(feeds[i], value);
      if (value.dtype() == DType::kString) fed_strings_.push_back(value);
    }
    std::vector<const Tensor*> strings;
    for (const Tensor& each : fed_strings_) strings.push_back(&each);
    const FedPaths fed_paths(strings);
    device::WithStreams([&] { RunSteps(wanted, call); });
    for (size_t i = 0; i < fetches.size(); ++i) {
      frame.TakeResult(fetches[i], results[i]);
      compiled.KeepIfHandle(fetches[i], results[i], frame);
    }
  } catch (...) {
    is_over_ = true;
    throw;
  }
  is_over_ = is_last;
}

void PartialRun::Compile() {
  std::vector<HandleType> feed_types;
  {
    const std::shared_lock lock(graph_.mutex());
    for (const Output& feed : feeds_) feed_types.push_back({feed.dtype(), Shape::UnknownRank()});
  }
  const LowerRequest request{feeds_, feed_types, fetches_, targets_, false, {}, {}, placement_};
  auto compiled = std::make_shared<Compiled>(graph_, request, resources_, 0);
  compiled->KeepAllValues();
  has_run_.resize(compiled->program().ops.size());
  held_ = std::make_unique<CallFrame>(std::move(compiled), resources_);
}

void PartialRun::RequireFed(int feed, const std::vector<bool>& fed) const {
  Require(fed[feed], "this call of the partial run needs ", feeds_[feed],
          ", which has not been fed yet");
}

// Only the graph still has the control edges.
std::vector<bool> PartialRun::NodesFor(std::span<const int> fetches, std::span<Node* const> targets,
                                       const std::vector<bool>& fed) const {
  const std::shared_lock lock(graph_.mutex());
  std::vector<bool> needed(graph_.num_nodes());
  std::vector<const Node*> pending;
  const auto need_output = [&](const Output& output) {
    const auto feed = std::ranges::find(feeds_, output);
    if (feed == feeds_.end()) return pending.push_back(output.node);
    RequireFed(static_cast<int>(feed - feeds_.begin()), fed);
  };
  const auto need_node = [&](Node* node) {
    IsPlaceholder(*node->op) ? need_output({node, 0}) : pending.push_back(node);
  };
  for (const int fetch : fetches) need_output(fetches_[fetch]);
  std::ranges::for_each(targets, need_node);
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (needed[node->id]) continue;
    needed[node->id] = true;
    std::ranges::for_each(node->inputs, need_output);
    std::ranges::for_each(node->control_inputs, need_node);
  }
  return needed;
}

std::vector<bool> PartialRun::StepsFor(std::span<const int> fetches, std::span<Node* const> targets,
                                       const std::vector<bool>& fed) const {
  const Program& program = held_->compiled->program();
  const std::vector<bool> nodes = NodesFor(fetches, targets, fed);
  const std::vector<int> loops = OutermostLoops(program);
  std::vector<int> producers(program.slots.size(), -1);
  std::vector<int> pending;
  for (int i = 0; i < std::ssize(program.ops); ++i) {
    const Program::Op& op = program.ops[i];
    std::fill_n(producers.begin() + op.first_output, op.op->outputs.size(), i);
    if (op.origin >= 0 && nodes[op.origin]) pending.push_back(i);
  }
  const auto need_slot = [&](int slot) {
    if (producers[slot] >= 0) return pending.push_back(producers[slot]);
    const auto param = std::ranges::find(program.params, slot);
    if (param != program.params.end()) {
      RequireFed(static_cast<int>(param - program.params.begin()), fed);
    }
  };
  for (const int fetch : fetches) {
    need_slot(program.results[fetch].slot);
    if (const int kept = held_->compiled->KeptResult(fetch); kept >= 0) {
      need_slot(program.results[kept].slot);
    }
  }

  std::vector<bool> wanted(program.ops.size());
  while (!pending.empty()) {
    const int step = pending.back();
    pending.pop_back();
    if (wanted[step] || has_run_[step]) continue;
    wanted[step] = true;
    const Program::Op& op = program.ops[step];
    for (const Program::Input& input : op.inputs) need_slot(input.slot);
    pending.insert(pending.end(), op.guards.begin(), op.guards.end());
    // A loop runs whole or not at all.
    if (loops[step] >= 0) pending.push_back(loops[step]);
    for (int inner = step; loops[step] == step && inner <= op.partner; ++inner) {
      pending.push_back(inner);
    }
  }
  return wanted;
}

void PartialRun::RunSteps(const std::vector<bool>& wanted, const Call& call) {
  const int count = static_cast<int>(wanted.size());
  for (int begin = 0, end = 0; begin < count; begin = end + 1) {
    for (end = begin; end < count && wanted[end] && !has_run_[end]; ++end) has_run_[end] = true;
    if (end > begin) held_->frame.RunSteps(begin, end, call);
  }
}

}  // namespace tenon
