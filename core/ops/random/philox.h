// Philox 4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"), with the seeding
// and the conversions that make its streams TensorFlow's.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace tenon {

struct Philox {
  using Block = std::array<uint32_t, 4>;

  // The stream of a stateless op's seed pair.
  static Philox Scrambled(uint64_t seed0, uint64_t seed1) {
    const Block mix = Philox{0x02461e293ec8f720, seed0, seed1}.Current();
    return {Join(mix[0], mix[1]), 0, Join(mix[2], mix[3])};
  }

  static uint64_t Join(uint32_t low, uint32_t high) { return low | uint64_t{high} << 32; }

  Philox Skipped(uint64_t blocks) const {
    const uint64_t low = counter_low + blocks;
    return {key, low, counter_high + (low < blocks ? 1 : 0)};
  }

  Block Current() const {
    const auto low = [](uint64_t bits) { return static_cast<uint32_t>(bits); };
    const auto high = [](uint64_t bits) { return static_cast<uint32_t>(bits >> 32); };
    Block block{low(counter_low), high(counter_low), low(counter_high), high(counter_high)};
#pragma GCC unroll 10
    for (uint32_t round = 0; round < 10; ++round) {
      const uint64_t a = uint64_t{0xd2511f53} * block[0];
      const uint64_t b = uint64_t{0xcd9e8d57} * block[2];
      block = {high(b) ^ block[1] ^ (low(key) + round * 0x9e3779b9), low(b),
               high(a) ^ block[3] ^ (high(key) + round * 0xbb67ae85), low(a)};
    }
    return block;
  }

  uint64_t key;
  uint64_t counter_low;
  uint64_t counter_high;
};

// A stream's 32-bit words, one at a time.
class RandomWords {
 public:
  explicit RandomWords(const Philox& stream, uint64_t first = 0) : stream_(stream), next_(first) {
    if (first % 4 != 0) block_ = stream_.Skipped(first / 4).Current();
  }

  uint32_t Next() {
    if (next_ % 4 == 0) block_ = stream_.Skipped(next_ / 4).Current();
    return block_[next_++ % 4];
  }

 private:
  Philox stream_;
  uint64_t next_;
  Philox::Block block_{};
};

// Numbers in [0, 1), whose mantissas are the low bits of the words.
inline float UnitFloat(uint32_t word) {
  return std::bit_cast<float>(0x3f800000 | (word & 0x7fffff)) - 1;
}

inline double UnitDouble(uint32_t high, uint32_t low) {
  return std::bit_cast<double>(Philox::Join(low, 0x3ff00000 | (high & 0xfffff))) - 1;
}

}  // namespace tenon
