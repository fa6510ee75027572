// Elementwise, reduction and normalisation loops against double precision, on every target.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include <catch2/catch.hpp>

#include "core/base/error.h"
#include "core/base/half.h"
#include "core/cpu/element_loops.h"
#include "core/cpu/normalize.h"
#include "core/cpu/reduce_loops.h"
#include "core/cpu/target.h"
#include "tests/cpu/products.h"

namespace tenon {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kGuard = 12345;

// Every 20,011th bit pattern, a fine grid where functions bend, and the special values.
std::vector<float> Arguments() {
  std::vector<float> values = {0,          -0.0f, 1,     -1,     kInfinity,
                               -kInfinity, kNan,  88.7f, 88.73f, 0.49999997f};
  for (uint64_t bits = 0; bits < (uint64_t{1} << 32); bits += 20'011) {
    const auto value = std::bit_cast<float>(static_cast<uint32_t>(bits));
    if (std::isnormal(value)) values.push_back(value);
  }
  for (int i = -12'000; i <= 12'000; ++i) values.push_back(static_cast<float>(i) / 1000);
  return values;
}

// In units of the last place of `want`, or of `floor` if that is larger. Kernels may flush results
// at the bottom of the normal range.
double Ulps(float got, double want, double floor = 0) {
  if (got == static_cast<float>(want) || (std::isnan(got) && std::isnan(want))) return 0;
  const double error = std::abs(got - want);
  if (!std::isfinite(error)) return kInfinity;
  return error < 3e-38 ? 0
                       : error / std::ldexp(1, std::ilogb(std::max(std::abs(want), floor)) - 23);
}

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }

struct Function {
  const char* name;
  double (*reference)(double x, double y);
  double ulps;
  double floor = 0;
};

// clang-format off
constexpr Function kUnary[] = {
    {"Abs", [](double x, double) { return std::abs(x); }, 0},
    {"Neg", [](double x, double) { return -x; }, 0},
    {"Square", [](double x, double) { return x * x; }, 0},
    {"Sqrt", [](double x, double) { return std::sqrt(x); }, 0},
    {"Rsqrt", [](double x, double) { return 1 / std::sqrt(x); }, 2},
    {"Reciprocal", [](double x, double) { return 1 / x; }, 0},
    {"Floor", [](double x, double) { return std::floor(x); }, 0},
    {"Ceil", [](double x, double) { return std::ceil(x); }, 0},
    {"Round", [](double x, double) { return std::nearbyint(x); }, 0},
    {"Exp", [](double x, double) { return std::exp(x); }, 5},
    {"Expm1", [](double x, double) { return std::expm1(x); }, 5},
    {"Log", [](double x, double) { return std::log(x); }, 5},
    {"Log1p", [](double x, double) { return std::log1p(x); }, 5},
    {"Erf", [](double x, double) { return std::erf(x); }, 8},
    {"Erfc", [](double x, double) { return std::erfc(x); }, 10},
    {"Tanh", [](double x, double) { return std::tanh(x); }, 7},
    {"Sigmoid", [](double x, double) { return Logistic(x); }, 5},
    {"Sin", [](double x, double) { return std::sin(x); }, 5, 1e-3},
    {"Cos", [](double x, double) { return std::cos(x); }, 5, 1e-3},
    {"Atan", [](double x, double) { return std::atan(x); }, 5},
    {"Relu", [](double x, double) { return x < 0 ? 0 : x; }, 0},
    {"Relu6", [](double x, double) { return std::clamp(x, 0.0, 6.0); }, 0},
    {"LeakyRelu", [](double x, double) { return x > 0 ? x : x / 4; }, 0},
    {"Elu", [](double x, double) { return x < 0 ? std::expm1(x) : x; }, 5},
    {"Selu", [](double x, double) { return x < 0 ? 1.7580993408 * std::expm1(x) : 1.0507009874 * x; }, 5},
    {"Softplus", [](double x, double) { return x > 50 ? x : std::log1p(std::exp(x)); }, 5},
    {"Softsign", [](double x, double) { return x / (1 + std::abs(x)); }, 2},
};

