#include "core/cpu/pooling.h"

#include <algorithm>
#include <cstring>
#include <limits>

// clang-format off
#define HWY_TARGET_INCLUDE "core/cpu/pooling.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "core/cpu/cover-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<float>());

template <bool kMax, typename V>
HWY_INLINE V Combine(V total, V tap) {
  if constexpr (!kMax) return hn::Add(total, tap);
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  return hn::Max(tap, total);  // The instruction gives its second operand if either is NaN.
#else
  return hn::IfThenElse(hn::Gt(tap, total), tap, total);
#endif
}

// Pools the vectors at `in[k * in_step]` into `out[k * out_step]`, for k in [0, count). Taking
// four at once hides the latency of combining, and the cost of walking the window.
template <bool kMax, typename D>
HWY_INLINE void PoolVectors(D d, const PoolRun& run, int64_t count, const float* in,
                            int64_t in_step, float* out, int64_t out_step) {
  const auto start = hn::Set(d, kMax ? std::numeric_limits<float>::lowest() : 0.0f);
  const auto taps = hn::Set(d, static_cast<float>(run.taps()));
  const auto finish = [&](auto total, int64_t k) HWY_ATTR {
    hn::StoreU(kMax ? total : hn::Div(total, taps), d, out + k * out_step);
  };
  int64_t k = 0;
  for (; k + 4 <= count; k += 4) {
    auto total0 = start;
    auto total1 = start;
    auto total2 = start;
    auto total3 = start;
    const float* first = in + k * in_step;
    run.ForEachTap([&](int64_t tap) HWY_ATTR {
      total0 = Combine<kMax>(total0, hn::LoadU(d, first + tap));
      total1 = Combine<kMax>(total1, hn::LoadU(d, first + tap + in_step));
      total2 = Combine<kMax>(total2, hn::LoadU(d, first + tap + 2 * in_step));
      total3 = Combine<kMax>(total3, hn::LoadU(d, first + tap + 3 * in_step));
    });
    finish(total0, k);
    finish(total1, k + 1);
    finish(total2, k + 2);
    finish(total3, k + 3);
  }
  for (; k < count; ++k) {
    auto total = start;
    run.ForEachTap([&](int64_t tap) HWY_ATTR {
      total = Combine<kMax>(total, hn::LoadU(d, in + k * in_step + tap));
    });
    finish(total, k);
  }
}

// Pools `pixels` pixels of `length` floats with the widest vectors that fit in one. The last
// vector overlaps the one before it.
template <bool kMax, int64_t kWidth = kLanes>
HWY_NOINLINE HWY_FLATTEN void PoolPixels(const PoolRun& shared_run, int64_t pixels, int64_t length,
                                         const float* in, float* out) {
  if constexpr (kWidth > 1) {
    constexpr int64_t kNarrower = kWidth > 4 ? kWidth / 2 : 1;
    if (length < kWidth) return PoolPixels<kMax, kNarrower>(shared_run, pixels, length, in, out);
  }
  const PoolRun run = shared_run;  // A copy stays in registers.
  const hn::CappedTag<float, kWidth> d;
  const int64_t vectors = length / kWidth;
  if (vectors >= 4) {
    for (int64_t p = 0; p < pixels; ++p) {
      PoolVectors<kMax>(d, run, vectors, in + p * run.window_step, kWidth, out + p * length,
                        kWidth);
    }
  }
  for (int64_t i = vectors >= 4 ? vectors * kWidth : 0; i < length; i += kWidth) {
    const int64_t first = std::min(i, length - kWidth);
    PoolVectors<kMax>(d, run, pixels, in + first, run.window_step, out + first, length);
  }
}

// A few channels cannot fill a vector, so this pools at every column and keeps the wanted ones.
template <bool kMax, int64_t kChannels>
void PoolEveryColumn(const PoolRun& run, const float* in, float* out) {
  constexpr int64_t kBufferSize = 1024;
  HWY_ALIGN float buffer[kBufferSize];
  const int64_t step = run.window_step;
  const int64_t batch = kBufferSize / step;
  for (int64_t first = 0; first < run.pixels; first += batch) {
    const int64_t pixels = std::min(batch, run.pixels - first);
    PoolPixels<kMax>(run, 1, (pixels - 1) * step + kChannels, in + first * step, buffer);
    for (int64_t p = 0; p < pixels; ++p, out += kChannels) {
      std::memcpy(out, buffer + p * step, kChannels * sizeof(float));
    }
  }
}

