#include "core/base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>

#include "core/base/error.h"
#include "core/base/memory_budget.h"
#include "core/base/memory_use.h"

namespace tenon {
namespace {

#if defined(__SANITIZE_ADDRESS__)
constexpr size_t kMinMappedBytes = SIZE_MAX;  // The sanitizer watches only malloc.
#else
constexpr size_t kMinMappedBytes = size_t{32} << 10;
#endif
constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr size_t kRegionBytes = size_t{32} << 20;
constexpr size_t kMaxBytes = size_t{1} << 56;

size_t WholePages(size_t bytes) { return AlignUp(bytes, getpagesize()); }

// Only aligned ranges get huge pages, so this maps more than it needs and trims both ends.
std::byte* MapAligned(size_t bytes, size_t alignment) {
  void* mapped =
      mmap(nullptr, bytes + alignment, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<uintptr_t>(mapped);
  const size_t before = AlignUp(address, alignment) - address;
  std::byte* start = static_cast<std::byte*>(mapped) + before;
  if (before > 0) munmap(mapped, before);
  munmap(start + bytes, alignment - before);
  madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

// Most weights are smaller than a huge page, and faulting in small pages was most of a model's load
// time. So blocks are cut side by side from a shared region; each is still unmapped on its own.
// There is no lock, which a fork could inherit.
void* Map(size_t bytes) {
  if (bytes > kRegionBytes / 4) return MapAligned(bytes, kHugePageBytes);
  static std::atomic<std::byte*> cursor = nullptr;
  for (std::byte* next = cursor.load();;) {
    const size_t left = -reinterpret_cast<uintptr_t>(next) % kRegionBytes;
    if (bytes <= left) {
      if (cursor.compare_exchange_weak(next, next + bytes)) return next;
      continue;
    }
    std::byte* region = MapAligned(kRegionBytes, kRegionBytes);
    if (region == nullptr) return nullptr;
    // A small model should not pay for a whole huge page.
    if (next == nullptr) madvise(region, kHugePageBytes, MADV_NOHUGEPAGE);
    if (cursor.compare_exchange_strong(next, region + bytes)) {
      if (left > 0) munmap(next, left);
      return region;
    }
    munmap(region, kRegionBytes);
  }
}

}  // namespace

Memory::Memory(size_t bytes) : size_(bytes) {
  if (bytes == 0) return;
  MemoryCharge charge(bytes);
  if (bytes < kMaxBytes) {
    data_ = bytes >= kMinMappedBytes ? Map(WholePages(bytes))
                                     : std::aligned_alloc(kAlignment, AlignUp(bytes));
  }
  if (data_ == nullptr) Fail(Code::kResourceExhausted, "cannot allocate ", bytes, " bytes");
  CountBytes(static_cast<int64_t>(bytes));
  charge.Attach(data_);
}

Memory::~Memory() {
  if (size_ == 0) return;
  CountBytes(-static_cast<int64_t>(size_));
  MemoryCharge::Refund(data_, size_);
  if (size_ >= kMinMappedBytes) {
    munmap(data_, WholePages(size_));
  } else {
    std::free(data_);
  }
}

}  // namespace tenon
