#include "core/embedding/counting_filter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

namespace tenon::embedding {
namespace {

constexpr auto kPrimes = [] {
  std::array<uint64_t, CountingFilter::kMaxHashes> primes{};
  size_t found = 0;
  for (uint64_t n = 2; found < primes.size(); ++n) {
    const auto divides = [n](uint64_t prime) { return n % prime == 0; };
    if (std::none_of(primes.begin(), primes.begin() + found, divides)) primes[found++] = n;
  }
  return primes;
}();

// fasthash64 of one word.
uint64_t FastHash(uint64_t word, uint64_t seed) {
  constexpr uint64_t kMultiplier = 0x880355f21e6d1965;
  const auto mix = [](uint64_t bits) {
    bits = (bits ^ (bits >> 23)) * 0x2127599bf4325c37;
    return bits ^ (bits >> 47);
  };
  return mix((seed ^ (sizeof word * kMultiplier) ^ mix(word)) * kMultiplier);
}

}  // namespace

int CountingFilter::HashCount(double probability) {
  Require(probability > 0 && probability < 1,
          "false_positive_probability must be between 0 and 1, but is ", probability);
  return static_cast<int>(std::min<double>(std::ceil(-std::log2(probability)), kMaxHashes));
}

int64_t CountingFilter::CounterCount(int64_t keys, double probability) {
  const double per_key = -std::log(probability) / (std::numbers::ln2 * std::numbers::ln2);
  const double count = std::ceil(static_cast<double>(keys) * per_key);
  Require(count < 1e15, "a Bloom filter for ", keys, " keys is too large");
  return static_cast<int64_t>(count);
}

DType CountingFilter::CounterType(int64_t threshold) {
  if (threshold <= UINT8_MAX) return DType::kUint8;
  if (threshold <= UINT16_MAX) return DType::kUint16;
  return threshold <= UINT32_MAX ? DType::kUint32 : DType::kUint64;
}

CountingFilter::CountingFilter(const Tensor& counters, int64_t first, int64_t count, int hashes,
                               int64_t threshold)
    : counters_(const_cast<std::byte*>(counters.data()) + first * SizeOf(counters.dtype())),
      width_(SizeOf(counters.dtype())),
      count_(count),
      hashes_(hashes),
      threshold_(threshold) {}

int64_t CountingFilter::Position(int64_t number, int hash) const {
  return static_cast<int64_t>(FastHash(number, kPrimes[hash]) % count_);
}

int64_t CountingFilter::Get(int64_t position) const {
  int64_t value = 0;
  std::memcpy(&value, counters_ + position * width_, width_);
  return value;
}

int64_t CountingFilter::Count(int64_t number) const {
  int64_t least = threshold_;
  for (int hash = 0; hash < hashes_; ++hash) least = std::min(least, Get(Position(number, hash)));
  return least;
}

int64_t CountingFilter::Add(int64_t number, int64_t occurrences) {
  // All are read first, so that a counter that two hashes share grows once.
  std::array<std::pair<int64_t, int64_t>, kMaxHashes> cells;
  int64_t least = threshold_;
  for (int hash = 0; hash < hashes_; ++hash) {
    const int64_t position = Position(number, hash);
    cells[hash] = {position, Get(position)};
    least = std::min(least, cells[hash].second);
  }
  for (const auto& [position, before] : std::span(cells).first(hashes_)) {
    const int64_t after = before + std::min(occurrences, threshold_ - before);
    std::memcpy(counters_ + position * width_, &after, width_);
  }
  return least + std::min(occurrences, INT64_MAX - least);
}

}  // namespace tenon::embedding
