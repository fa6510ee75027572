#include "core/cpu/filter_gradient.h"

#include <utility>

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/base/parallel.h"
#include "core/cpu/depthwise.h"
#include "core/cpu/gemm.h"

namespace tenon {
namespace {

constexpr int64_t kBlockRows = 256;
constexpr int64_t kDepthwiseBlockRows = 32;
constexpr int64_t kMaxShares = 16;
// A larger filter gets fewer shares: its products are large enough to be split themselves.
constexpr int64_t kMaxSharedFloats = 1 << 20;

Patches PatchesOf(const ConvGeometry& given) {
  ConvGeometry geometry = given.Simplified();
  if (geometry.is_depthwise()) geometry.groups *= std::exchange(geometry.out_channels, 1);
  return {geometry, Patches::DenseStrides(geometry)};
}

// The transposed patches of `rows` pixels times one group's columns of their gradients.
Gemm ProductOf(const ConvGeometry& geometry, int64_t rows) {
  const int64_t patch_size = geometry.taps() * geometry.in_channels;
  return {{.rows = patch_size,
           .columns = geometry.out_channels,
           .depth = rows,
           .a_row_stride = 1,
           .a_depth_stride = patch_size,
           .b_depth_stride = geometry.output_width(),
           .out_row_stride = geometry.output_width()},
          false};
}

}  // namespace

FilterGradient::FilterGradient(const ConvGeometry& geometry)
    : multiplier_(geometry.is_depthwise() ? geometry.out_channels : 1),
      patches_(PatchesOf(geometry)),
      filter_size_(geometry.taps() * geometry.in_channels * geometry.output_width()),
      block_rows_(geometry.is_depthwise() ? kDepthwiseBlockRows : kBlockRows),
      shares_(std::clamp<int64_t>(
          std::min(geometry.output_pixels() / (2 * kBlockRows), kMaxSharedFloats / filter_size_), 1,
          kMaxShares)),
      worker_bytes_(0) {
  if (shares_ > 1) shares_ &= ~1;
  if (geometry.output_pixels() == 0) return;
  worker_bytes_ = patches_.ScratchBytes(block_rows_);
  if (geometry.is_depthwise()) return;
  // The patches, their transpose, and the packed gradients.
  const int64_t floats =
      2 * geometry.taps() * geometry.in_channels + RoundUp(geometry.out_channels, 16);
  worker_bytes_ += CheckedMultiply(floats, kBlockRows * sizeof(float));
}

size_t FilterGradient::ScratchBytes() const {
  const ConvGeometry& geometry = patches_.geometry();
  const int64_t repeated =
      multiplier_ > 1 ? CheckedMultiply(geometry.input_pixels(), geometry.groups) : 0;
  return worker_bytes_ * std::min<int64_t>(ThreadLimit(), shares_) +
         CheckedMultiply((shares_ - 1) * filter_size_ + repeated, sizeof(float));
}

void FilterGradient::AddPixels(const float* input, const float* out_gradient, int64_t begin,
                               int64_t end, float* sums, std::byte* scratch) const {
  const ConvGeometry& geometry = patches_.geometry();
  for (int64_t first = begin; first < end; first += block_rows_) {
    const int64_t rows = std::min(block_rows_, end - first);
    const RowBlock block = patches_.Block(input, first, rows, scratch);
    if (geometry.is_depthwise()) {
      AddDepthwiseFilterGradient(block, geometry.groups, out_gradient, sums);
      continue;
    }
    const Gemm product = ProductOf(geometry, rows);
    auto* patches = reinterpret_cast<float*>(scratch + patches_.ScratchBytes(block_rows_));
    float* product_scratch = patches + block_rows_ * block.segments * block.segment_depth;
    for (int64_t group = 0; group < geometry.groups; ++group) {
      float* to = patches;
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t segment = 0; segment < block.segments; ++segment) {
          to = std::copy_n(block.starts[segment * rows + row] + group * geometry.in_channels,
                           block.segment_depth, to);
        }
      }
      const int64_t channel = group * geometry.out_channels;
      product.Run(patches, out_gradient + block.out_offsets[0] + channel,
                  {.data = sums + channel, .accumulate = true}, product_scratch);
    }
  }
}

void FilterGradient::Run(const float* input, const float* out_gradient, float* filter_gradient,
                         std::byte* scratch) const {
  const ConvGeometry& geometry = patches_.geometry();
  auto* other_sums =
      reinterpret_cast<float*>(scratch + worker_bytes_ * std::min<int64_t>(ThreadLimit(), shares_));
  if (multiplier_ > 1) {
    float* repeated = other_sums + (shares_ - 1) * filter_size_;
    RepeatChannels(input, geometry.input_pixels() * (geometry.groups / multiplier_), multiplier_,
                   repeated);
    input = repeated;
  }
  const int64_t pixels = geometry.output_pixels();
  const auto add_share = [&](int64_t share, int worker) {
    float* sums = share == 0 ? filter_gradient : other_sums + (share - 1) * filter_size_;
    std::fill_n(sums, filter_size_, 0.0f);
    AddPixels(input, out_gradient, pixels * share / shares_, pixels * (share + 1) / shares_, sums,
              scratch + worker * worker_bytes_);
  };
  if (shares_ == 1) return add_share(0, 0);
  ParallelTasks(shares_, add_share);
  for (int64_t share = 1; share < shares_; ++share) {
    const float* sums = other_sums + (share - 1) * filter_size_;
    for (int64_t i = 0; i < filter_size_; ++i) filter_gradient[i] += sums[i];
  }
}

}  // namespace tenon
