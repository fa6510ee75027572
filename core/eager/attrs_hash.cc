#include "core/eager/attrs_hash.h"

#include <bit>

namespace tenon::eager {
namespace {

uint64_t HashOne(int64_t value) { return value; }
uint64_t HashOne(float value) { return std::bit_cast<uint32_t>(value); }
uint64_t HashOne(DType value) { return static_cast<uint64_t>(value); }
uint64_t HashOne(const std::string& value) { return std::hash<std::string>()(value); }
uint64_t HashOne(const FunctionName& value) {
  return Mix(HashOne(value.name), HashOf(value.attrs));
}

template <typename T>
uint64_t HashMany(std::span<const T> values);

uint64_t HashOne(const Shape& value) { return Mix(value.rank(), HashMany(value.dims())); }

template <typename T>
uint64_t HashMany(std::span<const T> values) {
  uint64_t hash = Mix(1, values.size());
  for (const T& value : values) hash = Mix(hash, HashOne(value));
  return hash;
}

uint64_t HashOf(const AttrValue& value) {
  const bool is_list = value.is_list();
  if (is_list && value.list_size() == 0) return 0;
  switch (value.kind()) {
    case AttrKind::kString:
      return is_list ? HashMany(value.Strings()) : HashOne(value.String());
    case AttrKind::kInt:
      return is_list ? HashMany(value.Ints()) : HashOne(value.Int());
    case AttrKind::kFloat:
      return is_list ? HashMany(value.Floats()) : HashOne(value.Float());
    case AttrKind::kBool:
      return is_list ? HashMany(value.Bools()) : static_cast<uint64_t>(value.Bool());
    case AttrKind::kType:
      return is_list ? HashMany(value.Types()) : HashOne(value.Type());
    case AttrKind::kShape:
      return is_list ? HashMany(value.Shapes()) : HashOne(value.GetShape());
    case AttrKind::kFunction:
      return is_list ? HashMany(value.Functions()) : HashOne(value.Function());
    default:
      return 0;
  }
}

}  // namespace

uint64_t HashOf(const Attrs& attrs) {
  uint64_t hash = 1;
  for (const auto& [name, value] : attrs.entries()) {
    hash = Mix(Mix(hash, HashOne(name)), HashOf(value));
  }
  return hash;
}

}  // namespace tenon::eager
