#include "core/session/runner.h"

#include <algorithm>
#include <set>

#include "core/device/call_streams.h"
#include "core/passes/schedule.h"

namespace tenon {
namespace {

constexpr int kMaxPatience = 1 << 12;

Shape DeclaredShape(const Output& feed) {
  const TypedOp& op = *feed.node->op;
  const bool declares = IsPlaceholder(op) || op.name == "PlaceholderWithDefault";
  return declares && op.def != nullptr ? op.attrs.GetShape("shape") : Shape::UnknownRank();
}

}  // namespace

void CheckRequest(const Graph& graph, const RunRequest& request) {
  Require(!request.fetches.empty() || !request.targets.empty(),
          "a run needs at least one fetch or target");
  CheckRequestNodes(graph, request);
}

void CheckRequestNodes(const Graph& graph, const RunRequest& request) {
  for (const Output& output : request.feeds) graph.CheckOutput(output);
  for (const Output& output : request.fetches) graph.CheckOutput(output);
  for (const Node* target : request.targets) {
    Require(target != nullptr && target->graph == &graph, "a target is not a node of this graph");
  }
  std::set<std::pair<int, int>> fed;
  for (const Output& feed : request.feeds) {
    Require(fed.emplace(feed.node->id, feed.index).second, feed, " is fed more than once");
  }
}

void CheckFeed(const Output& feed, DType dtype, const Tensor* value) {
  Require(value != nullptr && *value, "the feed for ", feed, " is null");
  Require(value->dtype() == dtype || dtype == DType::kInvalid, "the feed for ", feed, " must be ",
          dtype, ", but is ", *value);
}

Runner::Runner(const Graph& graph, Resources& resources, const RunRequest& request, Options options)
    : graph_(graph),
      resources_(resources),
      feeds_(request.feeds.begin(), request.feeds.end()),
      fetches_(request.fetches.begin(), request.fetches.end()),
      targets_(request.targets.begin(), request.targets.end()),
      options_(options) {
  const std::shared_lock lock(graph.mutex());
  CheckRequest(graph, request);
  for (const Output& feed : feeds_) declared_.push_back({feed.dtype(), DeclaredShape(feed)});
}

bool Runner::Serves(const RunRequest& request) const {
  return std::ranges::equal(fetches_, request.fetches) &&
         std::ranges::equal(feeds_, request.feeds) && std::ranges::equal(targets_, request.targets);
}

void Runner::Run(Feeds feeds, bool shares_feeds, std::span<Tensor> results, const Call& call) {
  const int misfit = CheckFeeds(feeds);
  Lane& lane = misfit < 0 ? as_declared_ : undeclared_;
  std::unique_ptr<CallFrame> held = lane.pool.Take(feeds);
  if (held == nullptr || !held->compiled->Accepts(feeds) || !held->compiled->IsCurrent()) {
    held = NewFrame(lane, feeds);
  }
  Frame& frame = held->frame;
  int taken = -1;
  try {
    for (int i = 0; i < feeds.size(); ++i) {
      shares_feeds ? frame.ShareParam(i, *feeds[i]) : frame.LendParam(i, *feeds[i]);
    }
    options_.placement == nullptr ? frame.Run(call) : device::WithStreams([&] { frame.Run(call); });
    call.CheckDeadline();
    for (taken = 0; taken < results.size(); ++taken) frame.TakeResult(taken, results[taken]);
    for (taken = 0; taken < results.size(); ++taken) {
      held->compiled->KeepIfHandle(taken, results[taken], frame);
    }
  } catch (Error& error) {
    if (taken >= 0) error.AddContext(StrCat("fetching ", fetches_[taken]));
    // A feed of the wrong shape fails at some inner node, which means little to the caller.
    if (misfit >= 0 && error.code() == Code::kInvalidArgument) {
      error.AddContext(StrCat("the feed for ", feeds_[misfit], " should have shape ",
                              declared_[misfit].shape, ", but has ", feeds[misfit]->shape()));
    }
    // The frame is kept for its packed weights.
    frame.Reset();
    lane.pool.Put(std::move(held));
    throw;
  }
  lane.pool.Put(std::move(held));
}

int Runner::CheckFeeds(Feeds feeds) const {
  int misfit = -1;
  for (int i = 0; i < feeds.size(); ++i) {
    const auto& [dtype, shape] = declared_[i];
    CheckFeed(feeds_[i], dtype, feeds[i]);
    if (misfit < 0 && !shape.IsCompatibleWith(feeds[i]->shape())) misfit = i;
  }
  return misfit;
}

std::unique_ptr<CallFrame> Runner::NewFrame(Lane& lane, Feeds feeds) {
  const std::lock_guard lock(lane.compile_mutex);
  Compiled* previous = lane.compiled.get();
  if (previous == nullptr || !previous->Accepts(feeds) || !previous->IsCurrent()) {
    const std::vector<HandleType> feed_types = AssumeFeedTypes(previous, feeds);
    const std::vector<Tensor> feed_values = AssumeFeedValues(previous, feeds);
    std::vector<std::shared_ptr<Variable>> changing;
    if (previous != nullptr) {
      changing = previous->ChangingVariables();
      // Training that alternates with inference would otherwise pack its weights for ever.
      if (previous->has_settled()) lane.patience = std::min(4 * lane.patience, kMaxPatience);
      previous->Retire();
      lane.pool.Clear();
    }
    const LowerRequest request{feeds_,      feed_types,        fetches_,
                               targets_,    options_.optimize, changing,
                               feed_values, options_.placement};
    lane.compiled = std::make_shared<Compiled>(graph_, request, resources_, lane.patience,
                                               options_.keeps_results_on_device);
  }
  return std::make_unique<CallFrame>(lane.compiled, resources_);
}

// The rank, and the declared dimensions that every call so far has kept to.
std::vector<HandleType> Runner::AssumeFeedTypes(const Compiled* previous, Feeds feeds) const {
  std::vector<HandleType> types;
  for (size_t i = 0; i < feeds.size(); ++i) {
    const Shape& fed = feeds[i]->shape();
    Shape shape = Relax(fed, (previous != nullptr ? previous->feed_types() : declared_)[i].shape);
    if (previous == nullptr && !shape.has_rank()) shape = Shape::UnknownDims(fed.rank());
    types.push_back({feeds[i]->dtype(), options_.optimize ? shape : Shape::UnknownRank()});
  }
  return types;
}

// The resources that every call so far has fed.
std::vector<Tensor> Runner::AssumeFeedValues(const Compiled* previous, Feeds feeds) const {
  if (!options_.optimize || !options_.assumes_resources) return {};
  std::vector<Tensor> values(feeds.size());
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (feeds[i]->dtype() != DType::kResource) continue;
    const Tensor& assumed = previous != nullptr ? previous->feed_values()[i] : *feeds[i];
    if (assumed && Identical(assumed, *feeds[i])) values[i] = assumed;
  }
  return values;
}

}  // namespace tenon
