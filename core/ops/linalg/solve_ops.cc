// Triangular factors, and the solutions, inverses and determinants that follow from them.
#include <cmath>
#include <eigen3/Eigen/Cholesky>
#include <eigen3/Eigen/LU>

#include "core/ops/linalg/matrices.h"

namespace tenon {
namespace {

void SquareShape(ShapeContext& c) { c.SetOutput(0, SquareMatrices(c, 0)); }

// As in TensorFlow, a matrix that is not positive definite gives NaNs and no error.
template <typename Scalar>
void Cholesky(const Attrs& /*attrs*/, Step& s, int64_t index) {
  const Eigen::LLT<Matrix<Scalar>> factors(LoadMatrix<Scalar>(s.input(0), index));
  Matrix<Scalar> lower = factors.matrixLLT();
  if (factors.info() != Eigen::Success) lower.fill(Eigen::NumTraits<Scalar>::quiet_NaN());
  lower.template triangularView<Eigen::StrictlyUpper>().setZero();
  StoreMatrix(lower, s.output(0), index);
}

Kernel CholeskyCpu(const BindContext& c) {
  return MatrixKernel(c, Cholesky<double>, Cholesky<Complex128>);
}

template <typename Scalar>
Matrix<Scalar> LoadCoefficients(const Attrs& attrs, const Step& s, int64_t index) {
  Matrix<Scalar> matrix = LoadMatrix<Scalar>(s.input(0), index);
  if (attrs.Bool("adjoint")) return matrix.adjoint();
  return matrix;
}

// Without a right-hand side it solves for the identity, which inverts.
template <typename Scalar>
void Solve(const Attrs& attrs, Step& s, int64_t index) {
  const Eigen::PartialPivLU<Matrix<Scalar>> factors(LoadCoefficients<Scalar>(attrs, s, index));
  // As in TensorFlow, a NaN is refused only as the first pivot.
  double least_pivot = std::abs(factors.matrixLU()(0, 0));
  for (int64_t i = 1; i < factors.rows(); ++i) {
    least_pivot = std::min(least_pivot, std::abs(factors.matrixLU()(i, i)));
  }
  Require(least_pivot > 0, "matrix ", index, " is not invertible");
  const Matrix<Scalar> right = s.num_inputs() > 1
                                   ? LoadMatrix<Scalar>(s.input(1), index)
                                   : Matrix<Scalar>::Identity(factors.rows(), factors.rows());
  StoreMatrix<Scalar>(factors.solve(right), s.output(0), index);
}

Kernel SolveCpu(const BindContext& c) { return MatrixKernel(c, Solve<double>, Solve<Complex128>); }

template <bool kBroadcasts>
void SolveShape(ShapeContext& c) {
  const Shape left = SquareMatrices(c, 0);
  const Shape right = c.InputWithMinRank(1, 2);
  const Shape batch = kBroadcasts ? BroadcastShapes(left.Sub(0, -2), right.Sub(0, -2))
                                  : ShapeContext::Merge(left.Sub(0, -2), right.Sub(0, -2),
                                                        "the batch dimensions of matrix and rhs");
  const Dim rows =
      ShapeContext::Merge(left.dim(-1), right.dim(-2), "the numbers of rows of matrix and rhs");
  c.SetOutput(0, Concat(batch, {rows, right.dim(-1)}));
}

// Which of an input's matrices is broadcast to matrix `index` of the output.
int64_t BroadcastSource(const Tensor& input, const Tensor& output, int64_t index) {
  int64_t source = 0;
  int64_t stride = 1;
  for (int axis = -3; axis >= -input.rank(); --axis) {
    source += index % output.dim(axis) % input.dim(axis) * stride;
    index /= output.dim(axis);
    stride *= input.dim(axis);
  }
  return source;
}

template <typename Scalar>
void SolveTriangular(const Attrs& attrs, Step& s, int64_t index) {
  Tensor& output = s.output(0);
  const Matrix<Scalar> left =
      LoadCoefficients<Scalar>(attrs, s, BroadcastSource(s.input(0), output, index));
  Matrix<Scalar> right = LoadMatrix<Scalar>(s.input(1), BroadcastSource(s.input(1), output, index));
  if (attrs.Bool("lower") != attrs.Bool("adjoint")) {
    left.template triangularView<Eigen::Lower>().solveInPlace(right);
  } else {
    left.template triangularView<Eigen::Upper>().solveInPlace(right);
  }
  StoreMatrix(right, output, index);
}

Kernel SolveTriangularCpu(const BindContext& c) {
  return MatrixKernel(c, c.output_shape(0).Sub(0, -2), SolveTriangular<double>,
                      SolveTriangular<Complex128>);
}

void DeterminantShape(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, SquareMatrices(c, 0).Sub(0, -2));
}

// With two outputs it gives the sign and the logarithm of the magnitude. A sum of logarithms does
// not overflow on the way to a result that fits.
template <typename Scalar>
void Determinant(const Attrs& /*attrs*/, Step& s, int64_t index) {
  Scalar sign = 1;
  double log_magnitude = 0;
  if (s.input(0).size() > 0) {
    const Eigen::PartialPivLU<Matrix<Scalar>> factors(LoadMatrix<Scalar>(s.input(0), index));
    sign = static_cast<double>(factors.permutationP().determinant());
    for (int64_t i = 0; i < factors.rows(); ++i) {
      const Scalar pivot = factors.matrixLU()(i, i);
      const double magnitude = std::abs(pivot);
      log_magnitude += std::log(magnitude);
      if (std::isinf(magnitude)) {
        sign *= std::copysign(1.0, std::real(pivot));
      } else {
        sign *= magnitude == 0 ? pivot : pivot / magnitude;
      }
    }
  }
  const auto store = [&](int output, Scalar value) {
    StoreMatrix<Scalar>(Matrix<Scalar>::Constant(1, 1, value), s.output(output), index);
  };
  store(0, s.num_outputs() > 1 ? sign : sign * std::exp(log_magnitude));
  if (s.num_outputs() > 1) store(1, log_magnitude);
}

Kernel DeterminantCpu(const BindContext& c) {
  return MatrixKernel(c, Determinant<double>, Determinant<Complex128>);
}

constexpr const char* kAdjointAttrs =
    "adjoint: bool = false; T: {float64, float32, float16, complex64, complex128}";
constexpr const char* kDeterminantAttrs = "T: {float16, float32, float64, complex64, complex128}";

constexpr OpSpec kOps[] = {
    {.signature = "Cholesky(input: T) -> (output: T)",
     .attrs = "T: {float64, float32, float16, complex64, complex128}",
     .shape = SquareShape,
     .cpu = CholeskyCpu,
     .flags = kHalvesAsFloat},
    {.signature = "MatrixInverse(input: T) -> (output: T)",
     .attrs = kAdjointAttrs,
     .shape = SquareShape,
     .cpu = SolveCpu,
     .flags = kHalvesAsFloat},
    {.signature = "MatrixSolve(matrix: T, rhs: T) -> (output: T)",
     .attrs = kAdjointAttrs,
     .shape = SolveShape<false>,
     .cpu = SolveCpu,
     .flags = kHalvesAsFloat},
    {.signature = "MatrixTriangularSolve(matrix: T, rhs: T) -> (output: T)",
     .attrs = "lower: bool = true; adjoint: bool = false; T: {bfloat16, float64, float32, float16, "
              "complex64, complex128}",
     .shape = SolveShape<true>,
     .cpu = SolveTriangularCpu,
     .flags = kHalvesAsFloat},
    {.signature = "MatrixDeterminant(input: T) -> (output: T)",
     .attrs = kDeterminantAttrs,
     .shape = DeterminantShape,
     .cpu = DeterminantCpu,
     .flags = kHalvesAsFloat},
    {.signature = "LogMatrixDeterminant(input: T) -> (sign: T, log_abs_determinant: T)",
     .attrs = kDeterminantAttrs,
     .shape = DeterminantShape,
     .cpu = DeterminantCpu,
     .flags = kHalvesAsFloat},
};

}  // namespace

OpList SolveOps() { return kOps; }

}  // namespace tenon
