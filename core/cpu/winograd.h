// Winograd's convolution, which computes a tile of outputs with fewer multiplications at the price
// of larger weights and a few bits of accuracy. A NaN or an infinity spoils its whole tile.
#pragma once

#include <memory>

#include "core/cpu/convolution.h"
#include "core/cpu/winograd_transforms.h"

namespace tenon {

// The fastest tile for a simplified geometry, or kNone if the direct method is about as fast. It is
// always kNone if the environment variable TENON_WINOGRAD is 0.
WinogradTile ChooseWinogradTile(const ConvGeometry& geometry);

// The tile must fit the geometry's taps, and both channel counts must be at least a vector.
std::unique_ptr<Convolution> PlanWinograd(const ConvGeometry& geometry, WinogradTile tile);

}  // namespace tenon
