#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/tensor.h"

namespace tenon {

struct FunctionName;

// The first nine values are those of TF_AttrType.
enum class AttrKind : uint8_t {
  kString,
  kInt,
  kFloat,
  kBool,
  kType,
  kShape,
  kTensor,
  kPlaceholder,  // In a function body: stands for the caller's attribute of that name.
  kFunction,
  kNone,  // No value, or an empty list whose kind the file does not say.
};

// A tensor attribute that is decoded when first read: a few bytes of file can describe gigabytes,
// or a dtype that we lack, on a node that never runs.
class DeferredTensor {
 public:
  virtual ~DeferredTensor() = default;
  virtual const Tensor& Get() const = 0;
};

// One immutable value or list of values. Copies are cheap. Asking for the wrong kind throws.
class AttrValue {
 public:
  AttrValue() = default;
  AttrValue(int64_t value) : kind_(AttrKind::kInt), int_(value) {}
  AttrValue(int value) : AttrValue(int64_t{value}) {}
  AttrValue(bool value) : kind_(AttrKind::kBool), int_(value ? 1 : 0) {}
  AttrValue(DType value) : kind_(AttrKind::kType), int_(static_cast<int>(value)) {}
  AttrValue(float value) : kind_(AttrKind::kFloat), float_(value) {}
  AttrValue(std::string value);
  AttrValue(const char* value) : AttrValue(std::string(value)) {}
  AttrValue(Shape value);
  AttrValue(Tensor value);
  AttrValue(std::shared_ptr<const DeferredTensor> value);
  AttrValue(FunctionName value);
  AttrValue(std::vector<int64_t> values);
  AttrValue(const std::vector<bool>& values);
  AttrValue(std::vector<float> values);
  AttrValue(std::vector<DType> values);
  AttrValue(std::vector<std::string> values);
  AttrValue(std::vector<Shape> values);
  AttrValue(std::vector<Tensor> values);
  AttrValue(std::vector<FunctionName> values);
  static AttrValue EmptyList(AttrKind kind = AttrKind::kNone);
  static AttrValue Placeholder(std::string name);

  AttrKind kind() const { return kind_; }
  bool is_list() const { return is_list_; }
  size_t list_size() const { return is_list_ ? int_ : 0; }

  int64_t Int() const;
  float Float() const;
  bool Bool() const;
  DType Type() const;
  const std::string& String() const;
  const std::string& PlaceholderName() const;
  const Shape& GetShape() const;
  const Tensor& GetTensor() const;
  const FunctionName& Function() const;
  std::span<const int64_t> Ints() const;
  std::span<const float> Floats() const;
  std::span<const int64_t> Bools() const;
  std::span<const DType> Types() const;
  std::span<const std::string> Strings() const;
  std::span<const Shape> Shapes() const;
  std::span<const Tensor> Tensors() const;
  std::span<const FunctionName> Functions() const;

  friend bool operator==(const AttrValue& a, const AttrValue& b);

 private:
  template <typename T>
  AttrValue(AttrKind kind, std::vector<T> values);
  template <typename T>
  const T& One(AttrKind kind) const;
  template <typename T>
  std::span<const T> Many(AttrKind kind) const;
  void Expect(AttrKind kind, bool is_list) const;

  AttrKind kind_ = AttrKind::kNone;
  bool is_list_ = false;
  float float_ = 0;
  int64_t int_ = 0;  // Also a list's length.
  std::shared_ptr<const void> boxed_;
};

// A node's attributes, by name. Ops see them with defaults filled in and kinds checked.
class Attrs {
 public:
  using Entry = std::pair<std::string, AttrValue>;

  Attrs();
  Attrs(std::initializer_list<Entry> entries);
  Attrs(const Attrs& other);
  Attrs(Attrs&& other) noexcept;
  Attrs& operator=(Attrs other) noexcept;
  ~Attrs();

  void Set(std::string_view name, AttrValue value);
  const AttrValue* Find(std::string_view name) const;
  bool Has(std::string_view name) const { return Find(name) != nullptr; }
  // Throws if it is missing.
  const AttrValue& Get(std::string_view name) const;

  int64_t Int(std::string_view name) const;
  float Float(std::string_view name) const;
  bool Bool(std::string_view name) const;
  DType Type(std::string_view name) const;
  const std::string& String(std::string_view name) const;
  const Shape& GetShape(std::string_view name) const;
  const Tensor& GetTensor(std::string_view name) const;
  const FunctionName& Function(std::string_view name) const;
  std::span<const int64_t> Ints(std::string_view name) const;
  std::span<const float> Floats(std::string_view name) const;
  std::span<const DType> Types(std::string_view name) const;
  std::span<const std::string> Strings(std::string_view name) const;
  std::span<const Shape> Shapes(std::string_view name) const;

  // In order of name.
  std::span<const Entry> entries() const { return entries_; }

  friend bool operator==(const Attrs& a, const Attrs& b);

 private:
  std::vector<Entry> entries_;
};

// A function in the graph's library, with values for the placeholders in its body.
struct FunctionName {
  std::string name;
  Attrs attrs;

  friend bool operator==(const FunctionName& a, const FunctionName& b) = default;
};

// As in an OpDef: "int", "list(type)".
std::string AttrTypeName(AttrKind kind, bool is_list);

}  // namespace tenon
