#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/cpu/conv_geometry.h"
#include "core/cpu/winograd_transforms.h"

namespace tenon {

// How one of Winograd's tiles covers one axis of a convolution. Along an axis that the tile does
// not span, it has one output and one tap.
struct TiledAxis : ConvAxis {
  TiledAxis(const ConvAxis& axis, int tile_outputs, int tile_taps);

  int points() const { return tile_outputs + tile_taps - 1; }
  // The first output of a tile.
  int64_t Corner(int64_t tile) const {
    return output_step == 1 ? tile * tile_outputs
                            : tile / output_step * output_step * tile_outputs + tile % output_step;
  }

  int tile_outputs;
  int tile_taps;
  // Outputs this far apart read the same inputs through taps that far apart.
  int64_t output_step = 1;
  int64_t tap_step = 1;
  int64_t tiles;
  std::vector<int64_t> pieces;  // The first tap of each piece of the filter.
};

struct WinogradTiling {
  // Where a tile is: its image, and its number along each axis.
  using Position = std::array<int64_t, 4>;

  WinogradTiling(const ConvGeometry& geometry, WinogradTile tile);

  Position PositionOf(int64_t tile) const;
  void Advance(Position& position) const {
    int i = 3;
    for (; ++position[i] == (i > 0 ? axes[i - 1].tiles : -1); --i) position[i] = 0;
  }

  std::array<TiledAxis, 3> axes;
  int64_t tiles;
  int64_t pieces = 1;
};

}  // namespace tenon
