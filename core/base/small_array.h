#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace tenon {

// A fixed number of value-initialised items, which need no allocation if they are few.
template <typename T, size_t kInlineSize = 16>
class SmallArray : public std::span<T> {
 public:
  explicit SmallArray(size_t size) {
    T* items = size <= kInlineSize ? reinterpret_cast<T*>(inline_) : Allocator().allocate(size);
    std::uninitialized_value_construct_n(items, size);
    std::span<T>::operator=(std::span<T>(items, size));
  }
  SmallArray(const SmallArray&) = delete;
  SmallArray& operator=(const SmallArray&) = delete;
  ~SmallArray() {
    std::destroy(this->begin(), this->end());
    if (this->size() > kInlineSize) Allocator().deallocate(this->data(), this->size());
  }

 private:
  using Allocator = std::allocator<T>;

  alignas(T) std::byte inline_[sizeof(T[kInlineSize])];
};

}  // namespace tenon
