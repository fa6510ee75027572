// A model can make a kernel's plain vectors and strings as large as it likes. So the linker sends
// the library's own calls of operator new here, where large ones meet the limits on memory. The
// host's calls, and its choice of allocator, are untouched.

#include <cstddef>
#include <exception>

#include "core/base/memory_budget.h"

namespace tenon {

void* RealNew(size_t bytes) __asm__("__real__Znwm");
void* RealNewArray(size_t bytes) __asm__("__real__Znam");
void* CheckedNew(size_t bytes) __asm__("__wrap__Znwm");
void* CheckedNewArray(size_t bytes) __asm__("__wrap__Znam");

namespace {

// Bookkeeping, some of which cannot throw, stays below this.
constexpr size_t kMinCheckedBytes = size_t{16} << 20;

void RequireRoom(size_t bytes) {
  if (bytes >= kMinCheckedBytes && std::uncaught_exceptions() == 0) [[unlikely]] {
    MemoryCharge::RequireRoom(bytes);
  }
}

}  // namespace

void* CheckedNew(size_t bytes) {
  RequireRoom(bytes);
  return RealNew(bytes);
}

void* CheckedNewArray(size_t bytes) {
  RequireRoom(bytes);
  return RealNewArray(bytes);
}

}  // namespace tenon
