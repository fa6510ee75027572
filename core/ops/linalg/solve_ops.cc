// Triangular factors, and the solutions, inverses and determinants that follow from them.
// Real matrices go to vector kernels in their own precision, and complex ones to Eigen.
#include <cmath>
#include <eigen3/Eigen/Cholesky>
#include <eigen3/Eigen/LU>
#include <numeric>

#include "core/cpu/triangular.h"
#include "core/ops/linalg/matrices.h"

namespace tenon {
namespace {

void SquareShape(ShapeContext& c) { c.SetOutput(0, SquareMatrices(c, 0)); }

using ComplexMatrix = Matrix<Complex128>;

template <typename T>
MatrixView<const T> InputMatrix(const Step& s, int input, int64_t index, bool transpose = false) {
  const Dim rows = s.input(input).dim(-2);
  const Dim columns = s.input(input).dim(-1);
  const MatrixView<const T> matrix{s.in<T>(input) + index * rows * columns, rows, columns};
  return transpose ? matrix.Transposed() : matrix;
}

template <typename T>
MatrixView<T> OutputMatrix(Step& s, int64_t index) {
  const Dim rows = s.output(0).dim(-2);
  const Dim columns = s.output(0).dim(-1);
  return {s.out<T>(0) + index * rows * columns, rows, columns};
}

// Calls `visit(row, column)` for a square, in an order that suits the cache when transposing.
template <typename Visit>
void ForEachElement(int64_t size, const Visit& visit) {
  constexpr int64_t kBand = 8;
  for (int64_t first = 0; first < size; first += kBand) {
    const int64_t end = std::min(first + kBand, size);
    for (int64_t row = 0; row < size; ++row) {
      for (int64_t column = first; column < end; ++column) visit(row, column);
    }
  }
}

// A copy of a square matrix to factor.
template <typename T>
class WorkMatrix {
 public:
  explicit WorkMatrix(MatrixView<const T> from)
      : size_(from.rows),
        // Rows a large power of two apart would compete for the same sets of the cache.
        row_step_(size_ % 64 == 0 ? size_ + 16 : size_),
        values_(size_ * row_step_) {
    const MatrixView<T> to = view();
    if (from.column_step == 1) {
      for (int64_t i = 0; i < size_; ++i) std::copy_n(&from(i, 0), size_, &to(i, 0));
    } else {
      ForEachElement(size_, [&](int64_t i, int64_t j) { to(i, j) = from(i, j); });
    }
  }

  MatrixView<T> view() { return {values_.data(), size_, size_, row_step_}; }

