#include "core/base/tensor.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include "core/base/dispatch.h"
#include "core/base/memory.h"
#include "core/base/memory_budget.h"
#include "core/base/memory_use.h"

namespace tenon {
namespace {

static_assert(sizeof(ObjectRef) == SizeOf(DType::kResource));

// Gives empty tensors an address.
alignas(kAlignment) constexpr std::byte kNoElements[kAlignment] = {};

// The blocks of large tensors that were freed lately. Each eager training step frees and allocates
// the same sizes, and malloc would hand their pages back to the system in between.
class SpareBlocks {
 public:
  static bool Wants(size_t bytes) { return bytes >= kMinBytes && bytes <= kMaxTotalBytes / 2; }

  // Null if there is none for just that many bytes.
  void* Take(size_t bytes) {
    if (is_busy_.test_and_set(std::memory_order_acquire)) return nullptr;
    size_t i = count_;
    while (i > 0 && spares_[i - 1].bytes != bytes) --i;
    void* block = i > 0 ? Remove(i - 1) : nullptr;
    is_busy_.clear(std::memory_order_release);
    return block;
  }

  void Put(void* block, size_t bytes) {
    if (is_busy_.test_and_set(std::memory_order_acquire)) return std::free(block);
    while (count_ == spares_.size() || total_ + bytes > kMaxTotalBytes) std::free(Remove(0));
    spares_[count_++] = {block, bytes};
    total_ += bytes;
    is_busy_.clear(std::memory_order_release);
  }

  void Clear() {
    if (is_busy_.test_and_set(std::memory_order_acquire)) return;
    while (count_ > 0) {
      DiscardPages(spares_[count_ - 1].block, spares_[count_ - 1].bytes);
      std::free(Remove(count_ - 1));
    }
    is_busy_.clear(std::memory_order_release);
  }

 private:
#if defined(__SANITIZE_ADDRESS__)
  static constexpr size_t kMinBytes = SIZE_MAX;  // The sanitizer must see every free.
#else
  static constexpr size_t kMinBytes = size_t{128} << 10;
#endif
  static constexpr size_t kMaxTotalBytes = size_t{32} << 20;

  struct Spare {
    void* block;
    size_t bytes;
  };

  void* Remove(size_t i) {
    const Spare spare = spares_[i];
    std::copy(spares_.begin() + i + 1, spares_.begin() + count_--, spares_.begin() + i);
    total_ -= spare.bytes;
    return spare.block;
  }

  // Nobody waits for it, so a fork cannot inherit a deadlock.
  std::atomic_flag is_busy_;
  std::array<Spare, 64> spares_ = {};  // The oldest first.
  size_t count_ = 0;
  size_t total_ = 0;
};

constinit SpareBlocks spare_blocks;

void FreeStrings(TString* cells, int64_t count) {
  for (TString& text : std::span(cells, count)) {
    if (text.kind() == TString::Kind::kLarge) text.Clear();
  }
}

// Most strings are tokens that lie within their cells, and so can be copied as plain bytes.
void CopyStrings(TString* to, const TString* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    if (from[i].kind() == TString::Kind::kSmall && to[i].kind() != TString::Kind::kLarge) {
      std::memcpy(static_cast<void*>(to + i), from + i, sizeof(TString));
    } else {
      to[i] = from[i];
    }
  }
}

}  // namespace

void FreeSpareBlocks() { spare_blocks.Clear(); }

Tensor::Tensor(DType dtype, const Shape& shape) {
  SetLayout(dtype, shape);
  AllocateData();
}

Tensor Tensor::Zeros(DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  ClearElements(dtype, tensor.data(), tensor.size());
  return tensor;
}

Tensor Tensor::Lasting(DType dtype, const Shape& shape) {
  constexpr size_t kSmallBytes = 4096;
  const size_t bytes = Borrow(dtype, shape, nullptr).bytes();
  if (!IsPlain(dtype) || bytes <= kSmallBytes) return {dtype, shape};
  auto memory = std::make_unique<Memory>(bytes);
  const auto free = [](void*, size_t, void* context) { delete static_cast<Memory*>(context); };
  Tensor tensor = Adopt(dtype, shape, memory->data(), bytes, free, nullptr);
  tensor.buffer_->context = memory.release();
  tensor.buffer_->adopted = false;
  return tensor;
}

Tensor Tensor::Borrow(DType dtype, const Shape& shape, const void* data) {
  Tensor tensor;
  tensor.SetLayout(dtype, shape);
  tensor.BorrowData(data != nullptr || tensor.size_ > 0 ? data : kNoElements);
  return tensor;
}

