// The changes of basis around Winograd's products. In the new basis, a tile is a set of points, and
// each point has its own matrix.
#pragma once

#include <cstdint>

#include "core/cpu/epilogue.h"
#include "core/cpu/packing.h"

namespace tenon {

// Named for the outputs in a tile, and then the filter's taps.
enum class WinogradTile : uint8_t { k4x4Of3x3, k2x2Of3x3, k2x2Of5x5, k1x4Of1x3, k1x2Of1x5, kNone };

struct WinogradTransforms {
  static constexpr int kMaxPoints = 36;
  static constexpr int kMaxOutputs = 16;

  int outputs_y;
  int outputs_x;
  int taps_y;
  int taps_x;

  // Packs rows [begin, end) of every point's matrix, from a filter [taps, depth, columns].
  void (*filter)(const float* filter, const MatrixLayout& layout, int64_t begin, int64_t end,
                 float* points, int64_t point_stride);
  // Transforms one tile, whose pixels are given row by row.
  void (*input)(const float* const* pixels, int64_t channels, float* points, int64_t point_stride);
  // Finishes one tile. `offsets` lists its pixels backwards, the order in which they are stored.
  void (*output)(const float* points, int64_t point_stride, int64_t channels, float* out,
                 const int64_t* offsets, const Epilogue& epilogue);

  int points_y() const { return outputs_y + taps_y - 1; }
  int points_x() const { return outputs_x + taps_x - 1; }
  int points() const { return points_y() * points_x(); }
};

// For the current CpuTarget.
const WinogradTransforms& TransformsFor(WinogradTile tile);

}  // namespace tenon
