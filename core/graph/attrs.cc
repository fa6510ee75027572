#include "core/graph/attrs.h"

#include <algorithm>
#include <array>
#include <bit>

namespace tenon {
namespace {

class ReadyTensor final : public DeferredTensor {
 public:
  explicit ReadyTensor(Tensor tensor) : tensor_(std::move(tensor)) {}
  const Tensor& Get() const override { return tensor_; }

 private:
  Tensor tensor_;
};

template <typename T>
std::shared_ptr<const void> Box(T value) {
  return std::make_shared<const T>(std::move(value));
}

bool SameBits(float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); }

bool SameLists(const AttrValue& a, const AttrValue& b) {
  using std::ranges::equal;
  switch (a.kind()) {
    case AttrKind::kString:
      return equal(a.Strings(), b.Strings());
    case AttrKind::kInt:
      return equal(a.Ints(), b.Ints());
    case AttrKind::kFloat:
      return equal(a.Floats(), b.Floats(), SameBits);
    case AttrKind::kBool:
      return equal(a.Bools(), b.Bools());
    case AttrKind::kType:
      return equal(a.Types(), b.Types());
    case AttrKind::kShape:
      return equal(a.Shapes(), b.Shapes());
    case AttrKind::kTensor:
      return equal(a.Tensors(), b.Tensors(), Identical);
    case AttrKind::kFunction:
      return equal(a.Functions(), b.Functions());
    default:
      return true;
  }
}

}  // namespace

template <typename T>
AttrValue::AttrValue(AttrKind kind, std::vector<T> values)
    : kind_(kind), is_list_(true), int_(values.size()), boxed_(Box(std::move(values))) {}

AttrValue::AttrValue(std::string value) : kind_(AttrKind::kString), boxed_(Box(std::move(value))) {}
AttrValue::AttrValue(Shape value) : kind_(AttrKind::kShape), boxed_(Box(std::move(value))) {}
AttrValue::AttrValue(Tensor value) : AttrValue(std::make_shared<ReadyTensor>(std::move(value))) {}
AttrValue::AttrValue(std::shared_ptr<const DeferredTensor> value)
    : kind_(AttrKind::kTensor), boxed_(std::move(value)) {}
AttrValue::AttrValue(FunctionName value)
    : kind_(AttrKind::kFunction), boxed_(Box(std::move(value))) {}
AttrValue::AttrValue(std::vector<int64_t> values) : AttrValue(AttrKind::kInt, std::move(values)) {}
AttrValue::AttrValue(const std::vector<bool>& values)
    : AttrValue(AttrKind::kBool, std::vector<int64_t>(values.begin(), values.end())) {}
AttrValue::AttrValue(std::vector<float> values) : AttrValue(AttrKind::kFloat, std::move(values)) {}
AttrValue::AttrValue(std::vector<DType> values) : AttrValue(AttrKind::kType, std::move(values)) {}
AttrValue::AttrValue(std::vector<std::string> values)
    : AttrValue(AttrKind::kString, std::move(values)) {}
AttrValue::AttrValue(std::vector<Shape> values) : AttrValue(AttrKind::kShape, std::move(values)) {}
AttrValue::AttrValue(std::vector<Tensor> values)
    : AttrValue(AttrKind::kTensor, std::move(values)) {}
AttrValue::AttrValue(std::vector<FunctionName> values)
    : AttrValue(AttrKind::kFunction, std::move(values)) {}

AttrValue AttrValue::EmptyList(AttrKind kind) {
  AttrValue value;
  value.kind_ = kind;
  value.is_list_ = true;
  return value;
}

AttrValue AttrValue::Placeholder(std::string name) {
  AttrValue value(std::move(name));
  value.kind_ = AttrKind::kPlaceholder;
  return value;
}

void AttrValue::Expect(AttrKind kind, bool is_list) const {
  if (kind_ == kind && is_list_ == is_list) return;
  Fail(Code::kInvalidArgument, "expected an attribute of type ", AttrTypeName(kind, is_list),
       ", but it is ", AttrTypeName(kind_, is_list_));
}

template <typename T>
const T& AttrValue::One(AttrKind kind) const {
  Expect(kind, false);
  return *static_cast<const T*>(boxed_.get());
}

template <typename T>
std::span<const T> AttrValue::Many(AttrKind kind) const {
  if (is_list_ && int_ == 0) return {};
  Expect(kind, true);
  return *static_cast<const std::vector<T>*>(boxed_.get());
}

int64_t AttrValue::Int() const {
  Expect(AttrKind::kInt, false);
  return int_;
}

float AttrValue::Float() const {
  Expect(AttrKind::kFloat, false);
  return float_;
}

bool AttrValue::Bool() const {
  Expect(AttrKind::kBool, false);
  return int_ != 0;
}

DType AttrValue::Type() const {
  Expect(AttrKind::kType, false);
  return static_cast<DType>(int_);
}

