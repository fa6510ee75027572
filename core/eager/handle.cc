#include "core/eager/handle.h"

#include <atomic>

namespace tenon::eager {

uint64_t NewHandleId() {
  // Threads take ids in blocks, so that they do not contend for one counter on every op.
  constexpr uint64_t kBlockSize = 1 << 12;
  static std::atomic<uint64_t> next_block = kBlockSize;
  thread_local uint64_t next = 0;
  if (next % kBlockSize == 0) next = next_block.fetch_add(kBlockSize, std::memory_order_relaxed);
  return next++;
}

}  // namespace tenon::eager
