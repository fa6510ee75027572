// Walking a serialised message without parsing all of it.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/base/function_ref.h"
#include "core/io/byte_coding.h"

namespace tenon {

struct WireField {
  uint64_t number;
  uint64_t varint;           // If it is one.
  std::string_view payload;  // If it is a message or a string.
  std::string_view whole;    // With its tag.
};

// Visits one level. Throws DATA_LOSS.
inline void ForEachField(std::string_view message, FunctionRef<void(const WireField&)> visit) {
  enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
  for (ByteReader in(message); !in.rest().empty();) {
    const std::string_view start = in.rest();
    const uint64_t tag = in.Varint();
    uint64_t varint = 0;
    std::string_view payload;
    if (const uint64_t type = tag & 7; type == kVarint) {
      varint = in.Varint();
    } else if (type == kDelimited) {
      payload = in.Take(in.Varint());
    } else if (type == kFixed64 || type == kFixed32) {
      in.Take(type == kFixed64 ? 8 : 4);
    } else {
      Fail(Code::kDataLoss, "a field has the unknown wire type ", type);
    }
    visit({tag >> 3, varint, payload, start.substr(0, start.size() - in.rest().size())});
  }
}

}  // namespace tenon
