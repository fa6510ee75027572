#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/cpu/conv_geometry.h"
#include "core/cpu/row_block.h"

namespace tenon {

// Presents the patches that a convolution reads as the rows of a matrix, without copying them.
// The addresses are worked out block by block, so that they stay in cache and cost no memory.
class Patches {
 public:
  // Elements between neighbouring outputs along the batch and each axis.
  using OutputStrides = std::array<int64_t, 4>;
  static OutputStrides DenseStrides(const ConvGeometry& geometry);

  Patches(const ConvGeometry& geometry, const OutputStrides& out_strides);

  const ConvGeometry& geometry() const { return geometry_; }
  const OutputStrides& out_strides() const { return out_strides_; }
  int64_t segments() const { return segments_; }
  // For each group, whose channels start `in_channels` after the previous group's.
  int64_t segment_depth() const { return taps_per_segment_ * geometry_.in_channels; }

  // A multiple of the alignment.
  size_t ScratchBytes(int64_t rows) const;
  // The patches of output pixels [first, first + rows). The block points into `scratch`.
  RowBlock Block(const float* input, int64_t first, int64_t rows, std::byte* scratch) const;

 private:
  struct Cursor;
  void AddSegment(const float* line, int64_t segment, Cursor& cursor) const;

  ConvGeometry geometry_;
  OutputStrides out_strides_;
  // With few channels, the taps along a line are one segment, and pixels at the edges get a copy.
  int64_t taps_per_segment_ = 1;
  int64_t segments_ = 0;
  std::vector<ConvAxis::Range> inside_;  // For each segment of a line.
  std::vector<float> zeros_;
};

}  // namespace tenon
