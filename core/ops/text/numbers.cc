#include "core/ops/text/numbers.h"

#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <limits>

#include "core/ops/text/strings.h"

namespace tenon {
namespace {

locale_t CLocale() {
  static const locale_t kLocale = newlocale(LC_ALL_MASK, "C", nullptr);
  return kLocale;
}

template <typename T>
bool ParseWhole(std::string_view text, T& value) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end;
}

template <std::integral T>
bool Parse(std::string_view text, T& value) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return ParseWhole(text, value);
}

template <std::floating_point T>
bool Parse(std::string_view text, T& value) {
  if (ParseWhole(text, value)) return true;
  // The slower strtod also takes a plus sign, hexadecimal, and values that round to 0 or infinity.
  const std::string terminated(text);
  char* stop = nullptr;
  if constexpr (std::is_same_v<T, float>) {
    value = strtof_l(terminated.c_str(), &stop, CLocale());
  } else {
    value = strtod_l(terminated.c_str(), &stop, CLocale());
  }
  return !text.empty() && stop == terminated.c_str() + text.size();
}

template <typename T>
void AppendEnoughDigits(std::string& out, T value) {
  if (std::isnan(value)) {
    out += std::signbit(value) ? "-nan" : "nan";
    return;
  }
  std::string text;
  AppendFormatted(text, "%.*g", std::numeric_limits<T>::digits10, value);
  if (T parsed = 0; Parse(text, parsed) && parsed == value) {
    out += text;
  } else {
    AppendFormatted(out, "%.*g", std::numeric_limits<T>::max_digits10, value);
  }
}

}  // namespace

void AppendFormatted(std::string& out, const char* format, ...) {
  const size_t start = out.size();
  // The second try knows how much room it needs.
  for (size_t room = 32;;) {
    out.resize(start + room);
    va_list arguments;
    va_start(arguments, format);
    const locale_t host_locale = uselocale(CLocale());
    const int size = std::vsnprintf(out.data() + start, room + 1, format, arguments);
    uselocale(host_locale);
    va_end(arguments);
    Require(size >= 0, "a number formatted as ", format, " is too long");
    out.resize(start + size);
    if (size <= room) return;
    room = size;
  }
}

void AppendRoundTrip(std::string& out, float value) { AppendEnoughDigits(out, value); }
void AppendRoundTrip(std::string& out, double value) { AppendEnoughDigits(out, value); }

bool ParseNumber(std::string_view text, DType dtype, void* array, int64_t index) {
  constexpr TypeSet kTypes = kFloats | kWideInts;
  return Dispatch<kTypes>(
      dtype, [&]<typename T>() { return Parse(StripSpace(text), static_cast<T*>(array)[index]); });
}

}  // namespace tenon
