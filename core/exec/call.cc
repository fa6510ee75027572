#include "core/exec/call.h"

#include <ctime>

#include "core/base/error.h"
#include "core/base/fork.h"

namespace tenon {
namespace {

constexpr int64_t kPollIntervalMs = 50;

thread_local InterruptPoll thread_poll;

// It is read before every step, and is several times quicker than the steady clock.
int64_t CoarseMilliseconds() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

// The host's function may wait for a lock that a forking thread holds, such as Python's.
bool Ask(const InterruptPoll& poll) {
  const ForkWindow window;
  return poll.function(poll.argument);
}

}  // namespace

void SetThreadInterruptPoll(InterruptPoll poll) { thread_poll = poll; }

InterruptPoll ThreadInterruptPoll() { return thread_poll; }

void Call::CheckInterrupts() const {
  if (cancelled != nullptr && cancelled->load(std::memory_order_relaxed)) {
    Fail(Code::kCancelled, "the run was cancelled");
  }
  CheckDeadline();
  if (poll.function == nullptr) return;
  const int64_t now = CoarseMilliseconds();
  if (now < next_poll_ms_) return;
  if (next_poll_ms_ != 0 && Ask(poll)) {
    Fail(Code::kCancelled, "the run was interrupted");
  }
  next_poll_ms_ = now + kPollIntervalMs;
}

void Call::CheckDeadline() const {
  if (deadline != Clock::time_point::max() && Clock::now() > deadline) {
    Fail(Code::kDeadlineExceeded, "the run did not finish within its timeout");
  }
}

void Call::CheckAbandoned() const {
  LetForkPass();
  if (abandoned != nullptr && abandoned->load(std::memory_order_relaxed)) {
    Fail(Code::kCancelled, "the session was closed during the run");
  }
}

}  // namespace tenon
