// Bodies, as in bodies.h, for the primitives that vendor libraries or tuned kernels usually run.
// They define what those mean, and run whatever the others decline.
#pragma once

#include "core/device/bodies.h"

namespace tenon::device {

// Of element `at` of a result, whose place along the last axis is `column`.
template <typename Primitive>
TENON_PORTABLE float TailOf(const Primitive& work, const Pointers& p, float sum, int64_t at,
                            int64_t column) {
  if (p.at[kBias] != nullptr) sum += Load(work.dtype, p.at[kBias], column);
  if (p.at[kResidual] != nullptr) sum += Load(work.dtype, p.at[kResidual], at);
  return Activate(work.activation, sum);
}

inline int64_t Count(const Gemm& gemm) { return gemm.batch * gemm.m * gemm.n; }

TENON_PORTABLE void Run(const Gemm& gemm, const Pointers& p, int64_t task, Alone /*team*/) {
  int64_t batch = task;
  const int64_t column = Peel(batch, gemm.n);
  const int64_t row = Peel(batch, gemm.m);
  const Gemm::Matrix& a = gemm.a;
  const Gemm::Matrix& b = gemm.b;
  const int64_t a_first = batch * a.batch_stride + (a.is_transposed ? row : row * a.leading);
  const int64_t b_first = batch * b.batch_stride + (b.is_transposed ? column * b.leading : column);
  const int64_t a_step = a.is_transposed ? a.leading : 1;
  const int64_t b_step = b.is_transposed ? 1 : b.leading;
  double sum = 0;
  for (int64_t i = 0; i < gemm.k; ++i) {
    sum += Load(gemm.dtype, p.at[1], a_first + i * a_step) *
           Load(gemm.dtype, p.at[2], b_first + i * b_step);
  }
  Store(gemm.dtype, p.at[0], task, TailOf(gemm, p, static_cast<float>(sum), task, column));
}

// Pixels are numbered through a whole batch, and taps through a whole window.
struct Pixels {
  TENON_PORTABLE int64_t inputs() const { return axes[0].input * axes[1].input * axes[2].input; }
  TENON_PORTABLE int64_t outputs() const {
    return axes[0].output * axes[1].output * axes[2].output;
  }
  TENON_PORTABLE int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }

  // The input pixel that a tap of an output pixel reads, or -1 for padding.
  TENON_PORTABLE int64_t Source(int64_t output, int64_t tap) const {
    int64_t pixel = 0;
    int64_t step = 1;
    for (int i = 2; i >= 0; --i) {
      const Slide& axis = axes[i];
      const int64_t at =
          Peel(output, axis.output) * axis.stride + Peel(tap, axis.taps) * axis.dilation - axis.pad;
      if (at < 0 || at >= axis.input) return -1;
      pixel += at * step;
      step *= axis.input;
    }
    return pixel + output * step;
  }

  // The output pixel whose tap reads an input pixel, or -1 if there is none.
  TENON_PORTABLE int64_t Reader(int64_t input, int64_t tap) const {
    int64_t pixel = 0;
    int64_t step = 1;
    for (int i = 2; i >= 0; --i) {
      const Slide& axis = axes[i];
      int64_t at = Peel(input, axis.input) + axis.pad - Peel(tap, axis.taps) * axis.dilation;
      if (at < 0 || Peel(at, axis.stride) != 0 || at >= axis.output) return -1;
      pixel += at * step;
      step *= axis.output;
    }
    return pixel + input * step;
  }

  const Slide* axes;
};

inline int64_t Count(const Convolution& conv) {
  const Pixels pixels{conv.axes};
  if (conv.result == Convolution::Result::kImage) {
    return conv.batch * pixels.inputs() * conv.groups * conv.in_channels;
  }
  return conv.groups * conv.out_channels *
         (conv.result == Convolution::Result::kFilter ? pixels.taps() * conv.in_channels
                                                      : conv.batch * pixels.outputs());
}

