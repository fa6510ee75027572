// Only for the files that instantiate decompositions.h.
#pragma once

#include <eigen3/Eigen/Eigenvalues>
#include <eigen3/Eigen/QR>
#include <eigen3/Eigen/SVD>

#include "core/ops/linalg/decompositions.h"

namespace tenon {

template <typename Scalar>
void Qr(const Attrs& /*attrs*/, Step& s, int64_t index) {
  const Dim inner = s.output(0).dim(-1);
  Matrix<Scalar> q = Matrix<Scalar>::Identity(s.output(0).dim(-2), inner);
  if (s.input(0).size() > 0) {
    const Eigen::HouseholderQR<Matrix<Scalar>> factors(LoadMatrix<Scalar>(s.input(0), index));
    factors.householderQ().applyThisOnTheLeft(q);
    Matrix<Scalar> r = factors.matrixQR().topRows(inner);
    r.template triangularView<Eigen::StrictlyLower>().setZero();
    StoreMatrix(r, s.output(1), index);
  }
  StoreMatrix(q, s.output(0), index);
}

template <typename Scalar>
void Svd(const Attrs& attrs, Step& s, int64_t index) {
  const bool has_vectors = attrs.Bool("compute_uv");
  const Matrix<Scalar> matrix = LoadMatrix<Scalar>(s.input(0), index);
  if (matrix.size() == 0 || !matrix.allFinite()) {
    const Scalar nan = Eigen::NumTraits<Scalar>::quiet_NaN();
    StoreMatrix<Scalar>(Matrix<Scalar>::Constant(s.output(0).dim(-1), 1, nan), s.output(0), index);
    for (int i = 1; has_vectors && i <= 2; ++i) {
      Matrix<Scalar> vectors = Matrix<Scalar>::Identity(s.output(i).dim(-2), s.output(i).dim(-1));
      if (matrix.size() > 0) vectors.fill(nan);
      StoreMatrix(vectors, s.output(i), index);
    }
    return;
  }
  const int vectors = attrs.Bool("full_matrices") ? Eigen::ComputeFullU | Eigen::ComputeFullV
                                                  : Eigen::ComputeThinU | Eigen::ComputeThinV;
  const Eigen::JacobiSVD<Matrix<Scalar>> factors(matrix, has_vectors ? vectors : 0);
  StoreMatrix<Scalar>(factors.singularValues().template cast<Scalar>(), s.output(0), index);
  if (!has_vectors) return;
  StoreMatrix(factors.matrixU(), s.output(1), index);
  StoreMatrix(factors.matrixV(), s.output(2), index);
}

template <typename Scalar>
void SelfAdjointEig(const Attrs& attrs, Step& s, int64_t index) {
  if (s.input(0).size() == 0) return;
  const bool has_vectors = attrs.Bool("compute_v");
  const Eigen::SelfAdjointEigenSolver<Matrix<Scalar>> solver(
      LoadMatrix<Scalar>(s.input(0), index),
      has_vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  Require(solver.info() == Eigen::Success, "the eigenvalues of matrix ", index,
          " did not converge; it may hold NaN or infinity");
  StoreMatrix<Scalar>(solver.eigenvalues().template cast<Scalar>(), s.output(0), index);
  if (has_vectors) StoreMatrix(solver.eigenvectors(), s.output(1), index);
}

}  // namespace tenon
