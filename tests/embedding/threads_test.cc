// Built with ThreadSanitizer, which fails the program if it sees a race.
#include <atomic>
#include <numeric>
#include <random>
#include <thread>

#include "core/base/parallel.h"
#include "tests/embedding/support.h"
#include "tests/io/support.h"

namespace tenon::embedding {
namespace {

bool RowsAreWhole(std::span<const float> rows) {
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] != rows[i / kWidth * kWidth]) return false;
  }
  return true;
}

TEST_CASE("lookups go on during updates, saves, restores and eviction") {
  const TempDirectory folder;
  TableOptions options{.eviction = {.steps_to_live = 5}};
  SECTION("in memory") {}
  SECTION("with a filter and string keys") {
    options.key_dtype = DType::kString;
    options.admit_frequency = 2;
  }
  SECTION("capped") { options.max_rows = 2000; }
  SECTION("over a disk") {
    options.disk_directory = folder / "rows";
    options.memory_bytes = 100000;
  }
  const TestTable trainer(options);
  const TestTable server(options);
  std::atomic<bool> is_done = false;
  std::atomic<int> torn = 0;
  std::atomic<int64_t> step = 0;
  const auto repeat = [&](int seed, auto work) {
    return std::jthread([&, seed, work] {
      std::mt19937 random(seed);
      std::vector<int64_t> keys(300);
      while (!is_done) {
        for (int64_t& key : keys) key = static_cast<int64_t>(random() % 5000) - 2500;
        work(keys);
      }
    });
  };
  const auto read = [&](const std::vector<int64_t>& keys) {
    for (const TestTable* table : {&trainer, &server}) {
      if (!RowsAreWhole(table->Read(keys)) || table->table().size() < 0) ++torn;
    }
  };
  const auto train = [&](const std::vector<int64_t>& keys) {
    trainer.Train(keys, 1, ++step);
    if (step % 8 == 0) trainer.table().Evict(options.eviction, step);
  };
  const std::jthread threads[] = {repeat(1, read), repeat(2, read), repeat(3, train)};
  const std::shared_ptr<void> stop(nullptr, [&](void*) { is_done = true; });

  const std::string prefix = folder / "model";
  for (int round = 0; round < 6; ++round) {
    for (const int64_t from = step; step < from + 3;) std::this_thread::yield();
    const bool is_full = round % 3 == 0;
    Save(prefix, {&trainer, 1},
         {is_full ? SaveOptions::Kind::kFull : SaveOptions::Kind::kIncremental, step.load()});
    Restore(prefix, {&server, 1});

    // A row and its slot come from one moment if they have gained the same.
    CheckpointReader reader(prefix);
    const std::string stem = is_full ? "-" : "-sparse_incr_";
    const Tensor stored = reader.Read({"emb" + stem + "keys"});
    const Tensor values = reader.Read({"emb" + stem + "values"});
    const Tensor slots = reader.Read({"emb/Sum" + stem + "values"});
    REQUIRE(slots.shape() == values.shape());
    const Keys keys(stored);
    for (int64_t i = 0; i < keys.size(); ++i) {
      const float gained =
          values.data<float>()[i * kWidth] - FloorMod(keys[i].number, kInitialRows);
      if (gained != slots.data<float>()[i * kWidth]) ++torn;
    }
  }
  REQUIRE(torn == 0);
}

TEST_CASE("lookups go on while several threads make a table grow") {
  constexpr int64_t kBatch = 12000;
  constexpr int kRounds = 4;
  const TestTable table({});
  const auto keys_from = [](int64_t first, int64_t count) {
    std::vector<int64_t> keys(count);
    std::iota(keys.begin(), keys.end(), first);
    return keys;
  };
  std::atomic<int> wrong = 0;
  const auto expect_trained = [&](const std::vector<int64_t>& keys) {
    const std::vector<float> rows = table.Read(keys);
    for (size_t i = 0; i < keys.size(); ++i) {
      if (rows[i * kWidth] != static_cast<float>(keys[i] % kInitialRows + 1)) ++wrong;
    }
  };
  table.Train(keys_from(0, kBatch), 1, 0);
  {
    const std::jthread reader([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) expect_trained(keys_from(0, 500));
    });
    const CallScope every_core(0);
    for (int i = 1; i < kRounds; ++i) table.Train(keys_from(i * kBatch, kBatch), 1, i);
  }
  expect_trained(keys_from(0, kRounds * kBatch));
  REQUIRE(wrong == 0);
  REQUIRE(table.table().size() == kRounds * kBatch);
}

}  // namespace
}  // namespace tenon::embedding
