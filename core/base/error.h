// The one exception type. It is turned into a status at the C boundary and nowhere else.
#pragma once

#include <concepts>
#include <cstdint>
#include <exception>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace tenon {

// The values are those of TF_Code.
enum class Code : uint8_t {
  kOk = 0,
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kAlreadyExists = 6,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
  kUnauthenticated = 16,
};

class Error : public std::exception {
 public:
  Error(Code code, std::string message) : code_(code), message_(std::move(message)) {}

  Code code() const { return code_; }
  const char* what() const noexcept override { return message_.c_str(); }
  // Puts "`context`: " before the message.
  void AddContext(std::string_view context);

 private:
  Code code_;
  std::string message_;
};

// One argument of StrCat, Fail or Require: text, a number, a list of integers, or any type with a
// `void AppendTo(std::string&, const T&)` beside it. It is type-erased to keep call sites small.
class Piece {
 public:
  Piece(const char* text) : value_{.pointer = text}, append_(AppendText) {}
  Piece(bool flag) : Piece(flag ? "true" : "false") {}
  Piece(char letter) : value_{.integer = letter}, append_(AppendLetter) {}
  template <std::integral T>
  Piece(T number)
      : value_{.integer = static_cast<int64_t>(number)},
        append_(std::is_signed_v<T> ? AppendSigned : AppendUnsigned) {}
  template <std::floating_point T>
  Piece(T number) : value_{.real = static_cast<double>(number)}, append_(AppendReal) {}
  template <typename T>
    requires(!std::is_arithmetic_v<T> && !std::is_convertible_v<const T&, const char*>)
  Piece(const T& object) : value_{.pointer = &object}, append_(AppendObject<T>) {}

  void AppendOnto(std::string& out) const { append_(out, value_); }

 private:
  union Value {
    const void* pointer;
    int64_t integer;
    double real;
  };

  static void AppendText(std::string& out, Value value);
  static void AppendLetter(std::string& out, Value value);
  static void AppendSigned(std::string& out, Value value);
  static void AppendUnsigned(std::string& out, Value value);
  static void AppendReal(std::string& out, Value value);
  static void AppendIntegers(std::string& out, std::span<const int64_t> integers);

  template <typename T>
  static void AppendObject(std::string& out, Value value) {
    const T& object = *static_cast<const T*>(value.pointer);
    if constexpr (requires { AppendTo(out, object); }) {
      AppendTo(out, object);
    } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      out += std::string_view(object);
    } else {
      AppendIntegers(out, object);
    }
  }

  Value value_;
  void (*append_)(std::string&, Value);
};

std::string JoinPieces(std::initializer_list<Piece> pieces);
[[noreturn, gnu::cold]] void ThrowError(Code code, std::initializer_list<Piece> pieces);

template <typename... Args>
[[gnu::always_inline]] inline std::string StrCat(const Args&... args) {
  return JoinPieces({Piece(args)...});
}

template <typename... Args>
[[noreturn, gnu::always_inline]] inline void Fail(Code code, const Args&... message) {
  ThrowError(code, {Piece(message)...});
}

// Throws INVALID_ARGUMENT unless `condition` holds. The message is formatted only on failure, but
// its arguments are always evaluated.
template <typename... Args>
[[gnu::always_inline]] inline void Require(bool condition, const Args&... message) {
  if (!condition) [[unlikely]] {
    ThrowError(Code::kInvalidArgument, {Piece(message)...});
  }
}

// Arithmetic on sizes that come from input. Overflow is INVALID_ARGUMENT.
inline int64_t CheckedMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  Require(!__builtin_mul_overflow(a, b, &product), "size overflows: ", a, " * ", b);
  return product;
}

inline int64_t CheckedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  Require(!__builtin_add_overflow(a, b, &sum), "size overflows: ", a, " + ", b);
  return sum;
}

}  // namespace tenon
