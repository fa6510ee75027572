// Triangular factors of real matrices, and division by them. Each halves its problem until it is
// small, which leaves most of the work to matrix products.
#pragma once

#include "core/cpu/elimination.h"

namespace tenon {

// These work in place, on matrices that are not empty and whose column step is one.
template <typename T>
struct Triangular {
  // `out` becomes the solution x of triangle * x = out. The triangle may have any steps.
  static void SolveLower(MatrixView<const T> lower, Diagonal diagonal, MatrixView<T> out);
  static void SolveUpper(MatrixView<const T> upper, MatrixView<T> out);

  // Leaves U, and below it L without its diagonal of ones. Their product is the square matrix
  // after exchanging, for each i in turn, rows i and `pivots[i]`.
  static void FactorLu(MatrixView<T> matrix, int64_t* pivots);
  // Turns the upper triangle of a symmetric matrix into U, where U^T U is the matrix, and spoils
  // the rest. Returns false if the matrix is not positive definite.
  static bool FactorCholesky(MatrixView<T> matrix);
};

extern template struct Triangular<float>;
extern template struct Triangular<double>;

}  // namespace tenon
