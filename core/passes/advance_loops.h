#pragma once

#include "core/passes/ir.h"

namespace tenon {

// Puts an _AdvanceLoop before each While that is a recurrent layer on one GPU. It runs after all
// fusing, and before placement. `preferred` is the device of instructions that ask for none.
void AdvanceLoops(Body& body, int preferred);

}  // namespace tenon
