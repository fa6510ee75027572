#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/base/tensor.h"

namespace tenon {

// A hash map from rows of keys (int32, int64 or string) to rows of values of any dtype. Entries
// lie side by side, in order of insertion until one is erased. The owner does the locking.
class RowMap {
 public:
  static constexpr int64_t kAbsent = -1;

  RowMap(DType key_dtype, int64_t key_width, DType value_dtype, int64_t value_width);

  int64_t size() const { return size_; }
  size_t key_bytes() const { return key_width_ * SizeOf(keys_.dtype()); }
  size_t value_bytes() const { return value_width_ * SizeOf(values_.dtype()); }
  const std::byte* key(int64_t entry) const { return keys_.data() + entry * key_bytes(); }
  const std::byte* value(int64_t entry) const { return values_.data() + entry * value_bytes(); }
  bool SameKey(const std::byte* a, const std::byte* b) const;

  // Gives the entry, or kAbsent, for each of `entries.size()` consecutive keys.
  void Find(const std::byte* keys, std::span<int64_t> entries) const;
  // Makes room for `count` entries in all.
  void Reserve(int64_t count);
  // Adds an entry, or replaces its value.
  void Set(const std::byte* key, const std::byte* value);
  void Erase(const std::byte* key);
  void Clear();

 private:
  struct Bucket {
    uint64_t hash = 0;
    int64_t entry = kAbsent;
  };

  uint64_t Hash(const std::byte* key) const;
  size_t Home(uint64_t hash) const { return hash & (buckets_.size() - 1); }
  // The bucket that holds `key`, or the free one where it would go.
  size_t Probe(const std::byte* key, uint64_t hash) const;
  void Store(int64_t entry, const std::byte* key, const std::byte* value);

  int64_t key_width_;
  int64_t value_width_;
  bool hash_is_key_;  // A single integer's hash is a bijection, so keys need no comparing.
  int64_t size_ = 0;
  Tensor keys_;                  // [capacity, key_width_]
  Tensor values_;                // [capacity, value_width_]
  std::vector<Bucket> buckets_;  // Linear probing; a power of two, and at most half full.
};

}  // namespace tenon
