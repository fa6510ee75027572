#include "core/cpu/element_loops.h"

#include <array>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "core/base/half.h"

#define HWY_TARGET_INCLUDE "core/cpu/element_loops.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

#include "core/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using namespace vec;  // NOLINT(google-build-using-namespace)

template <Floats kFunction(Floats)>
void Unary(const ElementSpans& s) {
  Map([](Floats x) HWY_ATTR { return kFunction(x); }, s.count, static_cast<float*>(s.out),
      static_cast<const float*>(s.in[0]));
}

template <Floats kFunction(Floats, Floats)>
void Binary(const ElementSpans& s) {
  Map([](Floats x, Floats y) HWY_ATTR { return kFunction(x, y); }, s.count,
      static_cast<float*>(s.out), static_cast<const float*>(s.in[0]),
      static_cast<const float*>(s.in[1]));
}

// The C library's answer, for arguments that a vector formula does not cover.
HWY_NOINLINE Floats ByLane(float (*function)(float, float), Floats x, Floats y) {
  float xs[kLanes];
  float ys[kLanes];
  Store(x, xs);
  Store(y, ys);
  for (int i = 0; i < kLanes; ++i) xs[i] = function(xs[i], ys[i]);
  return Load(xs);
}

template <bool kCosine>
HWY_INLINE Floats SinOrCos(Floats x) {
  // Beyond this, four parts of pi no longer give an accurate remainder.
  if (!hn::AllTrue(Tag(), hn::Abs(x) < Splat(4096))) {
    return ByLane([](float a, float) { return kCosine ? std::cos(a) : std::sin(a); }, x, x);
  }
  // sin x = (-1)^n sin(x - n pi), and cos x = (-1)^n sin(x - (n - 1/2) pi).
  const Floats phase = Splat(kCosine ? 0.5f : 0);
  const Floats shifted = hn::MulAdd(x, Splat(0.318309886f), phase) + Splat(0x1.8p23f);
  const Floats turns = shifted - Splat(0x1.8p23f) - phase;
  Floats r = hn::NegMulAdd(turns, Splat(3.140625f), x);
  r = hn::NegMulAdd(turns, Splat(9.67025757e-4f), r);
  r = hn::NegMulAdd(turns, Splat(6.27711415e-7f), r);
  r = hn::NegMulAdd(turns, Splat(1.21542013e-10f), r);
  const Floats tail = Polynomial(r * r, -0.1666666f, 0.008333056f, -0.00019808847f, 2.6040238e-06f);
  const auto sign = hn::ShiftLeft<31>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted));
  return hn::Xor(Clamp(hn::MulAdd(r * r * r, tail, r), -1, 1), hn::BitCast(Tag(), sign));
}

HWY_INLINE Floats Pow(Floats x, Floats y) {
  if (hn::AllTrue(Tag(), y == Splat(2))) return x * x;
  if (hn::AllTrue(Tag(), y == Splat(3))) return x * x * x;
  if (hn::AllTrue(Tag(), hn::And(y == Splat(0.5f), x > Splat(0)))) return hn::Sqrt(x);
  return ByLane([](float a, float b) { return std::pow(a, b); }, x, y);
}

HWY_INLINE Floats Atan2(Floats y, Floats x) {
  const Floats across = hn::Abs(x);
  const Floats up = hn::Abs(y);
  // The tangent of the angle to the nearer axis. Two zeros give 0, and two infinities 1.
  const Floats t = hn::IfThenElse(up == across, hn::IfThenElseZero(up > Splat(0), Splat(1)),
                                  Minimum(up, across) / Maximum(up, across));
  Floats angle = hn::MulAdd(t * t * t,
                            Polynomial(t * t, -0.33333153f, 0.19993773f, -0.14211056f, 0.106660046f,
                                       -0.07552215f, 0.043211862f, -0.016367929f, 0.0029206926f),
                            t);
  angle = hn::IfThenElse(up > across, Splat(1.57079633f) - angle, angle);
  const auto is_leftward = hn::CopySign(Splat(1), x) < Splat(0);
  return hn::CopySign(hn::IfThenElse(is_leftward, Splat(3.14159265f) - angle, angle), y);
}

