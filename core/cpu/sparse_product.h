#pragma once

#include <cstdint>

namespace tenon {

// The entries of a sparse matrix, in any order. Entry i is at (rows[2 * i], columns[2 * i]).
struct SparseEntries {
  const int64_t* rows;
  const int64_t* columns;
  int64_t count;
};

// out += sparse * dense, where `dense` and `out` have rows of `width`. Indices are not checked.
void AddSparseProduct(SparseEntries entries, const float* values, const float* dense, int64_t width,
                      float* out);

}  // namespace tenon
