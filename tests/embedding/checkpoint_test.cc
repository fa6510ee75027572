#include "core/base/file.h"
#include "core/io/saveable.h"
#include "tests/embedding/support.h"
#include "tests/io/support.h"

namespace tenon::embedding {
namespace {

using Catch::Contains;
using Kind = SaveOptions::Kind;
using Ints = std::vector<int64_t>;

TEST_CASE("a variable is stored in DeepRec's layout") {
  const TempDirectory folder;
  const TestTable table({.admit_frequency = 2});
  table.Train({2001, 2001, -1, -1, -1, 1, 1, 7}, 1, 0);
  Save(folder / "model", {&table, 1});
  CheckpointReader reader(folder / "model");
  for (const std::string name : {"emb", "emb/Sum"}) {
    const auto read = [&](const char* suffix) { return reader.Read({name + suffix}); };
    REQUIRE(read("-keys").ToInts() == Ints{1, 2001, -1});
    REQUIRE(read("-values").shape() == Shape{3, kWidth});
    REQUIRE(read("-freqs").ToInts() == Ints{2, 2, 3});
    REQUIRE(read("-versions").shape() == Shape{0});
    const Ints offsets = read("-partition_offset").ToInts();
    REQUIRE(Ints{offsets[1], offsets[2], offsets[999], offsets[1000]} == Ints{0, 2, 2, 3});
    REQUIRE(read("-keys_filtered").ToInts() == Ints{7});
    REQUIRE(read("-freqs_filtered").ToInts() == Ints{1});
    REQUIRE(read("-versions_filtered").shape() == Shape{0});
    REQUIRE(read("-partition_filter_offset").dtype() == DType::kInt32);
  }
}

TEST_CASE("an older checkpoint, of keys and values alone, restores") {
  const TempDirectory folder;
  const Tensor keys = Tensor::Vector<int64_t>({4, 5});
  const Tensor values = InitialRows(50).Slice(0, {2, kWidth});
  const TensorToSave items[] = {{"emb/part_0-keys", &keys}, {"emb/part_0-values", &values}};
  SaveCheckpoint(folder / "model", items);
  const TestTable table({.admit_frequency = 3, .record_version = true});
  REQUIRE_THROWS_WITH(Restore(folder / "model", {&table, 1}), Contains("no table 'emb/Sum'"));
  REQUIRE(table.table().size() == 0);

  Restore(folder / "model", {&table, 1}, {.allow_missing_tables = true});
  REQUIRE(table.Read({5}) == RowValues(kWidth, 51));
  int64_t frequency = 0;
  int64_t version = 0;
  table.table().LookupMetadata(Keys(table.KeyTensor({4})), &frequency, &version);
  REQUIRE(Ints{frequency, version} == Ints{3, -1});
}

TEST_CASE("a restore that fails changes no table") {
  const TempDirectory folder;
  const std::string prefix = folder / "model";
  const TestTable saved({});
  saved.Train(Range(0, 500), 1, 0);
  Save(prefix, {&saved, 1});

  TableOptions options;
  std::string cause;
  SECTION("wrong key dtype") {
    options.key_dtype = DType::kInt32;
    cause = "int32";
  }
  SECTION("beyond the cap") {
    options.max_rows = 10;
    cause = "cap allows 10";
  }
  SECTION("damaged") {
    const std::string path = prefix + ".data-00000-of-00001";
    std::string data = ReadWholeFile(path);
    for (size_t i = data.size() * 2 / 3; i < data.size(); i += 1000) data[i] ^= 1;
    WriteWholeFile(path, data);
    cause = "checksum";
  }
  const TestTable table(options);
  table.Train({1, 900}, 5, 0);
  REQUIRE_THROWS_WITH(Restore(prefix, {&table, 1}), Contains(cause));
  REQUIRE(table.table().size() == 2);
  REQUIRE(table.Read({1}) == RowValues(kWidth, 6));
}

TEST_CASE("an increment is refused by a table that it does not fit") {
  const TempDirectory folder;
  const TestTable trainer({});
  const TestTable server({});
  const auto save = [&](const char* name, Kind kind) {
    Save(folder / name, {&trainer, 1}, {kind});
  };
  const auto apply = [&](const char* name) { Restore(folder / name, {&server, 1}); };
  trainer.Train({1}, 1, 0);
  save("export", Kind::kExport);
  save("same", Kind::kFull);
  trainer.Train({2}, 1, 1);
  save("first", Kind::kIncremental);
  save("later export", Kind::kExport);
  trainer.Train({3}, 1, 2);
  save("second", Kind::kIncremental);
  trainer.Train({4}, 1, 3);
  save("next", Kind::kFull);
  save("third", Kind::kIncremental);

  REQUIRE_THROWS_WITH(apply("first"), Contains("later full checkpoint"));
  apply("export");
  apply("second");
  REQUIRE(server.table().size() == 3);
  REQUIRE(CheckpointReader(folder / "second").Read({"emb-sparse_incr_keys"}).ToInts() ==
          Ints{2, 3});
  REQUIRE_THROWS_WITH(apply("first"), Contains("older"));
  REQUIRE_THROWS_WITH(apply("third"), Contains("later full checkpoint"));
}

TEST_CASE("a save that fails leaves the changes for the next increment") {
  const TempDirectory folder;
  const TestTable table({});
  table.Train({1, 2}, 1, 0);
  {
    BundleWriter abandoned(folder / "full");
    const Saveable::Member member{table.primary.get(), "emb", ""};
    table.primary->Save({&member, 1}, {}, abandoned);
  }
  Save(folder / "more", {&table, 1}, {Kind::kIncremental});
  REQUIRE(CheckpointReader(folder / "more").Read({"emb-sparse_incr_keys"}).size() == 2);
}

TEST_CASE("a hash table's children are stored apart, whatever its shards") {
  const auto sharded = [](const Ints& bounds) {
    std::vector<TestTable> shards;
    for (size_t i = 0; i + 1 < bounds.size(); ++i) {
      shards.emplace_back(TableOptions{.is_hash_table = true,
                                       .children = {"users", "items"},
                                       .share = {0, 1, bounds[i], bounds[i + 1]}},
                          StrCat("table/HashTable_", i));
    }
    return shards;
  };
  constexpr int64_t kItem = int64_t{1} << 52;
  const TempDirectory folder;
  const std::vector<TestTable> two = sharded({0, 100, kBuckets});
  two[0].Train({5, kItem + 6}, 1, 0);
  two[1].Train({200, -1}, 2, 0);
  Save(folder / "model", two);
  CheckpointReader reader(folder / "model");
  REQUIRE(reader.Read({"users/ids"}).ToInts() == Ints{5, 200});
  REQUIRE(reader.Read({"items/ids"}).ToInts() == Ints{6});
  REQUIRE(reader.Read({"table/ids"}).ToInts() == Ints{-1});
  REQUIRE(reader.Read({"users/slots/Sum"}).shape() == Shape{2, kWidth});

  const std::vector<TestTable> one = sharded({0, kBuckets});
  Restore(folder / "model", one);
  REQUIRE(one[0].table().size() == 4);
  for (const int column : {0, 1}) {
    REQUIRE(one[0].Read({5, kItem + 6}, column) == two[0].Read({5, kItem + 6}, column));
    REQUIRE(one[0].Read({200, -1}, column) == two[1].Read({200, -1}, column));
  }
}

}  // namespace
}  // namespace tenon::embedding
