#pragma once

#include "core/passes/ir.h"

namespace tenon {

// Removes instructions that surely give back their input: casts to the same dtype, reshapes to the
// same shape, transposes that cancel, products with one.
void Simplify(Body& body);

}  // namespace tenon