constexpr Function kBinary[] = {
    {"AddV2", [](double x, double y) { return x + y; }, 0},
    {"Sub", [](double x, double y) { return x - y; }, 0},
    {"Mul", [](double x, double y) { return x * y; }, 0},
    {"RealDiv", [](double x, double y) { return x / y; }, 0},
    {"DivNoNan", [](double x, double y) { return y == 0 ? 0 : x / y; }, 0},
    {"Maximum", [](double x, double y) { return x > y || std::isnan(x) ? x : y; }, 0},
    {"Minimum", [](double x, double y) { return x < y || std::isnan(x) ? x : y; }, 0},
    {"SquaredDifference", [](double x, double y) { return (x - y) * (x - y); }, 2},
    {"Pow", [](double x, double y) { return std::pow(x, y); }, 2},
    {"Atan2", [](double y, double x) { return std::atan2(y, x); }, 5},
    {"SqrtGrad", [](double y, double dy) { return dy == 0 ? 0 : dy / (2 * y); }, 0},
    {"RsqrtGrad", [](double y, double dy) { return dy == 0 ? 0 : -dy * y * y * y / 2; }, 3},
    {"ReluGrad", [](double dy, double x) { return dy * (x > 0 ? 1 : 0); }, 0},
    {"Relu6Grad", [](double dy, double x) { return dy * (x > 0 && x < 6 ? 1 : 0); }, 0},
    {"LeakyReluGrad", [](double dy, double x) { return x > 0 ? dy : dy / 4; }, 0},
    {"EluGrad", [](double dy, double y) { return y < 0 ? dy * (y + 1) : dy; }, 2},
    {"SoftplusGrad", [](double dy, double x) { return dy * Logistic(x); }, 6},
};

// With alpha = 1/4 and beta = 1/2. Their tails cancel, so errors count against 1.
constexpr Function kActivations[] = {
    {"none", [](double x, double) { return x; }, 0},
    {"clamp", [](double x, double) { return std::clamp(x, 0.25, 0.5); }, 0},
    {"swish", [](double x, double) { return x * Logistic(x / 4); }, 6, 1},
    {"hard_sigmoid", [](double x, double) { return std::clamp(x / 4 + 0.5, 0.0, 1.0); }, 1, 1},
    {"hard_swish", [](double x, double) { return x * std::clamp(x / 4 + 0.5, 0.0, 1.0); }, 2, 1},
    {"gelu", [](double x, double) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }, 12, 1},
    {"gelu_tanh", [](double x, double) { return x * Logistic(1.5957691216 * (x + 0.044715 * x * x * x)); }, 6, 1},
};
// clang-format on

void CheckLoop(const Function& function, ElementLoop loop, const std::vector<float>& x,
               const std::vector<float>& y) {
  std::vector<float> got(x.size() + 1, kGuard);
  loop.run({{x.data(), y.data()}, got.data(), std::ssize(x), 0.25f, 0.5f});
  size_t worst = 0;
  double worst_ulps = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    const double ulps = Ulps(got[i], function.reference(x[i], y[i]), function.floor);
    if (ulps <= worst_ulps) continue;
    worst = i;
    worst_ulps = ulps;
  }
  CAPTURE(function.name, x[worst], y[worst], got[worst]);
  CHECK(worst_ulps <= function.ulps);
  CHECK(got.back() == kGuard);
}

