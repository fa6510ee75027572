#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "core/exec/program.h"
#include "core/passes/lower.h"

namespace tenon {

using Feeds = std::span<const Tensor* const>;

// A request's programs, with the assumptions under which they are right.
class Compiled {
 public:
  // Takes the graph's lock. `patience` is the number of calls for which the request's changing
  // variables must keep still before they are worth freezing after all.
  Compiled(const Graph& graph, const LowerRequest& request, Resources& resources, int patience);

  const Program& program() const { return programs_.front(); }
  const std::vector<HandleType>& feed_types() const { return feed_types_; }

  bool Accepts(Feeds feeds) const;
  // False once a frozen variable has changed, or the changing ones have settled. Call it once a
  // run.
  bool IsCurrent();
  // The variables that a successor should read at run time.
  std::vector<std::shared_ptr<Variable>> ChangingVariables() const;
  bool has_settled() const { return quiet_calls_.load(std::memory_order_relaxed) > patience_; }

  bool is_retired() const { return retired_.load(std::memory_order_relaxed); }
  void Retire() { retired_ = true; }

 private:
  std::deque<Program> programs_;
  std::vector<HandleType> feed_types_;
  std::vector<FrozenVariable> frozen_;
  std::vector<std::shared_ptr<Variable>> changing_;
  const int patience_;
  std::atomic<uint64_t> checked_epoch_;
  std::atomic<uint64_t> changing_versions_ = 0;
  std::atomic<int> quiet_calls_ = 0;
  std::atomic<bool> retired_ = false;
};

}  // namespace tenon
