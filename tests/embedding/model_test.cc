// Random changes, made to a table and to a plain dictionary.
#include <random>
#include <set>

#include "core/base/parallel.h"
#include "tests/embedding/support.h"
#include "tests/io/support.h"

namespace tenon::embedding {
namespace {

constexpr SaveOptions::Kind kIncremental = SaveOptions::Kind::kIncremental;

class Dictionary {
 public:
  struct Entry {
    bool has_row = false;
    float value = 0;
    float slot = 0;
    int64_t frequency = 0;
    int64_t version = -1;
  };

  explicit Dictionary(const TestTable& like) : like_(like), options_(like.table().options()) {}

  float Initial(int64_t key) const {
    return static_cast<float>(FloorMod(like_.NumberOf(key), kInitialRows));
  }
  float Value(int64_t key) const {
    const auto found = entries.find(key);
    if (found != entries.end() && found->second.has_row) return found->second.value;
    return options_.admit_frequency > 0 ? static_cast<float>(options_.refused_value) : Initial(key);
  }
  Entry Get(int64_t key) const { return entries.contains(key) ? entries.at(key) : Entry{}; }
  int64_t size() const {
    return std::ranges::count_if(entries, [](const auto& each) { return each.second.has_row; });
  }

  void Train(const std::vector<int64_t>& keys, float amount, int64_t step) {
    for (const int64_t key : keys) ++entries[key].frequency;
    for (const int64_t key : std::set(keys.begin(), keys.end())) {
      Entry& entry = entries[key];
      entry.version = step;
      if (entry.frequency < options_.admit_frequency) continue;
      if (!std::exchange(entry.has_row, true)) entry.value = Initial(key);
      entry.value += amount;
      entry.slot += amount;
    }
  }
  void Evict(int64_t step) {
    const Eviction& rule = options_.eviction;
    std::erase_if(entries, [&](const auto& each) {
      const Entry& entry = each.second;
      return (rule.steps_to_live > 0 && step - entry.version > rule.steps_to_live) ||
             (entry.has_row && kWidth * entry.value * entry.value / 2 < rule.l2_threshold);
    });
  }

  std::map<int64_t, Entry> entries;

