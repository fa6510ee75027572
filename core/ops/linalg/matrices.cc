#include "core/ops/linalg/matrices.h"

#include <type_traits>

namespace tenon {
namespace {

template <typename Scalar>
constexpr TypeSet kStoredAs = std::is_same_v<Scalar, double> ? kFloats : kComplexes;

}  // namespace

template <typename Scalar>
Matrix<Scalar> LoadMatrix(const Tensor& batch, int64_t index) {
  Matrix<Scalar> matrix(batch.dim(-2), batch.dim(-1));
  Dispatch<kStoredAs<Scalar>>(batch.dtype(), [&]<typename T>() {
    const T* element = batch.data<T>() + (index * matrix.size());
    for (int64_t row = 0; matrix.size() > 0 && row < matrix.rows(); ++row) {
      for (int64_t column = 0; column < matrix.cols(); ++column) matrix(row, column) = *element++;
    }
  });
  return matrix;
}

template <typename Scalar>
void StoreMatrix(const Matrix<Scalar>& matrix, Tensor& batch, int64_t index) {
  Dispatch<kStoredAs<Scalar>>(batch.dtype(), [&]<typename T>() {
    T* element = batch.data<T>() + (index * matrix.size());
    for (int64_t row = 0; matrix.size() > 0 && row < matrix.rows(); ++row) {
      for (int64_t column = 0; column < matrix.cols(); ++column) {
        *element++ = static_cast<T>(matrix(row, column));
      }
    }
  });
}

template Matrix<double> LoadMatrix(const Tensor&, int64_t);
template Matrix<Complex128> LoadMatrix(const Tensor&, int64_t);
template void StoreMatrix(const Matrix<double>&, Tensor&, int64_t);
template void StoreMatrix(const Matrix<Complex128>&, Tensor&, int64_t);

Kernel MatrixKernel(const BindContext& c, const Shape& batch, MatrixTask real, MatrixTask complex) {
  const auto rows = static_cast<double>(c.shape(0).dim(-2));
  const auto columns = static_cast<double>(c.shape(0).dim(-1));
  // An unused output is a scalar, so the op runs even if a vast batch holds only empty results.
  bool has_results = false;
  for (int i = 0; i < c.num_outputs(); ++i) {
    const Shape& output = c.output_shape(i);
    has_results |= output.rank() >= batch.rank() && output.num_elements() > 0;
  }
  return [task = Contains(kComplexes, c.dtype(0)) ? complex : real, &attrs = c.attrs(),
          count = has_results ? batch.num_elements() : 0,
          nanos = 200 + (rows * columns * std::min(rows, columns))](Step& s) {
    for (int i = 1; i < s.num_outputs(); ++i) {
      if (s.output(i).rank() == 0) ClearElements(s.output(i).dtype(), s.out(i), 1);  // If unused.
    }
    ParallelFor(count, nanos, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) task(attrs, s, index);
    });
  };
}

Kernel MatrixKernel(const BindContext& c, MatrixTask real, MatrixTask complex) {
  return MatrixKernel(c, c.shape(0).Sub(0, -2), real, complex);
}

Shape SquareMatrices(const ShapeContext& c, int i) {
  const Shape shape = c.InputWithMinRank(i, 2);
  const Dim side =
      ShapeContext::Merge(shape.dim(-2), shape.dim(-1), "a square matrix's rows and columns");
  return Concat(shape.Sub(0, -2), {side, side});
}

}  // namespace tenon
