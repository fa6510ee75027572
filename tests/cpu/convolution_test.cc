#include "core/cpu/convolution.h"

#include <catch2/catch.hpp>

#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/cpu/conv_chain.h"
#include "core/cpu/filter_gradient.h"
#include "core/cpu/target.h"
#include "core/cpu/winograd.h"
#include "tests/cpu/products.h"

namespace tenon {
namespace {

ConvAxis RandomAxis(Draws& draws, int64_t outputs, int64_t taps, int64_t stride, int64_t dilation) {
  const int64_t pad = draws.Between(0, taps);
  const int64_t reach = (outputs - 1) * stride + (taps - 1) * dilation + 1;
  return {std::max<int64_t>(reach - pad + draws.Between(-taps, stride - 1), 1),
          outputs,
          taps,
          stride,
          dilation,
          pad};
}

ConvGeometry RandomGeometry(Draws& draws) {
  ConvGeometry g;
  g.batch = draws.Between(1, 3);
  const int64_t rank = draws.OneOf({1, 2, 2, 2, 3});
  for (int64_t i = 3 - rank; i < 3; ++i) {
    const int64_t outputs = draws.Between(1, rank == 1 ? 300 : 30 / rank - 5);
    g.axes[i] = draws.Between(0, 4) == 0
                    ? ConvAxis{outputs, outputs}
                    : RandomAxis(draws, outputs, draws.OneOf({1, 2, 3, 3, 5}),
                                 draws.OneOf({1, 1, 2, 3}), draws.OneOf({1, 1, 1, 2, 3}));
  }
  if (draws.Between(0, 2) == 0) {
    g.groups = draws.OneOf({2, 3, 8, 13, 16, 24, 37, 64});
    g.out_channels = draws.OneOf({1, 1, 1, 2, 9});
  } else {
    g.groups = draws.OneOf({1, 1, 1, 2, 3});
    g.in_channels = draws.OneOf({1, 2, 3, 8, 11, 33});
    g.out_channels = draws.OneOf({1, 2, 3, 7, 8, 16, 21, 35});
  }
  return g;
}

std::string Describe(const ConvGeometry& g) {
  std::string text = StrCat("batch ", g.batch, ", channels ", g.groups, " x (", g.in_channels,
                            " -> ", g.out_channels, ")");
  for (const ConvAxis& a : g.axes) {
    text += StrCat(std::array{a.input, a.output, a.taps, a.stride, a.dilation, a.pad});
  }
  return text;
}

// Random values for a convolution's three tensors.
struct Tensors {
  Tensors(Draws& draws, const ConvGeometry& g)
      : image(draws.Floats(g.input_pixels() * g.input_width())),
        filter(draws.Floats(g.taps() * g.in_channels * g.output_width())),
        gradient(draws.Floats(g.output_pixels() * g.output_width())) {}