 private:
  const TestTable& like_;
  const TableOptions options_;
};

// Through `parts`, by the rule that partitions keys.
void RequireSame(const Dictionary& want, std::span<const TestTable> parts,
                 const std::vector<int64_t>& keys, bool has_waiting_keys = true) {
  int64_t size = 0;
  for (const TestTable& part : parts) {
    const TableOptions& options = part.table().options();
    size += part.table().size();
    std::vector<int64_t> own = keys;
    std::erase_if(own, [&](int64_t key) { return !options.share.Has(part.NumberOf(key)); });
    std::vector<float> values;
    std::vector<float> slots;
    for (const int64_t key : own) {
      values.insert(values.end(), kWidth, want.Value(key));
      slots.insert(slots.end(), kWidth, want.Get(key).slot);
    }
    REQUIRE((part.Read(own) == values));
    REQUIRE((part.Read(own, 1) == slots));

    std::vector<int64_t> frequencies(own.size());
    std::vector<int64_t> versions(own.size());
    part.table().LookupMetadata(Keys(part.KeyTensor(own)), frequencies.data(), versions.data());
    for (size_t i = 0; i < own.size(); ++i) {
      const Dictionary::Entry entry = want.Get(own[i]);
      if (!entry.has_row && !has_waiting_keys) continue;
      if ((options.keeps_frequency() && frequencies[i] != entry.frequency) ||
          (options.keeps_version() && versions[i] != entry.version)) {
        FAIL("key " << own[i] << " has frequency " << frequencies[i] << ", version "
                    << versions[i]);
      }
    }
  }
  REQUIRE(size == want.size());
}

std::vector<TestTable> Partitioned(TableOptions options, int count) {
  std::vector<TestTable> parts;
  for (int i = 0; i < count; ++i) {
    options.share = {i, count};
    // Other initial values, which the checkpoint must replace.
    parts.emplace_back(options, count == 1 ? "emb" : StrCat("emb/part_", i), 100);
  }
  return parts;
}

TEST_CASE("a table, its checkpoints and a server fed by increments all equal a dictionary") {
  const int seed = GENERATE(range(0, 24));
  CAPTURE(seed);
  const TempDirectory folder;
  std::mt19937_64 random(seed);
  TableOptions options;
  options.key_dtype = std::array{DType::kInt64, DType::kInt32, DType::kString}[seed % 3];
  if (seed / 3 % 2 == 1) {
    options.disk_directory = folder / "rows";
    options.memory_bytes = 8000;
    options.cache_strategy = random() % 2 == 0 ? CacheStrategy::kLru : CacheStrategy::kLfu;
  }
  if (seed / 6 % 2 == 1) {
    options.admit_frequency = 3;
    options.refused_value = -0.5;
  }
  options.eviction = seed / 12 == 1 ? Eviction{.steps_to_live = 12} : Eviction{.l2_threshold = 3};

  const bool is_narrow = options.key_dtype == DType::kInt32;
  std::vector<int64_t> universe = Range(-300, 300);
  universe.insert(universe.end(),
                  {is_narrow ? INT32_MIN : INT64_MIN, is_narrow ? INT32_MAX : INT64_MAX});
  for (int i = 0; i < 300; ++i)
    universe.push_back(static_cast<int64_t>(random()) >> (is_narrow ? 32 : 0));
  const auto some = [&](size_t most) {
    std::vector<int64_t> keys(random() % most);
    for (int64_t& key : keys) key = universe[random() % universe.size()];
    return keys;
  };

  const TestTable table(options);
  const std::span tables(&table, 1);
  Dictionary want(table);
  std::vector<TestTable> server = Partitioned(options, 1 + seed % 4);
  const std::string prefix = folder / "model";
  for (int64_t step = 0; step < 60; ++step) {
    CAPTURE(step);
    const auto amount = static_cast<float>(static_cast<int>(random() % 5) - 2);
    const std::vector<int64_t> keys = some(step % 10 == 0 ? 2500 : 150);
    table.Train(keys, amount, step);
    want.Train(keys, amount, step);
    if (step % 7 == 3) {
      const std::vector<int64_t> doomed = some(80);
      const int64_t before = want.size();
      for (const int64_t key : doomed) want.entries.erase(key);
      REQUIRE(table.Remove(doomed) == before - want.size());
    }
    if (step % 13 == 9) {
      table.table().Evict(options.eviction, step);
      want.Evict(step);
    }
    if (step % 20 == 10) {
      Save(prefix, tables, {.global_step = step});
      want.Evict(step);
      Restore(prefix, server);
      RequireSame(want, server, universe);
    } else if (step % 6 == 0) {
      Save(prefix, tables, {.kind = kIncremental});
      // Before the first checkpoint, an increment is all there is, and lacks the initial values.
      if (step > 10) {
        Restore(prefix, server);
        RequireSame(want, server, universe, false);
      }
    }
    RequireSame(want, tables, step % 10 == 0 ? universe : some(100));
  }

  Save(prefix, server);
  const std::vector<TestTable> again = Partitioned(options, 1 + (seed + 1) % 3);
  Restore(prefix, again);
  for (const int64_t key : universe) {
    const auto read = [&](const std::vector<TestTable>& parts) {
      return parts[GroupOf(table.NumberOf(key)) % parts.size()].Read({key});
    };
    if (read(again) != read(server)) FAIL("key " << key << " changed with the partition count");
  }
}

TEST_CASE("the index stays exact through growth and churn") {
  std::mt19937_64 random(1);
  Records records(false, 8);
  std::map<int64_t, RecordId> want;
  for (int i = 0; i < 300000; ++i) {
    const Key key{static_cast<int64_t>(random() % (1 + i / 4)) << (i % 2 * 40), ""};
    const auto found = want.find(key.number);
    if (records.Find(key) != (found == want.end() ? kNoRecord : found->second)) FAIL(key.number);
    if (found == want.end()) {
      want[key.number] = records.Insert(key);
    } else {
      records.Erase(found->second);
      want.erase(found);
    }
  }
  REQUIRE(records.size() == std::ssize(want));
}

TEST_CASE("keys written in bulk get the ids and rows that they would one by one") {
  std::mt19937_64 random(2);
  const TestTable bulk({.is_hash_table = true});
  const TestTable single({.is_hash_table = true});
  const CallScope every_core(0);
  const auto write = [](const TestTable& table, std::span<const int64_t> keys, int64_t first) {
    const Tensor tensor = table.KeyTensor({keys.begin(), keys.end()});
    // The result depends on the order of a key's writes.
    table.table().Write(0, {Keys(tensor)}, [&](int64_t i, const Table::Row& row) {
      float& value = *reinterpret_cast<float*>(row.values);
      value = value / 2 + static_cast<float>(first + i);
    });
  };
  for (const int64_t range : {1 << 30, 20000, 3, 1 << 30}) {
    std::vector<int64_t> keys(20000);
    for (int64_t& key : keys) key = static_cast<int64_t>(random() % range) - range / 2;
    write(bulk, keys, 0);
    for (size_t i = 0; i < keys.size(); i += 500) write(single, {&keys[i], 500}, i);
    std::vector<int64_t> ids(keys.size());
    std::vector<int64_t> want(keys.size());
    bulk.table().FindIds(Keys(bulk.KeyTensor(keys)), ids.data());
    single.table().FindIds(Keys(single.KeyTensor(keys)), want.data());
    REQUIRE((ids == want));
    REQUIRE((bulk.Read(keys) == single.Read(keys)));
    keys.resize(700);  // Their ids are used again.
    REQUIRE(bulk.Remove(keys) == single.Remove(keys));
  }
  REQUIRE(bulk.table().size() == single.table().size());
}

TEST_CASE("keys that all fall in one segment of the index are written in bulk too") {
  std::vector<int64_t> keys;
  for (int64_t key = 0; keys.size() < 5000; ++key) {
    if (KeyIndex::SegmentOf(key) == 0) keys.push_back(key);
  }
  const TestTable table({});
  table.Train(keys, 1, 0);
  REQUIRE(table.table().size() == 5000);
  REQUIRE((table.Read(keys, 1) == std::vector<float>(5000 * kWidth, 1)));
}

TEST_CASE("string keys with one fingerprint stay apart") {
  Records records(true, 4);
  const RecordId first = records.Insert({5, "a"});
  const RecordId second = records.Insert({5, "b"});
  REQUIRE(records.Find({5, "b"}) == second);
  records.Erase(first);
  REQUIRE(records.Find({5, "a"}) == kNoRecord);
  REQUIRE(records.Find({5, "b"}) == second);
}

}  // namespace
}  // namespace tenon::embedding
