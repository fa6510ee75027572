#include "core/cpu/winograd_transforms.h"

#include <array>

#define HWY_TARGET_INCLUDE "core/cpu/winograd_transforms.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

#include "core/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using vec::Splat;

// Each of these is the algorithm along one axis.
struct OnePoint {
  static constexpr int kTaps = 1;
  static constexpr int kPoints = 1;
  static constexpr int kOutputs = 1;

  static HWY_INLINE void Filter(const Floats* in, Floats* out) { out[0] = in[0]; }
  static HWY_INLINE void Input(const Floats* in, Floats* out) { out[0] = in[0]; }
  static HWY_INLINE void Output(const Floats* in, Floats* out) { out[0] = in[0]; }
};

// Interpolates at 0, 1, -1 and infinity.
struct FourPoints {
  static constexpr int kTaps = 3;
  static constexpr int kPoints = 4;
  static constexpr int kOutputs = 2;

  static HWY_INLINE void Filter(const Floats* in, Floats* out) {
    out[0] = in[0];
    out[1] = (in[0] + in[2] + in[1]) * Splat(0.5f);
    out[2] = (in[0] + in[2] - in[1]) * Splat(0.5f);
    out[3] = in[2];
  }
  static HWY_INLINE void Input(const Floats* in, Floats* out) {
    out[0] = in[0] - in[2];
    out[1] = in[1] + in[2];
    out[2] = in[2] - in[1];
    out[3] = in[3] - in[1];
  }
  static HWY_INLINE void Output(const Floats* in, Floats* out) {
    out[0] = in[0] + in[1] + in[2];
    out[1] = in[1] - in[2] + in[3];
  }
};

// Interpolates at 0, a, -a, b, -b and infinity. These lose less to rounding than 1 and 2 would.
template <int kFilterTaps>
struct SixPoints {
  static constexpr int kTaps = kFilterTaps;
  static constexpr int kPoints = 6;
  static constexpr int kOutputs = kPoints + 1 - kTaps;
  static constexpr float kA = 0.625f;
  static constexpr float kB = 1.5f;
  static constexpr float kAA = kA * kA;
  static constexpr float kBB = kB * kB;

  // The filter as a polynomial at x and -x, over the product of x's distances to the other points.
  static HWY_INLINE void FilterPair(const Floats* in, float x, float other, Floats* out) {
    Floats even = in[0];
    Floats odd = in[1];
    if constexpr (kTaps > 2) even = hn::MulAdd(in[2], Splat(x * x), even);
    if constexpr (kTaps > 3) odd = hn::MulAdd(in[3], Splat(x * x), odd);
    if constexpr (kTaps > 4) even = hn::MulAdd(in[4], Splat(x * x * x * x), even);
    const Floats scale = Splat(1 / (2 * x * x * (x * x - other * other)));
    out[0] = hn::MulAdd(odd, Splat(x), even) * scale;
    out[1] = hn::NegMulAdd(odd, Splat(x), even) * scale;
  }
  static HWY_INLINE void Filter(const Floats* in, Floats* out) {
    out[0] = in[0] * Splat(1 / (kAA * kBB));
    FilterPair(in, kA, kB, out + 1);
    FilterPair(in, kB, kA, out + 3);
    out[5] = in[kTaps - 1];
  }

  static HWY_INLINE void InputPair(const Floats* in, float x, float other, Floats* out) {
    const Floats even = hn::NegMulAdd(Splat(other * other), in[2], in[4]);
    const Floats odd = hn::NegMulAdd(Splat(other * other), in[1], in[3]);
    out[0] = hn::MulAdd(Splat(x), odd, even);
    out[1] = hn::NegMulAdd(Splat(x), odd, even);
  }
  static HWY_INLINE Floats InputEnd(const Floats* in) {
    return hn::MulAdd(Splat(kAA * kBB), in[0], hn::NegMulAdd(Splat(kAA + kBB), in[2], in[4]));
  }
  static HWY_INLINE void Input(const Floats* in, Floats* out) {
    out[0] = InputEnd(in);
    out[5] = InputEnd(in + 1);
    InputPair(in, kA, kB, out + 1);
    InputPair(in, kB, kA, out + 3);
  }

  static HWY_INLINE void Output(const Floats* in, Floats* out) {
    const Floats sum_a = in[1] + in[2];
    const Floats gap_a = in[1] - in[2];
    const Floats sum_b = in[3] + in[4];
    const Floats gap_b = in[3] - in[4];
    out[0] = in[0] + sum_a + sum_b;
    float a = kA;
    float b = kB;
    TENON_UNROLL
    for (int i = 1; i < kOutputs; ++i, a *= kA, b *= kB) {
      const Floats of_b = i % 2 == 1 ? gap_b : sum_b;
      out[i] = hn::MulAdd(Splat(a), i % 2 == 1 ? gap_a : sum_a,
                          i == kOutputs - 1 ? hn::MulAdd(Splat(b), of_b, in[5]) : Splat(b) * of_b);
    }
  }
};

// Transforms the columns of a kHeight by kWidth grid of vectors, of which `load` gives each.
template <int kHeight, int kWidth, int kNewHeight, typename Transform, typename Load>
HWY_INLINE void TransformColumns(Transform transform, const Load& load,
                                 Floats (&grid)[kNewHeight][kWidth]) {
  if constexpr (kHeight == 1) {
    TENON_UNROLL
    for (int x = 0; x < kWidth; ++x) grid[0][x] = load(x);
    return;
  }
  // A square grid does not fit in registers, so unrolling would only add code.
  _Pragma("GCC unroll 1") for (int x = 0; x < kWidth; ++x) {
    Floats column[kHeight];
    Floats result[kNewHeight];
    TENON_UNROLL
    for (int y = 0; y < kHeight; ++y) column[y] = load(y * kWidth + x);
    transform(column, result);
    TENON_UNROLL
    for (int y = 0; y < kNewHeight; ++y) grid[y][x] = result[y];
  }
}

