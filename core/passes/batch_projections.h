#pragma once

#include "core/passes/ir.h"

namespace tenon {

// In a recurrent loop, the product of each step's input with constant weights does not depend on
// the loop's state. This computes it for many steps at a time, as one matrix product.
void BatchProjections(Body& body);

}  // namespace tenon
