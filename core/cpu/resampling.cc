#include "core/cpu/resampling.h"

// clang-format off
#define HWY_TARGET_INCLUDE "core/cpu/resampling.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "core/cpu/cover-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A pixel of fewer channels than this takes one such vector, which spills into the next pixel.
constexpr hn::CappedTag<float, 4> kQuad;
constexpr int64_t kQuadLanes = hn::MaxLanes(kQuad);

template <typename D>
HWY_INLINE hn::Vec<D> LoadAsFloats(D d, const float* from) {
  return hn::LoadU(d, from);
}

template <typename D>
HWY_INLINE hn::Vec<D> LoadAsFloats(D d, const uint8_t* from) {
  return hn::ConvertTo(
      d, hn::PromoteTo(hn::Rebind<int32_t, D>(), hn::LoadU(hn::Rebind<uint8_t, D>(), from)));
}

template <typename D, typename T>
HWY_INLINE void Lerp(D d, const T* lower, const T* upper, float weight, float* out) {
  const auto start = LoadAsFloats(d, lower);
  const auto change = hn::Mul(hn::Sub(LoadAsFloats(d, upper), start), hn::Set(d, weight));
  hn::StoreU(hn::Add(start, change), d, out);
}

template <typename T>
HWY_INLINE void LerpRows(const T* lower, const T* upper, float weight, int64_t count, float* out) {
  CoverWithVectors(
      count, [&](auto d, int64_t i) HWY_ATTR { Lerp(d, lower + i, upper + i, weight, out + i); });
}

// Spilling is harmless unless either row ends there.
template <int64_t kChannels, typename T>
HWY_INLINE void LerpNarrowPixels(const T* row, int64_t width, std::span<const LerpTap> taps,
                                 float* out) {
  constexpr hn::CappedTag<float, 1> kOne;
  for (const LerpTap& tap : taps) {
    const T* lower = row + tap.lower * kChannels;
    const T* upper = row + tap.upper * kChannels;
    if (kChannels > 1 && kChannels < kQuadLanes &&
        HWY_LIKELY(tap.lower < width - 1 && tap.upper < width - 1 && &tap != &taps.back())) {
      Lerp(kQuad, lower, upper, tap.weight, out);
    } else {
      for (int64_t c = 0; c < kChannels; ++c) Lerp(kOne, lower + c, upper + c, tap.weight, out + c);
    }
    out += kChannels;
  }
}

template <typename T>
HWY_FLATTEN void LerpPixels(const T* row, int64_t width, int64_t channels,
                            std::span<const LerpTap> taps, float* out) {
  if (channels == 1) return LerpNarrowPixels<1>(row, width, taps, out);
  if (channels == 2) return LerpNarrowPixels<2>(row, width, taps, out);
  if (channels == 3) return LerpNarrowPixels<3>(row, width, taps, out);
  for (const LerpTap& tap : taps) {
    LerpRows(row + tap.lower * channels, row + tap.upper * channels, tap.weight, channels, out);
    out += channels;
  }
}

HWY_FLATTEN void BlendPixels(const float* in, const int64_t* starts, const int64_t* indices,
                             const float* weights, int64_t pixels, int64_t count, float* out) {
  constexpr hn::ScalableTag<float> kWhole;
  constexpr int64_t kLanes = hn::MaxLanes(kWhole);
  for (int64_t p = 0; p < pixels; ++p, out += count) {
    const int64_t begin = starts[p];
    const int64_t end = starts[p + 1];
    const auto term = [&](auto d, int64_t k, int64_t i) HWY_ATTR {
      return hn::Mul(hn::LoadU(d, in + indices[k] * count + i), hn::Set(d, weights[k]));
    };
    const auto blend = [&](auto d, int64_t i) HWY_ATTR {
      auto sum = hn::Zero(d);
      for (int64_t k = begin; k < end; ++k) sum = hn::Add(sum, term(d, k, i));
      hn::StoreU(sum, d, out + i);
    };
    if (count > 1 && count < kQuadLanes && p + 1 < pixels) {
      blend(kQuad, 0);
      continue;
    }
    int64_t done = 0;
    for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
      auto sum0 = hn::Zero(kWhole);
      auto sum1 = sum0;
      auto sum2 = sum0;
      auto sum3 = sum0;
      for (int64_t k = begin; k < end; ++k) {
        sum0 = hn::Add(sum0, term(kWhole, k, done));
        sum1 = hn::Add(sum1, term(kWhole, k, done + kLanes));
        sum2 = hn::Add(sum2, term(kWhole, k, done + 2 * kLanes));
        sum3 = hn::Add(sum3, term(kWhole, k, done + 3 * kLanes));
      }
      hn::StoreU(sum0, kWhole, out + done);
      hn::StoreU(sum1, kWhole, out + done + kLanes);
      hn::StoreU(sum2, kWhole, out + done + 2 * kLanes);
      hn::StoreU(sum3, kWhole, out + done + 3 * kLanes);
    }
    CoverWithVectors(count - done, [&](auto d, int64_t i) HWY_ATTR { blend(d, done + i); });
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

void LerpPixels(const float* row, int64_t width, int64_t channels, std::span<const LerpTap> taps,
                float* out) {
  TENON_DISPATCH(LerpPixels<float>)(row, width, channels, taps, out);
}

void LerpPixels(const uint8_t* row, int64_t width, int64_t channels, std::span<const LerpTap> taps,
                float* out) {
  TENON_DISPATCH(LerpPixels<uint8_t>)(row, width, channels, taps, out);
}

void LerpRows(const float* lower, const float* upper, float weight, int64_t count, float* out) {
  TENON_DISPATCH(LerpRows<float>)(lower, upper, weight, count, out);
}

void BlendPixels(const float* in, const int64_t* starts, const int64_t* indices,
                 const float* weights, int64_t pixels, int64_t count, float* out) {
  TENON_DISPATCH(BlendPixels)(in, starts, indices, weights, pixels, count, out);
}

}  // namespace tenon
#endif
