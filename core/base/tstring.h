#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace tenon {

// An element of a string tensor, laid out as TF_TString. Clients fill and free these cells with
// inline code of their own, so long strings must come from malloc. All zeros is the empty string.
class TString {
 public:
  enum class Kind : uint8_t { kSmall = 0, kLarge = 1, kOffset = 2, kView = 3 };

  TString() = default;
  explicit TString(std::string_view text) { *this = text; }
  // A copy always owns its bytes, even if the original is a view.
  TString(const TString& other) : TString(other.view()) {}
  TString(TString&& other) noexcept { *this = static_cast<TString&&>(other); }
  TString& operator=(const TString& other) { return *this = other.view(); }
  TString& operator=(TString&& other) noexcept;
  TString& operator=(std::string_view text);
  ~TString() { Clear(); }

  Kind kind() const { return static_cast<Kind>(header_ & 3); }
  size_t size() const {
    if (kind() == Kind::kSmall) return (header_ & 0xff) >> 2;
    return (kind() == Kind::kOffset ? header_ & 0xffffffff : header_) >> 2;
  }
  bool empty() const { return size() == 0; }
  const char* data() const;
  std::string_view view() const { return {data(), size()}; }
  operator std::string_view() const { return view(); }

  // Makes this an owned string of `size` unspecified bytes, and returns them for writing.
  char* Reset(size_t size);
  // Frees the bytes and leaves the cell empty, so that freeing it again is harmless.
  void Clear();

  friend bool operator==(const TString& a, const TString& b) { return a.view() == b.view(); }
  friend auto operator<=>(const TString& a, const TString& b) { return a.view() <=> b.view(); }

 private:
  static constexpr size_t kSmallCapacity = 22;

  uint64_t header_ = 0;  // The size times 4, plus the kind. Small text starts at the second byte.
  union {
    size_t capacity_ = 0;
    const char* viewed_;
  };
  char* large_ = nullptr;
};

inline const char* TString::data() const {
  const auto* self = reinterpret_cast<const char*>(this);
  if (kind() == Kind::kSmall) return self + 1;
  if (kind() == Kind::kLarge) return large_;
  return kind() == Kind::kView ? viewed_ : self + (header_ >> 32);
}

}  // namespace tenon