// Transforms the grid's rows, and stores the points.
template <int kNewWidth, int kHeight, int kWidth, typename Transform>
HWY_INLINE void StorePoints(Transform transform, const Floats (&grid)[kHeight][kWidth],
                            float* points, int64_t point_stride) {
  _Pragma("GCC unroll 1") for (int y = 0; y < kHeight; ++y) {
    Floats row[kNewWidth];
    transform(grid[y], row);
    TENON_UNROLL
    for (int x = 0; x < kNewWidth; ++x, points += point_stride) vec::Store(row[x], points);
  }
}

template <typename Y, typename X>
void TransformFilter(const float* filter, const MatrixLayout& layout, int64_t begin, int64_t end,
                     float* points, int64_t point_stride) {
  const int64_t columns = layout.columns();
  const int64_t tap_stride = layout.depth() * columns;
  for (int64_t panel = 0; panel < layout.panels(); ++panel) {
    const int64_t first = layout.FirstColumn(panel);
    const int64_t width = RoundUp(layout.FirstColumn(panel + 1) - first, kLanes);
    // Writing to every point's matrix at once would be far slower than doing so in long runs.
    constexpr int64_t kStagedFloats = std::max<int64_t>(256, (kPanelVectors + 1) * kLanes) + 16;
    constexpr int kPoints = Y::kPoints * X::kPoints;
    HWY_ALIGN float staged[kPoints][kStagedFloats];
    const int64_t most_rows = (kStagedFloats - 16) / width;
    for (int64_t row = begin; row < end; row += most_rows) {
      const int64_t count = std::min(most_rows, end - row) * width;
      const float* source = filter + row * columns;
      for (int64_t at = 0; at < count; at += width, source += columns) {
        for (int64_t i = 0; i < width; i += kLanes) {
          const float* from = source + std::min(first + i, columns - kLanes);
          const auto load = [&](int tap) HWY_ATTR { return vec::Load(from + tap * tap_stride); };
          Floats grid[Y::kPoints][X::kTaps];
          TransformColumns<Y::kTaps>(Y::Filter, load, grid);
          StorePoints<X::kPoints>(X::Filter, grid, &staged[0][at + i], kStagedFloats);
        }
      }
      for (int point = 0; point < kPoints; ++point) {
        float* to = points + point * point_stride + first * layout.depth() + row * width;
        std::copy_n(staged[point], count, to);
      }
    }
  }
}

template <typename Y, typename X>
void TransformInput(const float* const* pixels, int64_t channels, float* points,
                    int64_t point_stride) {
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t channel = std::min(next, channels - kLanes);
    Floats grid[Y::kPoints][X::kPoints];
    TransformColumns<Y::kPoints>(
        Y::Input, [&](int pixel) HWY_ATTR { return vec::Load(pixels[pixel] + channel); }, grid);
    StorePoints<X::kPoints>(X::Input, grid, points + channel, point_stride);
  }
}

template <typename Y, typename X>
void TransformOutput(const float* points, int64_t point_stride, int64_t channels, float* out,
                     const int64_t* offsets, const Epilogue& epilogue) {
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t channel[] = {std::min(next, channels - kLanes)};
    const float* from = points + channel[0];
    Floats grid[Y::kOutputs][X::kPoints];
    TransformColumns<Y::kPoints>(
        Y::Output, [&](int point) HWY_ATTR { return vec::Load(from + point * point_stride); },
        grid);
    _Pragma("GCC unroll 1") for (int y = 0; y < Y::kOutputs; ++y) {
      Floats row[X::kOutputs];
      X::Output(grid[Y::kOutputs - 1 - y], row);
      Floats backwards[X::kOutputs][1];
      TENON_UNROLL
      for (int x = 0; x < X::kOutputs; ++x) backwards[x][0] = row[X::kOutputs - 1 - x];
      FinishTile<false>(backwards, epilogue, out, offsets + y * X::kOutputs, channel, kLanes);
    }
  }
}

// The input's transform does not depend on the taps, so six points share one.
template <int kTaps>
WinogradTransforms SixPointTransforms(WinogradTile::Span span) {
  using Axis = SixPoints<kTaps>;
  if (span == WinogradTile::kBoth) {
    return {TransformFilter<Axis, Axis>, TransformInput<SixPoints<3>, SixPoints<3>>,
            TransformOutput<Axis, Axis>};
  }
  return {TransformFilter<OnePoint, Axis>, TransformInput<OnePoint, SixPoints<3>>,
          TransformOutput<OnePoint, Axis>};
}

WinogradTransforms TransformsFor(WinogradTile tile) {
  if (tile.side() == FourPoints::kPoints) {
    return {TransformFilter<FourPoints, FourPoints>, TransformInput<FourPoints, FourPoints>,
            TransformOutput<FourPoints, FourPoints>};
  }
  constexpr std::array kByTaps = {SixPointTransforms<2>, SixPointTransforms<3>,
                                  SixPointTransforms<4>, SixPointTransforms<5>};
  return kByTaps[tile.taps - 2](tile.span);
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

WinogradTransforms TransformsFor(WinogradTile tile) { return TENON_DISPATCH(TransformsFor)(tile); }

}  // namespace tenon
#endif
