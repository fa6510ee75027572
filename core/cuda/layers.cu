// Tuned float32 kernels for rows, depthwise convolutions and tails.
#include <algorithm>

#include "core/cuda/launch.h"
#include "core/device/layer_bodies.h"

namespace tenon::device::cuda {
namespace {

using Four = Floats<4>;

// Few warps to a block spread few rows over the device.
constexpr int kRowsPerBlock = 4;

struct Arrays {
  explicit Arrays(const Pointers& p) : out(static_cast<float*>(p.at[0])) {
    for (int i = 1; i < 5; ++i) in[i] = static_cast<const float*>(p.at[i]);
  }

  float* out;
  const float* in[5] = {};  // Numbered as the pointers are.
};

template <typename Combine>
__device__ float JoinWarp(float value, Combine combine) {
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
  }
  return value;
}

// A warp holds a row in its registers, and so reads it once.
template <int kPerLane>
__global__ void RunRows(const Rows rows, const Arrays p) {
  const int64_t row = int64_t{blockIdx.x} * kRowsPerBlock + threadIdx.x / kWarpSize;
  const int length = static_cast<int>(rows.length);
  const int lane = static_cast<int>(threadIdx.x) % kWarpSize;
  const auto each = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (const int at = lane + i * kWarpSize; at < length) visit(i, at);
    }
  };
  AwaitEarlierKernels();
  if (row >= rows.count) return;
  const int64_t first = row * length;
  float x[kPerLane] = {};
  each([&](int i, int at) { x[i] = p.in[1][first + at]; });
  float sum = 0;
  if (rows.kind == Rows::Kind::kSoftmax || rows.kind == Rows::Kind::kLogSoftmax) {
    const bool is_log = rows.kind == Rows::Kind::kLogSoftmax;
    float max = -INFINITY;
    each([&](int i, int) { max = Larger(max, x[i]); });
    max = JoinWarp(max, KeepLarger());
    each([&](int i, int) {
      const float power = expf(x[i] - max);
      sum += power;
      x[i] = is_log ? x[i] - max : power;
    });
    sum = JoinWarp(sum, Plus());
    const float common = is_log ? logf(sum) : 1 / sum;
    each([&](int i, int at) { p.out[first + at] = is_log ? x[i] - common : x[i] * common; });
    return;
  }
  float scale[kPerLane] = {};
  float offset[kPerLane] = {};
  each([&](int i, int at) {
    scale[i] = p.in[3][at];
    offset[i] = p.in[4][at];
  });
  if (p.in[2] != nullptr) each([&](int i, int at) { x[i] += p.in[2][first + at]; });
  if (rows.kind == Rows::Kind::kLayerNorm) {
    each([&](int i, int) { sum += x[i]; });
    const float mean = JoinWarp(sum, Plus()) / length;
    each([&](int i, int) { x[i] -= mean; });
  }
  float squares = 0;
  each([&](int i, int) { squares += x[i] * x[i]; });
  const float inverse = 1 / sqrtf(JoinWarp(squares, Plus()) / length + rows.epsilon);
  each([&](int i, int at) { p.out[first + at] = x[i] * inverse * scale[i] + offset[i]; });
}

struct ShortDepthwise {
  int count;  // Of threads, each of which has four channels of one pixel.
  Divisor fours;
  ShortSlide rows;
  ShortSlide columns;
  Instruction activation;
};

// The window is kTaps square, unless that is 0.
template <int kTaps>
__global__ void RunDepthwise(const ShortDepthwise work, const Arrays p) {
  const int task = static_cast<int>(blockIdx.x * kBlockSize + threadIdx.x);
  const int channels = 4 * work.fours.value;
  int image = task;
  const int channel = 4 * work.fours.Peel(image);
  const int left = work.columns.output.Peel(image) * work.columns.stride - work.columns.pad;
  const int top = work.rows.output.Peel(image) * work.rows.stride - work.rows.pad;
  const int height = kTaps > 0 ? kTaps : work.rows.taps.value;
  const int width = kTaps > 0 ? kTaps : work.columns.taps.value;
  AwaitEarlierKernels();
  if (task >= work.count) return;
  const Four bias = Four::At(p.in[kBias], channel);
  const Four residual = Four::At(p.in[kResidual], int64_t{4} * task);
  Four sum = {};
  for (int i = 0; i < height; ++i) {
    const int y = top + i * work.rows.dilation;
    for (int j = 0; j < width; ++j) {
      const int x = left + j * work.columns.dilation;
      const int64_t pixel = (int64_t{image} * work.rows.input + y) * work.columns.input + x;
      const bool is_inside = work.rows.Holds(y) && work.columns.Holds(x);
      const Four value = is_inside ? Four::At(p.in[1] + pixel * channels + channel) : Four{};
      const Four weight = Four::At(p.in[2] + (i * width + j) * channels + channel);
      for (int c = 0; c < 4; ++c) sum.at[c] += value.at[c] * weight.at[c];
    }
  }
  Activated(work.activation, sum + bias + residual).StoreAt(p.out + int64_t{4} * task);
}