  std::vector<float> image;
  std::vector<float> filter;
  std::vector<float> gradient;
};

// On every target, `run` must fill its output with `want`, to the same bits for any thread count.
void CheckEverywhere(const std::vector<double>& want, double tolerance,
                     FunctionRef<void(float*)> run) {
  for (const CpuTarget target : RunnableCpuTargets()) {
    CAPTURE(NameOf(target));
    const ScopedCpuTarget scope(target);
    std::vector<float> results[2];
    for (const int threads : {0, 1}) {
      const CallScope call(threads);
      results[threads].assign(want.size(), std::numeric_limits<float>::quiet_NaN());
      run(results[threads].data());
    }
    REQUIRE(LargestError(results[1], want) < tolerance);
    REQUIRE((results[0] == results[1]));
  }
}

void PackAndRun(const Convolution& plan, const std::vector<float>& input,
                const std::vector<float>& filter, const RandomEpilogue& epilogue, float* out) {
  const Memory packed = Poisoned(plan.packed_size() * sizeof(float));
  plan.Pack(filter.data(), packed.data<float>());
  plan.Run(input.data(), packed.data<float>(), out, epilogue.View(),
           Poisoned(plan.ScratchBytes()).data());
}

void CheckForward(Draws& draws, const ConvGeometry& g, double tolerance,
                  FunctionRef<std::unique_ptr<Convolution>()> plan) {
  INFO(Describe(g));
  const Tensors t(draws, g);
  std::vector<double> want(t.gradient.size());
  ForEachProduct(g, [&](int64_t i, int64_t f, int64_t o) { want[o] += t.image[i] * t.filter[f]; });
  const RandomEpilogue epilogue(draws, g.output_width(), std::ssize(want));
  epilogue.ApplyToAll(want, g.output_width());
  CheckEverywhere(want, tolerance,
                  [&](float* out) { PackAndRun(*plan(), t.image, t.filter, epilogue, out); });
}

TEST_CASE("Convolutions match plain loops") {
  Draws draws;
  for (int i = 0; i < 300; ++i) {
    const ConvGeometry g = RandomGeometry(draws);
    CheckForward(draws, g, 1e-4, [&] { return Convolution::Forward(g, false); });
  }
}

TEST_CASE("Deep convolutions take several passes") {
  Draws draws;
  const int64_t channels = GENERATE(150, 600, 1100);
  const ConvAxis axis = {.input = 4, .output = 4, .taps = 3, .pad = 1};
  const ConvGeometry g = {.axes = {{{}, axis, axis}}, .in_channels = channels, .out_channels = 40};
  CheckForward(draws, g, 1e-3, [&] { return Convolution::Forward(g, false); });
}

TEST_CASE("Each of Winograd's tiles serves any filter, stride and dilation") {
  Draws draws;
  for (const WinogradTile& tile : kWinogradTiles) {
    CAPTURE(tile.span, tile.outputs, tile.taps);
    for (int i = 0; i < 8; ++i) {
      const bool is_wide = i % 4 == 0;
      ConvGeometry g = {.batch = draws.Between(1, 2),
                        .in_channels = draws.OneOf({16, 19}),
                        .out_channels = is_wide ? draws.Between(129, 150) : draws.Between(16, 35)};
      for (const int axis : {1, 2}) {
        const int64_t outputs = draws.Between(1, is_wide ? 7 : 16 * axis);
        g.axes[axis] = i < 2 ? RandomAxis(draws, outputs, tile.taps, 1, 1)
                             : RandomAxis(draws, outputs, draws.Between(1, 6),
                                          draws.OneOf({1, 1, 2}), draws.OneOf({1, 1, 2, 3}));
      }
      if (i == 7) g.axes[0] = RandomAxis(draws, 2, 2, 1, 1);
      CheckForward(draws, g, 3e-4, [&] { return PlanWinograd(ForwardPass(g), tile); });
    }
  }
}

TEST_CASE("Winograd's method is chosen only where it applies and pays") {
  const auto outputs = [](int64_t side, int64_t taps, int64_t in_channels, int64_t out_channels) {
    const ConvAxis axis = {side, side, taps, 1, 1, taps / 2};
    const auto tile = ChooseWinogradTile({1, {{{}, axis, axis}}, 1, in_channels, out_channels});
    return tile ? tile->outputs : 0;
  };
  CHECK(outputs(56, 3, 64, 64) == 4);
  CHECK(outputs(14, 3, 512, 512) == 2);
  CHECK(outputs(56, 1, 64, 64) == 0);
  CHECK(outputs(224, 3, 3, 64) == 0);
  CHECK(outputs(4, 3, 16, 16) == 0);
}

ConvChain::PerStage<std::optional<ConvGeometry>> RandomChain(Draws& draws) {
  const int64_t taps = draws.OneOf({2, 3, 3, 5, 7});
  const int64_t stride = draws.OneOf({1, 1, 2});
  ConvGeometry middle = {.batch = draws.Between(1, 2), .groups = draws.OneOf({3, 16, 45, 72})};
  middle.axes[1] = RandomAxis(draws, draws.Between(1, 30), taps, stride, draws.OneOf({1, 1, 2}));
  middle.axes[2] = RandomAxis(draws, draws.Between(1, 40), taps, stride, 1);
  const int64_t shape = draws.Between(0, 3);
  ConvGeometry before = {.batch = middle.batch, .in_channels = 3, .out_channels = middle.groups};
  ConvGeometry after = {.batch = middle.batch, .in_channels = middle.groups, .out_channels = 10};
  for (const int i : {1, 2}) {
    const ConvAxis& axis = middle.axes[i];
    before.axes[i] =
        shape == 0 ? RandomAxis(draws, axis.input, 3, 2, 1) : ConvAxis{axis.input, axis.input};
    after.axes[i] = {axis.output, axis.output};
  }
  return {shape == 1 ? std::nullopt : std::optional(before), middle,
          shape == 2 ? std::nullopt : std::optional(after)};
}

TEST_CASE("A chain of convolutions matches its stages run one by one") {
  Draws draws;
  for (int i = 0; i < 60; ++i) {
    const auto stages = RandomChain(draws);
    INFO(Describe(*stages[ConvChain::kDepthwise]));
    const std::vector<float> input = Tensors(draws, stages[0].value_or(*stages[1])).image;
    std::vector<double> want(input.begin(), input.end());
    ConvChain::PerStage<std::vector<float>> filters;
    ConvChain::PerStage<std::optional<RandomEpilogue>> epilogues;
    for (int s = 0; s < ConvChain::kNumStages; ++s) {
      if (!stages[s]) continue;
      const ConvGeometry& g = *stages[s];
      filters[s] = draws.Floats(g.taps() * g.in_channels * g.output_width());
      std::vector<double> out(g.output_pixels() * g.output_width());
      ForEachProduct(g,
                     [&](int64_t in, int64_t f, int64_t o) { out[o] += want[in] * filters[s][f]; });
      const bool is_last = s == ConvChain::kProject || !stages[s + 1];
      epilogues[s].emplace(draws, g.output_width(), is_last ? std::ssize(out) : 0);
      epilogues[s]->ApplyToAll(out, g.output_width());
      want = std::move(out);
    }
    CheckEverywhere(want, 3e-4, [&](float* out) {
      const ConvChain chain(stages);
      ConvChain::PerStage<Memory> packed;
      ConvChain::PerStage<ConvChain::Weights> weights;
      for (int s = 0; s < ConvChain::kNumStages; ++s) {
        if (!stages[s]) continue;
        const Convolution& plan = chain.plan(static_cast<ConvChain::Stage>(s));
        packed[s] = Poisoned(plan.packed_size() * sizeof(float));
        plan.Pack(filters[s].data(), packed[s].data<float>());
        weights[s] = {packed[s].data<float>(), epilogues[s]->View()};
      }
      chain.Run(input.data(), weights, out, Poisoned(chain.ScratchBytes()).data());
    });
  }
}

TEST_CASE("Transposed convolutions match plain loops") {
  Draws draws;
  for (int i = 0; i < 200; ++i) {
    ConvGeometry g = RandomGeometry(draws);
    // Large enough for Winograd's method, in some phases or in all.
    if (i % 20 == 1) {
      const ConvAxis axis = RandomAxis(draws, 20, draws.Between(3, 5), draws.Between(1, 2), 1);
      g = {.axes = {{{}, axis, axis}}, .in_channels = 48, .out_channels = 56};
    }
    // Enough pixels for the phases to take turns on bands.
    if (i % 20 == 0) g.batch *= DivideRoundingUp(1600, g.output_pixels());
    INFO(Describe(g));
    const Tensors t(draws, g);
    std::vector<double> want(t.image.size());
    ForEachProduct(
        g, [&](int64_t in, int64_t f, int64_t o) { want[in] += t.gradient[o] * t.filter[f]; });
    const RandomEpilogue epilogue(draws, g.input_width(), std::ssize(want));
    epilogue.ApplyToAll(want, g.input_width());
    CheckEverywhere(want, i % 20 == 1 ? 3e-4 : 1e-4, [&](float* out) {
      PackAndRun(*Convolution::Transposed(g, i % 20 != 0), t.gradient, t.filter, epilogue, out);
    });
  }
}

TEST_CASE("Filter gradients match plain loops") {
  Draws draws;
  for (int i = 0; i < 150; ++i) {
    ConvGeometry g = RandomGeometry(draws);
    // Enough pixels for several shares.
    if (i % 10 == 0) g.batch *= DivideRoundingUp(1100, g.output_pixels());
    INFO(Describe(g));
    const Tensors t(draws, g);
    std::vector<double> want(t.filter.size());
    ForEachProduct(
        g, [&](int64_t in, int64_t f, int64_t o) { want[f] += t.image[in] * t.gradient[o]; });
    CheckEverywhere(want, 2e-4, [&](float* out) {
      const FilterGradient plan(g);
      plan.Run(t.image.data(), t.gradient.data(), out, Poisoned(plan.ScratchBytes()).data());
    });
  }
}

}  // namespace
}  // namespace tenon
