// The serial vector steps of Gaussian elimination.
#pragma once

#include <cstdint>

namespace tenon {

// A matrix in someone else's memory. Steps count elements, and may be negative.
template <typename T>
struct MatrixView {
  T& operator()(int64_t row, int64_t column) const {
    return data[row * row_step + column * column_step];
  }
  operator MatrixView<const T>() const { return {data, rows, columns, row_step, column_step}; }

  MatrixView Rows(int64_t begin, int64_t end) const {
    return {data + begin * row_step, end - begin, columns, row_step, column_step};
  }
  MatrixView Columns(int64_t begin, int64_t end) const {
    return Transposed().Rows(begin, end).Transposed();
  }
  MatrixView Square(int64_t begin, int64_t end) const {
    return Rows(begin, end).Columns(begin, end);
  }
  MatrixView Transposed() const { return {data, columns, rows, column_step, row_step}; }
  MatrixView UpsideDown() const {
    return {data + (rows - 1) * row_step, rows, columns, -row_step, column_step};
  }

  T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_step = columns;
  int64_t column_step = 1;
};

enum class Diagonal : uint8_t { kStored, kOnes };

// Except for `left`, every matrix must have a column step of one.
template <typename T>
struct Elimination {
  // out -= left * right.
  static void SubtractProduct(MatrixView<const T> left, MatrixView<const T> right,
                              MatrixView<T> out);
  // Divides `out` by the lower triangle of `left`, which should be small.
  static void Substitute(MatrixView<const T> left, Diagonal diagonal, MatrixView<T> out);
  // Factors a few columns, given as the rows of `panel`, with partial pivoting. Step i exchanges
  // elements i and `pivots[i]` of every column.
  static void FactorPanel(MatrixView<T> panel, int64_t* pivots);
};

extern template struct Elimination<float>;
extern template struct Elimination<double>;

}  // namespace tenon
