#pragma once

#include <algorithm>
#include <array>
#include <chrono>

#include "core/base/parallel.h"

namespace tenon {

// Decides whether a job of a few microseconds is worth sharing with other threads. That depends on
// whether they are awake and whether their cores share a cache with ours, which a virtual machine
// changes at will; so now and then this times both ways. The job's results must be the same in
// both.
class HandOff {
 public:
  template <typename Job>
  void Run(const Job& job) {
    const int turn = turn_;
    turn_ = (turn + 1) % kPeriod;
    if (turn >= kSharedTrials + kLoneTrials) return RunAs(is_worth_it_, job);
    if (turn == 0) best_.fill(Clock::duration::max());
    const bool shares = turn < kSharedTrials;
    const Clock::time_point start = Clock::now();
    RunAs(shares, job);
    Clock::duration& best = best_[shares ? 1 : 0];
    best = std::min(best, Clock::now() - start);
    // The margin pays for the next step's fetching results from another core.
    if (!shares) is_worth_it_ = best_[1] < best_[0] - best_[0] / 8;
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr int kSharedTrials = 40;  // Enough to outlast a worker's waking.
  static constexpr int kLoneTrials = 4;
  static constexpr int kPeriod = 2048;

  template <typename Job>
  static void RunAs(bool shares, const Job& job) {
    // Loops nested in a task stay on its thread.
    shares ? job() : ParallelTasks(1, [&](int64_t, int) { job(); });
  }

  int turn_ = 0;
  bool is_worth_it_ = false;
  std::array<Clock::duration, 2> best_ = {};  // Alone, and shared.
};

}  // namespace tenon
