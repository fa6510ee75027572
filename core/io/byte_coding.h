// Little-endian integers and base-128 varints, as tables, bundles and Protobuf store them.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "core/base/error.h"

namespace tenon {

template <typename T>
void AppendFixed(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

inline void AppendVarint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

// Consumes stored bytes from the front. Running out of them is DATA_LOSS.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view Take(uint64_t count) {
    if (count > rest_.size()) {
      Fail(Code::kDataLoss, "a record needs ", count, " bytes, but only ", rest_.size(), " remain");
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <typename T>
  T Fixed() {
    T value = 0;
    std::memcpy(&value, Take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = Fixed<uint8_t>();
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    Fail(Code::kDataLoss, "an integer is longer than 64 bits");
  }

 private:
  std::string_view rest_;
};

}  // namespace tenon
