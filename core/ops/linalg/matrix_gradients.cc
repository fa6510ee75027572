// Solvers and decompositions. Below, X' is the adjoint of X.
#include <utility>

#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

using enum Adjoin;

Value AsRow(const Value& vector) { return ExpandDims(vector, -2); }
Value AsColumn(const Value& vector) { return ExpandDims(vector, -1); }
Value AsMatrix(const Value& scalar) { return AsColumn(AsColumn(scalar)); }
Value Diagonal(const Value& vector) { return Op("MatrixDiag", {vector}); }
Value DiagonalOf(const Value& x) { return Op("MatrixDiagPart", {x}); }
Value Lower(const Value& x) { return Op("MatrixBandPart", {x, -1, 0}); }
Value PlusAdjoint(const Value& x) { return x + Adjoint(x); }
Value MinusAdjoint(const Value& x) { return x - Adjoint(x); }

// The lower triangle with half of the diagonal, so that PlusAdjoint restores a Hermitian matrix.
Value LowerHalf(const Value& x) { return Op("MatrixSetDiag", {Lower(x), DiagonalOf(x) * 0.5}); }

// Zero at zero, with TensorFlow's softening, so that repeated eigenvalues give no NaN.
Value SafeReciprocal(const Value& x) { return x / (Square(x) + 1e-20); }

// The matrix of 1 / (e[j] - e[i]), with zeros on its diagonal.
Value InverseGaps(const Value& e) {
  return Op("MatrixSetDiag", {SafeReciprocal(AsRow(e) - AsColumn(e)), ZerosLike(e)});
}

Value InverseAdjoint(const Value& x) { return Op("MatrixInverse", {x}, {{"adjoint", true}}); }

void Inverse(GradContext& g) {
  const Value& y = g.y();
  g.Set(0, g.attrs().Bool("adjoint") ? -MatMul(y, MatMul(g.dy(), y, kFirst))
                                     : -MatMul(y, MatMul(g.dy(), y, kSecond), kFirst));
}

void Determinant(GradContext& g) {
  g.Set(0, AsMatrix(g.dy() * Conj(g.y())) * InverseAdjoint(g.x()));
}

// The logarithm of the determinant has the second output as its real part, and the angle of the
// first as its imaginary part.
void LogDeterminant(GradContext& g) {
  Value dy = RealPart(g.dy(1));
  if (g.HasDy(0) && Contains(kComplexes, g.dtype(0))) {
    const Value turn = g.dy(0) * Conj(g.y(0));
    dy = dy + (turn - RealPart(turn));
  }
  g.Set(0, AsMatrix(dy) * InverseAdjoint(g.x()));
}

void Solve(GradContext& g) {
  const bool is_triangular = g.attrs().Has("lower");
  const bool is_adjoint = g.attrs().Bool("adjoint");
  Attrs reversed = {{"adjoint", !is_adjoint}};
  if (is_triangular) reversed.Set("lower", g.attrs().Get("lower"));
  const Value by_rhs = Op(g.op_name(), {g.x(0), g.dy()}, std::move(reversed));
  if (g.Needs(1)) g.Set(1, is_triangular ? Unbroadcast(by_rhs, g.x(1)) : by_rhs);
  if (!g.Needs(0)) return;
  const Value full = is_adjoint ? -MatMul(g.y(), by_rhs, kSecond) : -MatMul(by_rhs, g.y(), kSecond);
  if (!is_triangular) return g.Set(0, full);
  const Value summed = Unbroadcast(full, g.x(0));
  g.Set(0, g.attrs().Bool("lower") ? Lower(summed) : Op("MatrixBandPart", {summed, 0, -1}));
}

// The Hermitian part of L'^-1 LowerHalf(L' dL) L^-1.
void Cholesky(GradContext& g) {
  const auto solve = [&](const Value& rhs) {
    return Op("MatrixTriangularSolve", {g.y(), rhs}, {{"adjoint", true}});
  };
  const Value middle = LowerHalf(MatMul(g.y(), g.dy(), kFirst));
  g.Set(0, PlusAdjoint(solve(Adjoint(solve(middle)))) * 0.5);
}

// The op reads only the lower triangle, so that is where the gradient goes.
void Eigen(GradContext& g) {
  const bool has_vectors = g.attrs().Bool("compute_v");
  const Value v = has_vectors ? g.y(1) : OpN("SelfAdjointEigV2", {g.x()}, {{"compute_v", true}})[1];
  Value middle = Diagonal(g.dy(0));
  if (has_vectors && g.HasDy(1)) middle = middle + InverseGaps(g.y(0)) * MatMul(v, g.dy(1), kFirst);
  g.Set(0, LowerHalf(PlusAdjoint(MatMul(v, MatMul(middle, v, kSecond)))));
}

// A matrix with orthonormal columns, and its gradient.
struct Basis {
  Value columns;
  Value gradient;
};

