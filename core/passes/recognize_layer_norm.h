#pragma once

#include "core/passes/ir.h"

namespace tenon {

// Rewrites float32 layer normalisation and RMS normalisation over trailing axes to _LayerNorm, with
// any constant scales and offsets that follow.
void RecognizeLayerNorm(Body& body);

// Folds a sum that only a _LayerNorm reads into it.
void FuseResidualIntoLayerNorm(Body& body);

}  // namespace tenon
