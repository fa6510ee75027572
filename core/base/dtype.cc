#include "core/base/dtype.h"

#include <algorithm>
#include <array>

namespace tenon {
namespace {

// clang-format off
constexpr std::array<std::string_view, kNumDTypes> kNames = {
    "invalid", "float32", "float64", "int32", "uint8", "int16", "int8", "string", "complex64",
    "int64", "bool", "qint8", "quint8", "qint32", "bfloat16", "qint16", "quint16", "uint16",
    "complex128", "float16", "resource", "variant", "uint32", "uint64", "float8_e5m2",
    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz", "float8_e5m2fnuz", "int4", "uint4"};
// clang-format on

constexpr int kReferenceOffset = 100;

}  // namespace

std::string_view NameOf(DType dtype) { return kNames[static_cast<int>(dtype)]; }

std::optional<DType> DTypeFromName(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DType>(found - kNames.begin());
}

DType DTypeFromNumber(int64_t number) {
  if (number > kReferenceOffset) number -= kReferenceOffset;
  return number > 0 && number < kNumDTypes ? static_cast<DType>(number) : DType::kInvalid;
}

void AppendTo(std::string& out, DType dtype) { out += NameOf(dtype); }

}  // namespace tenon
