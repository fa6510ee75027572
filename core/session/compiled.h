#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "core/exec/frame.h"
#include "core/passes/lower.h"

namespace tenon {

class SessionTensors;

using Feeds = std::span<const Tensor* const>;

// A request's programs, with the assumptions under which they are right.
class Compiled {
 public:
  // Takes the graph's lock. `patience` is the number of calls for which the request's changing
  // variables must keep still before they are worth freezing after all.
  Compiled(const Graph& graph, const LowerRequest& request, Resources& resources, int patience,
           bool keeps_results_on_device = false);

  const Program& program() const { return programs_.front(); }
  const std::vector<HandleType>& feed_types() const { return feed_types_; }
  const std::vector<Tensor>& feed_values() const { return feed_values_; }
  // Before any frame is made.
  void KeepAllValues() { programs_.front().KeepAllValues(); }

  // A fetch of a session's tensor handle has a further result, after those that were asked for:
  // the tensor to keep. This is its index, or -1.
  int KeptResult(int fetch) const { return kept_results_.empty() ? -1 : kept_results_[fetch]; }
  void KeepIfHandle(int fetch, const Tensor& result, Frame& frame) const;

  bool Accepts(Feeds feeds) const;
  // False once the graph was edited, a frozen variable has changed, or the changing ones have
  // settled. Call it once a run.
  bool IsCurrent();
  // The variables that a successor should read at run time.
  std::vector<std::shared_ptr<Variable>> ChangingVariables() const;
  bool has_settled() const { return quiet_calls_.load(std::memory_order_relaxed) > patience_; }

  bool is_retired() const { return retired_.load(std::memory_order_relaxed); }
  void Retire() { retired_ = true; }

 private:
  // The request's fetches, and then the inputs of the handle ops among them.
  std::vector<Output> AddKeptResults(const LowerRequest& request, Resources& resources);
  void PlaceOnDevices(Module& module, const LowerRequest& request, bool keeps_results) const;

  const Graph& graph_;
  uint64_t graph_version_ = 0;
  std::deque<Program> programs_;
  std::vector<HandleType> feed_types_;
  std::vector<Tensor> feed_values_;
  std::vector<int> kept_results_;
  SessionTensors* session_tensors_ = nullptr;
  std::vector<FrozenVariable> frozen_;
  std::vector<std::shared_ptr<Variable>> changing_;
  const int patience_;
  std::atomic<uint64_t> checked_epoch_;
  std::atomic<uint64_t> changing_versions_ = 0;
  std::atomic<int> quiet_calls_ = 0;
  std::atomic<bool> retired_ = false;
};

}  // namespace tenon
