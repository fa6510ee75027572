// What the tests of matrix products and convolutions share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "core/base/memory.h"
#include "core/cpu/conv_geometry.h"
#include "core/cpu/epilogue.h"

namespace tenon {

class Draws {
 public:
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool Coin() { return Between(0, 1) == 1; }
  int64_t OneOf(std::initializer_list<int64_t> values) {
    return values.begin()[Between(0, std::ssize(values) - 1)];
  }
  std::vector<float> Floats(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(Between(-1000, 1000)) / 1000;
    return values;
  }

 private:
  std::mt19937 engine_{1};
};

// Any combination of an epilogue's terms, with the plain form of its arithmetic.
struct RandomEpilogue {
  RandomEpilogue(Draws& draws, int64_t channels, int64_t size)
      : scale(draws.Floats(draws.Coin() ? channels : 0)),
        bias(draws.Floats(draws.Coin() ? channels : 0)),
        residual(draws.Floats(draws.Coin() ? size : 0)),
        activation{static_cast<ActivationKind>(draws.Between(0, 2)), -0.5f, 2} {}

  Epilogue View() const {
    const auto data = [](const std::vector<float>& v) { return v.empty() ? nullptr : v.data(); };
    return {data(scale), data(bias), data(residual), activation};
  }
  double Apply(double value, int64_t channel, int64_t offset) const {
    if (!scale.empty()) value *= scale[channel];
    if (!bias.empty()) value += bias[channel];
    if (!residual.empty()) value += residual[offset];
    if (activation.kind == ActivationKind::kClamp) return std::clamp(value, -0.5, 2.0);
    return activation.kind == ActivationKind::kLeakyRelu && value < 0 ? -0.5 * value : value;
  }
  void ApplyToAll(std::vector<double>& values, int64_t channels) const {
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = Apply(values[i], i % channels, i);
  }

  std::vector<float> scale;
  std::vector<float> bias;
  std::vector<float> residual;
  Activation activation;
};

// Memory full of NaN, which shows up wherever a kernel reads what it has not written.
inline Memory Poisoned(size_t bytes) {
  Memory memory(bytes);
  std::fill_n(memory.data(), bytes, std::byte{0xff});
  return memory;
}

// Infinite if any value is NaN.
inline double LargestError(const std::vector<float>& got, const std::vector<double>& want) {
  double largest = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    if (std::isnan(got[i])) return std::numeric_limits<double>::infinity();
    largest = std::max(largest, std::abs(got[i] - want[i]));
  }
  return largest;
}

// Calls `visit(input, filter, output)` with the offsets of each of a convolution's products.
template <typename Visit>
void ForEachProduct(const ConvGeometry& g, const Visit& visit) {
  for (int64_t pixel = 0; pixel < g.output_pixels(); ++pixel) {
    for (int64_t tap = 0; tap < g.taps(); ++tap) {
      int64_t source = 0;
      int64_t pixels = 1;
      int64_t rest = pixel;
      bool inside = true;
      for (int64_t i = 2, taps = tap; i >= 0; --i) {
        const ConvAxis& axis = g.axes[i];
        const int64_t at =
            rest % axis.output * axis.stride + taps % axis.taps * axis.dilation - axis.pad;
        inside = inside && at >= 0 && at < axis.input;
        source += at * pixels;
        pixels *= axis.input;
        rest /= axis.output;
        taps /= axis.taps;
      }
      if (!inside) continue;
      source += rest * pixels;
      for (int64_t in = 0; in < g.input_width(); ++in) {
        const int64_t row = tap * g.in_channels + in % g.in_channels;
        const int64_t first = in / g.in_channels * g.out_channels;
        for (int64_t out = first; out < first + g.out_channels; ++out) {
          visit(source * g.input_width() + in, row * g.output_width() + out,
                pixel * g.output_width() + out);
        }
      }
    }
  }
}

}  // namespace tenon
