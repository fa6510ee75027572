#pragma once

#include "core/passes/ir.h"

namespace tenon {

// Joins a product, its scale and additive mask, a Softmax and a second product into _Attention. It
// runs before FuseEpilogues.
void FuseAttention(Body& body);

}  // namespace tenon
