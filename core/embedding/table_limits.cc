// Keeping a table within its memory: the coldest rows move to disk, or go.
#include <algorithm>

#include "core/embedding/table.h"

namespace tenon::embedding {

int64_t Table::CapacityWith(size_t more_bytes) const {
  int64_t capacity = options_.max_rows > 0 ? options_.max_rows : INT64_MAX;
  const int64_t budget = options_.is_tiered() ? options_.memory_bytes : options_.max_bytes;
  if (budget == 0) return capacity;
  size_t row_bytes = records_.bytes_per_record() + more_bytes;
  const bool counts_exactly = options_.admit_frequency > 0 && options_.bloom_keys == 0;
  if (options_.is_capped() && counts_exactly) row_bytes += waiting_.bytes_per_record();
  // Some is left for partly used chunks, and for the index's swings about its average.
  const int64_t spare = budget / 16 + std::min<int64_t>(budget / 4, 24 << 10);
  const int64_t usable = budget - spare - static_cast<int64_t>(bloom_counters_.bytes());
  capacity = std::min(capacity, usable / static_cast<int64_t>(row_bytes));
  Require(capacity > 0, options_.is_tiered() ? "storage_size" : "max_bytes", " = ", budget,
          " has no room for one row, which takes ", row_bytes, " bytes");
  return capacity;
}

void Table::SetCacheStrategy(CacheStrategy strategy) {
  const std::lock_guard writer(writer_);
  const std::lock_guard rows(rows_);
  if (options_.cache_strategy == strategy) return;
  options_.cache_strategy = strategy;
  victims_.clear();
  if (is_limited()) records_.ForEach([&](RecordId id) { Heat(id) = 0; });
}

std::atomic_ref<uint32_t> Table::Heat(RecordId id) const {
  return std::atomic_ref(*records_.At<uint32_t>(heat_, id));
}

// Readers race here, and may lose a count.
void Table::Warm(RecordId id) const {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  if (options_.cache_strategy == CacheStrategy::kLru) {
    Heat(id).store(now_.load(kRelaxed), kRelaxed);
  } else if (const uint32_t heat = Heat(id).load(kRelaxed); heat < UINT32_MAX) {
    Heat(id).store(heat + 1, kRelaxed);
  }
}

// Looks at every row, so it picks a good share of them, to be used up over many changes.
void Table::RankVictims(int64_t wanted) {
  // Times wrap around, so they are compared by how long ago they were. Readers move them on.
  const uint32_t origin = options_.cache_strategy == CacheStrategy::kLru ? now_ + (1U << 30) : 0;
  const auto colder = [origin](const auto& a, const auto& b) {
    return std::pair(a.first - origin, a.second) < std::pair(b.first - origin, b.second);
  };
  const size_t count = std::max(2 * wanted, records_.size() / 16);
  victims_.clear();
  const auto keep_coldest = [&] {
    if (victims_.size() <= count) return;
    std::ranges::nth_element(victims_, victims_.begin() + static_cast<int64_t>(count), colder);
    victims_.resize(count);
  };
  records_.ForEach([&](RecordId id) {
    if ((records_.flags(id) & kPinned) != 0) return;
    victims_.emplace_back(Heat(id).load(std::memory_order_relaxed), id);
    if (victims_.size() >= 2 * count) keep_coldest();
  });
  keep_coldest();
  std::ranges::sort(victims_, colder);
  std::ranges::reverse(victims_);
}

// Returns how many more records fit, which is fewer than `count` only if too many are pinned.
int64_t Table::MakeRoom(int64_t count) {
  for (bool is_fresh = false;; is_fresh = true) {
    const int64_t excess = records_.size() + count - capacity_;
    if (excess <= 0) break;
    if (is_fresh) RankVictims(excess);
    std::vector<RecordId> ids;
    for (; !victims_.empty() && std::ssize(ids) < excess; victims_.pop_back()) {
      const auto [heat, id] = victims_.back();
      const bool is_free = records_.Exists(id) && (records_.flags(id) & kPinned) == 0;
      if (is_free && Heat(id) == heat) ids.push_back(id);
    }
    if (disk_ != nullptr) WriteToDisk(ids);
    for (const RecordId id : ids) {
      if (disk_ == nullptr && (records_.flags(id) & kSaved) != 0) NoteRemoval(records_.KeyOf(id));
      records_.Erase(id);
      if (disk_ != nullptr) --in_both_tiers_;
    }
    if (is_fresh) break;
  }
  return capacity_ - records_.size();
}

// Each write copies the pages that it touches, so the next victims are written along with these.
void Table::WriteToDisk(std::vector<RecordId> ids) {
  constexpr size_t kAheadRows = 8192;
  // LMDB keeps for good as much memory as its largest transaction took, a page for each row.
  constexpr size_t kTransactionRows = 256;
  const auto is_written = [&](RecordId id) {
    return !records_.Exists(id) || (records_.flags(id) & kUnwritten) == 0;
  };
  if (std::ranges::all_of(ids, is_written)) return;
  for (const auto& victim : std::span(victims_).last(std::min(kAheadRows, victims_.size()))) {
    ids.push_back(victim.second);
  }
  std::erase_if(ids, is_written);
  // In the order of the disk, so that the transactions touch different pages.
  std::ranges::sort(ids, {}, [&](RecordId id) {
    const int64_t number = records_.KeyOf(id).number;
    return std::pair(GroupOf(number), number);
  });
  for (size_t first = 0; first < ids.size(); first += kTransactionRows) {
    PutOnDisk(std::span(ids).subspan(first, std::min(kTransactionRows, ids.size() - first)));
  }
}

void Table::PutOnDisk(std::span<const RecordId> ids) {
  const size_t row_bytes = columns_.back().offset + columns_.back().bytes;
  std::string values(ids.size() * row_bytes, '\0');
  std::vector<DiskTier::Row> rows;
  for (const RecordId id : ids) {
    const Stored row = StoredAt(id);
    char* to = values.data() + rows.size() * row_bytes;
    for (size_t column = 0; column < columns_.size(); ++column) {
      CopyRow(static_cast<int>(column), row,
              reinterpret_cast<std::byte*>(to) + columns_[column].offset);
    }
    rows.push_back({row.key,
                    {row.frequency, row.version, Heat(id), row.is_changed ? generation_ : 0},
                    {to, row_bytes}});
  }
  disk_->Put(rows);
  for (const RecordId id : ids) {
    uint8_t& flags = records_.flags(id);
    if ((flags & kOnDisk) == 0) ++in_both_tiers_;
    flags = (flags | kOnDisk) & ~kUnwritten;
  }
}

// The lookup has its answer already, so this neither waits for a writer nor fails.
void Table::Promote(const Keys& keys) {
  const std::unique_lock writer(writer_, std::try_to_lock);
  // Forked workers that only serve go on sharing one file.
  if (!writer || disk_->IsShared()) return;
  const auto none = std::make_unique<bool[]>(keys.size());
  try {
    ForEachBlock(
        {.keys = keys, .may_insert = none.get()}, [](const Block&) {}, [](const Block&) {});
  } catch (const Error&) {
    return;
  }
}

// Under a cap, as many keys may wait as have rows. The rarest quarter goes at a time.
void Table::TrimWaiting() {
  if (waiting_.size() <= capacity_) return;
  std::vector<std::pair<int64_t, RecordId>> counts;
  waiting_.ForEach(
      [&](RecordId id) { counts.emplace_back(*waiting_.At<int64_t>(waiting_frequency_, id), id); });
  const auto last = counts.end() - (capacity_ - capacity_ / 4);
  std::ranges::nth_element(counts, last);
  for (auto each = counts.begin(); each != last; ++each) waiting_.Erase(each->second);
}

}  // namespace tenon::embedding
