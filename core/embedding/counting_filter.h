#pragma once

#include <cstdint>

#include "core/base/tensor.h"

namespace tenon::embedding {

// A counting Bloom filter over counters that the caller keeps: a view, cheap to make.
class CountingFilter {
 public:
  static constexpr int kMaxHashes = 64;

  // For a false positive probability in (0, 1).
  static int HashCount(double probability);
  static int64_t CounterCount(int64_t keys, double probability);
  // The narrowest unsigned type that holds `threshold`.
  static DType CounterType(int64_t threshold);

  // Uses `count` of the elements of `counters`, from `first` on. They stop at `threshold`.
  CountingFilter(const Tensor& counters, int64_t first, int64_t count, int hashes,
                 int64_t threshold);

  // Never below the true count, up to the threshold.
  int64_t Count(int64_t number) const;
  // Returns the key's count before, plus `occurrences`.
  int64_t Add(int64_t number, int64_t occurrences);

 private:
  int64_t Position(int64_t number, int hash) const;
  int64_t Get(int64_t position) const;

  std::byte* counters_;
  size_t width_;
  int64_t count_;
  int hashes_;
  int64_t threshold_;
};

}  // namespace tenon::embedding
