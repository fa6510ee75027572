#pragma once

#include "core/passes/ir.h"

namespace tenon {

// Joins a depthwise convolution with the pointwise ones around it into a _FusedConvChain. It runs
// after FuseEpilogues.
void ChainConvolutions(Body& body);

}  // namespace tenon
