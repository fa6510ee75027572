// Small pieces that the string ops share.
#pragma once

#include <cstring>
#include <span>
#include <string_view>

#include "core/ops/op.h"

namespace tenon {

// Copies `text` to `to`, and returns the end of the copy.
inline char* WriteText(char* to, std::string_view text) {
  if (text.size() == 1) {  // Separators and single characters are not worth a call.
    *to = text[0];
  } else if (!text.empty()) {
    std::memcpy(to, text.data(), text.size());
  }
  return to + text.size();
}

// Quicker than assignment, but `text` must not point into `cell`.
inline void SetText(TString& cell, std::string_view text) {
  WriteText(cell.Reset(text.size()), text);
}

// Sets `cell` to part(0) to part(count - 1), with `separator` between them.
template <typename Part>
void SetJoined(TString& cell, int64_t count, std::string_view separator, const Part& part) {
  size_t size = count > 0 ? (count - 1) * separator.size() : 0;
  for (int64_t i = 0; i < count; ++i) size += part(i).size();
  char* out = cell.Reset(size);
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) out = WriteText(out, separator);
    out = WriteText(out, part(i));
  }
}

// For ASCII, whatever the locale.
inline char ToLower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 'a' - 'A') : c; }
inline char ToUpper(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c + 'A' - 'a') : c; }
inline bool IsSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

std::string_view StripLeadingSpace(std::string_view text);
std::string_view StripSpace(std::string_view text);

// With C escapes in place of quotes, control characters and, unless `keep_utf8`, bytes above 127.
std::string Escape(std::string_view text, bool keep_utf8);

// An argument of Require that shows the start of a user's string, escaped and in quotes.
struct Quoted {
  std::string_view text;
};
void AppendTo(std::string& out, const Quoted& quoted);

// Sets each string of output 0 from the matching string of input 0, on several threads.
void MapStrings(Step& s, double nanos_per_string,
                FunctionRef<void(std::string_view in, TString& out)> map);

}  // namespace tenon