 private:
  int64_t size_;
  int64_t row_step_;
  std::vector<T> values_;
};

MatrixTask ForPrecision(const BindContext& c, MatrixTask single, MatrixTask twice) {
  return c.dtype(0) == DType::kFloat ? single : twice;
}

// As in TensorFlow, a matrix that is not positive definite gives NaNs and no error.
template <typename T>
void Cholesky(const Attrs& /*attrs*/, Step& s, int64_t index) {
  WorkMatrix<T> work(InputMatrix<T>(s, 0, index, /*transpose=*/true));
  const MatrixView<T> upper = work.view();
  const MatrixView<T> out = OutputMatrix<T>(s, index);
  if (!Triangular<T>::FactorCholesky(upper)) {
    std::fill_n(upper.data, upper.rows * upper.row_step, std::numeric_limits<T>::quiet_NaN());
  }
  ForEachElement(out.rows, [&](int64_t i, int64_t j) { out(j, i) = i <= j ? upper(i, j) : 0; });
}

void ComplexCholesky(const Attrs& /*attrs*/, Step& s, int64_t index) {
  const Eigen::LLT<ComplexMatrix> factors(LoadMatrix<Complex128>(s.input(0), index));
  ComplexMatrix lower = factors.matrixLLT();
  if (factors.info() != Eigen::Success) lower.fill(Eigen::NumTraits<Complex128>::quiet_NaN());
  lower.triangularView<Eigen::StrictlyUpper>().setZero();
  StoreMatrix(lower, s.output(0), index);
}

Kernel CholeskyCpu(const BindContext& c) {
  return MatrixKernel(c, ForPrecision(c, Cholesky<float>, Cholesky<double>), ComplexCholesky);
}

// As in TensorFlow, a NaN is refused only as the first pivot.
template <typename Factors>
void RequireInvertible(const Factors& lu, int64_t size, int64_t index) {
  auto least_pivot = std::abs(lu(0, 0));
  for (int64_t i = 1; i < size; ++i) least_pivot = std::min(least_pivot, std::abs(lu(i, i)));
  Require(least_pivot > 0, "matrix ", index, " is not invertible");
}

// Without a right-hand side it solves for the identity, which inverts.
template <typename T>
void Solve(const Attrs& attrs, Step& s, int64_t index) {
  WorkMatrix<T> work(InputMatrix<T>(s, 0, index, attrs.Bool("adjoint")));
  const MatrixView<T> lu = work.view();
  const MatrixView<T> out = OutputMatrix<T>(s, index);
  std::vector<int64_t> pivots(lu.rows);
  Triangular<T>::FactorLu(lu, pivots.data());
  RequireInvertible(lu, lu.rows, index);
  std::vector<int64_t> sources(lu.rows);
  std::iota(sources.begin(), sources.end(), 0);
  for (int64_t i = 0; i < lu.rows; ++i) {
    std::swap(sources[i], sources[pivots[i]]);
    if (s.num_inputs() > 1) {
      std::copy_n(&InputMatrix<T>(s, 1, index)(sources[i], 0), out.columns, &out(i, 0));
    } else {
      std::fill_n(&out(i, 0), out.columns, 0);
      out(i, sources[i]) = 1;
    }
  }
  Triangular<T>::SolveLower(lu, Diagonal::kOnes, out);
  Triangular<T>::SolveUpper(lu, out);
}

ComplexMatrix LoadCoefficients(const Attrs& attrs, const Step& s, int64_t index) {
  ComplexMatrix matrix = LoadMatrix<Complex128>(s.input(0), index);
  if (attrs.Bool("adjoint")) return matrix.adjoint();
  return matrix;
}

void ComplexSolve(const Attrs& attrs, Step& s, int64_t index) {
  const Eigen::PartialPivLU<ComplexMatrix> factors(LoadCoefficients(attrs, s, index));
  RequireInvertible(factors.matrixLU(), factors.rows(), index);
  const ComplexMatrix right = s.num_inputs() > 1
                                  ? LoadMatrix<Complex128>(s.input(1), index)
                                  : ComplexMatrix::Identity(factors.rows(), factors.rows());
  StoreMatrix<Complex128>(factors.solve(right), s.output(0), index);
}

Kernel SolveCpu(const BindContext& c) {
  return MatrixKernel(c, ForPrecision(c, Solve<float>, Solve<double>), ComplexSolve);
}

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

template <typename T>
void SolveTriangular(const Attrs& attrs, Step& s, int64_t index) {
  const auto source = [&](int i) { return BroadcastSource(s.input(i), s.output(0), index); };
  const bool adjoint = attrs.Bool("adjoint");
  const MatrixView<const T> left = InputMatrix<T>(s, 0, source(0), adjoint);
  const MatrixView<T> out = OutputMatrix<T>(s, index);
  std::copy_n(InputMatrix<T>(s, 1, source(1)).data, out.rows * out.columns, out.data);
  if (attrs.Bool("lower") != adjoint) {
    Triangular<T>::SolveLower(left, Diagonal::kStored, out);
  } else {
    Triangular<T>::SolveUpper(left, out);
  }
}

void ComplexSolveTriangular(const Attrs& attrs, Step& s, int64_t index) {
  Tensor& output = s.output(0);
  const ComplexMatrix left = LoadCoefficients(attrs, s, BroadcastSource(s.input(0), output, index));
  ComplexMatrix right =
      LoadMatrix<Complex128>(s.input(1), BroadcastSource(s.input(1), output, index));
  if (attrs.Bool("lower") != attrs.Bool("adjoint")) {
    left.triangularView<Eigen::Lower>().solveInPlace(right);
  } else {
    left.triangularView<Eigen::Upper>().solveInPlace(right);
  }
  StoreMatrix(right, output, index);
}

Kernel SolveTriangularCpu(const BindContext& c) {
  return MatrixKernel(c, c.output_shape(0).Sub(0, -2),
                      ForPrecision(c, SolveTriangular<float>, SolveTriangular<double>),
                      ComplexSolveTriangular);
}

void DeterminantShape(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, SquareMatrices(c, 0).Sub(0, -2));
}

// Visits numbers whose product is the determinant.
template <typename T>
void ForEachPivot(const Step& s, int64_t index, FunctionRef<void(double)> visit) {
  WorkMatrix<T> work(InputMatrix<T>(s, 0, index));
  const MatrixView<T> lu = work.view();
  std::vector<int64_t> pivots(lu.rows);
  Triangular<T>::FactorLu(lu, pivots.data());
  for (int64_t i = 0; i < lu.rows; ++i) visit(pivots[i] == i ? lu(i, i) : -lu(i, i));
}

void ForEachComplexPivot(const Step& s, int64_t index, FunctionRef<void(Complex128)> visit) {
  const Eigen::PartialPivLU<ComplexMatrix> factors(LoadMatrix<Complex128>(s.input(0), index));
  visit(static_cast<double>(factors.permutationP().determinant()));
  for (int64_t i = 0; i < factors.rows(); ++i) visit(factors.matrixLU()(i, i));
}

// With two outputs it gives the sign and the logarithm of the magnitude. A sum of logarithms does
// not overflow on the way to a result that fits.
template <typename Scalar, auto kForEachPivot>
void Determinant(const Attrs& /*attrs*/, Step& s, int64_t index) {
  Scalar sign = 1;
  double log_magnitude = 0;
  if (s.input(0).size() > 0) {
    kForEachPivot(s, index, [&](Scalar pivot) {
      const double magnitude = std::abs(pivot);
      log_magnitude += std::log(magnitude);
      if (std::isinf(magnitude)) {
        sign *= std::copysign(1.0, std::real(pivot));
      } else {
        sign *= magnitude == 0 ? pivot : pivot / magnitude;
      }
    });
  }
  const auto store = [&](int output, Scalar value) {
    StoreMatrix<Scalar>(Matrix<Scalar>::Constant(1, 1, value), s.output(output), index);
  };
  store(0, s.num_outputs() > 1 ? sign : sign * std::exp(log_magnitude));
  if (s.num_outputs() > 1) store(1, log_magnitude);
}

Kernel DeterminantCpu(const BindContext& c) {
  return MatrixKernel(c,
                      ForPrecision(c, Determinant<double, ForEachPivot<float>>,
                                   Determinant<double, ForEachPivot<double>>),
                      Determinant<Complex128, ForEachComplexPivot>);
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
