#pragma once

#include <atomic>
#include <complex>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/error.h"
#include "core/base/half.h"
#include "core/base/shape.h"
#include "core/base/tstring.h"

namespace tenon {

using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;

// What an element of a resource or variant tensor points to: a variable, a table, a tensor list.
// Subclasses also define `static constexpr std::string_view kKind`, for Tensor::object.
class Object {
 public:
  virtual ~Object() = default;
  // For error messages, such as "tensor list".
  virtual std::string_view kind() const = 0;
};
using ObjectRef = std::shared_ptr<Object>;

template <typename T>
inline constexpr DType kDTypeOf = DType::kInvalid;
// clang-format off
template <> inline constexpr DType kDTypeOf<float> = DType::kFloat;
template <> inline constexpr DType kDTypeOf<double> = DType::kDouble;
template <> inline constexpr DType kDTypeOf<Half> = DType::kHalf;
template <> inline constexpr DType kDTypeOf<BFloat16> = DType::kBFloat16;
template <> inline constexpr DType kDTypeOf<int8_t> = DType::kInt8;
template <> inline constexpr DType kDTypeOf<int16_t> = DType::kInt16;
template <> inline constexpr DType kDTypeOf<int32_t> = DType::kInt32;
template <> inline constexpr DType kDTypeOf<int64_t> = DType::kInt64;
template <> inline constexpr DType kDTypeOf<uint8_t> = DType::kUint8;
template <> inline constexpr DType kDTypeOf<uint16_t> = DType::kUint16;
template <> inline constexpr DType kDTypeOf<uint32_t> = DType::kUint32;
template <> inline constexpr DType kDTypeOf<uint64_t> = DType::kUint64;
template <> inline constexpr DType kDTypeOf<bool> = DType::kBool;
template <> inline constexpr DType kDTypeOf<Complex64> = DType::kComplex64;
template <> inline constexpr DType kDTypeOf<Complex128> = DType::kComplex128;
template <> inline constexpr DType kDTypeOf<TString> = DType::kString;
// clang-format on

// A dense, row-major array. It either shares ownership of its elements or borrows them (from an
// arena, a feed or another tensor). Copying an owner shares the elements; copying a borrower
// duplicates them, so a copy is always safe to keep. Write only to elements that nobody shares.
class Tensor {
 public:
  using Deallocator = void (*)(void* data, size_t bytes, void* context);

  Tensor() = default;
  // Plain elements are uninitialised; strings are empty and objects null.
  Tensor(DType dtype, const Shape& shape);
  static Tensor Zeros(DType dtype, const Shape& shape);
  // For weights: see Memory. Slower to allocate, quicker to fill and to read.
  static Tensor Lasting(DType dtype, const Shape& shape);
  static Tensor Borrow(DType dtype, const Shape& shape, const void* data);
  // Owns the caller's memory, and frees any strings in it before it calls `deallocator` (which may
  // be null). Nothing is called if this throws.
  static Tensor Adopt(DType dtype, const Shape& shape, void* data, size_t bytes,
                      Deallocator deallocator, void* context);

  template <typename T>
  static Tensor Scalar(const T& value) {
    return Of<T>({}, std::span(&value, 1));
  }
  template <typename T>
  static Tensor Vector(const std::vector<T>& values) {
    return Of<T>({static_cast<Dim>(values.size())}, values);
  }
  template <typename T>
  static Tensor Of(const Shape& shape, std::span<const T> values) {
    static_assert(kDTypeOf<T> != DType::kInvalid);
    return CopyOf(kDTypeOf<T>, shape, values.data(), values.size());
  }
  static Tensor String(std::string_view text);
  // A scalar of dtype resource or variant.
  static Tensor Holding(DType dtype, ObjectRef object);
  // Converts to any integer dtype, and throws if a value does not fit.
  static Tensor FromInts(DType dtype, const Shape& shape, std::span<const int64_t> values);

  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept;
  Tensor& operator=(const Tensor& other);
  Tensor& operator=(Tensor&& other) noexcept;
  ~Tensor() { DropData(); }

