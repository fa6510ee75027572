#include "core/cpu/resampling.h"

#include <catch2/catch.hpp>

#include "core/cpu/target.h"
#include "tests/cpu/products.h"

namespace tenon {
namespace {

TEST_CASE("Interpolation is exact and stays inside its row on every target") {
  const ScopedCpuTarget target(GENERATE(from_range(RunnableCpuTargets())));
  constexpr int64_t kWidth = 5;
  constexpr float kGuard = 7;
  Draws draws;
  for (const int64_t channels : {1, 2, 3, 4, 7, 16, 29}) {
    CAPTURE(NameOf(CurrentCpuTarget()), channels);
    const std::vector<float> row = draws.Floats(kWidth * channels);
    std::vector<LerpTap> taps;
    std::vector<float> expected;
    for (const float weight : draws.Floats(20)) {
      const LerpTap tap{draws.Between(0, kWidth - 1), draws.Between(0, kWidth - 1), weight};
      taps.push_back(tap);
      for (int64_t c = 0; c < channels; ++c) {
        const float start = row[tap.lower * channels + c];
        expected.push_back(start + (row[tap.upper * channels + c] - start) * weight);
      }
    }
    expected.resize(expected.size() + 4, kGuard);
    std::vector<float> out(expected.size(), kGuard);
    LerpPixels(row.data(), kWidth, channels, taps, out.data());
    REQUIRE(out == expected);
  }
}

TEST_CASE("Blending sums weighted pixels on every target") {
  const ScopedCpuTarget target(GENERATE(from_range(RunnableCpuTargets())));
  const std::vector<int64_t> starts = {0, 2, 2, 3};  // The second pixel has no taps.
  const std::vector<int64_t> indices = {2, 0, 1};
  const std::vector<float> weights = {0.25f, -2, 3};
  for (const int64_t count : {1, 2, 3, 8, 77}) {
    const std::vector<float> in = Draws().Floats(3 * count + kBlendPadding);
    std::vector<float> expected(3 * count);
    for (int64_t c = 0; c < count; ++c) {
      expected[c] = 0.25f * in[2 * count + c] - 2 * in[c];
      expected[2 * count + c] = 3 * in[count + c];
    }
    std::vector<float> out(3 * count, 1);
    BlendPixels(in.data(), starts.data(), indices.data(), weights.data(), 3, count, out.data());
    REQUIRE(out == expected);
  }
}

}  // namespace
}  // namespace tenon
