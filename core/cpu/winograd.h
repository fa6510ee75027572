// Winograd's convolution, which computes a tile of outputs with fewer multiplications at the price
// of larger weights and a few bits of accuracy. A NaN or an infinity spoils its whole tile.
//
// Any filter size, stride and dilation will do: the filter is cut into pieces of the tile's size
// whose taps move in step with the outputs, and the pieces count as further input channels.
#pragma once

#include <memory>
#include <optional>

#include "core/cpu/conv_passes.h"
#include "core/cpu/convolution.h"
#include "core/cpu/winograd_transforms.h"

namespace tenon {

// The fastest tile, unless the direct method is about as fast or the environment variable
// TENON_WINOGRAD is 0.
std::optional<WinogradTile> ChooseWinogradTile(const ConvGeometry& geometry);

// There must be one group, and both channel counts must be at least a vector.
std::unique_ptr<Convolution> PlanWinograd(ConvPass pass, WinogradTile tile);

}  // namespace tenon
