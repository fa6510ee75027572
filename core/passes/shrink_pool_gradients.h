#pragma once

#include "core/passes/ir.h"

namespace tenon {

// Moves a ReluGrad, and the sum that gives a bias its gradient, from after a MaxPoolGrad to before
// it, where there are several times fewer elements.
void ShrinkPoolGradients(Body& body);

}  // namespace tenon
