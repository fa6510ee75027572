#include "core/embedding/held_table.h"

#include <algorithm>

namespace tenon::embedding {
namespace {

constexpr auto kAll = [](RecordId) { return true; };

}  // namespace

void HeldTable::ForEachRow(bool changed_only, std::optional<int> column, Visit visit) {
  const Records& records = table_.records_;
  if (!order_ || order_is_of_changed_ != changed_only) {
    order_.reset();
    order_ = records.SortedIds(
        [&](RecordId id) { return !changed_only || (records.flags(id) & Table::kChanged) != 0; });
    order_is_of_changed_ = changed_only;
  }
  const std::vector<RecordId>& ids = *order_;
  size_t next = 0;
  const auto visit_next = [&] {
    const RecordId ahead = ids[std::min(next + kPrefetchDistance, ids.size() - 1)];
    records.Prefetch(ahead);
    if (column) __builtin_prefetch(records.At(table_.columns_[*column].field, ahead));
    visit(table_.StoredAt(ids[next++]));
  };
  if (table_.disk_ != nullptr) {
    const auto rank = [](const Key& key) { return std::pair(GroupOf(key.number), key.number); };
    DiskTier::Reader(*table_.disk_).ForEach([&](const DiskTier::Row& on_disk) {
      const Table::Stored row = table_.StoredFrom(on_disk);
      if ((changed_only && !row.is_changed) || records.Find(row.key) != kNoRecord) return;
      while (next < ids.size() && rank(records.KeyOf(ids[next])) < rank(row.key)) visit_next();
      visit(row);
    });
  }
  while (next < ids.size()) visit_next();
}

void HeldTable::ForEachWaiting(Visit visit) const {
  const Records& waiting = table_.waiting_;
  for (const RecordId id : waiting.SortedIds(kAll)) {
    visit({waiting.KeyOf(id), *waiting.At<int64_t>(table_.waiting_frequency_, id),
           *waiting.At<int64_t>(table_.waiting_version_, id)});
  }
}

void HeldTable::ForEachRemoved(Visit visit) const {
  const Records& removed = table_.removed_;
  for (const RecordId id : removed.SortedIds(kAll)) {
    visit({removed.KeyOf(id)});
  }
}

Table::History HeldTable::HistoryAt(int64_t number) const {
  return {history().base, table_.has_news_ ? number : history().settled, number};
}

void HeldTable::MarkRows(bool is_new_base) noexcept {
  constexpr RecordId kStride = 1 << 16;
  Records& records = table_.records_;
  for (RecordId first = 0; first < records.end(); first += kStride) {
    const std::lock_guard rows(table_.rows_);
    for (RecordId id = first; id < std::min(first + kStride, records.end()); ++id) {
      if (!records.Exists(id)) continue;
      records.flags(id) |= Table::kSaved;
      if (is_new_base) records.flags(id) &= ~Table::kChanged;
    }
  }
  const std::lock_guard rows(table_.rows_);
  table_.was_saved_ = true;
  table_.has_news_ = false;
  if (!is_new_base) return;
  table_.history_.base = table_.history_.settled;
  table_.removed_.Clear();
  ++table_.generation_;
}

void HeldTable::NoteSaved(int64_t number, Saved kind) noexcept {
  table_.history_ = HistoryAt(number);
  MarkRows(kind == Saved::kCheckpoint || (kind == Saved::kExport && !table_.has_checkpoint_));
  if (kind == Saved::kCheckpoint) table_.has_checkpoint_ = true;
}

void HeldTable::NoteRestored(const Table::History& history, Saved kind) {
  table_.history_.settled = history.settled;
  table_.history_.latest = history.latest;
  MarkRows(kind != Saved::kIncrement);
  table_.has_checkpoint_ = true;
  table_.next_step_.reset();
}

void HeldTable::SetInitial(int column, Tensor initial) {
  const std::lock_guard rows(table_.rows_);
  table_.columns_[column].initial = std::move(initial);
}

void HeldTable::ClearWaiting() {
  const std::lock_guard rows(table_.rows_);
  table_.waiting_.Clear();
  Tensor& counters = table_.bloom_counters_;
  if (counters) ClearElements(counters.dtype(), counters.data(), counters.size());
}

void HeldTable::AddWaiting(const Key& key, int64_t frequency, int64_t version) {
  if (table_.options_.admit_frequency == 0 || frequency <= 0) return;
  if (table_.records_.Find(key) != kNoRecord) return;
  const std::lock_guard rows(table_.rows_);
  if (table_.bloom_counters_) {
    table_.Bloom().Add(key.number, frequency);
    return;
  }
  Records& waiting = table_.waiting_;
  RecordId id = waiting.Find(key);
  if (id == kNoRecord) id = waiting.Insert(key);
  *waiting.At<int64_t>(table_.waiting_frequency_, id) = frequency;
  *waiting.At<int64_t>(table_.waiting_version_, id) = version;
}

void HeldTable::SetBloomCounters(Tensor counters) {
  const std::lock_guard rows(table_.rows_);
  table_.bloom_counters_ = std::move(counters);
}

}  // namespace tenon::embedding
