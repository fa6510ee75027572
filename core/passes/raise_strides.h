#pragma once

#include "core/passes/ir.h"

namespace tenon {

// A strided convolution with one tap ignores most of its input. Where nothing else reads that
// input, this moves the stride to the convolution that makes it. It runs after FuseEpilogues.
void RaiseStrides(Body& body);

}  // namespace tenon
