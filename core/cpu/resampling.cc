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

template <typename D>
HWY_INLINE void Lerp(D d, const float* lower, const float* upper, float weight, float* out) {
  const auto start = hn::LoadU(d, lower);
  const auto change = hn::Mul(hn::Sub(hn::LoadU(d, upper), start), hn::Set(d, weight));
  hn::StoreU(hn::Add(start, change), d, out);
}

HWY_INLINE void LerpRows(const float* lower, const float* upper, float weight, int64_t count,
                         float* out) {
  CoverWithVectors(
      count, [&](auto d, int64_t i) HWY_ATTR { Lerp(d, lower + i, upper + i, weight, out + i); });
}

HWY_FLATTEN void LerpPixels(const float* row, int64_t width, int64_t channels,
                            std::span<const LerpTap> taps, float* out) {
  if (channels == 1) {
    for (const LerpTap& tap : taps) {
      Lerp(hn::CappedTag<float, 1>(), row + tap.lower, row + tap.upper, tap.weight, out++);
    }
    return;
  }
  constexpr hn::CappedTag<float, 4> kQuad;
  // A pixel of two or three channels takes one vector, which spills into the next pixel. That is
  // harmless unless either row ends there.
  const bool may_spill = channels < hn::MaxLanes(kQuad);
  for (const LerpTap& tap : taps) {
    const float* lower = row + tap.lower * channels;
    const float* upper = row + tap.upper * channels;
    if (may_spill && tap.lower + 1 < width && tap.upper + 1 < width && &tap != &taps.back()) {
      Lerp(kQuad, lower, upper, tap.weight, out);
    } else {
      LerpRows(lower, upper, tap.weight, channels, out);
    }
    out += channels;
  }
}

HWY_FLATTEN void BlendPixels(const float* in, const int64_t* starts, const int64_t* indices,
                             const float* weights, int64_t pixels, int64_t count, float* out) {
  for (int64_t p = 0; p < pixels; ++p, out += count) {
    const int64_t begin = starts[p];
    const int64_t end = starts[p + 1];
    CoverWithVectors(count, [&](auto d, int64_t i) HWY_ATTR {
      auto sum = hn::Zero(d);
      for (int64_t k = begin; k < end; ++k) {
        sum = hn::Add(sum,
                      hn::Mul(hn::LoadU(d, in + indices[k] * count + i), hn::Set(d, weights[k])));
      }
      hn::StoreU(sum, d, out + i);
    });
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

void LerpPixels(const float* row, int64_t width, int64_t channels, std::span<const LerpTap> taps,
                float* out) {
  TENON_DISPATCH(LerpPixels)(row, width, channels, taps, out);
}

void LerpRows(const float* lower, const float* upper, float weight, int64_t count, float* out) {
  TENON_DISPATCH(LerpRows)(lower, upper, weight, count, out);
}

void BlendPixels(const float* in, const int64_t* starts, const int64_t* indices,
                 const float* weights, int64_t pixels, int64_t count, float* out) {
  TENON_DISPATCH(BlendPixels)(in, starts, indices, weights, pixels, count, out);
}

}  // namespace tenon
#endif
