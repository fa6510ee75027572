#include "core/cpu/convolution.h"

#include <numeric>
#include <vector>

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/base/parallel.h"
#include "core/cpu/depthwise.h"
#include "core/cpu/depthwise_lines.h"
#include "core/cpu/patches.h"
#include "core/cpu/winograd.h"

namespace tenon {
namespace {

// A plain convolution that fills the output, or a regular grid of its pixels.
struct Pass {
  Patches patches;
  int64_t out_offset;
  std::vector<int64_t> tap_offsets;  // Into the filter.
  MatrixLayout layout = {};
  int64_t packed_offset = 0;
};

// Elements between the filter's entries for neighbouring channels and groups.
struct FilterStrides {
  int64_t in_channel;
  int64_t out_channel;
  int64_t group;
};

// Multiplies each pixel's patch, where it lies in the input, by the filter.
class DirectConvolution : public Convolution {
 public:
  DirectConvolution(std::vector<Pass> passes, FilterStrides strides)
      : passes_(std::move(passes)), strides_(strides) {
    for (Pass& pass : passes_) {
      const ConvGeometry& geometry = pass.patches.geometry();
      pass.layout = MatrixLayout::Packed(geometry.taps() * geometry.in_channels,
                                         geometry.out_channels, pass.patches.segment_depth());
      pass.packed_offset = packed_size_;
      packed_size_ += geometry.groups * pass.layout.packed_size();
      worker_bytes_ =
          std::max(worker_bytes_, pass.patches.ScratchBytes(ProductSplit::MaxRows(pass.layout)));
    }
  }

  std::string layout_name() const override {
    std::string name = StrCat("direct ", strides_.in_channel, ' ', strides_.group);
    for (const Pass& pass : passes_) {
      name += StrCat(';', static_cast<int>(pass.layout.kind()), ' ', pass.layout.columns(),
                     pass.tap_offsets);
    }
    return name;
  }
  int64_t packed_size() const override { return packed_size_; }
  void Pack(const float* filter, float* packed) const override {
    for (const Pass& pass : passes_) {
      for (int64_t group = 0; group < pass.patches.geometry().groups; ++group) {
        pass.layout.Pack({filter + group * strides_.group, strides_.in_channel,
                          strides_.out_channel, pass.tap_offsets},
                         packed + pass.packed_offset + group * pass.layout.packed_size());
      }
    }
  }

  size_t ScratchBytes() const override { return worker_bytes_ * ThreadLimit(); }
  void Run(const float* input, const float* packed, float* out, const Epilogue& epilogue,
           std::byte* scratch) const override {
    for (const Pass& pass : passes_) {
      const ConvGeometry& geometry = pass.patches.geometry();
      const ProductSplit split(geometry.output_pixels(), pass.layout, geometry.groups);
      const int64_t group_size = pass.layout.packed_size();
      const auto run = [&](int64_t index, int worker) {
        const ProductSplit::Task task = split[index];
        RowBlock block =
            pass.patches.Block(input, task.first_row, task.rows, scratch + worker * worker_bytes_);
        for (int64_t group = 0; group < geometry.groups; ++group) {
          const int64_t channel = group * geometry.out_channels;
          const int64_t offset = pass.out_offset + channel;
          block.shift = group * geometry.in_channels;
          MultiplyBlock(block, pass.layout, packed + pass.packed_offset + group * group_size,
                        task.panels, {out + offset, epilogue.At(channel, offset)});
        }
      };
      if (split.is_parallel()) {
        ParallelTasks(split.tasks(), run);
      } else {
        for (int64_t index = 0; index < split.tasks(); ++index) run(index, 0);
      }
    }
  }

 private:
  std::vector<Pass> passes_;
  FilterStrides strides_;
  int64_t packed_size_ = 0;
  size_t worker_bytes_ = 0;
};

// Vectorises across channels. Its passes have one channel in and one out per group; with a
// multiplier, they read a copy of the input in which each channel is repeated.
class DepthwiseConvolution : public Convolution {
 public:
  DepthwiseConvolution(std::vector<Pass> passes, int64_t multiplier)
      : passes_(std::move(passes)),
        multiplier_(multiplier),
        channels_(passes_[0].patches.geometry().groups),
        block_rows_(std::clamp<int64_t>(kBlockFloats / channels_ / 6, 2, 16) * 6),
        slides_(passes_.size() == 1 && CanSlideDepthwise(passes_[0].patches.geometry())) {
    for (Pass& pass : passes_) {
      pass.packed_offset = packed_size_;
      packed_size_ += RoundUp(std::ssize(pass.tap_offsets) * channels_, 16);
      worker_bytes_ = std::max(worker_bytes_, pass.patches.ScratchBytes(block_rows_));
    }
    if (multiplier > 1) {
      repeated_size_ = CheckedMultiply(passes_[0].patches.geometry().input_pixels(), channels_);
    }
  }

