#include "core/cpu/triangular.h"

#include <catch2/catch.hpp>

#include "core/cpu/target.h"
#include "tests/cpu/products.h"

namespace tenon {
namespace {

template <typename T>
std::vector<T> Drawn(int64_t count) {
  const std::vector<float> values = Draws().Floats(count);
  return {values.begin(), values.end()};
}

// Whether a * b is `want`, to within the rounding of its terms.
template <typename T>
bool IsProduct(MatrixView<T> a, MatrixView<T> b, MatrixView<T> want) {
  for (int64_t i = 0; i < want.rows; ++i) {
    for (int64_t j = i % 3; j < want.columns; j += 3) {
      double sum = 0;
      double magnitude = 0;
      for (int64_t k = 0; k < a.columns; ++k) {
        sum += a(i, k) * b(k, j);
        magnitude += std::abs(a(i, k) * b(k, j));
      }
      const double bound = 100 * std::numeric_limits<T>::epsilon() * magnitude;
      if (!(std::abs(sum - want(i, j)) <= bound)) return false;
    }
  }
  return true;
}

TEMPLATE_TEST_CASE("LU factors solve equations on every target", "", float, double) {
  using T = TestType;
  const ScopedCpuTarget target(GENERATE(from_range(RunnableCpuTargets())));
  for (const auto& [n, columns] : {std::pair{1, 1}, {5, 3}, {17, 1}, {50, 45}, {290, 7}}) {
    CAPTURE(NameOf(CurrentCpuTarget()), n, columns);
    std::vector<T> matrix = Drawn<T>(n * n);
    std::vector<T> right = Drawn<T>(n * columns);
    std::vector<T> factors = matrix;
    std::vector<T> solution = right;
    std::vector<int64_t> pivots(n);
    const MatrixView<T> lu{factors.data(), n, n};
    const MatrixView<T> x{solution.data(), n, columns};
    Triangular<T>::FactorLu(lu, pivots.data());
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t c = 0; c < columns; ++c) std::swap(x(i, c), x(pivots[i], c));
    }
    Triangular<T>::SolveLower(lu, Diagonal::kOnes, x);
    Triangular<T>::SolveUpper(lu, x);
    REQUIRE(IsProduct<T>({matrix.data(), n, n}, x, {right.data(), n, columns}));
  }
}

TEMPLATE_TEST_CASE("Cholesky factors multiply back on every target", "", float, double) {
  using T = TestType;
  const ScopedCpuTarget target(GENERATE(from_range(RunnableCpuTargets())));
  for (const int64_t n : {1, 5, 17, 130}) {
    CAPTURE(NameOf(CurrentCpuTarget()), n);
    std::vector<T> values = Drawn<T>(n * n);
    const MatrixView<T> matrix{values.data(), n, n};
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j <= i; ++j) matrix(i, j) = i == j ? n : matrix(j, i);
    }
    std::vector<T> factor = values;
    const MatrixView<T> upper{factor.data(), n, n};
    REQUIRE(Triangular<T>::FactorCholesky(upper));
    for (int64_t i = 0; i < n; ++i) std::fill_n(&upper(i, 0), i, 0);
    REQUIRE(IsProduct(upper.Transposed(), upper, matrix));
    values.back() = -1;
    REQUIRE_FALSE(Triangular<T>::FactorCholesky(matrix));
  }
}

}  // namespace
}  // namespace tenon
