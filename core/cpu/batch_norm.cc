#include "core/cpu/batch_norm.h"

#include <algorithm>
#include <vector>

#include "core/base/parallel.h"

// clang-format off
#define HWY_TARGET_INCLUDE "core/cpu/batch_norm.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "core/cpu/cover-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Calls `visit(tag, element, per_channel)` over rows [begin, end), where `per_channel(array)` loads
// an array's entries for the elements' channels. A row is a pixel if the channels come last, and
// otherwise a plane of one channel.
template <typename Visit>
HWY_INLINE void CoverRows(AxisSplit split, int64_t begin, int64_t end, const Visit& visit) {
  for (int64_t row = begin; row < end; ++row) {
    if (split.inner == 1) {
      CoverWithVectors(split.length, [&](auto d, int64_t c) HWY_ATTR {
        visit(d, row * split.length + c,
              [&](const float* array) HWY_ATTR { return hn::LoadU(d, array + c); });
      });
    } else {
      const int64_t c = row % split.length;
      CoverWithVectors(split.inner, [&](auto d, int64_t i) HWY_ATTR {
        visit(d, row * split.inner + i,
              [&](const float* array) HWY_ATTR { return hn::Set(d, array[c]); });
      });
    }
  }
}

template <bool kTwoTerms>
HWY_FLATTEN void AddTerms(AxisSplit split, int64_t begin, int64_t end, ChannelTerm a, ChannelTerm b,
                          const float* offset, float* out) {
  CoverRows(split, begin, end, [&](auto d, int64_t i, const auto& per_channel) HWY_ATTR {
    const auto add = [&](const ChannelTerm& term, auto sum) HWY_ATTR {
      const auto centered = hn::Sub(hn::LoadU(d, term.values + i), per_channel(term.center));
      return hn::MulAdd(centered, per_channel(term.factor), sum);
    };
    auto sum = add(a, per_channel(offset));
    if constexpr (kTwoTerms) sum = add(b, sum);
    hn::StoreU(sum, d, out + i);
  });
}

