#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/embedding/counting_filter.h"
#include "core/embedding/disk_tier.h"
#include "core/embedding/records.h"
#include "core/embedding/rows_lock.h"
#include "core/embedding/table_options.h"

namespace tenon::embedding {

// A growing map from keys to rows. Column 0 holds the embeddings, and further columns the slots of
// optimizers. Safe to use from many threads: writers take turns, and shut readers out only while
// they put a block of whole rows in place.
class Table {
 public:
  // The version of a row that no optimizer has touched.
  static constexpr int64_t kNoVersion = -1;

  // Saves are numbered in order. These numbers tell which increments fit which state.
  struct History {
    int64_t base = 0;     // The earliest save from which the changed rows lead to the present.
    int64_t settled = 0;  // The earliest save that holds the rows of the latest one.
    int64_t latest = 0;
  };

  // A row in either tier.
  struct Stored {
    Key key;
    int64_t frequency;
    int64_t version;
    bool is_changed;
    RecordId id;
    std::string_view on_disk;
  };

  // What a change may do to one row.
  struct Row {
    std::byte* values;
    bool is_new;
    int64_t* frequency;  // These are null unless the table keeps them.
    int64_t* version;
  };

  // Which rows a change reaches, and how it is accounted for.
  struct Change {
    const Keys& keys;
    // How often each key occurred. If given, the keys must be distinct: they are counted, stamped
    // with `step`, and get a row only once they are admitted.
    std::span<const int64_t> counts = {};
    int64_t step = kNoVersion;
    // If given, the only keys that may get a new row.
    const bool* may_insert = nullptr;
    // Whether the next incremental checkpoint must hold these rows.
    bool is_news = true;
  };

  // `initial` has one or more rows, from which new keys start.
  Table(TableOptions options, Tensor initial);
  ~Table();

  const TableOptions& options() const { return options_; }
  // Gives every key, old or new, a row in a new column, and returns its number.
  int AddColumn(Tensor initial);
  void SetCacheStrategy(CacheStrategy strategy);

  // The keys that have a row.
  int64_t size() const;
  // The rows that fit in memory.
  int64_t capacity() const;
  size_t memory_bytes() const;

  // Changes nothing that can be observed. A key without a row reads as its initial one, or as
  // refused if there is a filter.
  void Lookup(int column, const Keys& keys, std::byte* out);
  // Either output may be null.
  void LookupMetadata(const Keys& keys, int64_t* frequencies, int64_t* versions) const;

  // An id stands for its key until that is removed. A key without a row gets -1.
  void FindIds(const Keys& keys, int64_t* ids) const;
  void InsertIds(const Keys& keys, const bool* may_insert, int64_t* ids);
  // Leaves alone the outputs of ids that stand for no key.
  void LookupIds(int column, std::span<const int64_t> ids, std::byte* out) const;

  // Calls `write` for each key that has or gets a row, with readers shut out. A key's calls are in
  // order, but several threads may make those of different keys.
  void Write(int column, const Change& change, FunctionRef<void(int64_t i, const Row&)> write);

  // Changes copies of rows, side by side for each column, which are then put back. The keys must
  // be distinct, and `positions` says which of them these rows belong to.
  using Rule =
      FunctionRef<void(std::span<const int64_t> positions, std::span<std::byte* const> rows)>;
  void Train(std::span<const int> columns, const Change& change, Rule rule);
  void TrainIds(std::span<const int> columns, std::span<const int64_t> ids, Rule rule);

  // These return how many rows went. The default step follows the last one that trained the table.
  int64_t Remove(const Keys& keys);
  int64_t RemoveIf(FunctionRef<bool(const Key&)> chosen);
  int64_t Evict(const Eviction& eviction, std::optional<int64_t> step);

 private:
  friend class HeldTable;

  enum Flag : uint8_t {
    kChanged = 1 << 1,    // Since the last full checkpoint.
    kSaved = 1 << 2,      // Some checkpoint holds the key, so its removal must be recorded.
    kOnDisk = 1 << 3,     // The disk tier holds the key too,
    kUnwritten = 1 << 4,  // but not this row.
    kPinned = 1 << 5,
  };
  static constexpr int kNoField = -1;
  static constexpr int64_t kBlock = 1024;
  static constexpr int64_t kBulkBlock = 16 * kBlock;

