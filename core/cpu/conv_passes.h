// Forward and transposed convolutions alike, as plain convolutions over views of the filter.
#pragma once

#include <string>
#include <vector>

#include "core/cpu/patches.h"

namespace tenon {

// Fills the output, or a regular grid of its pixels.
struct ConvPass {
  Patches patches;
  int64_t out_offset;
  // Where the filter has each tap, and how far apart it has input and output channels.
  std::vector<int64_t> tap_offsets;
  int64_t in_stride;
  int64_t out_stride;
  int64_t group_stride;

  const ConvGeometry& geometry() const { return patches.geometry(); }
  // Tells apart the views of one filter.
  std::string view_name() const;
};

// These take simplified geometries.
ConvPass ForwardPass(const ConvGeometry& geometry);
std::vector<ConvPass> TransposedPasses(const ConvGeometry& geometry);

}  // namespace tenon