template <bool kMax>
void Pool(const PoolRun& run, const float* in, float* out) {
  if (run.window_step == run.channels) {
    return PoolPixels<kMax>(run, 1, run.pixels * run.channels, in, out);
  }
  if (run.window_step < run.channels * kLanes) {
    if (run.channels == 1) return PoolEveryColumn<kMax, 1>(run, in, out);
    if (run.channels == 2) return PoolEveryColumn<kMax, 2>(run, in, out);
    if (run.channels == 3) return PoolEveryColumn<kMax, 3>(run, in, out);
  }
  PoolPixels<kMax>(run, run.pixels, run.channels, in, out);
}

template <typename D>
HWY_INLINE void AddTo(D d, hn::Vec<D> value, float* to) {
  hn::StoreU(hn::Add(hn::LoadU(d, to), value), d, to);
}

// The commonest window, whose four taps stay in registers.
HWY_FLATTEN void SpreadToMaximaOfFour(PoolRun run, const float* image, const float* pooled_grad,
                                      float* image_grad) {
  const int64_t right = run.channels;
  const int64_t below = run.row_step;
  for (int64_t p = 0; p < run.pixels; ++p) {
    CoverWithVectors(run.channels, [&](auto d, int64_t c) HWY_ATTR {
      const float* in = image + p * run.window_step + c;
      float* out = image_grad + p * run.window_step + c;
      const auto tap0 = hn::LoadU(d, in);
      const auto tap1 = hn::LoadU(d, in + right);
      const auto tap2 = hn::LoadU(d, in + below);
      const auto best_of_two = Combine<true>(tap0, tap1);
      auto unspent = hn::LoadU(d, pooled_grad + p * run.channels + c);
      // From the last tap back: one wins if it exceeds all before it.
      const auto spend = [&](auto wins, int64_t tap) HWY_ATTR {
        AddTo(d, hn::IfThenElseZero(wins, unspent), out + tap);
        unspent = hn::IfThenZeroElse(wins, unspent);
      };
      spend(hn::Gt(hn::LoadU(d, in + below + right), Combine<true>(best_of_two, tap2)),
            below + right);
      spend(hn::Gt(tap2, best_of_two), below);
      spend(hn::Gt(tap1, tap0), right);
      AddTo(d, unspent, out);
    });
  }
}

HWY_FLATTEN void SpreadToMaxima(PoolRun run, const float* image, const float* pooled_grad,
                                float* image_grad) {
  if (run.planes == 1 && run.rows == 2 && run.columns == 2) {
    return SpreadToMaximaOfFour(run, image, pooled_grad, image_grad);
  }
  for (int64_t p = 0; p < run.pixels; ++p) {
    CoverWithVectors(run.channels, [&](auto d, int64_t c) HWY_ATTR {
      const int64_t first = p * run.window_step + c;
      auto best = hn::LoadU(d, image + first);
      run.ForEachTap([&](int64_t tap) HWY_ATTR {
        best = Combine<true>(best, hn::LoadU(d, image + first + tap));
      });
      // A lane's gradient is spent on its first match. A NaN is best only if it is the first tap.
      const auto is_nan = hn::IsNaN(best);
      auto unspent = hn::LoadU(d, pooled_grad + p * run.channels + c);
      run.ForEachTap([&](int64_t tap) HWY_ATTR {
        const auto match = hn::Or(is_nan, hn::Eq(hn::LoadU(d, image + first + tap), best));
        AddTo(d, hn::IfThenElseZero(match, unspent), image_grad + first + tap);
        unspent = hn::IfThenZeroElse(match, unspent);
      });
    });
  }
}

HWY_FLATTEN void SpreadEvenly(PoolRun run, const float* pooled_grad, float* image_grad) {
  const float share = 1.0f / static_cast<float>(run.taps());
  for (int64_t p = 0; p < run.pixels; ++p) {
    CoverWithVectors(run.channels, [&](auto d, int64_t c) HWY_ATTR {
      const auto grad =
          hn::Mul(hn::LoadU(d, pooled_grad + p * run.channels + c), hn::Set(d, share));
      float* first = image_grad + p * run.window_step + c;
      run.ForEachTap([&](int64_t tap) HWY_ATTR { AddTo(d, grad, first + tap); });
    });
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

void PoolMaxima(const PoolRun& run, const float* image, float* pooled) {
  TENON_DISPATCH(Pool<true>)(run, image, pooled);
}

void PoolMeans(const PoolRun& run, const float* image, float* pooled) {
  TENON_DISPATCH(Pool<false>)(run, image, pooled);
}

void SpreadToMaxima(const PoolRun& run, const float* image, const float* pooled_grad,
                    float* image_grad) {
  TENON_DISPATCH(SpreadToMaxima)(run, image, pooled_grad, image_grad);
}

void SpreadEvenly(const PoolRun& run, const float* pooled_grad, float* image_grad) {
  TENON_DISPATCH(SpreadEvenly)(run, pooled_grad, image_grad);
}

}  // namespace tenon
#endif
