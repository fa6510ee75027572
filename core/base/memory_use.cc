#include "core/base/memory_use.h"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <ctime>

namespace tenon {
namespace {

// Threads count apart, since every small op allocates. One part alone may be negative.
struct alignas(64) Part {
  std::atomic<int64_t> bytes = 0;
};

std::array<Part, 32> parts;
std::atomic<unsigned> next_part = 0;
thread_local Part* own_part = nullptr;

// Trimming walks the host's whole heap, which a program that makes a small session for each request
// should not pay for.
constexpr int64_t kMinReturnedBytes = 2 << 20;
// Nodes and strings are not counted, but freeing megabytes of them takes at least this long.
constexpr int64_t kMinFreeingNanos = 2'000'000;
// The most that was seen in use since memory was last returned. A model goes in several steps.
std::atomic<int64_t> high_mark = 0;

int64_t ThreadNanos() {
  timespec used = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return used.tv_sec * 1'000'000'000 + used.tv_nsec;
}

}  // namespace

void CountBytes(int64_t change) {
  Part*& part = own_part;
  if (part == nullptr) part = &parts[next_part++ % parts.size()];
  part->bytes.fetch_add(change, std::memory_order_relaxed);
}

int64_t BytesInUse() {
  int64_t total = 0;
  for (const Part& part : parts) total += part.bytes.load(std::memory_order_relaxed);
  return std::max<int64_t>(total, 0);
}

MemoryReturn::MemoryReturn() : start_nanos_(ThreadNanos()) {
  high_mark = std::max(high_mark.load(), BytesInUse());
}

MemoryReturn::~MemoryReturn() {
  const int64_t in_use = BytesInUse();
  if (high_mark - in_use < kMinReturnedBytes && ThreadNanos() - start_nanos_ < kMinFreeingNanos) {
    return;
  }
  high_mark = in_use;
  FreeSpareBlocks();
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}

}  // namespace tenon
