// The hashes that models bake into their weights. Each must stay the same, bit for bit.
#pragma once

#include <farmhash.h>

#include <cstdint>
#include <string_view>

namespace tenon {

inline uint64_t Fingerprint(std::string_view bytes) {
  return util::Fingerprint64(bytes.data(), bytes.size());
}

// Mixes two fingerprints, in order, as feature crosses do.
uint64_t CombineFingerprints(uint64_t first, uint64_t second);

// MurmurHash64A, with TensorFlow's seed.
uint64_t MurmurHash(std::string_view bytes);

// SipHash-2-4.
uint64_t KeyedHash(uint64_t key0, uint64_t key1, std::string_view bytes);

}  // namespace tenon
