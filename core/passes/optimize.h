#pragma once

#include "core/passes/ir.h"

namespace tenon {

// Runs every rewriting pass over every body.
void Optimize(Module& module, bool for_gpu = false);

}  // namespace tenon
