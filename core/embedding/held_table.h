#pragma once

#include <optional>

#include "core/embedding/table.h"

namespace tenon::embedding {

// Keeps other threads from changing a table, so that it can be saved or restored as of one moment.
// Lookups go on. It must end on the thread that made it.
class HeldTable {
 public:
  using Visit = FunctionRef<void(const Table::Stored&)>;

  explicit HeldTable(Table& table) : table_(table), writer_(table.writer_) {}

  Table& table() const { return table_; }
  const Table::History& history() const { return table_.history_; }
  const Tensor& initial(int column) const { return table_.columns_[column].initial; }
  // Empty without a Bloom filter.
  const Tensor& bloom_counters() const { return table_.bloom_counters_; }

  // These go by group, and then by key. The table must not change after the first of them.
  // `column` is the one that `visit` will copy, if any.
  void ForEachRow(bool changed_only, std::optional<int> column, Visit visit);
  void ForEachWaiting(Visit visit) const;
  void ForEachRemoved(Visit visit) const;
  void CopyRow(int column, const Table::Stored& row, std::byte* to) const {
    table_.CopyRow(column, row, to);
  }

  // What a save numbered `number` records.
  Table::History HistoryAt(int64_t number) const;
  // For when that save is on the disk. Later increments count from it if it is a checkpoint, or an
  // export of a table that has none.
  enum class Saved : uint8_t { kCheckpoint, kExport, kIncrement };
  void NoteSaved(int64_t number, Saved kind) noexcept;

  void SetInitial(int column, Tensor initial);
  void ClearWaiting();
  void AddWaiting(const Key& key, int64_t frequency, int64_t version);
  // Of the present counters' dtype and shape.
  void SetBloomCounters(Tensor counters);
  void NoteRestored(const Table::History& history, Saved kind);

 private:
  void MarkRows(bool is_new_base) noexcept;

  Table& table_;
  std::unique_lock<std::recursive_mutex> writer_;
  std::optional<std::vector<RecordId>> order_;
  bool order_is_of_changed_ = false;
};

}  // namespace tenon::embedding
