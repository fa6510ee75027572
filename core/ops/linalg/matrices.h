// What the linear algebra ops share. Eigen computes in double and complex128 whatever the dtype,
// because each further instantiation of a decomposition costs many seconds and kilobytes.
#pragma once

#include <eigen3/Eigen/Core>

#include "core/ops/op.h"

namespace tenon {

template <typename Scalar>
using Matrix = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic>;

// Matrix `index` of a batch. Scalar is complex if and only if the dtype is.
template <typename Scalar>
Matrix<Scalar> LoadMatrix(const Tensor& batch, int64_t index);

// Sets item `index` of a batch of matrices, vectors or scalars, each the size of `matrix`.
template <typename Scalar>
void StoreMatrix(const Matrix<Scalar>& matrix, Tensor& batch, int64_t index);

// Computes item `index` of each output.
using MatrixTask = void (*)(const Attrs& attrs, Step& s, int64_t index);

// Runs the task for input 0's dtype on each item of a batch of that shape.
Kernel MatrixKernel(const BindContext& c, const Shape& batch, MatrixTask real, MatrixTask complex);
// Likewise for each matrix of input 0.
Kernel MatrixKernel(const BindContext& c, MatrixTask real, MatrixTask complex);

// Input `i`, whose last two dimensions must be equal.
Shape SquareMatrices(const ShapeContext& c, int i);

// For an output that the attributes turn off. TensorFlow calls it empty but returns a scalar.
inline Shape UnusedOutputShape(const ShapeContext& c) {
  return c.at_run_time() ? Shape{} : Shape{0};
}

}  // namespace tenon
