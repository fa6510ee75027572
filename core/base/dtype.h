#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tenon {

// The values are those of TF_DataType and of the file formats.
enum class DType : uint8_t {
  kInvalid = 0,
  kFloat = 1,
  kDouble = 2,
  kInt32 = 3,
  kUint8 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kString = 7,
  kComplex64 = 8,
  kInt64 = 9,
  kBool = 10,
  kQint8 = 11,
  kQuint8 = 12,
  kQint32 = 13,
  kBFloat16 = 14,
  kQint16 = 15,
  kQuint16 = 16,
  kUint16 = 17,
  kComplex128 = 18,
  kHalf = 19,
  kResource = 20,
  kVariant = 21,
  kUint32 = 22,
  kUint64 = 23,
  kFloat8E5m2 = 24,
  kFloat8E4m3fn = 25,
  kFloat8E4m3fnuz = 26,
  kFloat8E4m3b11fnuz = 27,
  kFloat8E5m2fnuz = 28,
  kInt4 = 29,
  kUint4 = 30,
};
inline constexpr int kNumDTypes = 31;

// A set of dtypes, one bit each: `kFloats | Types(DType::kInt32)`.
using TypeSet = uint32_t;

template <typename... DTypes>
constexpr TypeSet Types(DTypes... dtypes) {
  return ((TypeSet{1} << static_cast<int>(dtypes)) | ...);
}
constexpr bool Contains(TypeSet set, DType dtype) { return (set & Types(dtype)) != 0; }

inline constexpr TypeSet kFloats = Types(DType::kFloat, DType::kDouble);
inline constexpr TypeSet kHalves = Types(DType::kHalf, DType::kBFloat16);
inline constexpr TypeSet kComplexes = Types(DType::kComplex64, DType::kComplex128);
inline constexpr TypeSet kIndices = Types(DType::kInt32, DType::kInt64);
inline constexpr TypeSet kSmallInts =
    Types(DType::kInt8, DType::kUint8, DType::kInt16, DType::kUint16);
inline constexpr TypeSet kWideInts = kIndices | Types(DType::kUint32, DType::kUint64);
inline constexpr TypeSet kIntegers = kSmallInts | kWideInts;
inline constexpr TypeSet kReals = kFloats | kHalves | kIntegers;
inline constexpr TypeSet kNumeric = kReals | kComplexes;
inline constexpr TypeSet kQuantized =
    Types(DType::kQint8, DType::kQuint8, DType::kQint16, DType::kQuint16, DType::kQint32);

// Whether elements are plain bytes, which memcpy may move.
constexpr bool IsPlain(DType dtype) {
  return !Contains(Types(DType::kString, DType::kResource, DType::kVariant), dtype);
}

// The bytes that one element takes in memory.
constexpr size_t SizeOf(DType dtype) {
  constexpr uint8_t kSizes[kNumDTypes] = {0, 4, 8,  4, 1,  2,  1, 24, 8, 8, 1, 1, 1, 4, 2, 2,
                                          2, 2, 16, 2, 16, 16, 4, 8,  1, 1, 1, 1, 1, 1, 1};
  return kSizes[static_cast<int>(dtype)];
}

// The name that TensorFlow's Python API uses, such as "float32".
std::string_view NameOf(DType dtype);
std::optional<DType> DTypeFromName(std::string_view name);
// Takes a number from a file or a caller. A reference dtype gives its base; one that is not known
// gives kInvalid.
DType DTypeFromNumber(int64_t number);

void AppendTo(std::string& out, DType dtype);

}  // namespace tenon
