// Elementary functions on vectors of float, and loops over spans of them. Include it after
// hwy/highway.h. Unless a comment says otherwise, results are within 5 ulp, NaN stays NaN, and
// infinities give the limits. The coefficients are minimax fits for relative error.

// Highway's form of include guard, which lets the file be compiled once per target.
#if defined(TENON_CORE_CPU_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CORE_CPU_VECTOR_MATH_INL_H
#undef TENON_CORE_CPU_VECTOR_MATH_INL_H
#else
#define TENON_CORE_CPU_VECTOR_MATH_INL_H
#endif

#include <cstdint>
#include <limits>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE::vec {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using IntTag = hn::RebindToSigned<Tag>;
using Floats = hn::Vec<Tag>;
inline constexpr int64_t kLanes = hn::MaxLanes(Tag());
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr bool kIsAvx = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

HWY_INLINE Floats Splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Floats Load(const float* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void Store(Floats value, float* to) { hn::StoreU(value, Tag(), to); }

// These touch only the first `count` elements, at most kLanes. The other lanes load as zero.
HWY_INLINE Floats LoadFirst(const float* from, int64_t count) {
  if constexpr (kIsAvx) return hn::MaskedLoad(hn::FirstN(Tag(), count), Tag(), from);
  float lanes[kLanes] = {};
  for (int64_t i = 0; i < kLanes && i < count; ++i) lanes[i] = from[i];
  return Load(lanes);
}
HWY_INLINE void StoreFirst(Floats value, float* to, int64_t count) {
  if constexpr (kIsAvx) return hn::BlendedStore(value, hn::FirstN(Tag(), count), Tag(), to);
  float lanes[kLanes];
  Store(value, lanes);
  for (int64_t i = 0; i < kLanes && i < count; ++i) to[i] = lanes[i];
}

HWY_INLINE Floats LoadFirstOr(float padding, const float* from, int64_t count) {
  return hn::IfThenElse(hn::FirstN(Tag(), count), LoadFirst(from, count), Splat(padding));
}

// Sets out[i] = function(inputs[i]...). `out` may be one of the inputs.
template <typename Function, typename... Inputs>
HWY_INLINE void Map(const Function& function, int64_t count, float* out, const Inputs*... inputs) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Store(function(Load(inputs + i)...), out + i);
  if (kLanes > 1 && i < count) {
    StoreFirst(function(LoadFirst(inputs + i, count - i)...), out + i, count - i);
  }
}

// These give `x` if either is NaN. x86 does so by operand order; Highway's other targets drop NaN.
HWY_INLINE Floats AtLeast(Floats x, Floats low) {
  return kIsAvx ? hn::Max(low, x) : hn::IfThenElse(x < low, low, x);
}
HWY_INLINE Floats AtMost(Floats x, Floats high) {
  return kIsAvx ? hn::Min(high, x) : hn::IfThenElse(x > high, high, x);
}
HWY_INLINE Floats Clamp(Floats x, float low, float high) {
  return AtMost(AtLeast(x, Splat(low)), Splat(high));
}

// These give NaN if either is NaN.
HWY_INLINE Floats Maximum(Floats x, Floats y) { return hn::IfThenElse(y == y, AtLeast(x, y), y); }
HWY_INLINE Floats Minimum(Floats x, Floats y) { return hn::IfThenElse(y == y, AtMost(x, y), y); }

// c0 + c1 x + c2 x^2 + ...
template <typename... Rest>
HWY_INLINE Floats Polynomial(Floats x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(c0);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(c0));
  }
}

namespace internal {

// ln 2 in two parts, of which the first is short enough to multiply by an exponent exactly.
inline constexpr float kLn2High = 0.693359375f;
inline constexpr float kLn2Low = -2.12194440e-4f;

// Writes x as n ln 2 + r with |r| <= ln 2 / 2, and returns r. `scale` becomes 2^(n + offset),
// which is zero at an exponent of -127 and infinity at 128.
HWY_INLINE Floats ReduceByLn2(Floats x, Floats& scale, int offset = 0) {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
  const Floats magic = Splat(0x1.8p23f + static_cast<float>(127 + offset));
  const Floats shifted = hn::MulAdd(x, Splat(1.44269504f), magic);
  scale = hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted)));
  const Floats n = shifted - magic;
  return hn::NegMulAdd(n, Splat(kLn2Low), hn::NegMulAdd(n, Splat(kLn2High), x));
}

HWY_INLINE Floats ExpOfReduced(Floats r) {
  return Polynomial(r, 1, 1, 0.4999923f, 0.16667116f, 0.041890275f, 0.0083125075f);
}

}  // namespace internal

// For x <= 88. Results below the normal range may be zero.
HWY_INLINE Floats ExpWithoutOverflow(Floats x) {
  Floats scale;
  const Floats r = internal::ReduceByLn2(AtLeast(x, Splat(-88)), scale);
  return internal::ExpOfReduced(r) * scale;
}

// Results below the normal range may be zero.
HWY_INLINE Floats Exp(Floats x) {
  Floats scale;
  const Floats r = internal::ReduceByLn2(Clamp(x, -88, 89), scale);
  // 2^128 is not a float, though its product with a factor below 1 may be.
  const auto at_top = scale == Splat(kInfinity);
  const Floats factor = internal::ExpOfReduced(r);
  return hn::IfThenElse(at_top, (factor + factor) * Splat(0x1p127f), factor * scale);
}

