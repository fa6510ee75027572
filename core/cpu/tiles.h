// The register-tile kernels behind MultiplyBlock. They leave out the epilogue's second pass.
#pragma once

#include "core/cpu/row_block.h"

namespace tenon {

// A deeper product takes several passes, so that both operands stay in the second-level cache.
inline constexpr int64_t kMaxPassDepth = 1024;

// Broadcasts each element of the left operand across a panel's row.
void MultiplyByTiles(const RowBlock& block, const MatrixLayout& layout, const float* right,
                     PanelRange panels, const BlockOutput& out, const float* next);

// Vectorises along the depth instead, for columns [begin, end) that start `stride` apart.
void MultiplyByDots(const RowBlock& block, const float* right, int64_t stride, int64_t begin,
                    int64_t end, const BlockOutput& out);

}  // namespace tenon
