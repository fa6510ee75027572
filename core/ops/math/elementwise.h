// Builds elementwise ops from scalar functions. Only the contiguous loop is instantiated per dtype.
#pragma once

#include <cmath>
#include <complex>
#include <type_traits>

#include "core/cpu/element_loops.h"
#include "core/ops/op.h"

namespace tenon {

// For ops that have a vector loop for float32 (see FindFloatLoop), the dtypes that remain.
inline constexpr TypeSet kDoubles = Types(DType::kDouble);
inline constexpr TypeSet kDoublesAndComplexes = kDoubles | kComplexes;
// What is left of the real dtypes once the narrow ones are widened, by kWidenNarrowTypes.
inline constexpr TypeSet kWideReals = kFloats | kWideInts;
inline constexpr uint8_t kWidenNarrowTypes = kHalvesAsFloat | kSmallIntsAsInt32;

inline constexpr char kFloatAttr[] = "T: {bfloat16, float16, float32, float64}";
inline constexpr char kFloatOrComplexAttr[] =
    "T: {bfloat16, float16, float32, float64, complex64, complex128}";
inline constexpr char kHalfFirstFloatAttr[] = "T: {float16, bfloat16, float32, float64}";
inline constexpr char kRealAttr[] = "T: realnumbertype";

template <typename T>
inline constexpr bool kIsComplex = Contains(kComplexes, kDTypeOf<T>);

template <typename T>
T Conjugate(T x) {
  if constexpr (kIsComplex<T>) return std::conj(x);
  return x;
}

template <typename T>
T LogOfOnePlus(T x) {
  if constexpr (kIsComplex<T>) {
    // The quotient makes up for what the sum lost to rounding.
    const T sum = T(1) + x;
    if (sum == T(1)) return x;
    const T log = std::log(sum);
    return std::isfinite(log.real()) ? log * (x / (sum - T(1))) : log;
  } else {
    return std::log1p(x);
  }
}

// Nanoseconds per element. Loops over cheap functions are written so that compilers vectorise them.
enum class Cost : uint8_t { kCheap = 0, kModerate = 5, kDear = 100 };

// Sets out[i] = function(in[i]...).
template <Cost kCost, typename Out, typename Function, typename... In>
[[gnu::always_inline]] inline void MapElements(const Function& function, int64_t count, Out* out,
                                               const In*... in) {
  int64_t i = 0;
  if constexpr (kCost == Cost::kCheap && (std::is_arithmetic_v<In> && ...)) {
    // At -O2, GCC vectorises only loops that need neither a remainder nor an overlap check.
    constexpr int64_t kBlock = 16;
    for (; i + kBlock <= count; i += kBlock) {
#if !defined(__clang__)
#pragma GCC ivdep
#endif
      for (int64_t j = 0; j < kBlock; ++j) out[i + j] = function(in[i + j]...);
    }
  }
  for (; i < count; ++i) out[i] = function(in[i]...);
}

// Applies a function of one, two or three arguments of type T.
template <typename T, Cost kCost, typename Function>
[[gnu::always_inline]] inline void MapSpans(const Function& function, const ElementSpans& s) {
  const auto map = [&](const auto*... in) {
    MapElements<kCost>(function, s.count, static_cast<decltype(function(*in...))*>(s.out), in...);
  };
  const auto in = [&](int i) { return static_cast<const T*>(s.in[i]); };
  if constexpr (std::is_invocable_v<Function, T>) {
    map(in(0));
  } else if constexpr (std::is_invocable_v<Function, T, T>) {
    map(in(0), in(1));
  } else {
    map(in(0), in(1), in(2));
  }
}

template <typename T, const auto& kFunction, Cost kCost>
void ScalarLoop(const ElementSpans& spans) {
  MapSpans<T, kCost>(kFunction, spans);
}

template <TypeSet kTypes, const auto& kFunction, Cost kCost = Cost::kCheap>
ElementLoop ScalarLoopFor(DType dtype) {
  return Dispatch<kTypes>(dtype, []<typename T>() {
    return ElementLoop{ScalarLoop<T, kFunction, kCost>, static_cast<float>(kCost) + 0.3f};
  });
}

struct ElementwiseOptions {
  float alpha = 0;
  float beta = 0;
  // Where input `aligned_input` broadcasts as if it had another shape, with as many elements.
  int aligned_input = -1;
  Shape aligned_shape = {};
};

// Runs `loop` over the inputs, broadcast to the output's shape. An input with as many elements as
// the output is read in order, whatever its shape.
Kernel BindElementwise(const BindContext& c, ElementLoop loop,
                       const ElementwiseOptions& options = {});
// Prefers the op's vector loop, and otherwise asks `loop_for` about input 0's dtype.
Kernel BindElementwise(const BindContext& c, ElementLoop (*loop_for)(DType));

template <TypeSet kTypes, const auto& kFunction, Cost kCost = Cost::kCheap>
Kernel Elementwise(const BindContext& c) {
  return BindElementwise(c, ScalarLoopFor<kTypes, kFunction, kCost>);
}

// Adds two spans of any numeric dtype that kWidenNarrowTypes leaves.
ElementLoop AddLoop(DType dtype);

void BroadcastShape(ShapeContext& c);
// All inputs have one shape, and so has the output.
void MergedShape(ShapeContext& c);

constexpr OpSpec UnaryOp(const char* signature, const char* attrs,
                         Kernel (*cpu)(const BindContext&), uint8_t flags = kHalvesAsFloat) {
  return {.signature = signature,
          .attrs = attrs,
          .shape = SameShapeAsInput,
          .cpu = cpu,
          .flags = flags};
}

constexpr OpSpec BinaryOp(const char* signature, const char* attrs,
                          Kernel (*cpu)(const BindContext&), uint8_t flags = kHalvesAsFloat,
                          void (*shape)(ShapeContext&) = BroadcastShape) {
  return {.signature = signature, .attrs = attrs, .shape = shape, .cpu = cpu, .flags = flags};
}

}  // namespace tenon