HWY_INLINE Floats Expm1(Floats x) {
  Floats half_scale;
  const Floats r = internal::ReduceByLn2(Clamp(x, -20, 89), half_scale, -1);
  const Floats tail =
      Polynomial(r, 0.49999997f, 0.16666543f, 0.0416672f, 0.008366538f, 0.0013882518f);
  const Floats half = hn::MulAdd(hn::MulAdd(r * r, tail, r), half_scale, half_scale - Splat(0.5f));
  return half + half;
}

HWY_INLINE Floats Log(Floats x) {
  const IntTag ints;
  const auto subnormal = x < Splat(std::numeric_limits<float>::min());
  const auto bits = hn::BitCast(ints, hn::IfThenElse(subnormal, x * Splat(0x1p23f), x));
  // x = 2^n (1 + m), with 1 + m between the square roots of 1/2 and of 2.
  const auto root_half = hn::Set(ints, 0x3f3504f3);
  const auto offset = bits - root_half;
  const Floats n =
      hn::ConvertTo(Tag(), hn::ShiftRight<23>(offset)) - hn::IfThenElseZero(subnormal, Splat(23));
  const Floats m =
      hn::BitCast(Tag(), hn::And(offset, hn::Set(ints, 0x7fffff)) + root_half) - Splat(1);
  const Floats tail =
      Polynomial(m, -0.49999988f, 0.33333325f, -0.25001583f, 0.20001975f, -0.16609082f, 0.14181823f,
                 -0.13242987f, 0.12904447f, -0.07621796f);
  const Floats small = hn::MulAdd(m * m, tail, n * Splat(internal::kLn2Low)) + m;
  const Floats result = hn::MulAdd(n, Splat(internal::kLn2High), small);
  const Floats outside = hn::IfThenElse(x == Splat(0), Splat(-kInfinity), hn::NaN(Tag()));
  return hn::IfThenElse(x > Splat(0), hn::IfThenElse(x < Splat(kInfinity), result, x), outside);
}

HWY_INLINE Floats Log1p(Floats x) {
  // The quotient makes up for what the sum lost to rounding.
  const Floats sum = x + Splat(1);
  const auto as_is = hn::Or(sum == Splat(1), sum == Splat(kInfinity));
  return hn::IfThenElse(as_is, x, Log(sum) * (x / (sum - Splat(1))));
}

// Results below the normal range may be zero.
HWY_INLINE Floats Sigmoid(Floats x) {
  Floats scale;
  const Floats r = internal::ReduceByLn2(Clamp(hn::Neg(x), -88, 89), scale);
  return Splat(1) / hn::MulAdd(internal::ExpOfReduced(r), scale, Splat(1));
}

// Within 7 ulp. The fit passes 1 before the input's bound, so the result saturates exactly.
HWY_INLINE Floats Tanh(Floats x) {
  x = Clamp(x, -10, 10);
  const Floats square = x * x;
  const Floats p = Polynomial(square, 1, 0.1338398f, 0.0034989966f, 2.0661271e-05f, 1.3419833e-08f);
  const Floats q = Polynomial(square, 1, 0.467173f, 0.025890209f, 0.0003291039f, 7.804734e-07f);
  return Clamp(x * p / q, -1, 1);
}

// Within 8 ulp. It saturates as Tanh does.
HWY_INLINE Floats Erf(Floats x) {
  x = Clamp(x, -4.2f, 4.2f);
  const Floats square = x * x;
  const Floats p = Polynomial(square, 1.1283791f, 0.190407f, 0.0527488f, 0.0037656415f,
                              0.00028488357f, 2.0500868e-06f);
  const Floats q =
      Polynomial(square, 1, 0.50207657f, 0.11410934f, 0.014969265f, 0.001162542f, 3.8091755e-05f);
  return Clamp(x * p / q, -1, 1);
}

// Within 10 ulp. Results below the normal range may be zero.
HWY_INLINE Floats Erfc(Floats x) {
  const Floats a = AtMost(hn::Abs(x), Splat(10));
  // Rounding a^2 would cost up to 100 ulp, so take the exact square of its leading 12 bits apart.
  const Floats high = hn::And(a, hn::BitCast(Tag(), hn::Set(IntTag(), ~0xfff)));
  const Floats rest = (high - a) * (high + a);
  const Floats gauss = ExpWithoutOverflow(hn::Neg(high * high)) *
                       Polynomial(rest, 1, 1, 1.0f / 2, 1.0f / 6, 1.0f / 24);
  const Floats p = Polynomial(a, 1, 1.2364542f, 0.7294521f, 0.2281506f, 0.03255447f);
  const Floats q = Polynomial(a, 1, 2.3648338f, 2.3978736f, 1.3213323f, 0.40441337f, 0.05770058f);
  const Floats tail = gauss * (p / q);
  return hn::IfThenElse(x < Splat(0), Splat(2) - tail, tail);
}

HWY_INLINE Floats Softplus(Floats x) {
  return AtLeast(x, Splat(0)) + Log1p(ExpWithoutOverflow(hn::Neg(hn::Abs(x))));
}

}  // namespace tenon::HWY_NAMESPACE::vec
HWY_AFTER_NAMESPACE();

#endif  // TENON_CORE_CPU_VECTOR_MATH_INL_H
