#include "core/cpu/filter_gradient.h"

#include <utility>

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/base/parallel.h"
#include "core/cpu/depthwise.h"
#include "core/cpu/gemm.h"

// clang-format off
#define HWY_TARGET_INCLUDE "core/cpu/filter_gradient.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Some neighbouring elements of every row's patch, times some columns of the rows' gradients.
struct DirectTile {
  const float* const* starts;
  int64_t first_element;
  int64_t rows;
  int64_t width;  // Of the gradients and of the sums.
  const float* gradients;
  float* sums;
};

template <int kElements, int kVectors, typename D>
HWY_NOINLINE void AddDirectTile(D d, const DirectTile tile) {
  constexpr int64_t kLanes = hn::MaxLanes(D());
  hn::Vec<D> totals[kElements * kVectors];
#pragma GCC unroll 12
  for (auto& total : totals) total = hn::Zero(d);
  for (int64_t row = 0; row < tile.rows; ++row) {
    const float* patch = tile.starts[row] + tile.first_element;
    const float* gradient = tile.gradients + row * tile.width;
    const auto left = hn::LoadU(d, gradient);
    const auto right = hn::LoadU(d, gradient + (kVectors - 1) * kLanes);
#pragma GCC unroll 6
    for (int i = 0; i < kElements; ++i) {
      const auto element = hn::Set(d, patch[i]);
      totals[i] = hn::MulAdd(element, left, totals[i]);
      if constexpr (kVectors == 2) {
        totals[kElements + i] = hn::MulAdd(element, right, totals[kElements + i]);
      }
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < kElements * kVectors; ++i) {
    float* sum = tile.sums + i % kElements * tile.width + i / kElements * kLanes;
    hn::StoreU(hn::Add(hn::LoadU(d, sum), totals[i]), d, sum);
  }
}

template <int kVectors, int kElements = 6, typename D>
void AddDirectTileOf(D d, int64_t elements, const DirectTile& tile) {
  if constexpr (kElements > 1) {
    if (elements < kElements) return AddDirectTileOf<kVectors, kElements - 1>(d, elements, tile);
  }
  AddDirectTile<kElements, kVectors>(d, tile);
}

template <int kVectors, typename D>
void AddDirectColumns(D d, const RowBlock& block, int64_t rows, int64_t width,
                      const float* gradients, float* sums) {
  const int64_t depth = block.segment_depth;
  const int64_t tiles = (depth + 5) / 6;
  for (int64_t segment = 0; segment < block.segments; ++segment) {
    for (int64_t i = 0; i < tiles; ++i) {
      const int64_t first = depth * i / tiles;
      AddDirectTileOf<kVectors>(d, depth * (i + 1) / tiles - first,
                                {&block.starts[segment * rows], first, rows, width, gradients,
                                 sums + (segment * depth + first) * width});
    }
  }
}

// Reads the patches where they lie. `width` must be a multiple of eight.
void AddDirectly(const RowBlock& block, int64_t rows, int64_t width, const float* gradients,
                 float* sums) {
  const hn::ScalableTag<float> whole;
  const hn::CappedTag<float, 8> narrow;
  constexpr int64_t kPair = 2 * hn::MaxLanes(whole);
  int64_t column = 0;
  for (; column + kPair <= width; column += kPair) {
    AddDirectColumns<2>(whole, block, rows, width, gradients + column, sums + column);
  }
  for (; column < width; column += hn::MaxLanes(narrow)) {
    AddDirectColumns<1>(narrow, block, rows, width, gradients + column, sums + column);
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {
namespace {

constexpr int64_t kBlockRows = 256;
constexpr int64_t kDepthwiseBlockRows = 32;
constexpr int64_t kMaxShares = 16;
// A larger filter gets fewer shares: its products are large enough to be split themselves.
constexpr int64_t kMaxSharedFloats = 1 << 20;

// With few output channels, gathering and transposing the patches costs as much as the product.
bool IsDirect(const ConvGeometry& geometry) {
  return geometry.groups == 1 && geometry.out_channels % 8 == 0 && geometry.out_channels <= 64;
}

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
  if (geometry.is_depthwise() || IsDirect(geometry)) return;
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
    if (IsDirect(geometry)) {
      const auto add = TENON_DISPATCH(AddDirectly);
      add(block, rows, geometry.out_channels, out_gradient + block.out_offsets[0], sums);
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
#endif