TEST_CASE("Elementwise loops keep their error bounds") {
  const CpuTarget target = GENERATE(from_range(RunnableCpuTargets()));
  const ScopedCpuTarget scope(target);
  CAPTURE(NameOf(target));
  const std::vector<float> x = Arguments();
  for (const Function& f : kUnary) CheckLoop(f, FindFloatLoop(f.name), x, x);
  for (const Function& f : kActivations) {
    CheckLoop(f, ActivationLoop(ParseActivation(f.name, 0, 0).kind), x, x);
  }
  const std::vector<float> some = {0,     -0.0f, 1,     -1,        0.5f,       2,   3,
                                   -2.7f, 6,     11.3f, kInfinity, -kInfinity, kNan};
  for (const Function& f : kBinary) {
    for (const float y : some)
      CheckLoop(f, FindFloatLoop(f.name), some, std::vector(some.size(), y));
  }
  for (const float y : {0.5f, 2.0f, 3.0f}) {
    CheckLoop(kBinary[8], FindFloatLoop("Pow"), x, std::vector(x.size(), y));
  }
  CHECK(FindFloatLoop("MatMul").run == nullptr);
  CHECK_THROWS_AS(ParseActivation("mish", 0, 0), Error);
}

TEST_CASE("Halves convert alike on every target") {
  const ScopedCpuTarget scope(GENERATE(from_range(RunnableCpuTargets())));
  const std::vector<float> floats = Arguments();
  std::vector<Half> halves(floats.size());
  std::vector<float> back(floats.size());
  FloatsToHalves({{floats.data()}, halves.data(), std::ssize(floats)});
  HalvesToFloats({{halves.data()}, back.data(), std::ssize(floats)});
  CHECK(
      std::ranges::equal(back, floats, [](float got, float x) { return Ulps(got, Half(x)) == 0; }));
}

TEST_CASE("Rows are activated and filled within their bounds") {
  const ScopedCpuTarget scope(GENERATE(from_range(RunnableCpuTargets())));
  for (int64_t columns = 1; columns < 40; ++columns) {
    const int64_t stride = columns + 2;
    std::vector<float> block(3 * stride, -1);
    ApplyActivation({ActivationKind::kClamp, 0, 6}, block.data(), 3, columns, stride);
    for (int64_t i = 0; i < 3 * stride; ++i) REQUIRE(block[i] == (i % stride < columns ? 0 : -1));

    const float seeds[] = {1, 0, 2, 0, 3};
    std::vector<float> rows(3 * columns + kSplatOverrunBytes / sizeof(float) + 1, kGuard);
    SplatRows(seeds, 2, 3, columns, rows.data());
    for (int64_t i = 0; i < 3 * columns; ++i) REQUIRE(rows[i] == seeds[i / columns * 2]);
    REQUIRE(rows.back() == kGuard);
  }
}

TEST_CASE("Reduction loops agree with plain ones") {
  const ScopedCpuTarget scope(GENERATE(from_range(RunnableCpuTargets())));
  const struct {
    ReduceLoop loop;
    double identity;
    double (*add)(double total, double x);
  } reductions[] = {
      {SumFloats, 0, [](double total, double x) { return total + x; }},
      {SumSquaredFloats, 0, [](double total, double x) { return total + x * x; }},
      {MaxFloats, -kInfinity, [](double t, double x) { return x > t || std::isnan(x) ? x : t; }},
      {MinFloats, kInfinity, [](double t, double x) { return x < t || std::isnan(x) ? x : t; }},
  };
  Draws draws;
  for (int trial = 0; trial < 800; ++trial) {
    const auto& [loop, identity, add] = reductions[trial % 4];
    const int64_t outer = draws.Between(1, 3);
    const int64_t length = draws.OneOf({0, 1, 3, 8, 17, 64, 131});
    const int64_t columns = draws.OneOf({1, 1, 2, 3, 7, 8, 15, 16, 21, 40});
    const int64_t stride = columns + draws.OneOf({0, 0, 5});
    CAPTURE(trial, length, columns, stride);
    std::vector<float> in = draws.Floats(outer * length * stride);
    if (!in.empty() && draws.Coin()) in[draws.Between(0, std::ssize(in) - 1)] = kNan;
    std::vector<float> got(outer * columns + 1, kGuard);
    loop({in.data(), got.data(), outer, length, columns, stride});
    for (int64_t i = 0; i < outer * columns; ++i) {
      double want = identity;
      for (int64_t j = 0; j < length; ++j) {
        want = add(want, in[(i / columns * length + j) * stride + i % columns]);
      }
      REQUIRE(Ulps(got[i], want, static_cast<double>(length)) <= 2);
    }
    REQUIRE(got.back() == kGuard);
  }
}

