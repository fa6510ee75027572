#include "core/base/memory_use.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <utility>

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

// malloc_trim empties the gaps between blocks, but not the free top of another thread's heap, into
// which many megabytes of strings could merge. So about one string in each stretch of addresses is
// held back until after the trim. They form a list through their own bytes.
constexpr uintptr_t kStretchBytes = 1 << 20;
constexpr size_t kMaxHeldBytes = 16 << 10;
// With this, a string also covers malloc's header and padding before the next one.
constexpr size_t kGapBytes = 32;
thread_local int open_returns = 0;
thread_local void* held_texts = nullptr;

void FreeHeldTexts() {
  while (held_texts != nullptr) {
    std::free(std::exchange(held_texts, *static_cast<void**>(held_texts)));
  }
}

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

void DiscardPages(void* block, size_t bytes) {
  const size_t page = getpagesize();
  if (std::align(page, page, block, bytes)) madvise(block, bytes / page * page, MADV_DONTNEED);
}

void FreeText(void* block, size_t bytes) {
  const size_t offset = reinterpret_cast<uintptr_t>(block) % kStretchBytes;
  if (bytes > kMaxHeldBytes) {
    if (open_returns > 0) DiscardPages(block, bytes);
  } else if (offset + bytes + kGapBytes >= kStretchBytes && bytes >= sizeof(void*) &&
             open_returns > 0) {
    *static_cast<void**>(block) = std::exchange(held_texts, block);
    return;
  }
  std::free(block);
}

MemoryReturn::MemoryReturn() : start_nanos_(ThreadNanos()) {
  ++open_returns;
  high_mark = std::max(high_mark.load(), BytesInUse());
}

MemoryReturn::~MemoryReturn() {
  const int64_t in_use = BytesInUse();
  if (high_mark - in_use >= kMinReturnedBytes || ThreadNanos() - start_nanos_ >= kMinFreeingNanos) {
    high_mark = in_use;
    FreeSpareBlocks();
#if defined(__GLIBC__)
    malloc_trim(0);
#endif
  }
  if (--open_returns == 0) FreeHeldTexts();
}

}  // namespace tenon
