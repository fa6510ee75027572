#pragma once

#include "core/passes/ir.h"

namespace tenon {

// Merges what follows a float32 matrix product or convolution into it: per-channel scales and
// offsets (bias, batch normalisation), one residual sum, and an activation.
void FuseEpilogues(Body& body);

}  // namespace tenon
