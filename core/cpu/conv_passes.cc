#include "core/cpu/conv_passes.h"

#include <numeric>
#include <utility>

#include "core/base/error.h"

namespace tenon {
namespace {

// Along one axis, the input positions phase, phase + stride, ... of a strided convolution all
// receive gradients through the same taps. So they are the outputs of a plain convolution.
struct Phase {
  ConvAxis axis;
  int64_t first_tap;
  int64_t tap_step;
};

Phase PhaseOf(const ConvAxis& forward, int64_t phase) {
  const int64_t common = std::gcd(forward.stride, forward.dilation);
  const int64_t period = forward.stride / common;
  const auto reach = [&](int64_t tap) { return tap * forward.dilation - phase - forward.pad; };
  int64_t last = forward.taps - 1;
  while (last >= 0 && reach(last) % forward.stride != 0) --last;
  return {{.input = forward.output,
           .output = DivideRoundingUp(forward.input - phase, forward.stride),
           .taps = last < 0 ? 0 : last / period + 1,
           .dilation = forward.dilation / common,
           .pad = reach(last) / forward.stride},
          last,
          -period};
}

ConvPass PassOf(const ConvGeometry& forward, const std::array<int64_t, 3>& phases) {
  ConvGeometry geometry = forward;
  std::swap(geometry.in_channels, geometry.out_channels);
  Patches::OutputStrides strides;
  int64_t out_offset = 0;
  std::vector<int64_t> taps = {0};
  strides[0] = forward.input_width();
  int64_t tap_stride = forward.in_channels * forward.output_width();
  for (int i = 2; i >= 0; --i) {
    const Phase phase = PhaseOf(forward.axes[i], phases[i]);
    geometry.axes[i] = phase.axis;
    out_offset += phases[i] * strides[0];
    strides[i + 1] = strides[0] * std::min(forward.axes[i].stride, forward.axes[i].input);
    strides[0] *= forward.axes[i].input;
    std::vector<int64_t> longer;
    for (int64_t t = 0; t < phase.axis.taps; ++t) {
      for (const int64_t inner : taps) {
        longer.push_back((phase.first_tap + t * phase.tap_step) * tap_stride + inner);
      }
    }
    taps = std::move(longer);
    tap_stride *= forward.axes[i].taps;
  }
  return {Patches(geometry, strides), out_offset,          std::move(taps), 1,
          forward.output_width(),     forward.out_channels};
}

}  // namespace

std::string ConvPass::view_name() const {
  return StrCat(std::array{geometry().groups, in_stride, out_stride, group_stride}, tap_offsets);
}

ConvPass ForwardPass(const ConvGeometry& geometry) {
  std::vector<int64_t> taps(geometry.taps());
  for (int64_t t = 0; t < geometry.taps(); ++t) {
    taps[t] = t * geometry.in_channels * geometry.output_width();
  }
  return {Patches(geometry, Patches::DenseStrides(geometry)),
          0,
          std::move(taps),
          geometry.output_width(),
          1,
          geometry.out_channels};
}

std::vector<ConvPass> TransposedPasses(const ConvGeometry& geometry) {
  const auto phases = [&](int i) {
    return std::min(geometry.axes[i].stride, geometry.axes[i].input);
  };
  std::vector<ConvPass> passes;
  for (int64_t z = 0; z < phases(0); ++z) {
    for (int64_t y = 0; y < phases(1); ++y) {
      for (int64_t x = 0; x < phases(2); ++x) passes.push_back(PassOf(geometry, {z, y, x}));
    }
  }
  return passes;
}

}  // namespace tenon
