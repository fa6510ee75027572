#pragma once

#include <cstdlib>
#include <new>
#include <vector>

#include "core/base/memory_budget.h"
#include "core/base/memory_use.h"

namespace tenon {

template <typename T>
struct ChargingAllocator {
  using value_type = T;

  ChargingAllocator() = default;
  template <typename Other>
  ChargingAllocator(const ChargingAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) {  // NOLINT(readability-identifier-naming)
    const size_t bytes = count * sizeof(T);
    MemoryCharge charge(bytes);
    void* block = std::malloc(bytes);
    if (block == nullptr) throw std::bad_alloc();
    CountBytes(static_cast<int64_t>(bytes));
    charge.Attach(block);
    return static_cast<T*>(block);
  }

  void deallocate(T* block, size_t count) noexcept {  // NOLINT(readability-identifier-naming)
    CountBytes(-static_cast<int64_t>(count * sizeof(T)));
    MemoryCharge::Refund(block, count * sizeof(T));
    std::free(block);
  }

  friend bool operator==(ChargingAllocator, ChargingAllocator) = default;
};

// For what outlasts a kernel and has a length that the model chooses. It counts as a tensor does.
template <typename T>
using ChargedVector = std::vector<T, ChargingAllocator<T>>;

}  // namespace tenon
