// Between numbers and text, whatever locale the host program has set.
#pragma once

#include <string>
#include <string_view>

#include "core/base/dtype.h"

namespace tenon {

// Appends what printf would write in the C locale.
[[gnu::format(printf, 2, 3)]] void AppendFormatted(std::string& out, const char* format, ...);

// Appends 6 significant digits, or 9 if those would not read back as `value`; 15 or 17 for double.
void AppendRoundTrip(std::string& out, float value);
void AppendRoundTrip(std::string& out, double value);

// Reads `text`, which may have space around it, into element `index` of an array of float32,
// float64 or 32- or 64-bit integers. False if it is not such a number.
bool ParseNumber(std::string_view text, DType dtype, void* array, int64_t index);

}  // namespace tenon
