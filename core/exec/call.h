#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace tenon {

// One step of a profiled run. The steps inside a loop or branch follow it, at a greater depth.
struct ProfileEvent {
  std::string node;
  std::string op;
  std::string output;  // The first output's dtype and shape.
  int depth = 0;
  int64_t start_nanos = 0;  // On the steady clock.
  int64_t duration_nanos = 0;
};

// What one run carries through all the programs that it enters.
class Call {
 public:
  using Clock = std::chrono::steady_clock;

  // Throws CANCELLED or DEADLINE_EXCEEDED if the run should stop.
  void CheckInterrupts() const;
  bool is_interruptible() const {
    return cancelled != nullptr || deadline != Clock::time_point::max();
  }

  const std::atomic<bool>* cancelled = nullptr;
  Clock::time_point deadline = Clock::time_point::max();
  std::vector<ProfileEvent>* profile = nullptr;
};

}  // namespace tenon