// Adds outer positions [begin, end) to the totals. Float sums span few terms, to stay accurate.
HWY_FLATTEN void SumTerms(AxisSplit split, int64_t begin, int64_t end, ChannelTerm a, ChannelTerm b,
                          double* sums, double* products) {
  constexpr int64_t kTermsPerSum = 32;
  // Sums `count` vectors that lie `step` apart. Lane k belongs to `channel + k * channel_step`.
  const auto sum_block = [&](auto d, int64_t first, int64_t step, int64_t count, int64_t channel,
                             int64_t channel_step) HWY_ATTR {
    const auto center = [&](const ChannelTerm& term) HWY_ATTR {
      return channel_step == 0 ? hn::Set(d, term.center[channel])
                               : hn::LoadU(d, term.center + channel);
    };
    const auto center_a = center(a);
    const auto center_b = center(b);
    auto sum = hn::Zero(d);
    auto product = hn::Zero(d);
    for (int64_t i = first; i < first + count * step; i += step) {
      const auto value = hn::Sub(hn::LoadU(d, a.values + i), center_a);
      sum = hn::Add(sum, value);
      product = hn::MulAdd(value, hn::Sub(hn::LoadU(d, b.values + i), center_b), product);
    }
    constexpr int64_t kWidth = hn::MaxLanes(decltype(d)());
    float lanes[2 * kWidth];
    hn::StoreU(sum, d, lanes);
    hn::StoreU(product, d, lanes + kWidth);
    for (int64_t k = 0; k < kWidth; ++k) {
      sums[channel + k * channel_step] += lanes[k];
      products[channel + k * channel_step] += lanes[kWidth + k];
    }
  };
  if (split.inner == 1) {
    for (int64_t row = begin; row < end; row += kTermsPerSum) {
      CoverWithVectors(split.length, [&](auto d, int64_t c) HWY_ATTR {
        sum_block(d, row * split.length + c, split.length, std::min(kTermsPerSum, end - row), c, 1);
      });
    }
    return;
  }
  constexpr hn::ScalableTag<float> kWhole;
  constexpr int64_t kLanes = hn::MaxLanes(kWhole);
  const int64_t vectors = split.inner / kLanes;
  for (int64_t plane = begin * split.length; plane < end * split.length; ++plane) {
    const int64_t first = plane * split.inner;
    const int64_t c = plane % split.length;
    for (int64_t v = 0; v < vectors; v += kTermsPerSum) {
      sum_block(kWhole, first + v * kLanes, kLanes, std::min(kTermsPerSum, vectors - v), c, 0);
    }
    sum_block(hn::CappedTag<float, 1>(), first + vectors * kLanes, 1, split.inner % kLanes, c, 0);
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {
namespace {

// A few channels cannot fill a vector, so several pixels at a time pass for one wide pixel.
class WidePixels {
 public:
  static constexpr int64_t kGroup = 16;
  static constexpr int64_t kMaxChannels = 7;

  static bool Suit(AxisSplit split) {
    return split.inner == 1 && split.length > 0 && split.length <= kMaxChannels &&
           split.outer >= kGroup;
  }

  explicit WidePixels(AxisSplit split)
      : wide{split.outer / kGroup, split.length * kGroup, 1},
        rest{split.outer % kGroup, split.length, 1} {}

  const float* Repeated(const float* per_channel) {
    if (per_channel == nullptr) return nullptr;
    float* repeated = arrays_[used_++];
    for (int64_t i = 0; i < kGroup; ++i)
      std::copy_n(per_channel, rest.length, repeated + i * rest.length);
    return repeated;
  }
  ChannelTerm Widened(ChannelTerm term) {
    return {term.values, Repeated(term.center), Repeated(term.factor)};
  }

  // Where the pixels that fill no group begin.
  int64_t rest_offset() const { return wide.outer * wide.length; }
  ChannelTerm RestOf(ChannelTerm term) const {
    if (term.values != nullptr) term.values += rest_offset();
    return term;
  }

  const AxisSplit wide;
  const AxisSplit rest;

 private:
  float arrays_[5][kGroup * kMaxChannels];  // Two for each term, and the offsets.
  int used_ = 0;
};

}  // namespace

void AddChannelTerms(AxisSplit split, ChannelTerm a, ChannelTerm b, const float* offset,
                     float* out) {
  if (WidePixels::Suit(split)) {
    WidePixels pixels(split);
    AddChannelTerms(pixels.wide, pixels.Widened(a), pixels.Widened(b), pixels.Repeated(offset),
                    out);
    return AddChannelTerms(pixels.rest, pixels.RestOf(a), pixels.RestOf(b), offset,
                           out + pixels.rest_offset());
  }
  const auto add =
      b.values != nullptr ? TENON_DISPATCH(AddTerms<true>) : TENON_DISPATCH(AddTerms<false>);
  const bool channels_last = split.inner == 1;
  const int64_t row_size = channels_last ? split.length : split.inner;
  ParallelFor(channels_last ? split.outer : split.outer * split.length,
              2 + 0.2 * static_cast<double>(row_size),
              [&](int64_t begin, int64_t end) { add(split, begin, end, a, b, offset, out); });
}

void SumChannelTerms(AxisSplit split, ChannelTerm a, ChannelTerm b, double* sums,
                     double* products) {
  if (WidePixels::Suit(split)) {
    WidePixels pixels(split);
    double totals[2][WidePixels::kGroup * WidePixels::kMaxChannels];
    SumChannelTerms(pixels.wide, pixels.Widened(a), pixels.Widened(b), totals[0], totals[1]);
    SumChannelTerms(pixels.rest, pixels.RestOf(a), pixels.RestOf(b), sums, products);
    for (int64_t i = 0; i < pixels.wide.length; ++i) {
      sums[i % split.length] += totals[0][i];
      products[i % split.length] += totals[1][i];
    }
    return;
  }
  constexpr int64_t kElementsPerChunk = 1 << 16;
  constexpr int64_t kMaxChunks = 64;
  const int64_t channels = split.length;
  const int64_t wanted =
      std::min(split.outer * channels * split.inner / kElementsPerChunk, kMaxChunks);
  const int64_t chunks = std::max<int64_t>(std::min(wanted, split.outer), 1);
  const auto sum = TENON_DISPATCH(SumTerms);
  std::fill_n(sums, channels, 0.0);
  std::fill_n(products, channels, 0.0);
  if (chunks == 1) return sum(split, 0, split.outer, a, b, sums, products);

  // The gap keeps two threads' totals off one cache line.
  const int64_t stride = 2 * channels + 8;
  std::vector<double> partial(chunks * stride);
  ParallelTasks(chunks, [&](int64_t chunk, int) {
    double* totals = &partial[chunk * stride];
    sum(split, split.outer * chunk / chunks, split.outer * (chunk + 1) / chunks, a, b, totals,
        totals + channels);
  });
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    for (int64_t c = 0; c < channels; ++c) {
      sums[c] += partial[chunk * stride + c];
      products[c] += partial[chunk * stride + channels + c];
    }
  }
}

}  // namespace tenon
#endif
