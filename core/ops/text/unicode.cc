#include "core/ops/text/unicode.h"

#include <iconv.h>
#include <utf8proc.h>

#include <cerrno>

#include "core/ops/text/strings.h"
#include "core/ops/text/unicode_tables.h"

namespace tenon {
namespace {

constexpr int32_t kReplacementCharacter = 0xfffd;
constexpr int32_t kByteOrderMark = 0xfeff;
constexpr int32_t kUnassignedScript = 103;
constexpr int32_t kNoCharacter = -2;  // The bytes only changed the converter's state.

// The Take functions remove one character from `text`, which is not empty.

uint8_t TakeByte(std::string_view& text) {
  const uint8_t byte = text[0];
  text.remove_prefix(1);
  return byte;
}

// A malformed sequence ends before the first byte that cannot continue it. utf8proc does not say
// where that is, and the number of replacement characters depends on it.
int32_t TakeUtf8(std::string_view& text) {
  const uint8_t lead = TakeByte(text);
  if (lead < 0x80) return lead;
  if (lead < 0xc2 || lead > 0xf4) return kMalformed;
  const int continuations = 1 + static_cast<int>(lead >= 0xe0) + static_cast<int>(lead >= 0xf0);
  int32_t code = lead & (0x3f >> continuations);
  // These bounds on the second byte rule out overlong forms, surrogates and codes that are too big.
  uint8_t low = lead == 0xf0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xf4 ? 0x8f : 0xbf;
  if (lead == 0xe0) low = 0xa0;
  if (lead == 0xed) high = 0x9f;
  for (int i = 0; i < continuations; ++i, low = 0x80, high = 0xbf) {
    const uint8_t next = text.empty() ? 0 : text[0];
    if (next < low || next > high) return kMalformed;
    code = code << 6 | (TakeByte(text) & 0x3f);
  }
  return code;
}

// Negative if the text ends first, or if the top bit of four bytes is set.
int32_t TakeUnit(std::string_view& text, size_t bytes, bool is_little_endian) {
  if (text.size() < bytes) {
    text.remove_prefix(text.size());
    return kMalformed;
  }
  uint32_t unit = 0;
  for (size_t i = 0; i < bytes; ++i) {
    unit |= uint32_t{TakeByte(text)} << (8 * (is_little_endian ? i : bytes - 1 - i));
  }
  return static_cast<int32_t>(unit);
}

int32_t TakeUtf16(std::string_view& text, bool is_little_endian) {
  const int32_t first = TakeUnit(text, 2, is_little_endian);
  if (!IsSurrogate(first)) return first;
  if (first >= 0xdc00) return kMalformed;
  std::string_view rest = text;
  const int32_t second = TakeUnit(rest, 2, is_little_endian);
  const bool is_pair = second >= 0xdc00 && second <= 0xdfff;
  if (is_pair || second == kMalformed) text = rest;
  return is_pair ? 0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00) : kMalformed;
}

// Room for just one character makes iconv stop after each.
int32_t TakeWithIconv(iconv_t converter, std::string_view& text) {
  int32_t code = kMalformed;
  char* in = const_cast<char*>(text.data());
  char* out = reinterpret_cast<char*>(&code);
  size_t out_left = sizeof(code);
  // A short window bounds the work that iconv does ahead of its output.
  size_t in_left = std::min<size_t>(text.size(), 16);
  const bool failed = iconv(converter, &in, &in_left, &out, &out_left) == static_cast<size_t>(-1);
  const bool is_cut_short = failed && errno == EINVAL;
  text.remove_prefix(in - text.data());
  if (out_left > 0 && failed && !text.empty()) text.remove_prefix(is_cut_short ? in_left : 1);
  return out_left > 0 && !failed ? kNoCharacter : code;
}

void AppendBigEndian(std::string& out, int32_t unit, int bytes) {
  while (bytes-- > 0) out += static_cast<char>(unit >> (8 * bytes));
}

bool IsCased(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL ||
         category == UTF8PROC_CATEGORY_LT || utf8proc_tolower(code) != code ||
         utf8proc_toupper(code) != code;
}

bool IsCaseIgnorable(int32_t code) {
  constexpr std::u16string_view kInsideWords =
      u"'.:\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027\ufe13\ufe52\ufe55\uff07\uff0e\uff1a";
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK ||
         std::ranges::find(kInsideWords, code) != kInsideWords.end();
}

int32_t TakeUtf8OrReplace(std::string_view& text) {
  const int32_t code = TakeUtf8(text);
  return code == kMalformed ? kReplacementCharacter : code;
}

// Whether the sigma between these two ends a word, and so has a lower case of its own.
bool EndsWord(std::string_view before, std::string_view after) {
  while (!after.empty()) {
    const int32_t code = TakeUtf8OrReplace(after);
    if (IsCaseIgnorable(code)) continue;
    if (IsCased(code)) return false;
    break;
  }
  while (!before.empty()) {
    size_t start = before.size() - 1;
    while (start > 0 && IsUtf8Continuation(before[start])) --start;
    std::string_view last = before.substr(start);
    before.remove_suffix(last.size());
    const int32_t code = TakeUtf8OrReplace(last);
    if (!IsCaseIgnorable(code)) return IsCased(code);
  }
  return false;
}

// utf8proc may know letters that are newer than TensorFlow's ICU, which leaves them alone.
int32_t SimpleCase(int32_t code, bool to_upper) {
  const int32_t mapped = to_upper ? utf8proc_toupper(code) : utf8proc_tolower(code);
  return mapped == code || ScriptOf(code) == kUnassignedScript ? code : mapped;
}

void AppendUpper(std::string& out, int32_t code) {
  const auto expansion = std::ranges::lower_bound(kCaseExpansions, code, {}, &CaseExpansion::code);
  if (expansion == kCaseExpansions.end() || expansion->code != code) {
    return AppendCodePoint(out, SimpleCase(code, /*to_upper=*/true), Utf::k8);
  }
  for (const char16_t letter : expansion->upper) {
    if (letter != 0) AppendCodePoint(out, letter, Utf::k8);
  }
}

}  // namespace

