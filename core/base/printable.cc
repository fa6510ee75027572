#include "core/base/printable.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace tenon {
namespace {

bool IsPrintable(uint32_t code) {
  const auto in = [&](uint32_t first, uint32_t last) { return code >= first && code <= last; };
  const bool is_control = code < 0x20 || in(0x7f, 0x9f);
  const bool changes_layout =
      code == 0x61c || in(0x200e, 0x200f) || in(0x2028, 0x202e) || in(0x2066, 0x2069);
  return !is_control && !changes_layout && !in(0xd800, 0xdfff) && code <= 0x10ffff;
}

// The bytes in the first character, or 0 if it must be escaped.
size_t PrintableLength(std::string_view text) {
  constexpr std::array<uint32_t, 5> kLeastCode = {0, 0, 0x80, 0x800, 0x10000};  // By length.
  const auto first = static_cast<uint8_t>(text[0]);
  const auto ones = static_cast<size_t>(std::countl_one(first));
  const size_t length = std::max<size_t>(ones, 1);
  if (ones == 1 || ones > 4 || length > text.size()) return 0;
  uint32_t code = first & (0x7fU >> ones);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  return code >= kLeastCode[length] && IsPrintable(code) ? length : 0;
}

}  // namespace

std::string Printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string out;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length > 0) {
      out += text.substr(0, length);
    } else {
      const auto byte = static_cast<uint8_t>(text[0]);
      out += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

}  // namespace tenon
