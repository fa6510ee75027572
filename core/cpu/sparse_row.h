// One row times packed weights takes as long as loading the weights does. After a Relu about half
// of the row is zero, and the weights that those elements meet need not be loaded.
#pragma once

#include "core/cpu/row_block.h"

namespace tenon {

bool SuitsSparseRow(const MatrixLayout& layout);

// Computes every column, epilogue included, on the calling thread. Does nothing and returns false
// if the row has too few zeros to gain from it.
bool MultiplySparseRow(const float* row, const MatrixLayout& layout, const float* right,
                       const BlockOutput& out);

}  // namespace tenon
