#include "core/base/memory_use.h"

#include <algorithm>
#include <array>
#include <atomic>

namespace tenon {
namespace {

// Threads count apart, since every small op allocates. One part alone may be negative.
struct alignas(64) Part {
  std::atomic<int64_t> bytes = 0;
};

std::array<Part, 32> parts;
std::atomic<unsigned> next_part = 0;
thread_local Part* own_part = nullptr;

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

}  // namespace tenon
