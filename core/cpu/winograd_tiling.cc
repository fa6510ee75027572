#include "core/cpu/winograd_tiling.h"

#include <numeric>

namespace tenon {
namespace {

TiledAxis Tiled(const ConvAxis& axis, WinogradTile tile, bool is_spanned) {
  return is_spanned ? TiledAxis(axis, tile.outputs, tile.taps) : TiledAxis(axis, 1, 1);
}

}  // namespace

TiledAxis::TiledAxis(const ConvAxis& axis, int tile_outputs, int tile_taps)
    : ConvAxis(axis), tile_outputs(tile_outputs), tile_taps(tile_taps) {
  if (tile_outputs > 1) {
    output_step = dilation / std::gcd(stride, dilation);
    tap_step = stride / std::gcd(stride, dilation);
  }
  const int64_t period = output_step * tile_outputs;
  tiles = output / period * output_step + std::min(output % period, output_step);
  for (int64_t phase = 0; phase < std::min(tap_step, taps); ++phase) {
    for (int64_t tap = phase; tap < taps; tap += tile_taps * tap_step) pieces.push_back(tap);
  }
}

WinogradTiling::WinogradTiling(const ConvGeometry& geometry, WinogradTile tile)
    : axes{Tiled(geometry.axes[0], tile, false),
           Tiled(geometry.axes[1], tile, tile.span != WinogradTile::kWidth),
           Tiled(geometry.axes[2], tile, tile.span != WinogradTile::kHeight)},
      tiles(geometry.batch) {
  for (const TiledAxis& axis : axes) {
    tiles *= axis.tiles;
    pieces *= std::ssize(axis.pieces);
  }
}

WinogradTiling::Position WinogradTiling::PositionOf(int64_t tile) const {
  Position position;
  for (int i = 3; i > 0; tile /= axes[--i].tiles) position[i] = tile % axes[i - 1].tiles;
  position[0] = tile;
  return position;
}

}  // namespace tenon