  std::string layout_name() const override {
    std::string name = StrCat("depthwise ", channels_);
    for (const Pass& pass : passes_) name += StrCat(pass.tap_offsets);
    return name;
  }
  int64_t packed_size() const override { return packed_size_; }
  void Pack(const float* filter, float* packed) const override {
    for (const Pass& pass : passes_) {
      float* to = packed + pass.packed_offset;
      for (const int64_t tap : pass.tap_offsets) to = std::copy_n(filter + tap, channels_, to);
    }
  }

  size_t ScratchBytes() const override {
    return worker_bytes_ * ThreadLimit() + CheckedMultiply(repeated_size_, sizeof(float));
  }
  void Run(const float* input, const float* packed, float* out, const Epilogue& epilogue,
           std::byte* scratch) const override {
    if (multiplier_ > 1) {
      auto* repeated = reinterpret_cast<float*>(scratch + worker_bytes_ * ThreadLimit());
      RepeatChannels(input, repeated_size_ / multiplier_, multiplier_, repeated);
      input = repeated;
    }
    if (slides_) {
      return SlideDepthwise(passes_[0].patches.geometry(), input, packed, out, epilogue);
    }
    for (const Pass& pass : passes_) {
      const int64_t pixels = pass.patches.geometry().output_pixels();
      const int64_t blocks = DivideRoundingUp(pixels, block_rows_);
      const double work = static_cast<double>(pixels * channels_) *
                          static_cast<double>(pass.patches.segments() + 2);
      const int64_t tasks =
          work < kMinParallelWork ? 1 : std::min<int64_t>(blocks, 8 * ThreadLimit());
      ParallelTasks(tasks, [&](int64_t task, int worker) {
        for (int64_t i = blocks * task / tasks; i < blocks * (task + 1) / tasks; ++i) {
          const int64_t first = i * block_rows_;
          DepthwiseBlock(pass.patches.Block(input, first, std::min(block_rows_, pixels - first),
                                            scratch + worker * worker_bytes_),
                         channels_, packed + pass.packed_offset, out + pass.out_offset,
                         epilogue.At(0, pass.out_offset));
        }
      });
    }
  }

 private:
  static constexpr int64_t kBlockFloats = 8 << 10;
  static constexpr double kMinParallelWork = 200'000;

  std::vector<Pass> passes_;
  int64_t multiplier_;
  int64_t channels_;
  int64_t block_rows_;
  bool slides_;
  int64_t packed_size_ = 0;
  int64_t repeated_size_ = 0;
  size_t worker_bytes_ = 0;
};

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

Pass PassOf(const ConvGeometry& forward, const std::array<int64_t, 3>& phases) {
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
  return {Patches(geometry, strides), out_offset, std::move(taps)};
}

}  // namespace

std::unique_ptr<Convolution> Convolution::Forward(const ConvGeometry& given, bool constant_filter) {
  ConvGeometry geometry = given.Simplified();
  if (const WinogradTile tile = ChooseWinogradTile(geometry);
      constant_filter && tile != WinogradTile::kNone) {
    return PlanWinograd(geometry, tile);
  }
  std::vector<int64_t> taps(geometry.taps());
  for (int64_t t = 0; t < geometry.taps(); ++t) {
    taps[t] = t * geometry.in_channels * geometry.output_width();
  }
  if (geometry.is_depthwise()) {
    geometry.groups *= std::exchange(geometry.out_channels, 1);
  }
  std::vector<Pass> passes;
  passes.push_back({Patches(geometry, Patches::DenseStrides(geometry)), 0, std::move(taps)});
  if (geometry.is_depthwise()) {
    return std::make_unique<DepthwiseConvolution>(std::move(passes), given.out_channels);
  }
  return std::make_unique<DirectConvolution>(
      std::move(passes), FilterStrides{geometry.output_width(), 1, geometry.out_channels});
}

std::unique_ptr<Convolution> Convolution::Transposed(const ConvGeometry& given) {
  const ConvGeometry geometry = given.Simplified();
  const auto phases = [&](int i) {
    return std::min(geometry.axes[i].stride, geometry.axes[i].input);
  };
  std::vector<Pass> passes;
  for (int64_t z = 0; z < phases(0); ++z) {
    for (int64_t y = 0; y < phases(1); ++y) {
      for (int64_t x = 0; x < phases(2); ++x) passes.push_back(PassOf(geometry, {z, y, x}));
    }
  }
  if (geometry.is_depthwise() && geometry.out_channels == 1) {
    return std::make_unique<DepthwiseConvolution>(std::move(passes), 1);
  }
  return std::make_unique<DirectConvolution>(
      std::move(passes), FilterStrides{1, geometry.output_width(), geometry.out_channels});
}

}  // namespace tenon
