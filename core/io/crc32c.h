#pragma once

#include <cstdint>
#include <string_view>

namespace tenon {

// The CRC-32C of `bytes`, continuing from that of the bytes `before` them.
uint32_t Crc32c(std::string_view bytes, uint32_t before = 0);
// The same without the CPU's own instruction.
uint32_t PortableCrc32c(std::string_view bytes, uint32_t before = 0);
// The CRC of two runs of bytes joined, from the CRC of each.
uint32_t JoinCrc32c(uint32_t first, uint32_t second, uint64_t second_bytes);

// Files store CRCs in this form, since the CRC of data that holds its own CRC is weak.
constexpr uint32_t MaskCrc32c(uint32_t crc) { return ((crc >> 15) | (crc << 17)) + 0xa282ead8; }

}  // namespace tenon