__global__ void RunWideTail(int count, const Divisor fours, const Instruction activation,
                            const Arrays p) {
  const int task = static_cast<int>(blockIdx.x * kBlockSize + threadIdx.x);
  int row = task;
  const int column = 4 * fours.Peel(row);
  AwaitEarlierKernels();
  if (task >= count) return;
  const int64_t at = int64_t{4} * task;
  const Four sum =
      Four::At(p.out + at) + Four::At(p.in[kBias], column) + Four::At(p.in[kResidual], at);
  Activated(activation, sum).StoreAt(p.out + at);
}

__global__ void RunTail(const Tail tail, const Pointers p) {
  const int64_t at = int64_t{blockIdx.x} * kBlockSize + threadIdx.x;
  AwaitEarlierKernels();
  if (at >= tail.count) return;
  int64_t row = at;
  const int64_t column = Peel(row, tail.columns);
  Store(tail.dtype, p.at[0], at, TailOf(tail, p, Load(tail.dtype, p.at[0], at), at, column));
}

// Whether one thread can take each four of `count` elements.
bool GoesInFours(DType dtype, int64_t count, int64_t columns, const Pointers& pointers) {
  return dtype == DType::kFloat && columns % 4 == 0 && count / 4 <= INT_MAX - kBlockSize &&
         columns <= INT_MAX && std::ranges::all_of(pointers.at, IsAligned);
}

}  // namespace

bool LaunchTuned(const Rows& rows, const Pointers& pointers, Target target) {
  const int64_t per_lane = PiecesOf(rows.length, kWarpSize);
  if (rows.dtype != DType::kFloat || per_lane > 32 || rows.count > INT_MAX) return false;
  Launch(per_lane <= 4   ? RunRows<4>
         : per_lane <= 8 ? RunRows<8>
                         : RunRows<32>,
         Grid(PiecesOf(rows.count, kRowsPerBlock), kRowsPerBlock * kWarpSize), target, rows,
         Arrays(pointers));
  return true;
}

bool LaunchTuned(const Depthwise& work, const Pointers& pointers, Target target) {
  if (!GoesInFours(work.dtype, Count(work), work.channels, pointers) ||
      !ShortSlide::Fits(work.rows) || !ShortSlide::Fits(work.columns) ||
      work.rows.taps * work.columns.taps * work.channels > INT_MAX) {
    return false;
  }
  const ShortDepthwise problem = {static_cast<int>(Count(work) / 4), Divisor(work.channels / 4),
                                  ShortSlide(work.rows), ShortSlide(work.columns), work.activation};
  Launch(work.rows.taps == 3 && work.columns.taps == 3 ? RunDepthwise<3> : RunDepthwise<0>,
         PiecesOf(problem.count, kBlockSize), target, problem, Arrays(pointers));
  return true;
}

void LaunchTail(const Tail& tail, void* out, const void* bias, const void* residual,
                Target target) {
  if (bias == nullptr && residual == nullptr && tail.activation == kNoActivation) return;
  const Pointers pointers = {
      {out, nullptr, nullptr, const_cast<void*>(bias), const_cast<void*>(residual)}};
  if (!GoesInFours(tail.dtype, tail.count, tail.columns, pointers)) {
    return Launch(RunTail, PiecesOf(tail.count, kBlockSize), target, tail, pointers);
  }
  const auto count = static_cast<int>(tail.count / 4);
  Launch(RunWideTail, PiecesOf(count, kBlockSize), target, count, Divisor(tail.columns / 4),
         tail.activation, Arrays(pointers));
}

}  // namespace tenon::device::cuda
