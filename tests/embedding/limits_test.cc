#include <sys/resource.h>

#include <csignal>

#include "tests/embedding/support.h"
#include "tests/io/support.h"

namespace tenon::embedding {
namespace {

int64_t CountPresent(const TestTable& table, const std::vector<int64_t>& keys) {
  const std::vector<float> slots = table.Read(keys, 1);
  return std::ranges::count_if(slots, [](float slot) { return slot != 0; }) / kWidth;
}

TEST_CASE("a cap on rows drops the coldest") {
  const auto strategy = GENERATE(CacheStrategy::kLru, CacheStrategy::kLfu);
  const TestTable table({.max_rows = 100, .cache_strategy = strategy});
  for (int step = 0; step < 50; ++step) {
    table.Train(Range(0, 20), 1, step);
    table.Train(Range(1000 + 30 * step, 1030 + 30 * step), 1, step);
    REQUIRE(table.table().size() == std::min(100, 50 + 30 * step));
  }
  REQUIRE(table.Read(Range(0, 20), 1) == std::vector<float>(20 * kWidth, 50));
  REQUIRE(CountPresent(table, Range(2470, 2500)) == 30);

  SECTION("and of a batch beyond the cap, keeps the keys that had rows") {
    table.Train(Range(-500, 20), 1, 50);
    REQUIRE(table.table().size() == 100);
    REQUIRE(table.Read(Range(0, 20), 1) == std::vector<float>(20 * kWidth, 51));
  }
}

TEST_CASE("a cap on bytes holds, waiting keys included") {
  const int64_t cap = GENERATE(100000, 1000000);
  const int64_t admit_frequency = GENERATE(0, 2);
  const TestTable table({.admit_frequency = admit_frequency, .max_bytes = cap});
  size_t peak = 0;
  for (int step = 0; step < 300; ++step) {
    table.Train(Range(100 * step, 100 * step + 200), 1, step);
    table.Train(Range(-100 * step - 100, -100 * step), 1, step);
    peak = std::max(peak, table.table().memory_bytes());
  }
  REQUIRE(peak <= cap);
  REQUIRE(peak > cap * 0.6);
}

TEST_CASE("a table five times its budget stays within it") {
  const TempDirectory folder;
  constexpr int64_t kBudget = 1 << 20;
  const TestTable table({.disk_directory = folder / "a/b", .memory_bytes = kBudget});
  const std::vector<int64_t> keys = Range(0, 5 * kBudget / (2 * kWidth * sizeof(float)));
  table.Train(keys, 2, 0);
  REQUIRE(table.table().size() == std::ssize(keys));
  REQUIRE((table.Read(keys, 1) == std::vector<float>(keys.size() * kWidth, 2)));
  REQUIRE(table.table().memory_bytes() <= kBudget);

  SECTION("and a slot added later reaches the rows on disk") {
    const int column = table.table().AddColumn(InitialRows(10));
    REQUIRE(table.Read({3, 8}, column) == std::vector<float>{13, 13, 13, 13, 11, 11, 11, 11});
  }
}

TEST_CASE("a full disk fails the step and loses no row") {
  const TempDirectory folder;
  const TestTable table({.disk_directory = folder / "rows", .memory_bytes = 20000});
  table.Train(Range(0, 1000), 1, 0);

  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit low{1 << 16, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &low);
  std::string message;
  try {
    table.Train(Range(1000, 100000), 1, 1);
  } catch (const Error& error) {
    message = error.what();
  }
  const int64_t present = CountPresent(table, Range(0, 1000));
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  REQUIRE_THAT(message, Catch::Contains("cannot write") && Catch::Contains(folder / "rows"));
  REQUIRE(present == 1000);
  table.Train(Range(0, 2000), 1, 2);
  REQUIRE((table.Read(Range(0, 1000), 1) == std::vector<float>(1000 * kWidth, 2)));
}

TEST_CASE("a Bloom filter admits every frequent key, and few others") {
  const TestTable table({.admit_frequency = 3, .bloom_keys = 20000, .bloom_probability = 0.01});
  for (int step = 0; step < 2; ++step) table.Train(Range(0, 20000), 1, step);
  REQUIRE(table.table().size() < 400);

  const TempDirectory folder;
  Save(folder / "model", {&table, 1});
  const TestTable resumed(table.table().options());
  Restore(folder / "model", {&resumed, 1});
  resumed.Train(Range(0, 1000), 1, 2);
  REQUIRE(CountPresent(resumed, Range(0, 1000)) == 1000);
}

TEST_CASE("memory per key is steady as a table grows") {
  Table table({}, Tensor::Zeros(DType::kFloat, {1, 16}));
  for (int64_t size = 0; size < 1000000; size += 100000) {
    const Tensor keys = Tensor::Vector(Range(size, size + 100000));
    table.Write(0, {Keys(keys)}, [](int64_t, const Table::Row&) {});
    REQUIRE(table.memory_bytes() < 97 * table.size());
  }
}

}  // namespace
}  // namespace tenon::embedding
