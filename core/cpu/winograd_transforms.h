// The changes of basis around Winograd's products. In the new basis, a tile is a set of points, and
// each point has its own matrix.
#pragma once

#include <cstdint>

#include "core/cpu/epilogue.h"
#include "core/cpu/packing.h"

namespace tenon {

// The outputs that a tile has along each axis that it spans, and the taps that it takes there.
struct WinogradTile {
  enum Span : uint8_t { kBoth, kWidth, kHeight };

  Span span;
  int outputs;
  int taps;

  int side() const { return outputs + taps - 1; }
  int points() const { return span == kBoth ? side() * side() : side(); }
  friend bool operator==(const WinogradTile&, const WinogradTile&) = default;
};

inline constexpr WinogradTile kWinogradTiles[] = {
    {WinogradTile::kBoth, 2, 3},   {WinogradTile::kBoth, 5, 2},   {WinogradTile::kBoth, 4, 3},
    {WinogradTile::kBoth, 3, 4},   {WinogradTile::kBoth, 2, 5},   {WinogradTile::kWidth, 5, 2},
    {WinogradTile::kWidth, 4, 3},  {WinogradTile::kWidth, 3, 4},  {WinogradTile::kWidth, 2, 5},
    {WinogradTile::kHeight, 5, 2}, {WinogradTile::kHeight, 4, 3}, {WinogradTile::kHeight, 3, 4},
    {WinogradTile::kHeight, 2, 5}};

struct WinogradTransforms {
  static constexpr int kMaxPoints = 36;

  // Packs rows [begin, end) of every point's matrix, from a filter [taps, depth, columns].
  void (*filter)(const float* filter, const MatrixLayout& layout, int64_t begin, int64_t end,
                 float* points, int64_t point_stride);
  // Transforms one tile, whose pixels are given row by row.
  void (*input)(const float* const* pixels, int64_t channels, float* points, int64_t point_stride);
  // Finishes one tile. `offsets` lists its pixels backwards, the order in which they are stored.
  void (*output)(const float* points, int64_t point_stride, int64_t channels, float* out,
                 const int64_t* offsets, const Epilogue& epilogue);
};

// For one of kWinogradTiles and the current CpuTarget.
WinogradTransforms TransformsFor(WinogradTile tile);

}  // namespace tenon
