#include "core/exec/call.h"

#include "core/base/error.h"

namespace tenon {

void Call::CheckInterrupts() const {
  if (cancelled != nullptr && cancelled->load(std::memory_order_relaxed)) {
    Fail(Code::kCancelled, "the run was cancelled");
  }
  if (deadline != Clock::time_point::max() && Clock::now() > deadline) {
    Fail(Code::kDeadlineExceeded, "the run did not finish within its timeout");
  }
}

}  // namespace tenon
