// Forward and transposed convolutions alike, as plain convolutions over views of the filter.
#pragma once

#include <vector>

#include "core/cpu/patches.h"

namespace tenon {

// Fills the output, or a regular grid of its pixels.
struct ConvPass {
  Patches patches;
  int64_t out_offset;
  std::vector<int64_t> tap_offsets;  // Into the filter.
};

// These take simplified geometries.
ConvPass ForwardPass(const ConvGeometry& geometry);
std::vector<ConvPass> TransposedPasses(const ConvGeometry& geometry);

}  // namespace tenon