// The first `count` columns of an output. With full_matrices there may be more, which follow from
// those by orthogonality only if there is one.
Basis LeadingColumns(GradContext& g, int output, const Value& count, bool is_left) {
  const Value& full = g.y(output);
  if (!g.attrs().Bool("full_matrices")) return {full, g.dy(output)};
  const Value leading = SliceAxis(full, -1, 0, count);
  if (!g.HasDy(output)) return {leading, ZerosLike(leading)};
  const Dim own = g.x().shape().dim(is_left ? -2 : -1);
  const Dim other = g.x().shape().dim(is_left ? -1 : -2);
  if (own == kUnknownDim || other == kUnknownDim || own > other + 1) {
    Fail(Code::kUnimplemented, "with full_matrices, the gradient of ", g.op_name(),
         " needs a matrix whose sides are known and differ by at most one, but the shape is ",
         g.x().shape());
  }
  if (own <= other) return {full, g.dy(output)};
  const Value turn = MatMul(SliceAxis(g.dy(output), -1, count), leading, kFirst);
  return {leading,
          SliceAxis(g.dy(output), -1, 0, count) - MatMul(SliceAxis(full, -1, count), turn)};
}

Value ShorterSide(const Value& x) { return Op("Minimum", {DimOf(x, -2), DimOf(x, -1)}); }

// Whether the static shape leaves it possible that `x` is longer along `axis` than along `other`.
bool MayExceed(const Value& x, int axis, int other) {
  const Dim length = x.shape().dim(axis);
  return length == kUnknownDim || length > x.shape().dim(other);
}

// With R = [U V] and U square, X = [Q U, Q V]. The gradient of Q U is (dQ + Q M) U'^-1, where M is
// the Hermitian matrix with the lower triangle of U dU' - dQ' Q.
void Qr(GradContext& g) {
  const Value count = ShorterSide(g.x());
  auto [q, dq] = LeadingColumns(g, 0, count, /*is_left=*/true);
  const Value r = SliceAxis(g.y(1), -2, 0, count);
  const Value dr = SliceAxis(g.dy(1), -2, 0, count);
  const bool may_be_wide = MayExceed(g.x(), -1, -2);
  const Value dv = SliceAxis(dr, -1, count);
  if (may_be_wide) dq = dq + MatMul(q, MatMul(SliceAxis(r, -1, count), dv, kSecond));
  const Value u = SliceAxis(r, -1, 0, count);
  const Value m = MatMul(u, SliceAxis(dr, -1, 0, count), kSecond) - MatMul(dq, q, kFirst);
  const Value rhs = Adjoint(dq + MatMul(q, PlusAdjoint(LowerHalf(m))));
  const Value left = Adjoint(Op("MatrixTriangularSolve", {u, rhs}, {{"lower", false}}));
  g.Set(0, ReshapeLike(may_be_wide ? Op("ConcatV2", {left, MatMul(q, dv), -1}) : left, g.x()));
}

// The part of a basis's gradient that lies outside its span, over the singular values.
Value OutsideSpan(const Basis& basis, const Value& inside, const Value& s) {
  return (basis.gradient - MatMul(basis.columns, inside)) * AsRow(SafeReciprocal(s));
}

void Svd(GradContext& g) {
  const Value ds = RealPart(g.dy(0));
  if (!g.attrs().Bool("compute_uv")) {
    const Values svd = OpN("Svd", {g.x()}, {{"compute_uv", true}});
    return g.Set(0, MatMul(svd[1] * AsRow(ds), svd[2], kSecond));
  }
  const Value& s = g.y(0);
  const Value count = ShorterSide(g.x());
  const Basis u = LeadingColumns(g, 1, count, /*is_left=*/true);
  const Basis v = LeadingColumns(g, 2, count, /*is_left=*/false);
  const Value u_turn = MatMul(u.columns, u.gradient, kFirst);
  const Value v_turn = MatMul(v.columns, v.gradient, kFirst);
  const Value turns = MinusAdjoint(u_turn) * AsRow(s) + AsColumn(s) * MinusAdjoint(v_turn);
  Value diagonal = ds;
  // A pair of complex singular vectors also has a phase between them.
  if (Contains(kComplexes, s.dtype())) {
    diagonal = diagonal - DiagonalOf(MinusAdjoint(v_turn)) * SafeReciprocal(s) * 0.5;
  }
  Value left = MatMul(u.columns, Diagonal(diagonal) + InverseGaps(Square(s)) * turns);
  if (MayExceed(g.x(), -2, -1)) left = left + OutsideSpan(u, u_turn, s);
  Value dx = MatMul(left, v.columns, kSecond);
  if (MayExceed(g.x(), -1, -2)) dx = dx + MatMul(u.columns, OutsideSpan(v, v_turn, s), kSecond);
  g.Set(0, ReshapeLike(dx, g.x()));
}

constexpr GradientRule kRules[] = {
    {"MatrixInverse", Inverse, kY0},
    {"MatrixDeterminant", Determinant, kX0 | kY0},
    {"LogMatrixDeterminant", LogDeterminant, kX0 | kY0},
    {"MatrixSolve", Solve, kX0 | kY0},
    {"MatrixTriangularSolve", Solve, kX0 | kY0},
    {"Cholesky", Cholesky, kY0},
    {"SelfAdjointEigV2", Eigen, kX0 | kAllY},
    {"Qr", Qr, kAllY},
    {"Svd", Svd, kX0 | kAllY},
};

}  // namespace

GradientList MatrixGradients() { return kRules; }

}  // namespace tenon::autodiff