Tensor Tensor::Adopt(DType dtype, const Shape& shape, void* data, size_t bytes,
                     Deallocator deallocator, void* context) {
  Tensor tensor = Borrow(dtype, shape, data);
  Require(bytes >= tensor.bytes(), tensor, " needs ", tensor.bytes(), " bytes, but got ", bytes);
  void* header = std::malloc(sizeof(Buffer));
  if (header == nullptr) throw std::bad_alloc();
  tensor.buffer_ =
      new (header) Buffer{1, dtype, true, tensor.size_, data, bytes, deallocator, context};
  return tensor;
}

Tensor Tensor::String(std::string_view text) {
  Tensor tensor(DType::kString, {});
  *tensor.data<TString>() = text;
  return tensor;
}

Tensor Tensor::Holding(DType dtype, ObjectRef object) {
  Tensor tensor(dtype, {});
  *tensor.data<ObjectRef>() = std::move(object);
  return tensor;
}

Tensor Tensor::FromInts(DType dtype, const Shape& shape, std::span<const int64_t> values) {
  Tensor tensor(dtype, shape);
  Require(tensor.size() == values.size(), values.size(), " values cannot fill shape ", shape);
  Dispatch<kIntegers>(dtype, [&]<typename T>() {
    T* out = tensor.data<T>();
    for (const int64_t value : values) {
      Require(std::in_range<T>(value), value, " does not fit in ", dtype);
      *out++ = static_cast<T>(value);
    }
  });
  return tensor;
}

Tensor Tensor::CopyOf(DType dtype, const Shape& shape, const void* values, size_t count) {
  Tensor tensor(dtype, shape);
  Require(tensor.size() == count, count, " values cannot fill shape ", shape);
  CopyElements(dtype, tensor.data(), values, tensor.size());
  return tensor;
}

Tensor::Tensor(const Tensor& other)
    : size_(other.size_), dtype_(other.dtype_), shape_(other.shape_) {
  if (other.buffer_ != nullptr || other.data_ == nullptr) {
    AliasData(other);
    return;
  }
  Tensor clone = other.Clone();
  MoveDataFrom(clone);
}

Tensor::Tensor(Tensor&& other) noexcept { *this = std::move(other); }

Tensor& Tensor::operator=(const Tensor& other) { return *this = Tensor(other); }

Tensor& Tensor::operator=(Tensor&& other) noexcept {
  if (this == &other) return *this;
  size_ = std::exchange(other.size_, 0);
  dtype_ = other.dtype_;
  shape_ = std::move(other.shape_);
  MoveDataFrom(other);
  return *this;
}

std::vector<int64_t> Tensor::ToInts() const {
  return Dispatch<kIntegers>(
      dtype_, [&]<typename T>() { return std::vector<int64_t>(data<T>(), data<T>() + size_); });
}

int64_t Tensor::ToInt() const {
  return Dispatch<kIntegers>(dtype_,
                             [&]<typename T>() { return static_cast<int64_t>(scalar<T>()); });
}

Tensor Tensor::Clone() const { return CopyOf(dtype_, shape_, data_, size_); }

Tensor Tensor::Reshaped(const Shape& shape) const {
  Require(shape.num_elements() == size_, "cannot reshape ", *this, " to ", shape);
  return Slice(0, shape);
}

Tensor Tensor::Slice(int64_t first, const Shape& shape) const {
  Tensor slice;
  slice.SetLayout(dtype_, shape);
  Require(first >= 0 && first <= size_ - slice.size_, "a slice of shape ", shape, " at element ",
          first, " lies outside ", *this);
  slice.AliasData(*this);
  slice.data_ = slice.data() + first * SizeOf(dtype_);
  if (is_borrowed()) return slice.Clone();
  return slice;
}

Tensor Tensor::Bitcast(DType dtype, const Shape& shape) const {
  Tensor cast = *this;
  cast.SetLayout(dtype, shape);
  Require(IsPlain(dtype) && IsPlain(dtype_) && cast.bytes() == bytes(), "cannot bitcast ", *this,
          " to ", cast);
  if (reinterpret_cast<uintptr_t>(cast.data_) % SizeOf(dtype) != 0) return cast.Clone();
  return cast;
}

void Tensor::SetLayout(DType dtype, const Shape& shape) {
  const int64_t size = shape.num_elements();
  Require(size >= 0, "a tensor cannot have the shape ", shape);
  Require(dtype != DType::kInvalid, "a tensor needs a valid dtype");
  if (size >> 56 != 0) Fail(Code::kResourceExhausted, "cannot allocate ", dtype, shape);
  shape_ = shape;
  size_ = size;
  dtype_ = dtype;
}

