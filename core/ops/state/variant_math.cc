#include "core/ops/state/variant_math.h"

#include <typeinfo>

#include "core/base/dispatch.h"
#include "core/base/parallel.h"

namespace tenon {
namespace {

// Arithmetic follows variants within variants on the native stack.
class Nesting {
 public:
  Nesting() {
    if (depth_ == kMaxDepth) {
      Fail(Code::kResourceExhausted, "variants are nested more than ", kMaxDepth, " deep");
    }
    ++depth_;
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  static constexpr int kMaxDepth = 100;
  static inline thread_local int depth_ = 0;
};

const Differentiable& AsDifferentiable(const ObjectRef& object) {
  const auto* typed = dynamic_cast<const Differentiable*>(object.get());
  if (typed == nullptr) {
    Fail(Code::kInternal, "a variant that holds ", object ? object->kind() : "nothing",
         " supports no arithmetic");
  }
  return *typed;
}

void RequireAddable(const Tensor& a, const Tensor& b) {
  Require(a.dtype() == b.dtype() && a.shape() == b.shape(), "cannot add ", a, " and ", b);
}

// At -O2 a loop is vectorised only if it has a fixed length, and GCC heeds `__restrict` only on the
// parameters of a function that stays whole.
template <typename T>
[[gnu::noinline]] void AddScaled(T* __restrict total, const T* __restrict change, int64_t count,
                                 int sign) {
  constexpr int kLanes = 16 / sizeof(T);
  const auto factor = static_cast<T>(sign);
  for (; count >= kLanes; count -= kLanes, total += kLanes, change += kLanes) {
    for (int i = 0; i < kLanes; ++i) total[i] = static_cast<T>(total[i] + factor * change[i]);
  }
  for (int i = 0; i < count; ++i) total[i] = static_cast<T>(total[i] + factor * change[i]);
}

// The dtype whose sums have the same bits.
DType ArithmeticType(DType dtype) {
  if (dtype == DType::kComplex64) return DType::kFloat;
  if (dtype == DType::kComplex128) return DType::kDouble;
  if (!Contains(kIntegers, dtype)) return dtype;
  if (SizeOf(dtype) <= 2) return SizeOf(dtype) == 1 ? DType::kInt8 : DType::kInt16;
  return SizeOf(dtype) == 4 ? DType::kInt32 : DType::kInt64;
}

}  // namespace

Tensor AddVariants(const Tensor& a, const Tensor& b) {
  RequireAddable(a, b);
  const Nesting nesting;
  Tensor sum(DType::kVariant, a.shape());
  for (int64_t i = 0; i < sum.size(); ++i) {
    const Differentiable& left = AsDifferentiable(a.data<ObjectRef>()[i]);
    const Differentiable& right = AsDifferentiable(b.data<ObjectRef>()[i]);
    if (typeid(left) != typeid(right)) {
      Fail(Code::kInternal, "cannot add a ", left.kind(), " and a ", right.kind());
    }
    sum.data<ObjectRef>()[i] = left.Plus(right);
  }
  return sum;
}

Tensor ZerosLikeVariant(const Tensor& tensor) {
  const Nesting nesting;
  Tensor zeros(DType::kVariant, tensor.shape());
  for (int64_t i = 0; i < zeros.size(); ++i) {
    zeros.data<ObjectRef>()[i] = AsDifferentiable(tensor.data<ObjectRef>()[i]).ZerosLike();
  }
  return zeros;
}

Tensor AddTensors(const Tensor& a, const Tensor& b) {
  if (a.dtype() == DType::kVariant) return AddVariants(a, b);
  RequireAddable(a, b);
  Require(Contains(kNumeric, a.dtype()), "cannot add tensors of dtype ", a.dtype());
  Tensor sum = a.Clone();
  Accumulate(sum, b, /*subtract=*/false);
  return sum;
}

Tensor ZerosLikeTensor(const Tensor& tensor) {
  if (tensor.dtype() == DType::kVariant) return ZerosLikeVariant(tensor);
  return Tensor::Zeros(tensor.dtype(), tensor.shape());
}

void Accumulate(Tensor& total, const Tensor& change, bool subtract) {
  constexpr TypeSet kTypes = kFloats | kHalves | kIndices | Types(DType::kInt8, DType::kInt16);
  Dispatch<kTypes>(ArithmeticType(total.dtype()), [&]<typename T>() {
    ParallelFor(total.bytes() / sizeof(T), 0.2, [&](int64_t begin, int64_t end) {
      AddScaled(total.data<T>() + begin, change.data<T>() + begin, end - begin, subtract ? -1 : 1);
    });
  });
}

}  // namespace tenon