TENON_PORTABLE void Run(const Convolution& conv, const Pointers& p, int64_t task, Alone /*team*/) {
  const Pixels pixels{conv.axes};
  const int64_t taps = pixels.taps();
  const int64_t ins = conv.in_channels;
  const int64_t outs = conv.out_channels;
  const auto image = [&](int64_t pixel, int64_t group, int64_t in) {
    return Load(conv.dtype, p.at[0], (pixel * conv.groups + group) * ins + in);
  };
  const auto filter = [&](int64_t group, int64_t out, int64_t tap, int64_t in) {
    return Load(conv.dtype, p.at[1], ((group * outs + out) * taps + tap) * ins + in);
  };
  const auto output = [&](int64_t pixel, int64_t group, int64_t out) {
    return Load(conv.dtype, p.at[2], (pixel * conv.groups + group) * outs + out);
  };
  int64_t rest = task;
  double sum = 0;
  if (conv.result == Convolution::Result::kOutput) {
    const int64_t out = Peel(rest, outs);
    const int64_t group = Peel(rest, conv.groups);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t pixel = pixels.Source(rest, tap);
      for (int64_t in = 0; pixel >= 0 && in < ins; ++in) {
        sum += image(pixel, group, in) * filter(group, out, tap, in);
      }
    }
    sum = TailOf(conv, p, static_cast<float>(sum), task, group * outs + out);
  } else if (conv.result == Convolution::Result::kImage) {
    const int64_t in = Peel(rest, ins);
    const int64_t group = Peel(rest, conv.groups);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t pixel = pixels.Reader(rest, tap);
      for (int64_t out = 0; pixel >= 0 && out < outs; ++out) {
        sum += output(pixel, group, out) * filter(group, out, tap, in);
      }
    }
  } else {
    const int64_t in = Peel(rest, ins);
    const int64_t tap = Peel(rest, taps);
    const int64_t out = Peel(rest, outs);
    for (int64_t reader = 0; reader < conv.batch * pixels.outputs(); ++reader) {
      const int64_t pixel = pixels.Source(reader, tap);
      if (pixel >= 0) sum += image(pixel, rest, in) * output(reader, rest, out);
    }
  }
  Store(conv.dtype, p.at[static_cast<int>(conv.result)], task, static_cast<float>(sum));
}

inline int64_t Count(const Depthwise& work) {
  return work.batch * work.rows.output * work.columns.output * work.channels;
}

TENON_PORTABLE void Run(const Depthwise& work, const Pointers& p, int64_t task, Alone /*team*/) {
  const Slide& rows = work.rows;
  const Slide& columns = work.columns;
  int64_t image = task;
  const int64_t channel = Peel(image, work.channels);
  const int64_t left = Peel(image, columns.output) * columns.stride - columns.pad;
  const int64_t top = Peel(image, rows.output) * rows.stride - rows.pad;
  float sum = 0;
  for (int64_t i = 0; i < rows.taps; ++i) {
    const int64_t y = top + i * rows.dilation;
    for (int64_t j = 0; y >= 0 && y < rows.input && j < columns.taps; ++j) {
      const int64_t x = left + j * columns.dilation;
      if (x < 0 || x >= columns.input) continue;
      const int64_t pixel = (image * rows.input + y) * columns.input + x;
      sum += Load(work.dtype, p.at[1], pixel * work.channels + channel) *
             Load(work.dtype, p.at[2], (i * columns.taps + j) * work.channels + channel);
    }
  }
  Store(work.dtype, p.at[0], task, TailOf(work, p, sum, task, channel));
}

inline int64_t Count(const Pooling& pool) {
  const Pixels pixels{pool.axes};
  return pool.batch * pool.channels * (pool.is_gradient ? pixels.inputs() : pixels.outputs());
}

// One channel of the window of one output pixel.
struct PoolWindow {
  TENON_PORTABLE PoolWindow(const Pooling& pool, const void* image, int64_t output,
                            int64_t channel) {
    const Pixels pixels{pool.axes};
    for (int64_t tap = 0; tap < pixels.taps(); ++tap) {
      const int64_t pixel = pixels.Source(output, tap);
      if (pixel < 0) continue;
      ++count;
      if (image == nullptr) continue;
      const float x = Load(pool.dtype, image, pixel * pool.channels + channel);
      sum += x;
      if (x > max) max = x;
      if (winner < 0 || x > best) {
        winner = pixel;
        best = x;
      }
    }
  }

  float count = 0;
  float sum = 0;
  // As on the CPU, the maximum ignores NaN, but a NaN that comes first takes the gradient.
  float max = -FLT_MAX;
  float best = 0;
  int64_t winner = -1;
};