HWY_INLINE Floats Atan(Floats x) { return Atan2(x, Splat(1)); }
HWY_INLINE Floats Abs(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats Neg(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats Square(Floats x) { return x * x; }
HWY_INLINE Floats Sqrt(Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats Rsqrt(Floats x) { return Splat(1) / hn::Sqrt(x); }
HWY_INLINE Floats Reciprocal(Floats x) { return Splat(1) / x; }
HWY_INLINE Floats Floor(Floats x) { return hn::Floor(x); }
HWY_INLINE Floats Ceil(Floats x) { return hn::Ceil(x); }
HWY_INLINE Floats Round(Floats x) { return hn::Round(x); }
HWY_INLINE Floats Relu(Floats x) { return AtLeast(x, Splat(0)); }
HWY_INLINE Floats Relu6(Floats x) { return Clamp(x, 0, 6); }
HWY_INLINE Floats Softsign(Floats x) { return x / (hn::Abs(x) + Splat(1)); }
HWY_INLINE Floats Selu(Floats x) {
  return hn::IfThenElse(x < Splat(0), Splat(1.75809934f) * Expm1(x), Splat(1.05070099f) * x);
}
HWY_INLINE Floats Add(Floats x, Floats y) { return x + y; }
HWY_INLINE Floats Sub(Floats x, Floats y) { return x - y; }
HWY_INLINE Floats Mul(Floats x, Floats y) { return x * y; }
HWY_INLINE Floats Div(Floats x, Floats y) { return x / y; }
HWY_INLINE Floats DivNoNan(Floats x, Floats y) { return hn::IfThenZeroElse(y == Splat(0), x / y); }
HWY_INLINE Floats SquaredDifference(Floats x, Floats y) { return Square(x - y); }
HWY_INLINE Floats SoftplusGrad(Floats dy, Floats x) { return dy * Sigmoid(x); }
HWY_INLINE Floats ReluGrad(Floats dy, Floats x) {
  return dy * hn::IfThenElseZero(x > Splat(0), Splat(1));
}
HWY_INLINE Floats Relu6Grad(Floats dy, Floats x) {
  return dy * hn::IfThenElseZero(hn::And(x > Splat(0), x < Splat(6)), Splat(1));
}
HWY_INLINE Floats SqrtGrad(Floats y, Floats dy) {
  return hn::IfThenZeroElse(dy == Splat(0), Splat(0.5f) * dy / y);
}
HWY_INLINE Floats RsqrtGrad(Floats y, Floats dy) {
  return hn::IfThenZeroElse(dy == Splat(0), Splat(-0.5f) * (dy * y) * (y * y));
}
HWY_INLINE Floats EluGrad(Floats dy, Floats y) {
  return hn::IfThenElse(y < Splat(0), (y + Splat(1)) * dy, dy);
}

void LeakyReluGrad(const ElementSpans& s) {
  const Floats alpha = Splat(s.alpha);
  Map([=](Floats dy, Floats x) HWY_ATTR { return hn::IfThenElse(x > Splat(0), dy, dy * alpha); },
      s.count, static_cast<float*>(s.out), static_cast<const float*>(s.in[0]),
      static_cast<const float*>(s.in[1]));
}

// Only the AVX targets convert as IEEE 754 says; the others use Half's own conversions.
template <typename From, typename To>
void ConvertHalves(const ElementSpans& s) {
  const auto* in = static_cast<const From*>(s.in[0]);
  auto* out = static_cast<To*>(s.out);
  int64_t i = 0;
  const hn::Rebind<hwy::float16_t, Tag> halves;
  for (; kIsAvx && i + kLanes <= s.count; i += kLanes) {
    if constexpr (std::is_same_v<To, float>) {
      const auto* bits = reinterpret_cast<const hwy::float16_t*>(in + i);
      Store(hn::PromoteTo(Tag(), hn::LoadU(halves, bits)), out + i);
    } else {
      auto* bits = reinterpret_cast<hwy::float16_t*>(out + i);
      hn::StoreU(hn::DemoteTo(halves, Load(in + i)), halves, bits);
    }
  }
  for (; i < s.count; ++i) out[i] = static_cast<To>(in[i]);
}

struct NamedLoop {
  std::string_view name;
  ElementLoop loop;
};

// The commonest come first.
constexpr NamedLoop kLoops[] = {
    {"AddV2", {Binary<Add>, 0.15f}},
    {"Mul", {Binary<Mul>, 0.15f}},
    {"Sub", {Binary<Sub>, 0.15f}},
    {"Add", {Binary<Add>, 0.15f}},
    {"RealDiv", {Binary<Div>, 0.2f}},
    {"Div", {Binary<Div>, 0.2f}},
    {"DivNoNan", {Binary<DivNoNan>, 0.2f}},
    {"Maximum", {Binary<Maximum>, 0.15f}},
    {"Minimum", {Binary<Minimum>, 0.15f}},
    {"SquaredDifference", {Binary<SquaredDifference>, 0.15f}},
    {"Pow", {Binary<Pow>, 3}},
    {"Atan2", {Binary<Atan2>, 0.7f}},
    {"SqrtGrad", {Binary<SqrtGrad>, 0.2f}},
    {"RsqrtGrad", {Binary<RsqrtGrad>, 0.2f}},
    {"ReluGrad", {Binary<ReluGrad>, 0.15f}},
    {"Relu6Grad", {Binary<Relu6Grad>, 0.15f}},
    {"LeakyReluGrad", {LeakyReluGrad, 0.15f}},
    {"EluGrad", {Binary<EluGrad>, 0.15f}},
    {"SoftplusGrad", {Binary<SoftplusGrad>, 0.5f}},
    {"Relu", {Unary<Relu>, 0.1f}},
    {"Relu6", {Unary<Relu6>, 0.1f}},
    {"Abs", {Unary<Abs>, 0.1f}},
    {"Neg", {Unary<Neg>, 0.1f}},
    {"Square", {Unary<Square>, 0.1f}},
    {"Sqrt", {Unary<Sqrt>, 0.25f}},
    {"Rsqrt", {Unary<Rsqrt>, 0.4f}},
    {"Reciprocal", {Unary<Reciprocal>, 0.2f}},
    {"Inv", {Unary<Reciprocal>, 0.2f}},
    {"Floor", {Unary<Floor>, 0.1f}},
    {"Ceil", {Unary<Ceil>, 0.1f}},
    {"Round", {Unary<Round>, 0.1f}},
    {"Rint", {Unary<Round>, 0.1f}},
    {"Exp", {Unary<Exp>, 0.4f}},
    {"Expm1", {Unary<Expm1>, 0.4f}},
    {"Log", {Unary<Log>, 0.6f}},
    {"Log1p", {Unary<Log1p>, 0.8f}},
    {"Erf", {Unary<Erf>, 0.4f}},
    {"Erfc", {Unary<Erfc>, 1}},
    {"Sin", {Unary<SinOrCos<false>>, 0.5f}},
    {"Cos", {Unary<SinOrCos<true>>, 0.5f}},
    {"Atan", {Unary<Atan>, 0.7f}},
    {"Selu", {Unary<Selu>, 0.5f}},
    {"Softplus", {Unary<Softplus>, 1.5f}},
    {"Softsign", {Unary<Softsign>, 0.2f}},
};

ElementLoop FindLoop(std::string_view name) {
  for (const NamedLoop& entry : kLoops) {
    if (entry.name == name) return entry.loop;
  }
  return {};
}

void SplatRows(const std::byte* in, int64_t stride, int64_t rows, int64_t columns, float* out) {
  for (int64_t row = 0; row < rows; ++row, out += columns) {
    float element = 0;
    std::memcpy(&element, in + row * stride * sizeof(float), sizeof(float));
    if (kLanes >= 4 && columns <= 4) {
      const hn::CappedTag<float, 4> narrow;  // Wider stores would often straddle cache lines.
      hn::StoreU(hn::Set(narrow, element), narrow, out);
      continue;
    }
    const Floats elements = Splat(element);
    for (int64_t i = 0; i < columns; i += kLanes) Store(elements, out + i);
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

namespace {

template <ActivationKind kKind>
void Activate(const ElementSpans& s) {
  ApplyActivation({kKind, s.alpha, s.beta}, static_cast<const float*>(s.in[0]),
                  static_cast<float*>(s.out), s.count);
}

template <size_t... kKinds>
constexpr auto ActivationLoops(std::index_sequence<kKinds...> /*kinds*/) {
  return std::array{Activate<static_cast<ActivationKind>(kKinds)>...};
}

}  // namespace

ElementLoop ActivationLoop(ActivationKind kind) {
  constexpr size_t kNumKinds = static_cast<size_t>(ActivationKind::kGeluTanh) + 1;
  static constexpr auto kLoops = ActivationLoops(std::make_index_sequence<kNumKinds>());
  return {kLoops[static_cast<size_t>(kind)], 0.35f};
}

ElementLoop FindFloatLoop(std::string_view name) {
  if (name == "Sigmoid") return ActivationLoop(ActivationKind::kSigmoid);
  if (name == "Tanh") return ActivationLoop(ActivationKind::kTanh);
  if (name == "Elu") return ActivationLoop(ActivationKind::kElu);
  if (name == "LeakyRelu") return ActivationLoop(ActivationKind::kLeakyRelu);
  return TENON_DISPATCH(FindLoop)(name);
}

void HalvesToFloats(const ElementSpans& spans) {
  TENON_DISPATCH(ConvertHalves<Half, float>)(spans);
}
void FloatsToHalves(const ElementSpans& spans) {
  TENON_DISPATCH(ConvertHalves<float, Half>)(spans);
}

void SplatRows(const void* in, int64_t stride, int64_t rows, int64_t columns, void* out) {
  TENON_DISPATCH(SplatRows)
  (static_cast<const std::byte*>(in), stride, rows, columns, static_cast<float*>(out));
}

}  // namespace tenon
#endif