void Tensor::AllocateData() {
  DropData();
  MemoryCharge charge(bytes());
  // The header and the elements share one block; aligned_alloc is several times slower.
  size_t space = bytes() + kAlignment;
  void* block = SpareBlocks::Wants(bytes()) ? spare_blocks.Take(bytes()) : nullptr;
  if (block == nullptr) block = std::malloc(sizeof(Buffer) + space);
  if (block == nullptr) {
    Fail(Code::kResourceExhausted, "cannot allocate ", bytes(), " bytes for ", *this);
  }
  data_ = static_cast<Buffer*>(block) + 1;
  std::align(kAlignment, bytes(), data_, space);
  if (!IsPlain(dtype_)) std::memset(data_, 0, bytes());
  buffer_ = new (block) Buffer{1, dtype_, false, size_, data_, bytes(), nullptr, nullptr};
  CountBytes(static_cast<int64_t>(bytes()));
  charge.Attach(data_);
}

void Tensor::Release(Buffer* buffer) noexcept {
  if (buffer->owners.load(std::memory_order_acquire) != 1 &&
      buffer->owners.fetch_sub(1, std::memory_order_acq_rel) != 1) {
    return;
  }
  if (buffer->dtype == DType::kString && !buffer->adopted) {
    FreeStrings(static_cast<TString*>(buffer->data), buffer->size);
  } else if (!IsPlain(buffer->dtype)) {
    // A loop can nest lists deeper than the stack goes, so the outermost call frees the deep ones.
    constexpr int kMaxDepth = 32;
    thread_local int depth = 0;
    thread_local Buffer* put_off = nullptr;
    if (depth >= kMaxDepth && buffer->deallocator == nullptr) {
      buffer->owners = 1;
      buffer->context = std::exchange(put_off, buffer);
      return;
    }
    ++depth;
    ClearElements(buffer->dtype, buffer->data, buffer->size);
    while (depth == 1 && put_off != nullptr) {
      Release(std::exchange(put_off, static_cast<Buffer*>(put_off->context)));
    }
    --depth;
  }
  if (buffer->deallocator != nullptr) {
    buffer->deallocator(buffer->data, buffer->bytes, buffer->context);
  } else if (!buffer->adopted) {
    CountBytes(-static_cast<int64_t>(buffer->bytes));
    MemoryCharge::Refund(buffer->data, buffer->bytes);
    if (SpareBlocks::Wants(buffer->bytes)) return spare_blocks.Put(buffer, buffer->bytes);
  }
  std::free(buffer);
}

void Tensor::FailNotScalar() const {
  Fail(Code::kInvalidArgument, "expected a single value, but got ", *this);
}

Object* Tensor::FirstObject() const {
  const bool holds_objects = dtype_ == DType::kResource || dtype_ == DType::kVariant;
  return holds_objects && size_ > 0 ? data<ObjectRef>()->get() : nullptr;
}

void Tensor::FailWrongObject(std::string_view expected) const {
  if (const Object* found = FirstObject()) {
    Fail(Code::kInvalidArgument, "expected a ", expected, ", but got a ", found->kind());
  }
  Fail(Code::kInvalidArgument, "expected a ", expected, ", but ", *this, " holds none");
}

void CopyElements(DType dtype, void* to, const void* from, int64_t count) {
  if (count <= 0) return;
  if (IsPlain(dtype)) {
    std::memcpy(to, from, count * SizeOf(dtype));
  } else if (dtype == DType::kString) {
    CopyStrings(static_cast<TString*>(to), static_cast<const TString*>(from), count);
  } else {
    std::copy_n(static_cast<const ObjectRef*>(from), count, static_cast<ObjectRef*>(to));
  }
}

void ClearElements(DType dtype, void* to, int64_t count) {
  if (count <= 0) return;
  if (IsPlain(dtype)) {
    std::memset(to, 0, count * SizeOf(dtype));
  } else if (dtype == DType::kString) {
    FreeStrings(static_cast<TString*>(to), count);
    std::memset(to, 0, count * sizeof(TString));
  } else {
    std::fill_n(static_cast<ObjectRef*>(to), count, nullptr);
  }
}

bool Identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.data() == b.data()) return true;
  if (IsPlain(a.dtype())) return std::memcmp(a.data(), b.data(), a.bytes()) == 0;
  if (a.dtype() == DType::kString) {
    return std::ranges::equal(a.values<TString>(), b.values<TString>());
  }
  return std::ranges::equal(a.values<ObjectRef>(), b.values<ObjectRef>());
}

void AppendTo(std::string& out, const Tensor& tensor) {
  AppendTo(out, tensor.dtype());
  AppendTo(out, tensor.shape());
}

}  // namespace tenon
