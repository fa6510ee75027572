#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/session/frame_pool.h"
#include "core/session/session.h"

namespace tenon {

// Serves one request of a session. It compiles on first use, and again whenever a call breaks an
// assumption: a feed's rank or declared dimension, or a frozen variable. Safe from many threads.
class Runner {
 public:
  // Throws if the request does not fit the graph.
  Runner(const Graph& graph, Resources& resources, const RunRequest& request, bool optimize);

  bool Serves(const RunRequest& request) const;
  void Run(Feeds feeds, std::span<Tensor> results, const Call& call);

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

  const Graph& graph_;
  Resources& resources_;
  const std::vector<Output> feeds_;
  const std::vector<Output> fetches_;
  const std::vector<Node*> targets_;
  const bool optimize_;
  std::vector<HandleType> declared_;
  // TensorFlow's C API does not hold feeds to their placeholders' shapes, so neither may we. But
  // such calls get programs of their own, so that a bad request cannot slow the good ones.
  Lane as_declared_;
  Lane undeclared_;
};

}  // namespace tenon
