#include "core/cpu/gemm.h"

#include <catch2/catch.hpp>

#include "core/base/parallel.h"
#include "core/cpu/target.h"
#include "tests/cpu/products.h"

namespace tenon {
namespace {

GemmShape WithRandomStrides(Draws& draws, int64_t rows, int64_t columns, int64_t depth) {
  GemmShape shape = {rows, columns, depth};
  const auto stride = [&](int64_t& outer, int64_t& inner, int64_t height, int64_t width) {
    const int64_t step = draws.OneOf({1, 1, 1, 1, 2});
    const int64_t gap = draws.OneOf({0, 0, 3});
    const bool transposed = draws.Between(0, 2) == 0;
    outer = transposed ? step : width * step + gap;
    inner = transposed ? height * step + gap : step;
  };
  stride(shape.a_row_stride, shape.a_depth_stride, rows, depth);
  stride(shape.b_depth_stride, shape.b_column_stride, depth, columns);
  shape.out_row_stride += draws.OneOf({0, 5});
  return shape;
}

void CheckProduct(Draws& draws, const GemmShape& s, bool prepacked) {
  const int64_t rows = s.rows;
  const int64_t columns = s.columns;
  const int64_t depth = s.depth;
  const bool accumulate = draws.Between(0, 3) == 0;
  CAPTURE(rows, columns, depth, s.a_depth_stride, s.b_column_stride, prepacked, accumulate);
  auto a = draws.Floats((rows - 1) * s.a_row_stride + (depth - 1) * s.a_depth_stride + 1);
  if (draws.Coin()) {
    for (float& value : a) value = std::max(value, 0.0f);
  }
  const auto b =
      draws.Floats((depth - 1) * s.b_depth_stride + (columns - 1) * s.b_column_stride + 1);
  const auto before = draws.Floats((rows - 1) * s.out_row_stride + columns);
  const RandomEpilogue epilogue(draws, columns, std::ssize(before));

  std::vector<double> want(before.begin(), before.end());
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < columns; ++c) {
      const int64_t at = r * s.out_row_stride + c;
      double sum = accumulate ? before[at] : 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += double{a[r * s.a_row_stride + k * s.a_depth_stride]} *
               b[k * s.b_depth_stride + c * s.b_column_stride];
      }
      want[at] = epilogue.Apply(sum, c, at);
    }
  }

  const auto run = [&](int threads) {
    const CallScope scope(threads);
    Gemm gemm(s, prepacked);
    if (prepacked && gemm.CanSkipZeros()) gemm.SkipZeros();
    const Memory packed = Poisoned(prepacked ? gemm.packed_size() * sizeof(float) : 0);
    if (prepacked) gemm.Pack(b.data(), packed.data<float>());
    std::vector<float> out = before;
    gemm.Run(a.data(), prepacked ? packed.data<float>() : b.data(),
             {out.data(), epilogue.View(), accumulate},
             Poisoned(gemm.scratch_size() * sizeof(float)).data<float>());
    return out;
  };
  for (const CpuTarget target : RunnableCpuTargets()) {
    CAPTURE(NameOf(target));
    const ScopedCpuTarget scope(target);
    const std::vector<float> got = run(1);
    REQUIRE(LargestError(got, want) < 2e-7 * static_cast<double>(depth + 8));
    REQUIRE((run(0) == got));
  }
}

void CheckProduct(Draws& draws, int64_t rows, int64_t columns, int64_t depth) {
  const GemmShape shape = WithRandomStrides(draws, rows, columns, depth);
  CheckProduct(draws, shape, draws.Coin());
}

TEST_CASE("A deep transposed matrix is multiplied in slices") {
  Draws draws;
  for (const int64_t depth : {960, 961, 1203}) {
    const int64_t rows = draws.Between(280, 300);
    const int64_t columns = draws.Between(16, 24);
    CheckProduct(draws, {rows, columns, depth, 1, rows}, false);
  }
}

TEST_CASE("A row with many zeros skips their weights") {
  Draws draws;
  for (int i = 0; i < 150; ++i) {
    CheckProduct(draws, 1, draws.Between(16, 300), draws.Between(32, 200));
  }
}

TEST_CASE("Matrix products are right for every shape of tile") {
  Draws draws;
  for (int64_t rows = 1; rows <= 13; ++rows) {
    for (int64_t columns = 1; columns <= 84; ++columns) {
      CheckProduct(draws, rows, columns, draws.Between(1, 70));
    }
  }
}

TEST_CASE("Matrix products are right across blocks, passes and threads") {
  Draws draws;
  for (int i = 0; i < 8; ++i) {
    CheckProduct(draws, draws.Between(190, 420), draws.Between(1, 70), draws.Between(1, 90));
    CheckProduct(draws, draws.Between(1, 40), draws.Between(150, 300), draws.Between(60, 200));
    CheckProduct(draws, draws.Between(1, 20), draws.Between(1, 90), draws.Between(1025, 3100));
    CheckProduct(draws, draws.Between(1, 2), draws.Between(300, 600), draws.Between(200, 400));
    CheckProduct(draws, 1 + i % 2, draws.Between(730, 750), draws.Between(730, 750));
    CheckProduct(draws, draws.Between(300, 900), draws.Between(1, 4), draws.Between(100, 300));
  }
}

TEST_CASE("A clamp after a product keeps NaN") {
  const int64_t columns = GENERATE(1, 5, 40);
  std::vector<float> a(64, 1);
  a[7] = std::numeric_limits<float>::quiet_NaN();
  const std::vector<float> b(64 * columns, 1);
  for (const CpuTarget target : RunnableCpuTargets()) {
    const ScopedCpuTarget scope(target);
    const Gemm gemm({1, columns, 64}, false);
    std::vector<float> out(columns);
    gemm.Run(a.data(), b.data(), {out.data(), {.activation = {ActivationKind::kClamp, 0, 6}}},
             Poisoned(gemm.scratch_size() * sizeof(float)).data<float>());
    CHECK(std::ranges::all_of(out, [](float x) { return std::isnan(x); }));
  }
}

}  // namespace
}  // namespace tenon