TextDecoder::TextDecoder(std::string_view encoding) {
  struct BuiltIn {
    std::string_view name;
    Scheme scheme;
    ByteOrder order = ByteOrder::kBig;
  };
  static constexpr BuiltIn kBuiltIns[] = {{"utf8", Scheme::kUtf8},
                                          {"utf16", Scheme::kUtf16, ByteOrder::kMarked},
                                          {"utf16be", Scheme::kUtf16},
                                          {"utf16le", Scheme::kUtf16, ByteOrder::kLittle},
                                          {"utf32", Scheme::kUtf32, ByteOrder::kMarked},
                                          {"utf32be", Scheme::kUtf32},
                                          {"utf32le", Scheme::kUtf32, ByteOrder::kLittle},
                                          {"latin1", Scheme::kLatin1},
                                          {"iso88591", Scheme::kLatin1},
                                          {"ascii", Scheme::kAscii},
                                          {"usascii", Scheme::kAscii}};
  // ICU ignores case and punctuation in names.
  std::string name;
  for (const char c : encoding) {
    if (c != '-' && c != '_' && c != ' ') name += ToLower(c);
  }
  if (const auto* found = std::ranges::find(kBuiltIns, name, &BuiltIn::name);
      found != std::end(kBuiltIns)) {
    scheme_ = found->scheme;
    order_ = found->order;
    return;
  }
  // To iconv an empty name is the locale's encoding, and a slash starts options.
  const bool is_name = !name.empty() && name.find('/') == std::string::npos;
  for (const std::string& spelling : {std::string(encoding), name}) {
    if (!is_name) break;
    iconv_t converter = iconv_open("UTF-32LE", spelling.c_str());
    if (reinterpret_cast<intptr_t>(converter) == -1) continue;
    converter_.reset(converter, iconv_close);
    return;
  }
  Fail(Code::kInvalidArgument, "the encoding ", Quoted{encoding}, " is not known");
}

