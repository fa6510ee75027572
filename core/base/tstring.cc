#include "core/base/tstring.h"

#include <cstdlib>
#include <new>
#include <utility>

#include "core/base/memory_budget.h"
#include "core/base/memory_use.h"

namespace tenon {

static_assert(sizeof(TString) == 24);

TString& TString::operator=(TString&& other) noexcept {
  if (this == &other) return *this;
  Clear();
  if (other.kind() == Kind::kOffset) {  // An offset means nothing in another cell.
    header_ = other.size() << 2 | static_cast<int>(Kind::kView);
    viewed_ = other.data();
    return *this;
  }
  header_ = std::exchange(other.header_, 0);
  capacity_ = std::exchange(other.capacity_, 0);
  large_ = std::exchange(other.large_, nullptr);
  return *this;
}

TString& TString::operator=(std::string_view text) {
  TString copy;  // `text` may point into this string.
  char* bytes = copy.Reset(text.size());
  if (!text.empty()) std::memcpy(bytes, text.data(), text.size());
  return *this = std::move(copy);
}

char* TString::Reset(size_t size) {
  Clear();
  if (size <= kSmallCapacity) {
    header_ = size << 2;
    return reinterpret_cast<char*>(this) + 1;
  }
  const size_t capacity = size | 15;
  MemoryCharge charge(capacity);
  large_ = size >> 61 == 0 ? static_cast<char*>(std::malloc(capacity + 1)) : nullptr;
  if (large_ == nullptr) throw std::bad_alloc();
  charge.Attach(large_);
  header_ = size << 2 | static_cast<int>(Kind::kLarge);
  capacity_ = capacity;
  large_[size] = '\0';
  return large_;
}

void TString::Clear() {
  if (kind() == Kind::kLarge) {
    MemoryCharge::Refund(large_, capacity_);
    FreeText(large_, capacity_);
  }
  header_ = 0;
  capacity_ = 0;
  large_ = nullptr;
}

}  // namespace tenon
