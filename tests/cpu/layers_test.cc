// The conformance tests check these kernels' values on the fastest target. This checks the others.

#include <catch2/catch.hpp>

#include "core/base/parallel.h"
#include "core/cpu/batch_norm.h"
#include "core/cpu/color.h"
#include "core/cpu/fake_quant.h"
#include "core/cpu/lstm_cell.h"
#include "core/cpu/response_norm.h"
#include "core/cpu/target.h"
#include "tests/cpu/products.h"

namespace tenon {
namespace {

void RequireTargetsAgree(FunctionRef<std::vector<float>()> compute) {
  const std::vector<float> expected = compute();
  for (const CpuTarget target : RunnableCpuTargets()) {
    CAPTURE(NameOf(target));
    const ScopedCpuTarget scope(target);
    REQUIRE_THAT(compute(), Catch::Approx(expected).margin(1e-4));
  }
}

TEST_CASE("Channel sums and terms depend on neither the target nor the threads") {
  const AxisSplit split = GENERATE(AxisSplit{7000, 29, 1}, AxisSplit{3, 5, 1037});
  Draws draws;
  const auto x = draws.Floats(split.outer * split.length * split.inner);
  const auto center = draws.Floats(split.length);
  const ChannelTerm term{x.data(), center.data(), center.data()};
  const auto sums_on = [&](int threads) {
    const CallScope scope(threads);
    std::vector<double> sums(2 * split.length);
    SumChannelTerms(split, term, term, sums.data(), sums.data() + split.length);
    return sums;
  };
  REQUIRE(sums_on(1) == sums_on(0));
  RequireTargetsAgree([&] {
    std::vector<float> out(x.size());
    AddChannelTerms(split, term, term, center.data(), out.data());
    for (const double sum : sums_on(1)) out.push_back(static_cast<float>(sum / 100));
    return out;
  });
}

TEST_CASE("Response normalisation agrees across targets") {
  const ResponseNorm norm{GENERATE(3, 37), 2, 2, 0.3f, GENERATE(0.75f, 1.3f)};
  const auto x = Draws().Floats(norm.channels);
  RequireTargetsAgree([&] {
    const Memory scratch = Poisoned(norm.scratch_size() * sizeof(float));
    std::vector<float> out(2 * norm.channels);
    norm.Apply(x.data(), out.data(), scratch.data<float>());
    norm.Backpropagate(x.data(), x.data(), out.data(), &out[norm.channels], scratch.data<float>());
    return out;
  });
}

TEST_CASE("Color changes agree across targets") {
  const auto change = static_cast<ColorChange>(GENERATE(0, 1, 2, 3));
  constexpr int64_t kPixels = 37;
  RequireTargetsAgree([&] {
    const std::vector<float> in = Draws().Floats(3 * kPixels);
    std::vector<float> out(in.size());
    ChangeColors(change, 0.7f, in.data(), kPixels, out.data());
    return out;
  });
}

TEST_CASE("Snapping to a grid agrees across targets") {
  RequireTargetsAgree([] {
    std::vector<float> x = Draws().Floats(61);
    SnapToGrid(QuantGrid(-0.4f, 0.9f, 0, 15), x.data(), std::ssize(x), x.data());
    return x;
  });
}

TEST_CASE("An LSTM step and its gradient agree across targets") {
  constexpr int64_t kCells = 21;
  RequireTargetsAgree([] {
    std::vector<float> memory = Draws().Floats(19 * kCells);
    float* next = memory.data();
    const auto take = [&] { return (next += kCells) - kCells; };
    const LstmCell cell{kCells, 1, 0.5f, {take(), take(), take()}};
    const LstmGates<float> sums{take(), take(), take(), take()};
    const LstmRecord<float> record{{take(), take(), take(), take()}, take(), take()};
    const auto [i, f, o, ci] = record.gates;
    float* cs_prev = take();
    float* h = take();
    float* cs_grad = take();
    cell.Forward(sums, cs_prev, record, h);
    cell.Backward({{i, f, o, ci}, record.cs, record.co}, cs_prev, h, cs_grad, sums,
                  {take(), take(), take()});
    return memory;
  });
}

}  // namespace
}  // namespace tenon
