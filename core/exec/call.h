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

// Asked now and then, on the thread that runs a call, whether the call should stop.
struct InterruptPoll {
  bool (*function)(void* argument) = nullptr;
  void* argument = nullptr;
};

// The one that the calls of this thread use.
void SetThreadInterruptPoll(InterruptPoll poll);
InterruptPoll ThreadInterruptPoll();

// What one run carries through all the programs that it enters.
class Call {
 public:
  using Clock = std::chrono::steady_clock;

  // Throws CANCELLED or DEADLINE_EXCEEDED if the run should stop.
  void CheckInterrupts() const;
  bool is_interruptible() const {
    return cancelled != nullptr || deadline != Clock::time_point::max() || poll.function != nullptr;
  }
  void CheckDeadline() const;
  // For each turn of a loop, since only loops can keep a session from closing for ever.
  void CheckAbandoned() const;

  const std::atomic<bool>* cancelled = nullptr;
  Clock::time_point deadline = Clock::time_point::max();
  const std::atomic<bool>* abandoned = nullptr;
  InterruptPoll poll;
  std::vector<ProfileEvent>* profile = nullptr;

 private:
  mutable int64_t next_poll_ms_ = 0;
};

}  // namespace tenon
