#include "core/ops/text/hashes.h"

#include <highwayhash/sip_hash.h>

#include <cstring>

namespace tenon {
namespace {

constexpr uint64_t kMurmurMultiplier = 0xc6a4a7935bd1e995;

uint64_t ShiftMix(uint64_t x) { return x ^ (x >> 47); }

uint64_t Absorb(uint64_t state, uint64_t word) {
  return (state ^ (ShiftMix(word * kMurmurMultiplier) * kMurmurMultiplier)) * kMurmurMultiplier;
}

uint64_t Finish(uint64_t state) { return ShiftMix(ShiftMix(state) * kMurmurMultiplier); }

}  // namespace

uint64_t CombineFingerprints(uint64_t first, uint64_t second) {
  return Finish(Absorb(first ^ kMurmurMultiplier, second));
}

uint64_t MurmurHash(std::string_view bytes) {
  constexpr uint64_t kSeed = 0xDECAFCAFFE;
  uint64_t state = kSeed ^ (bytes.size() * kMurmurMultiplier);
  for (uint64_t word = 0; bytes.size() >= sizeof(word); bytes.remove_prefix(sizeof(word))) {
    std::memcpy(&word, bytes.data(), sizeof(word));
    state = Absorb(state, word);
  }
  if (!bytes.empty()) {
    uint64_t tail = 0;
    std::memcpy(&tail, bytes.data(), bytes.size());
    state = (state ^ tail) * kMurmurMultiplier;
  }
  return Finish(state);
}

uint64_t KeyedHash(uint64_t key0, uint64_t key1, std::string_view bytes) {
  const highwayhash::SipHashState::Key key = {key0, key1};
  return highwayhash::SipHash(key, bytes.data(), bytes.size());
}

}  // namespace tenon
