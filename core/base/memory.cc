#include "core/base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

#include "core/base/error.h"

namespace tenon {
namespace {

#if defined(__SANITIZE_ADDRESS__)
constexpr size_t kMinMappedBytes = SIZE_MAX;  // The sanitizer watches only malloc.
#else
constexpr size_t kMinMappedBytes = size_t{128} << 10;
#endif
constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr size_t kMaxBytes = size_t{1} << 56;

size_t WholePages(size_t bytes) { return AlignUp(bytes, getpagesize()); }

void* Map(size_t bytes) {
  const size_t slack = bytes >= kHugePageBytes ? kHugePageBytes : 0;
  void* mapped =
      mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  if (slack == 0) return mapped;
  // Only aligned ranges get huge pages, so trim the mapping to start on such a boundary.
  const auto address = reinterpret_cast<uintptr_t>(mapped);
  const size_t before = AlignUp(address, kHugePageBytes) - address;
  std::byte* start = static_cast<std::byte*>(mapped) + before;
  if (before > 0) munmap(mapped, before);
  munmap(start + bytes, slack - before);
  madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

}  // namespace

Memory::Memory(size_t bytes) : size_(bytes) {
  if (bytes == 0) return;
  if (bytes < kMaxBytes) {
    data_ = bytes >= kMinMappedBytes ? Map(WholePages(bytes))
                                     : std::aligned_alloc(kAlignment, AlignUp(bytes));
  }
  if (data_ == nullptr) Fail(Code::kResourceExhausted, "cannot allocate ", bytes, " bytes");
}

Memory::~Memory() {
  if (size_ >= kMinMappedBytes) {
    munmap(data_, WholePages(size_));
  } else {
    std::free(data_);
  }
}

}  // namespace tenon
