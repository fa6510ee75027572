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
  void CheckFeeds(Feeds feeds) const;
  std::unique_ptr<CallFrame> NewFrame(Feeds feeds);
  std::vector<HandleType> AssumeFeedTypes(Feeds feeds) const;
  void BlameFeeds(Feeds feeds, Error& error) const;

  const Graph& graph_;
  Resources& resources_;
  const std::vector<Output> feeds_;
  const std::vector<Output> fetches_;
  const std::vector<Node*> targets_;
  const bool optimize_;
  FramePool pool_;

  std::mutex compile_mutex_;
  std::shared_ptr<Compiled> compiled_;
  int patience_ = 2;
};

}  // namespace tenon
