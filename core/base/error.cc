#include "core/base/error.h"

#include <array>
#include <charconv>

namespace tenon {

void Error::AddContext(std::string_view context) { message_ = StrCat(context, ": ", message_); }

void Piece::AppendText(std::string& out, Value value) {
  out += value.pointer != nullptr ? static_cast<const char*>(value.pointer) : "(null)";
}

void Piece::AppendLetter(std::string& out, Value value) { out += static_cast<char>(value.integer); }

void Piece::AppendSigned(std::string& out, Value value) { out += std::to_string(value.integer); }

void Piece::AppendUnsigned(std::string& out, Value value) {
  out += std::to_string(static_cast<uint64_t>(value.integer));
}

void Piece::AppendReal(std::string& out, Value value) {
  std::array<char, 32> text{};
  out.append(text.data(), std::to_chars(text.data(), text.data() + text.size(), value.real,
                                        std::chars_format::general, 7)
                              .ptr);
}

void Piece::AppendIntegers(std::string& out, std::span<const int64_t> integers) {
  out += '[';
  for (size_t i = 0; i < integers.size(); ++i) {
    if (i > 0) out += ',';
    out += std::to_string(integers[i]);
  }
  out += ']';
}

std::string JoinPieces(std::initializer_list<Piece> pieces) {
  std::string out;
  for (const Piece& piece : pieces) piece.AppendOnto(out);
  return out;
}

void ThrowError(Code code, std::initializer_list<Piece> pieces) {
  throw Error(code, JoinPieces(pieces));
}

}  // namespace tenon