  // False for a default-constructed or moved-from tensor.
  explicit operator bool() const { return data_ != nullptr; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }
  Dim dim(int64_t axis) const { return shape_.dim(axis); }
  int64_t size() const { return size_; }
  size_t bytes() const { return size_ * SizeOf(dtype_); }

  // Unchecked: T must have the dtype's layout.
  template <typename T = std::byte>
  const T* data() const {
    return static_cast<const T*>(data_);
  }
  template <typename T = std::byte>
  T* data() {
    return static_cast<T*>(data_);
  }
  template <typename T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  template <typename T>
  std::span<T> values() {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  // The only element. Throws if there are more or none.
  template <typename T>
  const T& scalar() const {
    RequireOneElement();
    return *data<T>();
  }
  // What a resource or variant scalar points to. Throws unless it is a T.
  template <typename T>
  T& object() const {
    auto* typed = dynamic_cast<T*>(FirstObject());
    if (typed == nullptr) FailWrongObject(T::kKind);
    return *typed;
  }
  // The elements of a tensor of any integer dtype.
  std::vector<int64_t> ToInts() const;
  int64_t ToInt() const;

  bool is_borrowed() const { return buffer_ == nullptr; }
  // Whether Tenon allocated the elements and no other tensor owns them, so that they may change.
  bool is_exclusive() const {
    return buffer_ != nullptr && !buffer_->adopted &&
           buffer_->owners.load(std::memory_order_acquire) == 1;
  }

  Tensor Clone() const;
  // A borrower of the same elements, which must outlive it.
  Tensor View() const { return Borrow(dtype_, shape_, data_); }
  // The same elements, or those from `first` on, under another shape. As with a copy, the result
  // is an owner. Throws if the sizes do not fit.
  Tensor Reshaped(const Shape& shape) const;
  Tensor Slice(int64_t first, const Shape& shape) const;
  // The same bytes as another plain dtype. Throws if the sizes do not fit.
  Tensor Bitcast(DType dtype, const Shape& shape) const;

  // For executors, which keep a tensor's dtype and shape between calls and swap its elements.
  void SetLayout(DType dtype, const Shape& shape);
  void AllocateData();
  void BorrowData(const void* data) {
    DropData();
    data_ = const_cast<void*>(data);
  }
  // Owns the elements if `other` does, and borrows them otherwise.
  void AliasData(const Tensor& other) {
    if (other.buffer_ != nullptr) other.buffer_->owners.fetch_add(1, std::memory_order_relaxed);
    BorrowData(other.data_);
    buffer_ = other.buffer_;
  }
  void MoveDataFrom(Tensor& other) {
    BorrowData(other.data_);
    buffer_ = other.buffer_;
    other.buffer_ = nullptr;
    other.data_ = nullptr;
  }
  void DropData() {
    if (buffer_ != nullptr) Release(buffer_);
    buffer_ = nullptr;
    data_ = nullptr;
  }

 private:
  struct Buffer {
    std::atomic<int> owners;
    DType dtype;
    bool adopted;
    int64_t size;
    void* data;
    size_t bytes;
    Deallocator deallocator;
    void* context;
  };

  static Tensor CopyOf(DType dtype, const Shape& shape, const void* values, size_t count);
  static void Release(Buffer* buffer) noexcept;
  void RequireOneElement() const {
    if (size_ != 1) FailNotScalar();
  }
  [[noreturn]] void FailNotScalar() const;
  Object* FirstObject() const;
  [[noreturn]] void FailWrongObject(std::string_view expected) const;

  void* data_ = nullptr;
  Buffer* buffer_ = nullptr;
  int64_t size_ = 0;
  DType dtype_ = DType::kInvalid;
  Shape shape_;
};

// Assigns `count` elements of any dtype. The ranges must not overlap.
void CopyElements(DType dtype, void* to, const void* from, int64_t count);
// Sets `count` elements to zero, the empty string or null.
void ClearElements(DType dtype, void* to, int64_t count);
// Whether dtype, shape and bytes (or strings, or object addresses) are all the same.
bool Identical(const Tensor& a, const Tensor& b);

// Writes the dtype and shape: "float32[2,3]".
void AppendTo(std::string& out, const Tensor& tensor);

}  // namespace tenon
