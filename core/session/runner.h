#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/session/frame_pool.h"
#include "core/session/session.h"

namespace tenon {

// These throw if the request does not fit the graph, whose lock the caller holds. Only the second
// lets it be empty.
void CheckRequest(const Graph& graph, const RunRequest& request);
void CheckRequestNodes(const Graph& graph, const RunRequest& request);
// Throws unless `value` is a tensor of `dtype`.
void CheckFeed(const Output& feed, DType dtype, const Tensor* value);

// Serves one request of a session, or the calls of one eager function. It compiles on first use,
// and again whenever a call breaks an assumption: a feed's rank or declared dimension, the resource
// that is fed, a frozen variable, or the graph's edges. Safe from many threads.
class Runner {
 public:
  struct Options {
    bool optimize = true;
    // Expects each resource feed to be the same on every call, until one is not. Its variable can
    // then be frozen, as a session's own can.
    bool assumes_resources = false;
    // Null if all is on the host. It must outlive the runner.
    const device::Placement* placement = nullptr;
    bool keeps_results_on_device = false;
  };

  // Throws if the request does not fit the graph.
  Runner(const Graph& graph, Resources& resources, const RunRequest& request, Options options);

  bool Serves(const RunRequest& request) const;
  // Results may share their elements with constants and variables; and with `shares_feeds`, results
  // and variables may share those of the feeds that own theirs.
  void Run(Feeds feeds, bool shares_feeds, std::span<Tensor> results, const Call& call);

 private:
  struct Lane {
    FramePool pool;
    std::mutex compile_mutex;
    std::shared_ptr<Compiled> compiled;
    int patience = 2;
  };

  // Throws on a wrong dtype. Returns the first feed that breaks its declared shape, or -1.
  int CheckFeeds(Feeds feeds) const;
  std::unique_ptr<CallFrame> NewFrame(Lane& lane, Feeds feeds);
  std::vector<HandleType> AssumeFeedTypes(const Compiled* previous, Feeds feeds) const;
  std::vector<Tensor> AssumeFeedValues(const Compiled* previous, Feeds feeds) const;

  const Graph& graph_;
  Resources& resources_;
  const std::vector<Output> feeds_;
  const std::vector<Output> fetches_;
  const std::vector<Node*> targets_;
  const Options options_;
  std::vector<HandleType> declared_;
  // TensorFlow's C API does not hold feeds to their placeholders' shapes, so neither may we. But
  // such calls get programs of their own, so that a bad request cannot slow the good ones.
  Lane as_declared_;
  Lane undeclared_;
};

}  // namespace tenon
