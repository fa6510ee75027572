#include "core/cpu/depthwise_lines.h"

#include "core/base/parallel.h"
#include "core/cpu/packing.h"

#define HWY_TARGET_INCLUDE "core/cpu/depthwise_lines.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

#include "core/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

constexpr int kPixels = 8;
constexpr int64_t kMaxLineTaps = 16;

// The outputs of kPixels neighbours in a line.
struct Strip {
  const float* lines[kMaxLineTaps];  // Those that are inside the image.
  int64_t line_count;
  int64_t origin;   // Of the first column that is read, which may be outside.
  uint32_t inside;  // One bit for each column that is inside and needed.
  const float* weights;
  int64_t channels;
  float* out;
  // Backwards, so that a pixel beyond the edge can go where the last one then overwrites it.
  int64_t out_offsets[kPixels];
  Epilogue epilogue;
};

// Adds a column to each pixel that reads it. The tile holds the pixels backwards.
template <int kStride, int kColumn, int kTaps, int... kTap>
HWY_INLINE void AddColumn(Floats (&tile)[kPixels][1], const Floats (&factors)[kTaps], Floats x,
                          std::integer_sequence<int, kTap...>) {
  constexpr auto is_read = [](int start) {
    return start >= 0 && start % kStride == 0 && start / kStride < kPixels;
  };
  ((is_read(kColumn - kTap)
        ? Accumulate(tile[kPixels - 1 - (kColumn - kTap) / kStride][0], x, factors[kTap])
        : void()),
   ...);
}

template <int kStride, int kTaps, int... kColumn>
HWY_INLINE void AddColumns(Floats (&tile)[kPixels][1], const Floats (&factors)[kTaps],
                           const float* line, int64_t at, int64_t stride, uint32_t inside,
                           std::integer_sequence<int, kColumn...>) {
  constexpr auto kEachTap = std::make_integer_sequence<int, kTaps>();
  ((HWY_LIKELY(inside >> kColumn & 1)
        ? AddColumn<kStride, kColumn>(tile, factors, vec::Load(line + at), kEachTap)
        : void(),
    at += stride),
   ...);
}

template <int kTaps, int kStride>
void SlideStrip(const Strip& strip) {
  constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
  for (int64_t next = 0; next < strip.channels; next += kLanes) {
    const int64_t channel[] = {std::min(next, strip.channels - kLanes)};
    Floats tile[kPixels][1];
    ClearTile(tile);
    const float* weights = strip.weights + channel[0];
    for (int64_t line = 0; line < strip.line_count; ++line) {
      Floats factors[kTaps];
      TENON_UNROLL
      for (int t = 0; t < kTaps; ++t, weights += strip.channels) factors[t] = vec::Load(weights);
      const float* pixels = strip.lines[line];
      int64_t at = strip.origin + channel[0];
      uint32_t inside = strip.inside;
      KeepInRegister(inside);
      AddColumns<kStride>(tile, factors, pixels, at, strip.channels, inside,
                          std::make_integer_sequence<int, kColumns>());
    }
    FinishTile<false>(tile, strip.epilogue, strip.out, strip.out_offsets, channel, kLanes);
  }
}

using StripFunction = void (*)(const Strip&);

StripFunction StripFunctionFor(const ConvAxis& x) {
  if (x.dilation != 1 || x.stride > 2) return nullptr;
  const bool strided = x.stride == 2;
  if (x.taps == 3) return strided ? SlideStrip<3, 2> : SlideStrip<3, 1>;
  if (x.taps == 5) return strided ? SlideStrip<5, 2> : SlideStrip<5, 1>;
  return x.taps == 7 && !strided ? SlideStrip<7, 1> : nullptr;
}

bool CanSlideDepthwise(const ConvGeometry& geometry) {
  const auto& [zs, ys, xs] = geometry.axes;
  return zs.is_identity() && zs.input == 1 && ys.taps <= kMaxLineTaps &&
         geometry.groups >= kLanes && StripFunctionFor(xs) != nullptr;
}

void SlideDepthwise(const ConvGeometry& geometry, const DepthwiseLines& lines) {
  const ConvAxis ys = geometry.axes[1];
  const ConvAxis xs = geometry.axes[2];
  const StripFunction slide = StripFunctionFor(xs);
  const int64_t channels = geometry.groups;
  Strip strip;
  strip.channels = channels;
  for (int64_t y = lines.begin; y < lines.end; ++y) {
    strip.line_count = 0;
    strip.weights = lines.weights;
    for (int64_t tap = 0; tap < ys.taps; ++tap) {
      const int64_t source = y * ys.stride + tap * ys.dilation - ys.pad;
      if (source < 0) strip.weights += xs.taps * channels;
      if (source < 0 || source >= ys.input) continue;
      const int64_t line = source < lines.input_lines ? source : source % lines.input_lines;
      strip.lines[strip.line_count++] = lines.input + line * xs.input * channels;
    }
    const int64_t line_offset = (y - lines.begin) * xs.output * channels;
    for (int64_t x = 0; x < xs.output; x += kPixels) {
      const int64_t count = std::min<int64_t>(kPixels, xs.output - x);
      const int64_t left = x * xs.stride - xs.pad;
      const int64_t needed = (count - 1) * xs.stride + xs.taps;
      const auto below = [&](int64_t limit) {
        return (1U << std::clamp<int64_t>(limit - left, 0, needed)) - 1;
      };
      strip.inside = below(xs.input) & ~below(0);
      strip.origin = left * channels;
      if (x == 0 || count < kPixels) {
        for (int64_t p = 0; p < kPixels; ++p) {
          strip.out_offsets[kPixels - 1 - p] = std::min(p, count - 1) * channels;
        }
      }
      strip.out = lines.out + line_offset + x * channels;
      strip.epilogue = lines.epilogue.At(0, line_offset + x * channels);
      slide(strip);
    }
    if (lines.epilogue.needs_second_pass()) {
      float* line = lines.out + line_offset;
      ApplyActivation(lines.epilogue.activation, line, line, xs.output * channels);
    }
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

bool CanSlideDepthwise(const ConvGeometry& geometry) {
  return TENON_DISPATCH(CanSlideDepthwise)(geometry);
}

void SlideDepthwise(const ConvGeometry& geometry, const DepthwiseLines& lines) {
  TENON_DISPATCH(SlideDepthwise)(geometry, lines);
}

void SlideDepthwise(const ConvGeometry& geometry, const float* input, const float* weights,
                    float* out, const Epilogue& epilogue) {
  const ConvAxis& ys = geometry.axes[1];
  const ConvAxis& xs = geometry.axes[2];
  const int64_t channels = geometry.groups;
  const double nanos = 0.03 * static_cast<double>(xs.output * channels * geometry.taps());
  ParallelFor(geometry.batch * ys.output, nanos, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t y = begin % ys.output;
      const int64_t count = std::min(end - begin, ys.output - y);
      const int64_t offset = begin * xs.output * channels;
      SlideDepthwise(geometry,
                     {y, y + count, input + begin / ys.output * ys.input * xs.input * channels,
                      ys.input, weights, out + offset, epilogue.At(0, offset)});
      begin += count;
    }
  });
}

}  // namespace tenon
#endif