TENON_PORTABLE void Run(const Pooling& pool, const Pointers& p, int64_t task, Alone /*team*/) {
  int64_t pixel = task;
  const int64_t channel = Peel(pixel, pool.channels);
  if (!pool.is_gradient) {
    const PoolWindow window(pool, p.at[1], pixel, channel);
    return Store(pool.dtype, p.at[0], task, pool.is_max ? window.max : window.sum / window.count);
  }
  const Pixels pixels{pool.axes};
  float sum = 0;
  for (int64_t tap = 0; tap < pixels.taps(); ++tap) {
    const int64_t reader = pixels.Reader(pixel, tap);
    if (reader < 0) continue;
    const PoolWindow window(pool, p.at[1], reader, channel);
    const float gradient = Load(pool.dtype, p.at[2], reader * pool.channels + channel);
    if (!pool.is_max) sum += gradient / window.count;
    if (pool.is_max && window.winner == pixel) sum += gradient;
  }
  Store(pool.dtype, p.at[0], task, sum);
}

inline int64_t Count(const BatchNorm& norm) { return norm.channels; }

template <typename Team>
TENON_PORTABLE void Run(const BatchNorm& norm, const Pointers& p, int64_t channel, Team team) {
  const auto vector = [&](int pointer) -> float& {
    return static_cast<float*>(p.at[pointer])[channel];
  };
  const auto element = [&](int pointer, int64_t i) {
    return Load(norm.dtype, p.at[pointer], i * norm.channels + channel);
  };
  const auto total = [&](auto term) {
    double sum = 0;
    for (int64_t i = team.lane(); i < norm.count; i += team.size()) sum += term(i);
    return static_cast<float>(team.Join(sum, Plus()));
  };
  const auto fill = [&](auto value) {
    for (int64_t i = team.lane(); i < norm.count; i += team.size()) {
      Store(norm.dtype, p.at[0], i * norm.channels + channel, value(i));
    }
  };
  const auto count = static_cast<float>(norm.count);
  const float mean =
      norm.is_gradient ? vector(4) : total([&](int64_t i) { return element(1, i); }) / count;
  const auto centered = [&](int64_t i) { return element(1, i) - mean; };
  if (!norm.is_gradient) {
    const float squares = total([&](int64_t i) { return centered(i) * centered(i); });
    const float factor = vector(2) / sqrtf(squares / count + norm.epsilon);
    fill([&](int64_t i) { return centered(i) * factor + vector(3); });
    if (team.lane() != 0) return;
    vector(4) = mean;
    vector(5) = squares / Larger(count - 1, 1);
    return;
  }
  const float inverse = vector(5);
  const float sum = total([&](int64_t i) { return element(3, i); });
  const float products = total([&](int64_t i) { return element(3, i) * centered(i); });
  fill([&](int64_t i) {
    return vector(2) * inverse *
           (element(3, i) - sum / count - centered(i) * inverse * inverse * products / count);
  });
  if (team.lane() != 0) return;
  vector(6) = products * inverse;
  vector(7) = sum;
}

inline int64_t Count(const Recurrence& work) { return work.cell.lengths[1]; }

// For the host alone. It goes by `sources`, as a device does, wherever they say something.
inline void Run(const Recurrence& work, const Pointers& p, int64_t row, Alone /*team*/) {
  const int64_t batch = work.cell.lengths[1];
  const int64_t units = work.cell.lengths[2];
  const int64_t width = work.gates * units;
  const auto floats = [&](int pointer) { return static_cast<float*>(p.at[pointer]); };
  Pointers operands = p;
  for (int i = 0; i < Recurrence::kState; ++i) {
    const auto [kind, index] = work.sources[i];
    if (kind == Recurrence::Source::kGate)
      operands.at[i] = floats(Recurrence::kProduct) + index * units;
    if (kind == Recurrence::Source::kResult) operands.at[i] = floats(index) - batch * units;
  }
  for (int64_t step = 0; step < work.cell.lengths[0]; ++step) {
    const float* state = step == 0 ? floats(Recurrence::kState) + row * units
                                   : floats(work.multiplied) + ((step - 1) * batch + row) * units;
    for (int64_t column = 0; column < width; ++column) {
      float sum = 0;
      for (int64_t k = 0; k < units; ++k)
        sum += state[k] * floats(Recurrence::kWeights)[k * width + column];
      floats(Recurrence::kProduct)[row * width + column] = sum;
    }
    for (int64_t unit = 0; unit < units; ++unit) {
      Run(work.cell, operands, (step * batch + row) * units + unit, Alone());
    }
  }
}

}  // namespace tenon::device