TEST_CASE("The first extreme is found, and NaN is passed over") {
  const ScopedCpuTarget scope(GENERATE(from_range(RunnableCpuTargets())));
  Draws draws;
  for (int64_t count = 1; count < 70; ++count) {
    std::vector<float> in = draws.Floats(count);
    for (float& x : in) x = std::round(x * 9);
    const int64_t largest = std::ranges::max_element(in) - in.begin();
    const int64_t smallest = std::ranges::min_element(in) - in.begin();
    if (const int64_t i = draws.Between(0, count - 1); i != largest && i != smallest) in[i] = kNan;
    REQUIRE(PositionOfExtreme(in.data(), count, true) == largest);
    REQUIRE(PositionOfExtreme(in.data(), count, false) == smallest);
    std::ranges::fill(in, kNan);
    REQUIRE(PositionOfExtreme(in.data(), count, true) == 0);
  }
}

TEST_CASE("Softmax and layer normalisation agree with plain loops") {
  const ScopedCpuTarget scope(GENERATE(from_range(RunnableCpuTargets())));
  const int64_t length = GENERATE(1, 3, 8, 16, 31, 50, 9001);
  CAPTURE(length);
  Draws draws;
  const int64_t rows = length < 100 ? 70 : 2;
  std::vector<float> in = draws.Floats(rows * length);
  for (float& x : in) x = 100 + 5 * x;  // Without care, exp overflows and the variance cancels.
  const auto row_sum = [&](int64_t i, const auto& term) {
    double sum = 0;
    for (int64_t j = 0; j < length; ++j) sum += term(i + j);
    return sum;
  };
  std::vector<double> want(in.size());
  std::vector<float> got = in;

  for (int64_t i = 0; i < rows * length; i += length) {
    const double total = row_sum(i, [&](int64_t j) { return std::exp(double{in[j]}); });
    for (int64_t j = i; j < i + length; ++j) want[j] = in[j] - std::log(total);
  }
  LogSoftmaxRows(got.data(), got.data(), rows, length);
  CHECK(LargestError(got, want) < 4e-6);
  for (double& x : want) x = std::exp(x);
  SoftmaxRows(in.data(), got.data(), rows, length);
  CHECK(LargestError(got, want) < 2e-6 * std::ranges::max(want));

  const std::vector<float> scale = draws.Floats(length);
  const std::vector<float> offset = draws.Floats(length);
  const std::vector<float> residual = draws.Floats(rows * length);
  for (int form = 0; form < 4; ++form) {
    const bool centered = form % 2 == 0;
    const bool adds = form / 2 == 0;
    const auto x = [&](int64_t j) -> double { return adds ? in[j] + residual[j] : in[j]; };
    const auto count = static_cast<double>(length);
    for (int64_t i = 0; i < rows * length; i += length) {
      const double mean = centered ? row_sum(i, x) / count : 0;
      const double variance =
          row_sum(i, [&](int64_t j) { return std::pow(x(j) - mean, 2); }) / count;
      for (int64_t j = 0; j < length; ++j) {
        want[i + j] = (x(i + j) - mean) / std::sqrt(variance + 0.5) * scale[j] + offset[j];
      }
    }
    NormalizeRows({length, 0.5f, centered, scale.data(), offset.data()}, in.data(),
                  adds ? residual.data() : nullptr, got.data(), rows);
    CAPTURE(form);
    CHECK(LargestError(got, want) < 2e-5);
  }
}

}  // namespace
}  // namespace tenon
