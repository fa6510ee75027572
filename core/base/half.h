// The 16-bit floats, as storage only: arithmetic converts to float. Eigen has such types, but this
// header is included everywhere and Eigen's would double the build time.
#pragma once

#include <bit>
#include <cstdint>

namespace tenon {

struct Half {
  Half() = default;
  explicit Half(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7fffffff;
    uint32_t rounded = 0;
    if (magnitude >= 0x47800000) {
      rounded = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (magnitude < 0x38800000) {
      // Next to 0.5 a float's last place is worth 2^-24, as a subnormal half's is.
      rounded = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5f) - 0x3f000000;
    } else {
      rounded = (magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    }
    bits = static_cast<uint16_t>(((word >> 16) & 0x8000) | rounded);
  }

  operator float() const {
    const uint32_t magnitude = bits & 0x7fff;
    const uint32_t word = magnitude < 0x400
                              ? std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f)
                              : (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000 : 0x38000000);
    return std::bit_cast<float>(word | (uint32_t{bits} & 0x8000) << 16);
  }

  uint16_t bits;
};

struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const bool is_nan = (word & 0x7fffffff) > 0x7f800000;
    bits = (is_nan ? word | 0x400000 : word + 0x7fff + ((word >> 16) & 1)) >> 16;
  }

  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

}  // namespace tenon
