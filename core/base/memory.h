#pragma once

#include <cstddef>
#include <utility>

namespace tenon {

// Of the memory that Tenon allocates. Feeds and views have only their element's alignment.
inline constexpr size_t kAlignment = 64;

constexpr size_t AlignUp(size_t bytes, size_t alignment = kAlignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

// Aligned, uninitialised bytes that live long: weights, packed weights, arenas. A large block is
// mapped on its own, so that it gets huge pages and goes back to the system when freed.
class Memory {
 public:
  Memory() = default;
  // Throws RESOURCE_EXHAUSTED.
  explicit Memory(size_t bytes);
  Memory(Memory&& other) noexcept { *this = std::move(other); }
  Memory& operator=(Memory&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Memory();

  template <typename T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }
  size_t size() const { return size_; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace tenon
