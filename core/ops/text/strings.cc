#include "core/ops/text/strings.h"

namespace tenon {

std::string_view StripLeadingSpace(std::string_view text) {
  while (!text.empty() && IsSpace(text.front())) text.remove_prefix(1);
  return text;
}

std::string_view StripSpace(std::string_view text) {
  while (!text.empty() && IsSpace(text.back())) text.remove_suffix(1);
  return StripLeadingSpace(text);
}

std::string Escape(std::string_view text, bool keep_utf8) {
  constexpr std::string_view kSpecial = "\n\r\t\"'\\";
  constexpr std::string_view kLetters = "nrt\"'\\";
  std::string out;
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    if (const size_t special = kSpecial.find(c); special != std::string_view::npos) {
      out += {'\\', kLetters[special]};
    } else if ((byte >= ' ' && byte < 127) || (keep_utf8 && byte > 127)) {
      out += c;
    } else {
      out += '\\';
      for (const int shift : {6, 3, 0}) out += static_cast<char>('0' + ((byte >> shift) & 7));
    }
  }
  return out;
}

void AppendTo(std::string& out, const Quoted& quoted) {
  constexpr size_t kShownBytes = 80;
  out += StrCat('"', Escape(quoted.text.substr(0, kShownBytes), /*keep_utf8=*/false),
                quoted.text.size() > kShownBytes ? "\"..." : "\"");
}

void MapStrings(Step& s, double nanos_per_string,
                FunctionRef<void(std::string_view in, TString& out)> map) {
  const auto* in = s.in<TString>(0);
  auto* out = s.out<TString>(0);
  ParallelFor(s.input(0).size(), nanos_per_string, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) map(in[i], out[i]);
  });
}

}  // namespace tenon
