// Tables in checkpoints. docs/embeddings.md gives the layout.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/embedding/held_table.h"
#include "core/embedding/variable.h"

namespace tenon::embedding {

// Where some of a hash table's rows lie among all of them.
struct RowRun {
  // The slice of a tensor that has a `row` for each key.
  std::string Slice(int64_t count, const Shape& row) const;

  int64_t first = 0;
  int64_t total = 0;
};

// A column of a table, under its name in a checkpoint.
struct Part {
  // `name` is the part's own, as in "emb/part_1/Adagrad", or that of the whole: "emb/Adagrad".
  Part(EmbeddingVariable& variable, std::string_view name, const Share& share);

  bool is_hash_table() const { return variable->table().options().is_hash_table; }
  std::string WholeName() const { return before + after; }
  std::string PartName(int64_t partition) const;
  // The shards of a hash table are stored together, and the parts of a variable apart.
  std::string StoredName() const { return is_numbered ? PartName(share.partition) : WholeName(); }
  std::string ChildName(std::string_view child) const;

  EmbeddingVariable* variable;
  Share share;
  // The name, on either side of where "/part_<i>" goes.
  std::string before;
  std::string after;
  bool is_numbered = false;
  // For a hash table whose other shards go to other bundles: a run for each child, and a last one
  // for the keys that are no child's.
  std::vector<RowRun> runs;
};

// A member's spec is empty, "merge" to restore a hash table without emptying it, or
// "rows <first> <total> ..." to save one shard of it as slices.
struct Parts {
  std::vector<Part> parts;
  bool merge = false;
};
Parts PartsOf(std::span<const Saveable::Member> group);

// The names of the entries that hold one list of rows. Those that the layout lacks are empty.
struct RowEntries {
  static RowEntries Full(std::string_view name);
  static RowEntries Waiting(std::string_view name);
  static RowEntries Changed(std::string_view name);
  static RowEntries Removed(std::string_view name);
  static RowEntries OfHashTable(std::string_view name);

  std::string keys;
  std::string values;
  std::string versions;
  std::string frequencies;
  std::string offsets;
};
inline constexpr std::string_view kInitialSuffix = "-initial_values";
inline constexpr std::string_view kBloomSuffix = "-bloom_counters";
inline constexpr std::string_view kHistorySuffix = "-history";
// A hash table's slots are "<table>/slots/<slot>", and have no keys of their own.
inline constexpr std::string_view kSlotsInfix = "/slots/";
inline constexpr int kChildShift = 52;

// Takes the tables in order of address, so that two threads cannot each wait for the other.
using HeldTables = std::map<Table*, HeldTable>;
std::shared_ptr<HeldTables> Hold(std::span<const Part> parts);

// Evicts first, unless the save is incremental. The tables are held until `writer` is destroyed.
void SaveTables(const Parts& parts, const SaveOptions& options, BundleWriter& writer);

struct TableRestoreOptions {
  bool allow_missing = false;
  bool reset_versions = false;
};
// Replaces the tables' rows, or updates them if the checkpoint is incremental. Lookups may go on
// during the commit, and see each row whole.
Saveable::Commit PrepareTables(const Parts& parts, const TableRestoreOptions& options,
                               CheckpointReader& reader);

}  // namespace tenon::embedding
