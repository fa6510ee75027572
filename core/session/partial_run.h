#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/session/frame_pool.h"
#include "core/session/session.h"

namespace tenon {

// One run whose feeds and fetches are spread over several calls. It is one frame of an unoptimised
// program, of which each call runs the steps that its fetches need and that have not run yet. Calls
// from several threads take turns.
class PartialRun {
 public:
  // `request` has all that the calls will ask for. Throws if it does not fit the graph.
  PartialRun(const Graph& graph, Resources& resources, const RunRequest& request,
             const device::Placement* placement);

  // Throws, and changes nothing, if the call does not fit the request or lacks a feed. The call
  // that leaves nothing to feed or fetch also runs the remaining targets.
  void Continue(const RunRequest& request, Feeds values, std::span<Tensor> results,
                const Call& call);
  // After that last call, or one in which a step failed.
  bool is_over() const { return is_over_; }

 private:
  void Compile();
  // Throws if a feed that is not among `fed` stands in the way.
  std::vector<bool> StepsFor(std::span<const int> fetches, std::span<Node* const> targets,
                             const std::vector<bool>& fed) const;
  std::vector<bool> NodesFor(std::span<const int> fetches, std::span<Node* const> targets,
                             const std::vector<bool>& fed) const;
  void RequireFed(int feed, const std::vector<bool>& fed) const;
  void RunSteps(const std::vector<bool>& wanted, const Call& call);

  const Graph& graph_;
  Resources& resources_;
  const device::Placement* const placement_;
  const std::vector<Output> feeds_;
  const std::vector<Output> fetches_;
  const std::vector<Node*> targets_;
  std::mutex mutex_;
  std::unique_ptr<CallFrame> held_;
  std::vector<bool> fed_;
  std::vector<Tensor> fed_strings_;
  std::vector<bool> fetched_;
  std::vector<bool> has_run_;  // Per step.
  std::atomic<bool> is_over_ = false;
};

}  // namespace tenon
