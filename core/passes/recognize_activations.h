#pragma once

#include "core/passes/ir.h"

namespace tenon {

// Rewrites float32 GELU, swish, hard swish, hard sigmoid and clipping to _Activation, however their
// arithmetic is arranged.
void RecognizeActivations(Body& body);

}  // namespace tenon
