#pragma once

#include "core/passes/ir.h"

namespace tenon {

// Turns the copies around a convolution or pooling into its attributes: a Pad becomes explicit
// padding, and a SpaceToBatchND with its BatchToSpaceND becomes a dilation.
void FoldWindows(Body& body);

}  // namespace tenon