  struct Column {
    int field;
    size_t bytes;
    size_t offset;  // In a row on disk.
    Tensor initial;
  };
  // A key that is about to get a record.
  struct Arrival {
    int64_t position;
    DiskTier::Header header;
    std::optional<std::string> from_disk;
  };
  // The records of a block of a change's keys.
  struct Block {
    int64_t first = 0;
    std::vector<RecordId> ids;
    std::vector<uint8_t> is_new;
  };

  // In table.cc.
  void AppendColumn(Tensor initial);
  void WriteInitial(const Column& column, int64_t number, std::byte* to) const;
  void WriteAbsent(int column, int64_t number, std::byte* to) const;
  void CopyRow(int column, const Stored& row, std::byte* to) const;
  void LookupBlock(int column, const Keys& keys, int64_t first, int64_t count, std::byte* out,
                   Keys& found_on_disk) const;
  Stored StoredAt(RecordId id) const;
  Stored StoredFrom(const DiskTier::Row& row) const;
  void ForEachStored(FunctionRef<void(const Stored&)> visit) const;
  int64_t CountRows() const;
  CountingFilter Bloom() const;

  // In table_growth.cc. All need `writer_`.
  void GrowIndex(Records& records);
  bool ExpectsManyArrivals(const Change& change) const;
  int64_t PrepareForArrivals(int64_t keys);
  void CreateAll(const Change& change, Block& block);

  // In table_changes.cc. All need `writer_`.
  void ForEachBlock(const Change& change, FunctionRef<void(const Block&)> locked,
                    FunctionRef<void(const Block&)> unlocked);
  void Resolve(const Change& change, Block& block);
  void ResolveWithinLimit(const Change& change, Block& block);
  std::optional<int64_t> Admit(const Change& change, int64_t i);
  RecordId Create(const Key& key, const Arrival& arrival);
  void TrainBlock(std::span<const int> columns, const Block& block, const Change* change,
                  Memory& room, Rule rule);
  void NoteChange(RecordId id, bool is_news);
  void NoteRemoval(const Key& key);

  // In table_limits.cc.
  bool is_limited() const { return heat_ != kNoField; }
  int64_t CapacityWith(size_t more_bytes) const;
  std::atomic_ref<uint32_t> Heat(RecordId id) const;
  void Warm(RecordId id) const;
  void RankVictims(int64_t wanted);
  int64_t MakeRoom(int64_t count);
  void WriteToDisk(std::vector<RecordId> ids);
  void PutOnDisk(std::span<const RecordId> ids);
  void Promote(const Keys& keys);
  void TrimWaiting();

  TableOptions options_;
  // Held for the whole of a change. Its holder may read without `rows_`.
  mutable std::recursive_mutex writer_;
  mutable RowsLock rows_;

  Records records_;
  std::vector<Column> columns_;
  int frequency_ = kNoField;
  int version_ = kNoField;
  std::optional<int64_t> next_step_;
  Tensor refused_row_;
  bool is_filling_ = true;  // Many of the last block's keys were new.

  Records waiting_;
  int waiting_frequency_;
  int waiting_version_;
  Tensor bloom_counters_;

  int heat_ = kNoField;
  int64_t capacity_ = INT64_MAX;
  mutable std::atomic<uint32_t> now_ = 0;
  std::vector<std::pair<uint32_t, RecordId>> victims_;  // With their heat then; coldest last.
  std::unique_ptr<DiskTier> disk_;
  int64_t in_both_tiers_ = 0;

  Records removed_;          // Saved keys that have gone since the last full checkpoint.
  uint32_t generation_ = 1;  // Each full checkpoint starts a new one.
  bool has_checkpoint_ = false;
  bool was_saved_ = false;  // In any way, or restored.
  bool has_news_ = false;   // Since it was last saved in any way.
  History history_;
};

}  // namespace tenon::embedding
