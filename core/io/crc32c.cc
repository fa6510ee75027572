#include "core/io/crc32c.h"

#include <array>
#include <cstddef>
#include <cstring>

#if defined(__x86_64__)
#include <nmmintrin.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace tenon {
namespace {

// Polynomials are reflected: the top bit is the constant term.
constexpr uint32_t kPolynomial = 0x82f63b78;
constexpr uint32_t kOne = 0x80000000;

constexpr uint32_t TimesX(uint32_t a) { return (a >> 1) ^ ((a & 1) * kPolynomial); }

constexpr uint32_t Multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1, b = TimesX(b)) product ^= (a >> 31) * b;
  return product;
}

// What appending `bytes` bytes multiplies a CRC by: x to the power of their bits.
constexpr uint32_t ShiftBy(uint64_t bytes) {
  uint32_t power = kOne;
  for (uint32_t square = kOne >> 8; bytes != 0; bytes >>= 1, square = Multiply(square, square)) {
    if ((bytes & 1) != 0) power = Multiply(power, square);
  }
  return power;
}

constexpr std::array<uint32_t, 256> kByteTable = [] {
  std::array<uint32_t, 256> table = {};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = Multiply(ShiftBy(1), byte);
  }
  return table;
}();

#if defined(__x86_64__)
#define TENON_CRC_TARGET [[gnu::target("sse4.2")]]
bool HasCrcInstruction() { return __builtin_cpu_supports("sse4.2"); }
TENON_CRC_TARGET uint64_t AddWord(uint64_t state, uint64_t word) {
  return _mm_crc32_u64(state, word);
}
#elif defined(__aarch64__)
#define TENON_CRC_TARGET [[gnu::target("+crc")]]
bool HasCrcInstruction() { return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0; }
TENON_CRC_TARGET uint64_t AddWord(uint64_t state, uint64_t word) {
  asm("crc32cx %w0, %w0, %x1" : "+r"(state) : "r"(word));
  return state;
}
#endif

#ifdef TENON_CRC_TARGET
uint64_t WordAt(const char* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

TENON_CRC_TARGET uint32_t HardwareCrc32c(std::string_view bytes, uint32_t before) {
  // The instruction takes three cycles but can start every cycle, so three lanes run at once.
  constexpr size_t kLane = 8192;
  constexpr uint32_t kLaneShift = ShiftBy(kLane);
  uint64_t state = ~before;
  for (; bytes.size() >= 3 * kLane; bytes.remove_prefix(3 * kLane)) {
    uint64_t second = 0;
    uint64_t third = 0;
    for (const char* at = bytes.data(); at != bytes.data() + kLane; at += 8) {
      state = AddWord(state, WordAt(at));
      second = AddWord(second, WordAt(at + kLane));
      third = AddWord(third, WordAt(at + 2 * kLane));
    }
    state = Multiply(kLaneShift, Multiply(kLaneShift, state) ^ second) ^ third;
  }
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) state = AddWord(state, WordAt(bytes.data()));
  return PortableCrc32c(bytes, ~static_cast<uint32_t>(state));
}
#endif

}  // namespace

uint32_t PortableCrc32c(std::string_view bytes, uint32_t before) {
  uint32_t state = ~before;
  for (const char byte : bytes) state = kByteTable[(state ^ byte) & 0xff] ^ (state >> 8);
  return ~state;
}

uint32_t Crc32c(std::string_view bytes, uint32_t before) {
#ifdef TENON_CRC_TARGET
  if (HasCrcInstruction()) return HardwareCrc32c(bytes, before);
#endif
  return PortableCrc32c(bytes, before);
}

uint32_t JoinCrc32c(uint32_t first, uint32_t second, uint64_t second_bytes) {
  return first == 0 ? second : Multiply(ShiftBy(second_bytes), first) ^ second;
}

}  // namespace tenon
