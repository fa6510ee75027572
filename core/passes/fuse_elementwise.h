#pragma once

#include "core/passes/ir.h"

namespace tenon {

// Merges connected float32 elementwise instructions into _FusedElementwise ones, which also read
// the pieces of splits and slices where they lie.
void FuseElementwise(Body& body);

}  // namespace tenon
