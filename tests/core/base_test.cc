#include <atomic>
#include <catch2/catch.hpp>
#include <cmath>
#include <random>
#include <thread>

#include "core/base/parallel.h"
#include "core/exec/arena_plan.h"
#include "tests/core/test_graph.h"

namespace tenon {

TEST_CASE("Every half survives a round trip, and ties round to even") {
  int wrong = 0;
  for (int bits = 0; bits < 0x10000; ++bits) {
    const auto half = std::bit_cast<Half>(static_cast<uint16_t>(bits));
    const float value = half;
    wrong += std::isnan(value) ? !std::isnan(float{Half(value)}) : Half(value).bits != bits;
    if (bits >= 0x7bff) continue;
    const float above = std::bit_cast<Half>(static_cast<uint16_t>(bits + 1));
    wrong += Half((value + above) / 2).bits != bits + bits % 2;
  }
  CHECK(wrong == 0);
  CHECK(float{std::bit_cast<Half>(uint16_t{0x3c00})} == 1);
  CHECK(std::isinf(float{Half(65520.f)}));
  CHECK(float{BFloat16(1 + 0x1p-8f)} == 1);
  CHECK(float{BFloat16(1 + 0x3p-8f)} == 1 + 0x1p-6f);
}

TEST_CASE("Strings keep their bytes on both sides of the inline limit") {
  for (const size_t size : {0, 1, 22, 23, 1000}) {
    const std::string text(size, 'x');
    TString cell(text);
    CHECK(cell.kind() == (size <= 22 ? TString::Kind::kSmall : TString::Kind::kLarge));
    const TString moved = std::move(cell);
    CHECK(moved.view() == text);
    cell = moved;
    cell = cell.view().substr(size / 2);
    CHECK(cell.view() == text.substr(size / 2));
  }
}

TEST_CASE("Shapes of high rank, unknown parts and absurd sizes") {
  Shape shape = Shape::Filled(9, 2);
  shape.Insert(3, 5);
  shape.Erase(0);
  CHECK(StrCat(Shape(shape)) == "[2,2,5,2,2,2,2,2,2]");
  CHECK(StrCat(BroadcastShapes({-1, 1, -1}, {3, -1, 1})) == "[3,?,?]");
  CHECK(ErrorOf([] { BroadcastShapes({2}, {3}); }).code() == Code::kInvalidArgument);
  CHECK(ErrorOf([] { Shape::Filled(255, 1); }).code() == Code::kInvalidArgument);
  CHECK(ErrorOf([] { Tensor(DType::kFloat, {1L << 40, 1L << 40}); }).code() ==
        Code::kInvalidArgument);
  CHECK(ErrorOf([] { Tensor(DType::kFloat, {1L << 30, 1L << 30}); }).code() ==
        Code::kResourceExhausted);
}

TEST_CASE("Copying an owner shares, and copying a borrower duplicates") {
  Tensor owner = Floats({4});
  CHECK(owner.is_exclusive());
  const Tensor view = owner.View();
  const Tensor kept = view;  // NOLINT(performance-unnecessary-copy-initialization)
  const Tensor slice = owner.Slice(2, {2});
  CHECK_FALSE(owner.is_exclusive());
  owner.data<float>()[2] = 9;
  CHECK(view.data<float>()[2] == 9);
  CHECK(slice.data<float>()[0] == 9);
  CHECK(kept.data<float>()[2] == 3);
  CHECK(ErrorOf([&] { owner.Slice(3, {2}); }).code() == Code::kInvalidArgument);
}

TEST_CASE("Parallel loops run each index once, from many callers and when nested") {
  std::atomic<int> wrong = 0;
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([&] {
      for (int count = 0; count < 200; ++count) {
        const CallScope scope(0);
        const int limit = ThreadLimit();
        std::vector<std::atomic<int>> runs(count);
        ParallelTasks(count, [&](int64_t index, int worker) {
          wrong += worker >= limit || ThreadLimit() != 1;
          ParallelFor(3, 1e6, [&](int64_t begin, int64_t end) { runs[index] += end - begin; });
        });
        for (const auto& each : runs) wrong += each != 3;
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  CHECK(wrong == 0);
}

TEST_CASE("A task's error reaches the caller, whose denormal mode comes back") {
  const volatile float tiny = 1e-38f;
  const Error error = ErrorOf([&] {
    const CallScope scope(0);
    CHECK(tiny / 100 == 0);
    ParallelTasks(64, [](int64_t index, int) { Require(index != 50, "task ", index); });
  });
  CHECK(error.what() == std::string("task 50"));
  CHECK(tiny / 100 > 0);
}

TEST_CASE("Blocks in use together never overlap in an arena") {
  std::mt19937 random(1);
  for (const int count : {1, 30, 300, 1000}) {
    std::vector<ArenaBlock> blocks;
    size_t unshared = 0;
    for (int i = 0; i < count; ++i) {
      blocks.push_back({i, i + static_cast<int>(random() % 6), 1 + random() % 5000});
      unshared += blocks.back().bytes;
    }
    const size_t total = PlanArena(blocks);
    int wrong = 0;
    for (const ArenaBlock& a : blocks) {
      wrong += a.offset % 64 != 0 || a.offset + a.bytes > total;
      for (const ArenaBlock* b = &a + 1; b != blocks.data() + count && b->first <= a.last; ++b) {
        wrong += a.offset < b->offset + b->bytes && b->offset < a.offset + a.bytes;
      }
    }
    CHECK(wrong == 0);
    if (count >= 300) CHECK(total < unshared / 8);
  }
}

}  // namespace tenon
