// Parallelism inside an op, on the one pool that the process shares.
#pragma once

#include <cstdint>

#include "core/base/function_ref.h"

namespace tenon {

// The cores that this process may use, by its affinity mask and cgroup quota.
int UsableCores();

// Marks the current thread as running a call that may use up to `max_threads` threads, itself
// included (0 means every core). Denormals are flushed meanwhile, as in TensorFlow's kernels.
class CallScope {
 public:
  explicit CallScope(int max_threads);
  ~CallScope();
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;

 private:
  int outer_limit_;
  uint64_t outer_float_mode_;
};

// The most threads that a parallel loop started here can use: 1 outside a CallScope and inside
// another parallel loop. It does not vary with load.
int ThreadLimit();

// Runs `task(index, worker)` for each index in [0, count), and rethrows the first error. `worker`
// is below ThreadLimit() and is never shared by two running tasks, so it can select scratch memory.
// Each worker starts on its own contiguous share of the indices, so that consecutive loops over
// the same data find it in the same core's cache, and then helps the others.
void ParallelTasks(int64_t count, FunctionRef<void(int64_t index, int worker)> task);

// Runs `body` over ranges that together cover [0, count). `nanos_per_item` is a rough cost; small
// jobs run as one range on the calling thread. Results must not depend on where the ranges split.
void ParallelFor(int64_t count, double nanos_per_item,
                 FunctionRef<void(int64_t begin, int64_t end)> body);

}  // namespace tenon
