#include "core/cpu/color.h"

#include <algorithm>
#include <cmath>

// clang-format off
#define HWY_TARGET_INCLUDE "core/cpu/color.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A vector of pixels, with their channels apart.
template <typename T>
struct Pixels {
  using Tag = hn::ScalableTag<T>;
  using V = hn::Vec<Tag>;

  static HWY_INLINE V Splat(T value) { return hn::Set(Tag(), value); }
  static HWY_INLINE V Fraction(V value) { return hn::Min(hn::Max(value, Splat(0)), Splat(1)); }

  HWY_INLINE V Highest() const { return hn::Max(hn::Max(a, b), c); }
  HWY_INLINE V Lowest() const { return hn::Min(hn::Min(a, b), c); }

  // Of RGB pixels, in sixths of a turn. `shift` is added to it, and must be in [0, 6].
  HWY_INLINE V Hue(T shift) const {
    const V highest = Highest();
    const V range = highest - Lowest();
    const auto by_highest = [&](V if_red, V if_green, V if_blue) HWY_ATTR {
      return hn::IfThenElse(a == highest, if_red, hn::IfThenElse(b == highest, if_green, if_blue));
    };
    const V sixths =
        by_highest(b - c, c - a, a - b) / range + by_highest(Splat(0), Splat(2), Splat(4));
    const V hue = hn::IfThenElseZero(range > Splat(0), sixths) + Splat(shift);
    return hn::IfThenElse(hue < Splat(6), hn::IfThenElse(hue < Splat(0), hue + Splat(6), hue),
                          hue - Splat(6));
  }

  HWY_INLINE V Saturation() const {
    return hn::IfThenElseZero(Highest() > Splat(0), (Highest() - Lowest()) / Highest());
  }

  // The RGB pixels with a hue in sixths of a turn, whose channels span [lowest, lowest + range].
  static HWY_INLINE Pixels WithHue(V hue, V lowest, V range) {
    return {lowest + range * Fraction(hn::Abs(hue - Splat(3)) - Splat(1)),
            lowest + range * Fraction(Splat(2) - hn::Abs(hue - Splat(2))),
            lowest + range * Fraction(Splat(2) - hn::Abs(hue - Splat(4)))};
  }

  static HWY_INLINE Pixels FromHsv(V hue, V saturation, V value) {
    return WithHue(hue, (Splat(1) - saturation) * value, saturation * value);
  }

  HWY_INLINE Pixels Changed(ColorChange change, T amount) const {
    if (change == ColorChange::kHsvToRgb) return FromHsv(a * Splat(6), b, c);
    if (change == ColorChange::kRotateHue)
      return WithHue(Hue(amount), Lowest(), Highest() - Lowest());
    const Pixels hsv{Hue(0), Saturation(), Highest()};
    if (change == ColorChange::kRgbToHsv) return {hsv.a / Splat(6), hsv.b, hsv.c};
    return FromHsv(hsv.a, Fraction(hsv.b * Splat(amount)), hsv.c);
  }

  V a;
  V b;
  V c;
};

template <typename T>
HWY_NOINLINE void ChangeWholeVectors(ColorChange change, T amount, const T* in, int64_t size,
                                     T* out) {
  const hn::ScalableTag<T> d;
  for (int64_t i = 0; i < size; i += 3 * hn::Lanes(d)) {
    Pixels<T> pixels;
    hn::LoadInterleaved3(d, in + i, pixels.a, pixels.b, pixels.c);
    pixels = pixels.Changed(change, amount);
    hn::StoreInterleaved3(pixels.a, pixels.b, pixels.c, d, out + i);
  }
}

template <typename T>
void Change(ColorChange change, T amount, const T* in, int64_t pixels, T* out) {
  constexpr int64_t kBlock = 3 * hn::MaxLanes(hn::ScalableTag<T>());
  if (change == ColorChange::kRotateHue) amount = 6 * (amount - std::floor(amount));
  const int64_t rest = 3 * pixels % kBlock;
  const int64_t whole = 3 * pixels - rest;
  ChangeWholeVectors(change, amount, in, whole, out);
  T last[kBlock] = {};
  std::copy_n(in + whole, rest, last);
  ChangeWholeVectors(change, amount, last, kBlock, last);
  std::copy_n(last, rest, out + whole);
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

void ChangeColors(ColorChange change, float amount, const float* in, int64_t pixels, float* out) {
  TENON_DISPATCH(Change<float>)(change, amount, in, pixels, out);
}

void ChangeColors(ColorChange change, float amount, const double* in, int64_t pixels, double* out) {
  TENON_DISPATCH(Change<double>)(change, amount, in, pixels, out);
}

}  // namespace tenon
#endif
