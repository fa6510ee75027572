#include "core/cpu/direct_convolution.h"

#include <utility>

#include "core/base/error.h"
#include "core/base/parallel.h"

namespace tenon {

DirectConvolution::DirectConvolution(std::vector<ConvPass> passes) {
  for (ConvPass& pass : passes) {
    const ConvGeometry plain = pass.geometry();
    const MatrixLayout layout = MatrixLayout::Packed(
        plain.taps() * plain.in_channels, plain.out_channels, pass.patches.segment_depth());
    worker_bytes_ =
        std::max(worker_bytes_, pass.patches.ScratchBytes(ProductSplit::MaxRows(layout)));
    passes_.push_back({std::move(pass), layout, packed_size_});
    packed_size_ += plain.groups * layout.packed_size();
  }
}

std::string DirectConvolution::layout_name() const {
  std::string name = "direct";
  for (const Pass& pass : passes_)
    name += StrCat(static_cast<int>(pass.layout.kind()), pass.view_name());
  return name;
}

void DirectConvolution::Pack(const float* filter, float* packed) const {
  for (const Pass& pass : passes_) {
    for (int64_t group = 0; group < pass.geometry().groups; ++group) {
      pass.layout.Pack(
          {filter + group * pass.group_stride, pass.in_stride, pass.out_stride, pass.tap_offsets},
          packed + pass.packed_offset + group * pass.layout.packed_size());
    }
  }
}

size_t DirectConvolution::ScratchBytes() const { return worker_bytes_ * ThreadLimit(); }

void DirectConvolution::RunTask(const Pass& pass, const ProductSplit::Task& task,
                                const Operands& operands, std::byte* scratch) {
  const ConvGeometry& geometry = pass.geometry();
  RowBlock block = pass.patches.Block(operands.input, task.first_row, task.rows, scratch);
  const float* weights = operands.packed + pass.packed_offset;
  for (int64_t group = 0; group < geometry.groups; ++group) {
    const int64_t channel = group * geometry.out_channels;
    const int64_t offset = pass.out_offset + channel;
    MultiplyBlock(block, pass.layout, weights, task.panels,
                  {operands.out + offset, operands.epilogue.At(channel, offset)});
    block.shift += geometry.in_channels;
    if (group + 1 < geometry.groups) weights += pass.layout.packed_size();
  }
}

void DirectConvolution::RunRange(const Pass& pass, int64_t begin, int64_t end,
                                 const Operands& operands, std::byte* scratch) {
  for (int64_t blocks = DivideRoundingUp(end - begin, ProductSplit::MaxRows(pass.layout));
       blocks > 0; --blocks) {
    const int64_t rows = (end - begin) / blocks;
    RunTask(pass, {begin, rows, {0, pass.layout.panels()}}, operands, scratch);
    begin += rows;
  }
}

void DirectConvolution::Run(const float* input, const float* packed, float* out,
                            const Epilogue& epilogue, std::byte* scratch) const {
  const Operands operands = {input, packed, out, epilogue};
  const auto pixels_of = [](const Pass& pass) { return pass.geometry().output_pixels(); };
  // Passes read the same input and interleave their outputs, so they take turns on each band.
  const int64_t bands = DivideRoundingUp(pixels_of(passes_[0]), ProductSplit::kMaxRows);
  if (passes_.size() > 1 && bands >= 4 * ThreadLimit()) {
    return ParallelTasks(bands, [&](int64_t band, int worker) {
      for (const Pass& pass : passes_) {
        const int64_t pixels = pixels_of(pass);
        RunRange(pass, pixels * band / bands, pixels * (band + 1) / bands, operands,
                 scratch + worker * worker_bytes_);
      }
    });
  }
  for (const Pass& pass : passes_) {
    const ProductSplit split(pixels_of(pass), pass.layout, pass.geometry().groups);
    split.Run([&](const ProductSplit::Task& task, int worker) {
      RunTask(pass, task, operands, scratch + worker * worker_bytes_);
    });
  }
}

void DirectConvolution::RunPixels(const float* input, const float* packed, int64_t first,
                                  int64_t count, float* out, const Epilogue& epilogue,
                                  std::byte* scratch) const {
  const int64_t back = -first * passes_[0].geometry().output_width();
  RunRange(passes_[0], first, first + count, {input, packed, out + back, epilogue.At(0, back)},
           scratch);
}

}  // namespace tenon
