#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/tensor.h"

namespace tenon::embedding {

// Keys fall into this many groups, which checkpoints keep together and partitions share out.
inline constexpr int kGroups = 1000;
// A hash table's shards own ranges of this many buckets.
inline constexpr int kBuckets = 65536;

// A string key's number is its fingerprint. It picks the key's group and initial row, but keys
// are equal only if their texts are too.
struct Key {
  int64_t number;
  std::string_view text;

  friend bool operator==(const Key&, const Key&) = default;
  friend auto operator<=>(const Key&, const Key&) = default;
};

constexpr int64_t FloorMod(int64_t number, int64_t modulus) {
  const int64_t rest = number % modulus;
  return rest < 0 ? rest + modulus : rest;
}
constexpr int GroupOf(int64_t number) { return static_cast<int>(FloorMod(number, kGroups)); }
constexpr int BucketOf(int64_t number) { return static_cast<int>(FloorMod(number, kBuckets)); }

// A bijection whose every output bit depends on every input bit.
constexpr uint64_t Mix(uint64_t bits) {
  bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93;
  bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93;
  return bits ^ (bits >> 32);
}

// What StringToHashBucketFast gives for 2^63 - 1 buckets, so that graphs can route string keys.
int64_t NumberOfText(std::string_view text);

// A list of keys. It does not own the text of string keys.
class Keys {
 public:
  Keys() = default;
  // Takes int32, int64 or string elements.
  explicit Keys(const Tensor& tensor);

  int64_t size() const { return static_cast<int64_t>(numbers().size()); }
  std::span<const int64_t> numbers() const { return viewed_.empty() ? owned_ : viewed_; }
  Key operator[](int64_t i) const {
    return {numbers()[i], texts_.empty() ? std::string_view() : texts_[i]};
  }
  // Only for a list that began empty.
  void Append(const Key& key) {
    if (!key.text.empty() || !texts_.empty()) AppendText(key.text);
    owned_.push_back(key.number);
  }
  void Reserve(int64_t count) { owned_.reserve(count); }

 private:
  void AppendText(std::string_view text);

  std::span<const int64_t> viewed_;
  std::vector<int64_t> owned_;
  std::vector<std::string_view> texts_;  // Empty while every text is.
};

// A list that keeps its own copy of any text.
class KeptKeys {
 public:
  void Append(const Key& key) {
    keys_.Append(
        {key.number, key.text.empty() ? std::string_view() : texts_.emplace_back(key.text)});
  }
  const Keys& keys() const { return keys_; }

 private:
  std::deque<std::string> texts_;
  Keys keys_;
};

// The distinct keys of a list, in order of first occurrence.
struct UniqueKeys {
  explicit UniqueKeys(const Keys& all);

  Keys keys;
  std::vector<int32_t> position;  // Of each original key, in `keys`.
};

// Sets element `i` of a tensor of keys.
void StoreKey(const Key& key, Tensor& tensor, int64_t i);

}  // namespace tenon::embedding
