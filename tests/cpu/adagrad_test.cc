#include "core/cpu/adagrad.h"

#include <catch2/catch.hpp>

#include "core/cpu/target.h"
#include "tests/cpu/products.h"

namespace tenon {
namespace {

TEST_CASE("Adagrad rounds as its formula does on every target") {
  const ScopedCpuTarget target(GENERATE(from_range(RunnableCpuTargets())));
  constexpr int64_t kCount = 39;
  Draws draws;
  const std::vector<float> grad = draws.Floats(kCount);
  std::vector<float> var = draws.Floats(kCount + 1);
  std::vector<float> accum(kCount + 1, 0.1f);
  std::vector<float> want_var = var;
  std::vector<float> want_accum = accum;
  for (int64_t i = 0; i < kCount; ++i) {
    want_accum[i] += grad[i] * grad[i];
    want_var[i] -= grad[i] * 0.3f / (std::sqrt(want_accum[i]) + 0.01f);
  }
  AdagradStep{.rate = 0.3f, .epsilon = 0.01f}.Apply(kCount, grad.data(), var.data(), accum.data());
  REQUIRE(var == want_var);
  REQUIRE(accum == want_accum);
}

}  // namespace
}  // namespace tenon
