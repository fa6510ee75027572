// Encodings and character properties, with the answers that TensorFlow gets from ICU.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "core/base/function_ref.h"

namespace tenon {

inline constexpr int32_t kMaxCodePoint = 0x10ffff;
inline constexpr int32_t kMalformed = -1;

constexpr bool IsSurrogate(int32_t code) { return code >= 0xd800 && code <= 0xdfff; }
constexpr bool IsUtf8Continuation(char byte) { return (byte & 0xc0) == 0x80; }

// Splits text in one encoding into characters. For one thread at a time.
class TextDecoder {
 public:
  // Takes ICU's and iconv's names for encodings, and throws for one that is not known.
  explicit TextDecoder(std::string_view encoding);

  // Visits each character, or kMalformed for a bad sequence, with the offset at which it starts.
  void Decode(std::string_view text, FunctionRef<void(int32_t code, size_t start)> visit) const;

 private:
  enum class Scheme : uint8_t { kUtf8, kUtf16, kUtf32, kLatin1, kAscii, kIconv };
  enum class ByteOrder : uint8_t { kBig, kLittle, kMarked };

  int32_t Take(std::string_view& text, bool is_little_endian) const;

  Scheme scheme_ = Scheme::kIconv;
  ByteOrder order_ = ByteOrder::kBig;
  std::shared_ptr<void> converter_;
};

// UTF-8, UTF-16-BE or UTF-32-BE, as the size of a code unit.
enum class Utf : uint8_t { k8 = 1, k16 = 2, k32 = 4 };

// In UTF-8, a lone surrogate becomes U+FFFD.
void AppendCodePoint(std::string& out, int32_t code, Utf encoding);

// ICU's UScriptCode, or -1 for a number that is not a code point.
int32_t ScriptOf(int32_t code);

// Unicode's full, language-neutral case mapping of UTF-8. As in TensorFlow, malformed bytes become
// U+FFFD and the text ends at a zero byte.
std::string ChangeCaseOfUtf8(std::string_view text, bool to_upper);

}  // namespace tenon