const std::string& AttrValue::String() const { return One<std::string>(AttrKind::kString); }
const std::string& AttrValue::PlaceholderName() const {
  return One<std::string>(AttrKind::kPlaceholder);
}
const Shape& AttrValue::GetShape() const { return One<Shape>(AttrKind::kShape); }
const Tensor& AttrValue::GetTensor() const { return One<DeferredTensor>(AttrKind::kTensor).Get(); }
const FunctionName& AttrValue::Function() const { return One<FunctionName>(AttrKind::kFunction); }
std::span<const int64_t> AttrValue::Ints() const { return Many<int64_t>(AttrKind::kInt); }
std::span<const float> AttrValue::Floats() const { return Many<float>(AttrKind::kFloat); }
std::span<const int64_t> AttrValue::Bools() const { return Many<int64_t>(AttrKind::kBool); }
std::span<const DType> AttrValue::Types() const { return Many<DType>(AttrKind::kType); }
std::span<const std::string> AttrValue::Strings() const {
  return Many<std::string>(AttrKind::kString);
}
std::span<const Shape> AttrValue::Shapes() const { return Many<Shape>(AttrKind::kShape); }
std::span<const Tensor> AttrValue::Tensors() const { return Many<Tensor>(AttrKind::kTensor); }
std::span<const FunctionName> AttrValue::Functions() const {
  return Many<FunctionName>(AttrKind::kFunction);
}

bool operator==(const AttrValue& a, const AttrValue& b) {
  if (a.is_list_ != b.is_list_ || a.int_ != b.int_) return false;
  if (a.is_list_ && a.int_ == 0) return true;
  if (a.kind_ != b.kind_ || !SameBits(a.float_, b.float_)) return false;
  if (a.boxed_ == b.boxed_) return true;
  if (a.is_list_) return SameLists(a, b);
  switch (a.kind_) {
    case AttrKind::kString:
      return a.String() == b.String();
    case AttrKind::kPlaceholder:
      return a.PlaceholderName() == b.PlaceholderName();
    case AttrKind::kShape:
      return a.GetShape() == b.GetShape();
    case AttrKind::kTensor:
      return Identical(a.GetTensor(), b.GetTensor());
    default:
      return a.Function() == b.Function();
  }
}

Attrs::Attrs() = default;
Attrs::Attrs(const Attrs& other) = default;
Attrs::Attrs(Attrs&& other) noexcept = default;
Attrs::~Attrs() = default;

Attrs::Attrs(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) Set(name, value);
}

Attrs& Attrs::operator=(Attrs other) noexcept {
  entries_.swap(other.entries_);
  return *this;
}

void Attrs::Set(std::string_view name, AttrValue value) {
  if (entries_.empty()) entries_.reserve(4);
  const auto at = std::ranges::lower_bound(entries_, name, std::less<>(), &Entry::first);
  if (at != entries_.end() && at->first == name) {
    at->second = std::move(value);
  } else {
    entries_.emplace(at, name, std::move(value));
  }
}

const AttrValue* Attrs::Find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

const AttrValue& Attrs::Get(std::string_view name) const {
  const AttrValue* value = Find(name);
  Require(value != nullptr, "attribute '", name, "' is missing");
  return *value;
}

int64_t Attrs::Int(std::string_view name) const { return Get(name).Int(); }
float Attrs::Float(std::string_view name) const { return Get(name).Float(); }
bool Attrs::Bool(std::string_view name) const { return Get(name).Bool(); }
DType Attrs::Type(std::string_view name) const { return Get(name).Type(); }
const std::string& Attrs::String(std::string_view name) const { return Get(name).String(); }
const Shape& Attrs::GetShape(std::string_view name) const { return Get(name).GetShape(); }
const Tensor& Attrs::GetTensor(std::string_view name) const { return Get(name).GetTensor(); }
const FunctionName& Attrs::Function(std::string_view name) const { return Get(name).Function(); }
std::span<const int64_t> Attrs::Ints(std::string_view name) const { return Get(name).Ints(); }
std::span<const float> Attrs::Floats(std::string_view name) const { return Get(name).Floats(); }
std::span<const DType> Attrs::Types(std::string_view name) const { return Get(name).Types(); }
std::span<const std::string> Attrs::Strings(std::string_view name) const {
  return Get(name).Strings();
}
std::span<const Shape> Attrs::Shapes(std::string_view name) const { return Get(name).Shapes(); }

bool operator==(const Attrs& a, const Attrs& b) { return a.entries_ == b.entries_; }

std::string AttrTypeName(AttrKind kind, bool is_list) {
  constexpr std::array kNames = {"string", "int",    "float",       "bool", "type",
                                 "shape",  "tensor", "placeholder", "func", "nothing"};
  const char* name = kNames[static_cast<int>(kind)];
  return is_list ? StrCat("list(", name, ")") : name;
}

}  // namespace tenon
