#include "core/session/runner.h"

#include <algorithm>
#include <set>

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

Runner::Runner(const Graph& graph, Resources& resources, const RunRequest& request, bool optimize)
    : graph_(graph),
      resources_(resources),
      feeds_(request.feeds.begin(), request.feeds.end()),
      fetches_(request.fetches.begin(), request.fetches.end()),
      targets_(request.targets.begin(), request.targets.end()),
      optimize_(optimize) {
  Require(!fetches_.empty() || !targets_.empty(), "a run needs at least one fetch or target");
  try {
    for (const Output& output : feeds_) graph.CheckOutput(output);
    for (const Output& output : fetches_) graph.CheckOutput(output);
  } catch (const Error& error) {
    // TensorFlow's sessions, unlike its graphs, call a bad index an invalid argument.
    if (error.code() == Code::kOutOfRange) Fail(Code::kInvalidArgument, error.what());
    throw;
  }
  for (const Node* target : targets_) {
    Require(target != nullptr && target->graph == &graph, "a target is not a node of this graph");
  }
  std::set<std::pair<int, int>> fed;
  for (const Output& feed : feeds_) {
    Require(fed.emplace(feed.node->id, feed.index).second, feed, " is fed more than once");
  }
}

bool Runner::Serves(const RunRequest& request) const {
  return std::ranges::equal(fetches_, request.fetches) &&
         std::ranges::equal(feeds_, request.feeds) && std::ranges::equal(targets_, request.targets);
}

void Runner::Run(Feeds feeds, std::span<Tensor> results, const Call& call) {
  CheckFeeds(feeds);
  std::unique_ptr<CallFrame> held = pool_.Take(feeds);
  if (held == nullptr || !held->compiled->Accepts(feeds) || !held->compiled->IsCurrent()) {
    held = NewFrame(feeds);
  }
  Frame& frame = held->frame;
  int taken = -1;
  try {
    for (int i = 0; i < feeds.size(); ++i) frame.LendParam(i, *feeds[i]);
    frame.Run(call);
    for (taken = 0; taken < results.size(); ++taken) frame.TakeResult(taken, results[taken]);
  } catch (Error& error) {
    if (taken >= 0) error.AddContext(StrCat("fetching ", fetches_[taken]));
    BlameFeeds(feeds, error);
    // The frame is kept for its packed weights, so that bad requests do not slow good ones.
    frame.Reset();
    pool_.Put(std::move(held));
    throw;
  }
  pool_.Put(std::move(held));
  // The caller may write to what it gets.
  for (Tensor& result : results) {
    if (!result.is_exclusive()) result = result.Clone();
  }
}

void Runner::CheckFeeds(Feeds feeds) const {
  for (size_t i = 0; i < feeds.size(); ++i) {
    Require(feeds[i] != nullptr && *feeds[i], "the feed for ", feeds_[i], " is null");
    const DType expected = feeds_[i].dtype();
    Require(feeds[i]->dtype() == expected || expected == DType::kInvalid, "the feed for ",
            feeds_[i], " must be ", expected, ", but is ", *feeds[i]);
  }
}

std::unique_ptr<CallFrame> Runner::NewFrame(Feeds feeds) {
  const std::lock_guard lock(compile_mutex_);
  if (compiled_ == nullptr || !compiled_->Accepts(feeds) || !compiled_->IsCurrent()) {
    const std::vector<HandleType> feed_types = AssumeFeedTypes(feeds);
    std::vector<std::shared_ptr<Variable>> changing;
    if (compiled_ != nullptr) {
      changing = compiled_->ChangingVariables();
      // Training that alternates with inference would otherwise pack its weights for ever.
      if (compiled_->has_settled()) patience_ = std::min(4 * patience_, kMaxPatience);
      compiled_->Retire();
      pool_.Clear();
    }
    const LowerRequest request{feeds_, feed_types, fetches_, targets_, optimize_, changing};
    compiled_ = std::make_shared<Compiled>(graph_, request, resources_, patience_);
  }
  return std::make_unique<CallFrame>(compiled_, resources_);
}

// The rank, and the declared dimensions that every call so far has kept to. TensorFlow's C API does
// not hold feeds to their placeholders' shapes, so neither may we.
std::vector<HandleType> Runner::AssumeFeedTypes(Feeds feeds) const {
  std::vector<HandleType> types;
  for (size_t i = 0; i < feeds.size(); ++i) {
    const Shape& fed = feeds[i]->shape();
    Shape shape =
        Relax(fed, compiled_ ? compiled_->feed_types()[i].shape : DeclaredShape(feeds_[i]));
    if (compiled_ == nullptr && !shape.has_rank()) shape = Shape::UnknownDims(fed.rank());
    types.push_back({feeds[i]->dtype(), optimize_ ? shape : Shape::UnknownRank()});
  }
  return types;
}

// A feed of the wrong shape fails at some inner node, which means little to the caller.
void Runner::BlameFeeds(Feeds feeds, Error& error) const {
  if (error.code() != Code::kInvalidArgument) return;
  for (size_t i = 0; i < feeds.size(); ++i) {
    const Shape declared = DeclaredShape(feeds_[i]);
    if (declared.IsCompatibleWith(feeds[i]->shape())) continue;
    return error.AddContext(StrCat("the feed for ", feeds_[i], " should have shape ", declared,
                                   ", but has ", feeds[i]->shape()));
  }
}

}  // namespace tenon
