#include "core/cpu/triangular.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace tenon {
namespace {

constexpr int64_t kSmall = 16;

// Where to cut a size above kSmall. The first part fills whole vectors.
int64_t Half(int64_t size) { return (size / 2 + kSmall - 1) / kSmall * kSmall; }

template <typename T>
void FactorFewColumns(MatrixView<T> matrix, int64_t begin, int64_t end, int64_t* pivots, T* room) {
  const MatrixView<T> columns = matrix.Rows(begin, matrix.rows).Columns(begin, end);
  const MatrixView<T> panel{room, columns.columns, columns.rows};
  for (int64_t r = 0; r < columns.rows; ++r) {
    for (int64_t c = 0; c < columns.columns; ++c) panel(c, r) = columns(r, c);
  }
  Elimination<T>::FactorPanel(panel, pivots + begin);
  for (int64_t i = begin; i < end; ++i) {
    pivots[i] += begin;
    if (pivots[i] == i || end - begin == matrix.columns) continue;
    std::swap_ranges(&matrix(i, 0), &matrix(i, 0) + matrix.columns, &matrix(pivots[i], 0));
  }
  for (int64_t r = 0; r < columns.rows; ++r) {
    for (int64_t c = 0; c < columns.columns; ++c) columns(r, c) = panel(c, r);
  }
}

// `room` holds kSmall columns.
template <typename T>
void FactorColumns(MatrixView<T> matrix, int64_t begin, int64_t end, int64_t* pivots, T* room) {
  if (end - begin <= kSmall) return FactorFewColumns(matrix, begin, end, pivots, room);
  const int64_t middle = begin + Half(end - begin);
  FactorColumns(matrix, begin, middle, pivots, room);
  const MatrixView<T> beside = matrix.Rows(begin, middle).Columns(middle, end);
  const MatrixView<T> below = matrix.Rows(middle, matrix.rows);
  Triangular<T>::SolveLower(matrix.Square(begin, middle), Diagonal::kOnes, beside);
  Elimination<T>::SubtractProduct(below.Columns(begin, middle), beside, below.Columns(middle, end));
  FactorColumns(matrix, middle, end, pivots, room);
}

}  // namespace

template <typename T>
void Triangular<T>::SolveLower(MatrixView<const T> lower, Diagonal diagonal, MatrixView<T> out) {
  const int64_t size = lower.rows;
  if (size <= kSmall) return Elimination<T>::Substitute(lower, diagonal, out);
  const int64_t half = Half(size);
  SolveLower(lower.Square(0, half), diagonal, out.Rows(0, half));
  Elimination<T>::SubtractProduct(lower.Rows(half, size).Columns(0, half), out.Rows(0, half),
                                  out.Rows(half, size));
  SolveLower(lower.Square(half, size), diagonal, out.Rows(half, size));
}

template <typename T>
void Triangular<T>::SolveUpper(MatrixView<const T> upper, MatrixView<T> out) {
  const MatrixView<const T> half_turned = upper.UpsideDown().Transposed().UpsideDown().Transposed();
  SolveLower(half_turned, Diagonal::kStored, out.UpsideDown());
}

template <typename T>
void Triangular<T>::FactorLu(MatrixView<T> matrix, int64_t* pivots) {
  std::vector<T> room(matrix.rows * std::min(matrix.rows, kSmall));
  FactorColumns(matrix, 0, matrix.rows, pivots, room.data());
}

template <typename T>
bool Triangular<T>::FactorCholesky(MatrixView<T> matrix) {
  const int64_t size = matrix.rows;
  if (size <= kSmall) {
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t j = i; j < size; ++j) {
        T rest = matrix(i, j);
        for (int64_t k = 0; k < i; ++k) rest -= matrix(k, i) * matrix(k, j);
        if (j == i && rest <= 0) return false;
        matrix(i, j) = j == i ? std::sqrt(rest) : rest / matrix(i, i);
      }
    }
    return true;
  }
  const int64_t half = Half(size);
  if (!FactorCholesky(matrix.Square(0, half))) return false;
  const MatrixView<T> beside = matrix.Rows(0, half).Columns(half, size);
  const MatrixView<T> rest = matrix.Square(half, size);
  SolveLower(matrix.Square(0, half).Transposed(), Diagonal::kStored, beside);
  // Bands of rows leave out most of the lower triangle.
  constexpr int64_t kBand = 48;
  for (int64_t first = 0; first < rest.rows; first += kBand) {
    const int64_t end = std::min(first + kBand, rest.rows);
    Elimination<T>::SubtractProduct(beside.Columns(first, end).Transposed(),
                                    beside.Columns(first, rest.rows),
                                    rest.Rows(first, end).Columns(first, rest.rows));
  }
  return FactorCholesky(rest);
}

template struct Triangular<float>;
template struct Triangular<double>;

}  // namespace tenon
