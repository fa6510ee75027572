#include "core/cpu/depthwise.h"

#include "core/base/parallel.h"

#define HWY_TARGET_INCLUDE "core/cpu/depthwise.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

#include "core/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

// Every channel of kPixels pixels. The last vectors overlap those before them.
template <int kPixels, int kVectors>
void DepthwisePixels(const RowBlock& block, int64_t first, int64_t width, const float* weights,
                     float* out, const Epilogue& epilogue) {
  constexpr bool kPartial = kVectors == 1;
  for (int64_t channel = 0; channel < width; channel += kVectors * kLanes) {
    int64_t channels[kVectors];
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      channels[v] = kPartial ? 0 : std::min(channel + v * kLanes, width - kLanes);
    }
    Floats tile[kPixels][kVectors];
    ClearTile(tile);
    const float* const* starts = block.starts + first;
    const float* w = weights;
    for (int64_t tap = block.segments; tap > 0; --tap, starts += block.rows, w += width) {
      Floats factors[kVectors];
      TENON_UNROLL
      for (int v = 0; v < kVectors; ++v) factors[v] = LoadLanes<kPartial>(w + channels[v], width);
      TENON_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        TENON_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const Floats x = LoadLanes<kPartial>(starts[p] + channels[v], width);
          Accumulate(tile[p][v], x, factors[v]);
        }
      }
    }
    FinishTile<kPartial>(tile, epilogue, out, block.out_offsets + first, channels, width);
  }
}

template <int kPixels, int kVectors>
void DepthwiseRows(const RowBlock& block, int64_t width, const float* weights, float* out,
                   const Epilogue& epilogue) {
  int64_t row = 0;
  for (; row + kPixels <= block.rows; row += kPixels) {
    DepthwisePixels<kPixels, kVectors>(block, row, width, weights, out, epilogue);
  }
  for (; row < block.rows; ++row) {
    DepthwisePixels<1, kVectors>(block, row, width, weights, out, epilogue);
  }
}

void DepthwiseBlock(const RowBlock& block, int64_t channels, const float* weights, float* out,
                    const Epilogue& epilogue) {
  if (channels <= kLanes) return DepthwiseRows<8, 1>(block, channels, weights, out, epilogue);
  DepthwiseRows<6, 2>(block, channels, weights, out, epilogue);
}

// kVectors vectors of channels from `channel` on, at kTaps taps from `tap` on.
template <int kTaps, int kVectors, bool kPartial>
HWY_INLINE void AddGradientTile(const RowBlock& block, int64_t tap, int64_t channel, int64_t width,
                                const float* out_gradient, float* sums) {
  const int64_t count = width - channel;
  const float* const* starts = block.starts + tap * block.rows;
  Floats tile[kTaps][kVectors];
  ClearTile(tile);
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* gradients = out_gradient + block.out_offsets[row] + channel;
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Floats gradient = LoadLanes<kPartial>(gradients + v * kLanes, count);
      TENON_UNROLL
      for (int t = 0; t < kTaps; ++t) {
        const float* pixel = starts[t * block.rows + row] + channel;
        Accumulate(tile[t][v], LoadLanes<kPartial>(pixel + v * kLanes, count), gradient);
      }
    }
  }
  TENON_UNROLL
  for (int t = 0; t < kTaps; ++t) {
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* sum = sums + (tap + t) * width + channel + v * kLanes;
      StoreLanes<kPartial>(LoadLanes<kPartial>(sum, count) + tile[t][v], sum, count);
    }
  }
}

template <int kVectors, bool kPartial>
void AddGradientTaps(const RowBlock& block, int64_t channel, int64_t width,
                     const float* out_gradient, float* sums) {
  int64_t tap = 0;
  for (; tap + 3 <= block.segments; tap += 3) {
    AddGradientTile<3, kVectors, kPartial>(block, tap, channel, width, out_gradient, sums);
  }
  for (; tap < block.segments; ++tap) {
    AddGradientTile<1, kVectors, kPartial>(block, tap, channel, width, out_gradient, sums);
  }
}

void AddDepthwiseFilterGradient(const RowBlock& block, int64_t channels, const float* out_gradient,
                                float* sums) {
  int64_t c = 0;
  for (; c + 4 * kLanes <= channels; c += 4 * kLanes) {
    AddGradientTaps<4, false>(block, c, channels, out_gradient, sums);
  }
  for (; c + 2 * kLanes <= channels; c += 2 * kLanes) {
    AddGradientTaps<2, false>(block, c, channels, out_gradient, sums);
  }
  for (; c < channels; c += kLanes)
    AddGradientTaps<1, true>(block, c, channels, out_gradient, sums);
}

void RepeatChannels(const float* in, int64_t count, int64_t times, float* out) {
  // Whole vectors run into the next value's place, except near the end.
  const int64_t safe = std::max<int64_t>(count - kLanes, 0);
  for (int64_t i = 0; i < safe; ++i) {
    const Floats value = vec::Splat(in[i]);
    for (int64_t j = 0; j < times; j += kLanes) vec::Store(value, out + i * times + j);
  }
  for (int64_t i = safe; i < count; ++i) std::fill_n(out + i * times, times, in[i]);
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

void DepthwiseBlock(const RowBlock& block, int64_t channels, const float* weights, float* out,
                    const Epilogue& epilogue) {
  TENON_DISPATCH(DepthwiseBlock)(block, channels, weights, out, epilogue);
  if (epilogue.needs_second_pass()) ActivateRows(block, epilogue.activation, out, channels);
}

void AddDepthwiseFilterGradient(const RowBlock& block, int64_t channels, const float* out_gradient,
                                float* sums) {
  TENON_DISPATCH(AddDepthwiseFilterGradient)(block, channels, out_gradient, sums);
}

void RepeatChannels(const float* in, int64_t count, int64_t times, float* out) {
  ParallelFor(count, 0.4 + 0.05 * static_cast<double>(times), [&](int64_t begin, int64_t end) {
    TENON_DISPATCH(RepeatChannels)(in + begin, end - begin, times, out + begin * times);
  });
}

}  // namespace tenon
#endif
