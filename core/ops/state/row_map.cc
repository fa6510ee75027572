#include "core/ops/state/row_map.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

namespace tenon {
namespace {

// SplitMix64's finalizer.
uint64_t Mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

Tensor Grown(const Tensor& rows, int64_t used, int64_t capacity) {
  Tensor grown(rows.dtype(), {capacity, rows.dim(1)});
  CopyElements(rows.dtype(), grown.data(), rows.data(), used * rows.dim(1));
  return grown;
}

}  // namespace

RowMap::RowMap(DType key_dtype, int64_t key_width, DType value_dtype, int64_t value_width)
    : key_width_(key_width),
      value_width_(value_width),
      hash_is_key_(key_width == 1 && key_dtype != DType::kString),
      keys_(key_dtype, {0, key_width}),
      values_(value_dtype, {0, value_width}),
      buckets_(1) {}

void RowMap::Clear() { *this = RowMap(keys_.dtype(), key_width_, values_.dtype(), value_width_); }

inline uint64_t RowMap::Hash(const std::byte* key) const {
  uint64_t hash = 0;
  for (int64_t i = 0; i < key_width_; ++i) {
    if (keys_.dtype() == DType::kString) {
      hash = hash * 31 + std::hash<std::string_view>()(reinterpret_cast<const TString*>(key)[i]);
    } else if (keys_.dtype() == DType::kInt64) {
      hash = Mix(hash + reinterpret_cast<const int64_t*>(key)[i]);
    } else {
      hash = Mix(hash + reinterpret_cast<const int32_t*>(key)[i]);
    }
  }
  return hash;
}

bool RowMap::SameKey(const std::byte* a, const std::byte* b) const {
  if (keys_.dtype() != DType::kString) return std::memcmp(a, b, key_bytes()) == 0;
  const auto* strings = reinterpret_cast<const TString*>(a);
  return std::equal(strings, strings + key_width_, reinterpret_cast<const TString*>(b));
}

inline size_t RowMap::Probe(const std::byte* key, uint64_t hash) const {
  for (size_t at = Home(hash);; at = Home(at + 1)) {
    const Bucket& bucket = buckets_[at];
    if (bucket.entry == kAbsent) return at;
    if (bucket.hash == hash && (hash_is_key_ || SameKey(key, this->key(bucket.entry)))) return at;
  }
}

// Each pass starts the memory loads of the next, so that a batch's cache misses overlap.
void RowMap::Find(const std::byte* keys, std::span<int64_t> entries) const {
  const size_t stride = key_bytes();
  for (size_t i = 0; i < entries.size(); ++i) {
    const uint64_t hash = Hash(keys + i * stride);
    __builtin_prefetch(&buckets_[Home(hash)]);
    entries[i] = static_cast<int64_t>(hash);
  }
  if (!hash_is_key_) {
    for (const uint64_t hash : entries) {
      __builtin_prefetch(key(std::max<int64_t>(buckets_[Home(hash)].entry, 0)));
    }
  }
  for (size_t i = 0; i < entries.size(); ++i) {
    entries[i] = buckets_[Probe(keys + i * stride, entries[i])].entry;
    __builtin_prefetch(value(std::max<int64_t>(entries[i], 0)));
  }
}

void RowMap::Reserve(int64_t count) {
  if (count <= keys_.shape()[0]) return;
  const int64_t capacity = std::max(count, 2 * keys_.shape()[0]);
  // All is allocated before anything changes, so that a failure leaves the map whole.
  Tensor keys = Grown(keys_, size_, capacity);
  Tensor values = Grown(values_, size_, capacity);
  std::vector<Bucket> old(std::bit_ceil<uint64_t>(2 * capacity));
  keys_ = std::move(keys);
  values_ = std::move(values);
  buckets_.swap(old);
  for (const Bucket& bucket : old) {
    if (bucket.entry == kAbsent) continue;
    size_t at = Home(bucket.hash);
    while (buckets_[at].entry != kAbsent) at = Home(at + 1);
    buckets_[at] = bucket;
  }
}

void RowMap::Store(int64_t entry, const std::byte* key, const std::byte* value) {
  CopyElements(keys_.dtype(), keys_.data() + entry * key_bytes(), key, key_width_);
  CopyElements(values_.dtype(), values_.data() + entry * value_bytes(), value, value_width_);
}

void RowMap::Set(const std::byte* key, const std::byte* value) {
  const uint64_t hash = Hash(key);
  if (const int64_t entry = buckets_[Probe(key, hash)].entry; entry != kAbsent) {
    Store(entry, key, value);
    return;
  }
  Reserve(size_ + 1);
  Store(size_, key, value);
  buckets_[Probe(key, hash)] = {hash, size_++};
}

void RowMap::Erase(const std::byte* key) {
  size_t hole = Probe(key, Hash(key));
  const int64_t entry = buckets_[hole].entry;
  if (entry == kAbsent) return;
  // Buckets that probed past the hole move back into it, so there are no tombstones.
  for (size_t at = Home(hole + 1); buckets_[at].entry != kAbsent; at = Home(at + 1)) {
    if (Home(at - buckets_[at].hash) < Home(at - hole)) continue;
    buckets_[hole] = buckets_[at];
    hole = at;
  }
  buckets_[hole] = {};
  const int64_t last = --size_;
  if (entry != last) {
    buckets_[Probe(this->key(last), Hash(this->key(last)))].entry = entry;
    Store(entry, this->key(last), value(last));
  }
  ClearElements(values_.dtype(), values_.data() + last * value_bytes(), value_width_);
}

}  // namespace tenon
