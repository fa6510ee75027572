#pragma once

#include <cstdint>

#include "core/graph/attrs.h"

namespace tenon::eager {

inline uint64_t Mix(uint64_t hash, uint64_t value) {
  const uint64_t product = (hash ^ value) * 0x9e3779b97f4a7c15;
  return product ^ (product >> 32);
}

// Equal attributes have equal hashes. A tensor's elements do not count.
uint64_t HashOf(const Attrs& attrs);

}  // namespace tenon::eager
