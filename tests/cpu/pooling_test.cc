#include "core/cpu/pooling.h"

#include <catch2/catch.hpp>

#include "core/cpu/target.h"
#include "tests/cpu/products.h"

namespace tenon {
namespace {

PoolRun RandomRun(Draws& draws) {
  PoolRun run{};
  run.pixels = draws.OneOf({1, 2, 5, 9, 40, 600});
  run.channels = draws.OneOf({1, 2, 3, 4, 5, 8, 15, 16, 37, 70});
  run.window_step = run.channels * draws.OneOf({1, 2, 3, 17});
  run.planes = draws.Between(1, 2);
  run.rows = draws.Between(1, 3);
  run.columns = draws.Between(1, 3);
  run.row_step = (run.pixels - 1) * run.window_step + run.columns * run.channels;
  run.plane_step = run.rows * run.row_step;
  return run;
}

// The four kernels' results, computed one element at a time.
struct Expected {
  Expected(const PoolRun& run, const std::vector<float>& image, const std::vector<float>& grad)
      : to_maxima(image.size()), evenly(image.size()) {
    const auto taps = static_cast<float>(run.taps());
    for (int64_t i = 0; i < std::ssize(grad); ++i) {
      const int64_t first = i / run.channels * run.window_step + i % run.channels;
      int64_t best = first;
      float sum = 0;
      run.ForEachTap([&](int64_t tap) {
        if (image[first + tap] > image[best]) best = first + tap;
        sum += image[first + tap];
        evenly[first + tap] += grad[i] / taps;
      });
      maxima.push_back(image[best]);
      means.push_back(sum / taps);
      to_maxima[best] += grad[i];
    }
  }

  std::vector<float> maxima;
  std::vector<float> means;
  std::vector<float> to_maxima;
  std::vector<float> evenly;
};

TEST_CASE("Pooling agrees with plain loops on every target") {
  const ScopedCpuTarget target(GENERATE(from_range(RunnableCpuTargets())));
  Draws draws;
  for (int trial = 0; trial < 100; ++trial) {
    const PoolRun run = RandomRun(draws);
    CAPTURE(NameOf(CurrentCpuTarget()), run.pixels, run.channels, run.window_step, run.taps());
    std::vector<float> image = draws.Floats(run.planes * run.plane_step);
    for (float& value : image) value = std::round(4 * value);  // For many ties.
    const std::vector<float> grad = draws.Floats(run.pixels * run.channels);
    const Expected expected(run, image, grad);

    std::vector<float> pooled(grad.size());
    PoolMaxima(run, image.data(), pooled.data());
    REQUIRE(pooled == expected.maxima);
    PoolMeans(run, image.data(), pooled.data());
    REQUIRE(pooled == expected.means);

    std::vector<float> spread(image.size());
    SpreadToMaxima(run, image.data(), grad.data(), spread.data());
    REQUIRE(spread == expected.to_maxima);
    spread.assign(image.size(), 0);
    SpreadEvenly(run, grad.data(), spread.data());
    REQUIRE_THAT(spread, Catch::Approx(expected.evenly).margin(1e-6));
  }
}

TEST_CASE("Max pooling skips NaN on every target") {
  const ScopedCpuTarget target(GENERATE(from_range(RunnableCpuTargets())));
  constexpr int64_t kChannels = 19;
  const PoolRun run{1, kChannels, 3 * kChannels, 1, 1, 3, 0, 0};
  std::vector<float> image(3 * kChannels, -2);
  for (int64_t c = 0; c < kChannels; ++c) image[c % 3 * kChannels + c] = std::nanf("");
  std::vector<float> pooled(kChannels);
  PoolMaxima(run, image.data(), pooled.data());
  REQUIRE(pooled == std::vector<float>(kChannels, -2));
}

}  // namespace
}  // namespace tenon
