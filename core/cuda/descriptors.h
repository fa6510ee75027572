// Primitives in the terms of cuBLASLt and cuDNN. These are pure functions that need no CUDA header.
// Each gives nothing for a problem that its library cannot take, which our own kernel then runs.
#pragma once

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <optional>

#include "core/device/commands.h"

namespace tenon::device::cuda {

// The largest power of two, up to 256, that divides the address.
inline int AlignmentOf(const void* pointer) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(pointer) | 256;
  return static_cast<int>(bits & (~bits + 1));
}

// A column-major matrix, as it is stored.
struct LtMatrix {
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t batch_stride;
  int64_t is_transposed;
  int64_t alignment;  // In bytes, of every matrix of the batch.
};

// D = epilogue(op(A) op(B) + C). A row-major matrix is its column-major transpose, so this computes
// out' = b' a': A is our b, B is our a, and the bias runs down the rows of D, as cuBLASLt wants.
struct LtProblem {
  LtMatrix a;
  LtMatrix b;
  LtMatrix c;
  LtMatrix d;
  int64_t batch;
  int64_t bias_alignment;  // 0 if there is no bias.
};

inline std::optional<LtProblem> Describe(const Gemm& gemm, const Pointers& p) {
  const auto matrix = [&](int64_t rows, int64_t columns, Gemm::Matrix stored, const void* data) {
    const int64_t stride = gemm.batch > 1 ? stored.batch_stride : 0;
    const auto step = static_cast<uintptr_t>(stride) * SizeOf(gemm.dtype);
    return LtMatrix{stored.is_transposed ? rows : columns,
                    stored.is_transposed ? columns : rows,
                    stored.leading,
                    stride,
                    stored.is_transposed,
                    std::min(AlignmentOf(data), AlignmentOf(reinterpret_cast<void*>(step)))};
  };
  const Gemm::Matrix dense = {gemm.n, gemm.m * gemm.n, false};
  if (std::max({gemm.batch, gemm.m, gemm.n, gemm.k, gemm.a.leading, gemm.b.leading}) > INT_MAX) {
    return {};
  }
  return LtProblem{matrix(gemm.k, gemm.n, gemm.b, p.at[2]),
                   matrix(gemm.m, gemm.k, gemm.a, p.at[1]),
                   matrix(gemm.m, gemm.n, dense, p.at[4] != nullptr ? p.at[4] : p.at[0]),
                   matrix(gemm.m, gemm.n, dense, p.at[0]),
                   gemm.batch,
                   p.at[3] != nullptr ? AlignmentOf(p.at[3]) : 0};
}

// cuDNN lists axes as N, C, then the spatial ones, whatever their order in memory.
struct DnnTensor {
  int rank;  // 4 or 5.
  std::array<int, 5> dims;
  std::array<int, 5> strides;
};

struct DnnWindow {
  int rank;  // 2 or 3.
  std::array<int, 3> sizes;
  std::array<int, 3> pads;
  std::array<int, 3> strides;
  std::array<int, 3> dilations;
};

struct DnnProblem {
  DnnTensor input;
  DnnTensor output;
  // A convolution's filter, which CUDNN_TENSOR_NHWC lays out as these strides say; or the shape of
  // a batch norm's vectors.
  DnnTensor weights;
  DnnWindow window;
  int groups;
};

// Its tensor-core kernels load 16 bytes at a time.
inline bool IsAlignedForDnn(const Pointers& p) {
  return std::ranges::all_of(p.at, [](const void* pointer) { return AlignmentOf(pointer) >= 16; });
}

// Dense, with the channels last. cuDNN counts elements in 32 bits.
inline std::optional<DnnTensor> ChannelsLast(int64_t batch, int64_t channels, int spatial_rank,
                                             const Slide* axes, int64_t Slide::* length) {
  DnnTensor tensor = {spatial_rank + 2, {}, {}};
  int64_t stride = 1;
  const auto add = [&](int axis, int64_t dim) {
    tensor.dims[axis] = static_cast<int>(dim);
    tensor.strides[axis] = static_cast<int>(stride);
    stride *= dim;
  };
  add(1, channels);
  for (int i = spatial_rank - 1; i >= 0; --i) add(2 + i, axes[3 - spatial_rank + i].*length);
  add(0, batch);
  return stride <= INT_MAX ? std::optional(tensor) : std::nullopt;
}

inline std::optional<DnnProblem> DescribeWindow(const Slide* axes, int64_t batch, int64_t inputs,
                                                int64_t outputs) {
  const bool is_flat = axes[0].input == 1 && axes[0].output == 1 && axes[0].taps == 1;
  DnnWindow window = {is_flat ? 2 : 3, {}, {}, {}, {}};
  for (int i = 0; i < window.rank; ++i) {
    const Slide& axis = axes[3 - window.rank + i];
    if (!axis.IsSymmetric() || std::max({axis.pad, axis.stride, axis.dilation}) > INT_MAX)
      return {};
    window.sizes[i] = static_cast<int>(axis.taps);
    window.pads[i] = static_cast<int>(axis.pad);
    window.strides[i] = static_cast<int>(axis.stride);
    window.dilations[i] = static_cast<int>(axis.dilation);
  }
  const auto input = ChannelsLast(batch, inputs, window.rank, axes, &Slide::input);
  const auto output = ChannelsLast(batch, outputs, window.rank, axes, &Slide::output);
  if (!input || !output) return {};
  return DnnProblem{*input, *output, {}, window, 1};
}

inline std::optional<DnnProblem> Describe(const Convolution& conv, const Pointers& p) {
  const int64_t outputs = conv.groups * conv.out_channels;
  auto problem = DescribeWindow(conv.axes, conv.batch, conv.groups * conv.in_channels, outputs);
  if (!problem || !IsAlignedForDnn(p)) return {};
  const auto filter =
      ChannelsLast(outputs, conv.in_channels, problem->window.rank, conv.axes, &Slide::taps);
  if (!filter) return {};
  problem->weights = *filter;
  problem->groups = static_cast<int>(conv.groups);
  return problem;
}

// Gradients are our own, since cuDNN does not say which of equal maxima gets one.
inline std::optional<DnnProblem> Describe(const Pooling& pool, const Pointers& p) {
  if (pool.is_gradient || !IsAlignedForDnn(p)) return {};
  return DescribeWindow(pool.axes, pool.batch, pool.channels, pool.channels);
}

// The elements of a channel are one image's rows, since cuDNN limits the batch of a batch norm.
inline std::optional<DnnProblem> Describe(const BatchNorm& norm, const Pointers& p) {
  const Slide axes[3] = {{}, {.input = norm.count}, {}};
  const auto image = ChannelsLast(1, norm.channels, 2, axes, &Slide::input);
  if (!image || !IsAlignedForDnn(p) || norm.count < 2 || !(norm.epsilon >= 0)) return {};
  const DnnTensor vector = {4, {1, image->dims[1], 1, 1}, {image->dims[1], 1, 1, 1}};
  return DnnProblem{*image, *image, vector, {}, 1};
}

}  // namespace tenon::device::cuda