int32_t TextDecoder::Take(std::string_view& text, bool is_little_endian) const {
  switch (scheme_) {
    case Scheme::kUtf8:
      return TakeUtf8(text);
    case Scheme::kUtf16:
      return TakeUtf16(text, is_little_endian);
    case Scheme::kUtf32: {
      const int32_t code = TakeUnit(text, 4, is_little_endian);
      return code < 0 || code > kMaxCodePoint || IsSurrogate(code) ? kMalformed : code;
    }
    case Scheme::kIconv:
      return TakeWithIconv(converter_.get(), text);
    default: {
      const uint8_t byte = TakeByte(text);
      return byte < 0x80 || scheme_ == Scheme::kLatin1 ? byte : kMalformed;
    }
  }
}

void TextDecoder::Decode(std::string_view text,
                         FunctionRef<void(int32_t code, size_t start)> visit) const {
  const size_t size = text.size();
  bool is_little_endian = order_ == ByteOrder::kLittle;
  for (const bool little : {false, true}) {
    std::string_view rest = text;
    if (order_ != ByteOrder::kMarked || rest.empty() || Take(rest, little) != kByteOrderMark) {
      continue;
    }
    is_little_endian = little;
    text = rest;
    break;
  }
  if (scheme_ == Scheme::kIconv) iconv(converter_.get(), nullptr, nullptr, nullptr, nullptr);
  // A byte order mark or a shift sequence counts as part of the next character.
  size_t start = 0;
  while (!text.empty()) {
    const int32_t code = Take(text, is_little_endian);
    if (code != kNoCharacter) visit(code, std::exchange(start, size - text.size()));
  }
  if (scheme_ != Scheme::kIconv) return;
  // Some converters hold a letter back until they know that no accent follows.
  int32_t held = 0;
  char* out = reinterpret_cast<char*>(&held);
  size_t out_left = sizeof(held);
  iconv(converter_.get(), nullptr, nullptr, &out, &out_left);
  if (out_left == 0) visit(held, std::min(start, size - 1));
}

void AppendCodePoint(std::string& out, int32_t code, Utf encoding) {
  if (encoding == Utf::k16) {
    if (code <= 0xffff) return AppendBigEndian(out, code, 2);
    AppendBigEndian(out, 0xd800 + ((code - 0x10000) >> 10), 2);
    return AppendBigEndian(out, 0xdc00 + (code & 0x3ff), 2);
  }
  if (encoding == Utf::k32 || code < 0x80) {
    return AppendBigEndian(out, code, static_cast<int>(encoding));
  }
  if (IsSurrogate(code)) code = kReplacementCharacter;
  uint8_t bytes[4];
  out.append(reinterpret_cast<const char*>(bytes), utf8proc_encode_char(code, bytes));
}

int32_t ScriptOf(int32_t code) {
  if (code < 0 || code > kMaxCodePoint) return -1;
  const auto next_run =
      std::ranges::upper_bound(kScriptRuns, static_cast<uint32_t>(code) << 8 | 255);
  return static_cast<int32_t>(next_run[-1] & 255);
}

std::string ChangeCaseOfUtf8(std::string_view text, bool to_upper) {
  constexpr int32_t kDottedCapitalI = 0x130;
  constexpr int32_t kCapitalSigma = 0x3a3;
  text = text.substr(0, text.find('\0'));
  std::string out;
  out.reserve(text.size());
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view before = text.substr(0, text.size() - rest.size());
    const int32_t code = TakeUtf8OrReplace(rest);
    if (code < 0x80) {
      out += to_upper ? ToUpper(static_cast<char>(code)) : ToLower(static_cast<char>(code));
    } else if (to_upper) {
      AppendUpper(out, code);
    } else if (code == kDottedCapitalI) {
      out += "i\u0307";
    } else if (code == kCapitalSigma && EndsWord(before, rest)) {
      out += "\u03c2";
    } else {
      AppendCodePoint(out, SimpleCase(code, /*to_upper=*/false), Utf::k8);
    }
  }
  return out;
}

}  // namespace tenon
