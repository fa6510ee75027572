// Admitting, writing and removing rows.
#include <algorithm>
#include <cstring>

#include "core/base/dispatch.h"
#include "core/base/parallel.h"
#include "core/embedding/table.h"

namespace tenon::embedding {
namespace {

int64_t SaturatingAdd(int64_t a, int64_t b) { return a + std::min(b, INT64_MAX - a); }

double HalfSquaredNorm(const Tensor& row) {
  return Dispatch < kFloats | kIndices > (row.dtype(), [&]<typename T>() {
                                double sum = 0;
                                for (const T element : row.values<T>())
                                  sum += static_cast<double>(element) * element;
                                return sum / 2;
                              });
}

}  // namespace

// Returns how often the key had occurred before, if it is to get a row.
std::optional<int64_t> Table::Admit(const Change& change, int64_t i) {
  if (change.may_insert != nullptr && !change.may_insert[i]) return std::nullopt;
  if (options_.admit_frequency == 0) return 0;
  const Key key = change.keys[i];
  const bool is_counted = !change.counts.empty();
  const int64_t count = is_counted ? change.counts[i] : 0;
  RecordId id = waiting_.Find(key);
  int64_t before = id != kNoRecord ? *waiting_.At<int64_t>(waiting_frequency_, id) : 0;
  if (bloom_counters_) before = Bloom().Count(key.number);
  if (!is_counted || SaturatingAdd(before, count) >= options_.admit_frequency) return before;
  if (bloom_counters_) {
    Bloom().Add(key.number, count);
    return std::nullopt;
  }
  if (id == kNoRecord) id = waiting_.Insert(key);
  *waiting_.At<int64_t>(waiting_frequency_, id) = before + count;
  *waiting_.At<int64_t>(waiting_version_, id) = options_.keeps_version() ? change.step : kNoVersion;
  return std::nullopt;
}

RecordId Table::Create(const Key& key, const Arrival& arrival) {
  const RecordId id = records_.Insert(key);
  for (const Column& column : columns_) {
    std::byte* to = records_.At(column.field, id);
    if (arrival.from_disk && column.offset < arrival.from_disk->size()) {
      std::memcpy(to, arrival.from_disk->data() + column.offset, column.bytes);
    } else {
      WriteInitial(column, key.number, to);
    }
  }
  if (frequency_ != kNoField) *records_.At<int64_t>(frequency_, id) = arrival.header.frequency;
  if (version_ != kNoField) *records_.At<int64_t>(version_, id) = arrival.header.version;
  if (is_limited()) {
    Heat(id) = arrival.header.heat;
    Warm(id);
  }
  uint8_t& flags = records_.flags(id);
  if (arrival.from_disk) {
    ++in_both_tiers_;
    flags |= kOnDisk | (was_saved_ ? kSaved : 0);
    if (arrival.header.changed_in == generation_) flags |= kChanged;
    return id;
  }
  flags |= kUnwritten;
  if (const RecordId waited = waiting_.size() > 0 ? waiting_.Find(key) : kNoRecord;
      waited != kNoRecord) {
    waiting_.Erase(waited);
  }
  if (const RecordId gone = removed_.size() > 0 ? removed_.Find(key) : kNoRecord;
      gone != kNoRecord) {
    removed_.Erase(gone);
    flags |= kSaved;
  }
  return id;
}

// Gives a record in memory to each of the block's keys that has a row or is admitted.
void Table::Resolve(const Change& change, Block& block) {
  if (is_limited()) return ResolveWithinLimit(change, block);
  Arrival arrival{0, {0, kNoVersion, 0, 0}, std::nullopt};
  for (size_t j = 0; j < block.ids.size(); ++j) {
    RecordId& id = block.ids[j];
    if (id != kNoRecord) continue;
    const int64_t i = block.first + static_cast<int64_t>(j);
    const std::optional<int64_t> frequency = Admit(change, i);
    if (!frequency) continue;
    const Key key = change.keys[i];
    id = records_.Find(key);  // It may have come earlier in the block.
    if (id != kNoRecord) continue;
    arrival.header.frequency = *frequency;
    id = Create(key, arrival);
    block.is_new[j] = 1;
    NoteChange(id, change.is_news);
  }
}

// Room must be made for all the arrivals before the first gets its record.
void Table::ResolveWithinLimit(const Change& change, Block& block) {
  std::vector<Arrival> arrivals;
  arrivals.reserve(std::ranges::count(block.ids, kNoRecord));
  std::optional<DiskTier::Reader> disk;
  for (size_t j = 0; j < block.ids.size(); ++j) {
    if (block.ids[j] != kNoRecord) {
      Warm(block.ids[j]);
      continue;
    }
    const int64_t i = block.first + static_cast<int64_t>(j);
    if (disk_ != nullptr && !disk) disk.emplace(*disk_);
    if (const auto row = disk ? disk->Find(change.keys[i]) : std::nullopt) {
      arrivals.push_back({i, row->header, std::string(row->values)});
    } else if (const std::optional<int64_t> frequency = Admit(change, i)) {
      arrivals.push_back({i, {*frequency, kNoVersion, 0, 0}, std::nullopt});
    }
  }
  disk.reset();

  int64_t room = INT64_MAX;
  if (!arrivals.empty()) {
    Keys arriving;
    for (const Arrival& arrival : arrivals) arriving.Append(change.keys[arrival.position]);
    const auto pin = [&](bool pinned) {
      for (const RecordId id : block.ids) {
        if (id == kNoRecord) continue;
        records_.flags(id) = pinned ? records_.flags(id) | kPinned : records_.flags(id) & ~kPinned;
      }
    };
    pin(true);
    try {
      room = MakeRoom(UniqueKeys(arriving).keys.size());
    } catch (...) {
      pin(false);
      throw;
    }
    pin(false);
  }
  for (const Arrival& arrival : arrivals) {
    const Key key = change.keys[arrival.position];
    RecordId& id = block.ids[arrival.position - block.first];
    id = records_.Find(key);
    if (id != kNoRecord || room <= 0) continue;
    id = Create(key, arrival);
    block.is_new[arrival.position - block.first] = arrival.from_disk ? 0 : 1;
    if (!arrival.from_disk) NoteChange(id, change.is_news);
    --room;
  }
  if (options_.is_capped()) TrimWaiting();
}

void Table::ForEachBlock(const Change& change, FunctionRef<void(const Block&)> locked,
                         FunctionRef<void(const Block&)> unlocked) {
  const std::lock_guard writer(writer_);
  ++now_;
  int64_t prepared = 0;
  for (Block block; block.first < change.keys.size(); block.first += std::ssize(block.ids)) {
    const int64_t left = change.keys.size() - block.first;
    const bool is_bulk = ExpectsManyArrivals(change);
    // A cap must not drop one of the change's rows to make room for another, so there it is whole.
    int64_t count = options_.is_capped() ? left : std::min({left, kBlock, capacity_});
    if (is_bulk) {
      if (block.first >= prepared) prepared = block.first + PrepareForArrivals(left);
      count = std::min(prepared - block.first, ThreadLimit() > 1 ? kBulkBlock : kBlock);
    }
    GrowIndex(records_);
    GrowIndex(waiting_);
    if (records_.size() + count > capacity_ && std::ssize(victims_) < count) RankVictims(count);
    block.ids.resize(count);
    block.is_new.assign(count, 0);
    const int64_t before = records_.size();
    if (!is_bulk) records_.Find(change.keys, block.first, block.ids);
    {
      const std::lock_guard rows(rows_);
      is_bulk ? CreateAll(change, block) : Resolve(change, block);
      locked(block);
    }
    is_filling_ = 2 * (records_.size() - before) >= count;
    unlocked(block);
  }
}

void Table::NoteChange(RecordId id, bool is_news) {
  records_.flags(id) |= kUnwritten | (is_news ? kChanged : 0);
  has_news_ = has_news_ || is_news;
}

void Table::NoteRemoval(const Key& key) {
  if (removed_.Find(key) == kNoRecord) removed_.Insert(key);
  has_news_ = true;
}

void Table::InsertIds(const Keys& keys, const bool* may_insert, int64_t* ids) {
  // Most lookups find every key, and need not wait for a writer. A cap needs its rows warmed.
  if (!is_limited()) {
    FindIds(keys, ids);
    bool is_complete = true;
    for (int64_t i = 0; is_complete && i < keys.size(); ++i) {
      is_complete = ids[i] >= 0 || (may_insert != nullptr && !may_insert[i]);
    }
    if (is_complete) return;
  }
  const auto copy_ids = [&](const Block& block) {
    for (size_t j = 0; j < block.ids.size(); ++j) {
      ids[block.first + j] = block.ids[j] == kNoRecord ? int64_t{-1} : block.ids[j];
    }
  };
  const std::lock_guard writer(writer_);
  ForEachBlock({.keys = keys, .may_insert = may_insert}, [](const Block&) {}, copy_ids);
  // A key that was refused at first may have been let in further on.
  if (may_insert != nullptr) FindIds(keys, ids);
}

void Table::Write(int column, const Change& change, FunctionRef<void(int64_t, const Row&)> write) {
  const auto write_block = [&](const Block& block) {
    const int field = columns_[column].field;
    const auto write_row = [&](int64_t j) {
      const RecordId id = block.ids[j];
      write(block.first + j,
            {records_.At(field, id), block.is_new[j] != 0,
             frequency_ != kNoField ? records_.At<int64_t>(frequency_, id) : nullptr,
             version_ != kNoField ? records_.At<int64_t>(version_, id) : nullptr});
    };
    // A row is new only for the first occurrence of its key.
    const auto count = std::ssize(block.ids);
    ParallelFor(count, 2, [&](int64_t begin, int64_t end) {
      for (int64_t j = begin; j < end; ++j) {
        if (block.is_new[j] != 0) write_row(j);
      }
    });
    for (int64_t j = 0; j < count; ++j) {
      if (block.ids[j] == kNoRecord || block.is_new[j] != 0) continue;
      const RecordId ahead = block.ids[std::min<int64_t>(j + kPrefetchDistance, count - 1)];
      if (ahead != kNoRecord) __builtin_prefetch(records_.At(field, ahead));
      NoteChange(block.ids[j], change.is_news);
      write_row(j);
    }
  };
  ForEachBlock(change, write_block, [](const Block&) {});
}

void Table::TrainBlock(std::span<const int> columns, const Block& block, const Change* change,
                       Memory& room, Rule rule) {
  std::vector<int64_t> positions;
  std::vector<RecordId> ids;
  positions.reserve(block.ids.size());
  ids.reserve(block.ids.size());
  for (size_t j = 0; j < block.ids.size(); ++j) {
    if (block.ids[j] == kNoRecord) continue;
    positions.push_back(block.first + static_cast<int64_t>(j));
    ids.push_back(block.ids[j]);
  }
  size_t total = 0;
  for (const int column : columns) total += AlignUp(ids.size() * columns_[column].bytes);
  if (total > room.size()) room = Memory(total);

  std::vector<std::byte*> copies;
  std::byte* next = room.data();
  for (const int column : columns) {
    const Column& c = columns_[column];
    for (size_t j = 0; j < ids.size(); ++j) {
      const RecordId ahead = ids[std::min(j + kPrefetchDistance, ids.size() - 1)];
      __builtin_prefetch(records_.At(c.field, ahead));
      __builtin_prefetch(&records_.flags(ahead));
      CopyBytes(next + j * c.bytes, records_.At(c.field, ids[j]), c.bytes);
    }
    copies.push_back(next);
    next += AlignUp(ids.size() * c.bytes);
  }
  rule(positions, copies);

  const std::lock_guard rows(rows_);
  for (size_t k = 0; k < columns.size(); ++k) {
    const Column& c = columns_[columns[k]];
    for (size_t j = 0; j < ids.size(); ++j) {
      CopyBytes(records_.At(c.field, ids[j]), copies[k] + j * c.bytes, c.bytes);
    }
  }
  for (size_t j = 0; j < ids.size(); ++j) {
    NoteChange(ids[j], true);
    if (change == nullptr) continue;
    if (version_ != kNoField) *records_.At<int64_t>(version_, ids[j]) = change->step;
    if (frequency_ != kNoField && !change->counts.empty()) {
      int64_t& frequency = *records_.At<int64_t>(frequency_, ids[j]);
      frequency = SaturatingAdd(frequency, change->counts[positions[j]]);
    }
  }
}

void Table::Train(std::span<const int> columns, const Change& change, Rule rule) {
  const std::lock_guard writer(writer_);
  if (change.step >= 0) next_step_ = SaturatingAdd(change.step, 1);
  Memory room;
  ForEachBlock(
      change, [](const Block&) {},
      [&](const Block& block) { TrainBlock(columns, block, &change, room, rule); });
}

void Table::TrainIds(std::span<const int> columns, std::span<const int64_t> ids, Rule rule) {
  const std::lock_guard writer(writer_);
  Memory room;
  for (Block block; block.first < std::ssize(ids); block.first += kBlock) {
    block.ids.clear();
    for (int64_t i = block.first; i < std::min(block.first + kBlock, std::ssize(ids)); ++i) {
      block.ids.push_back(records_.Exists(ids[i]) ? static_cast<RecordId>(ids[i]) : kNoRecord);
    }
    TrainBlock(columns, block, nullptr, room, rule);
  }
}

int64_t Table::Remove(const Keys& keys) {
  const std::lock_guard writer(writer_);
  const int64_t before = CountRows();
  for (int64_t first = 0; first < keys.size(); first += kBlock) {
    const int64_t end = std::min(first + kBlock, keys.size());
    GrowIndex(removed_);
    std::vector<Key> on_disk;
    if (disk_ != nullptr) {
      const DiskTier::Reader disk(*disk_);
      for (int64_t i = first; i < end; ++i) {
        if (disk.Find(keys[i])) on_disk.push_back(keys[i]);
      }
    }
    const std::lock_guard rows(rows_);
    if (disk_ != nullptr) disk_->Erase(on_disk);
    for (const Key& key : on_disk) {
      if (was_saved_) NoteRemoval(key);
    }
    for (int64_t i = first; i < end; ++i) {
      if (const RecordId id = waiting_.Find(keys[i]); id != kNoRecord) waiting_.Erase(id);
      const RecordId id = records_.Find(keys[i]);
      if (id == kNoRecord) continue;
      const uint8_t flags = records_.flags(id);
      if ((flags & kSaved) != 0) NoteRemoval(keys[i]);
      records_.Erase(id);
      if ((flags & kOnDisk) != 0) --in_both_tiers_;
    }
  }
  return before - CountRows();
}

int64_t Table::RemoveIf(FunctionRef<bool(const Key&)> chosen) {
  const std::lock_guard writer(writer_);
  KeptKeys doomed;
  ForEachStored([&](const Stored& row) {
    if (chosen(row.key)) doomed.Append(row.key);
  });
  waiting_.ForEach([&](RecordId id) {
    if (chosen(waiting_.KeyOf(id))) doomed.Append(waiting_.KeyOf(id));
  });
  return Remove(doomed.keys());
}

int64_t Table::Evict(const Eviction& eviction, std::optional<int64_t> step) {
  const std::lock_guard writer(writer_);
  if (!step) step = next_step_;
  const bool by_step = eviction.steps_to_live > 0 && step.has_value();
  const bool by_norm = eviction.l2_threshold > 0;
  if (eviction.steps_to_live > 0 && !options_.keeps_version()) {
    Fail(Code::kFailedPrecondition,
         "the table keeps no versions, so it cannot evict by step; create it with GlobalStepEvict");
  }
  if (!by_step && !by_norm) return 0;
  const auto is_stale = [&](int64_t version) {
    return by_step && version != kNoVersion && *step - version > eviction.steps_to_live;
  };
  KeptKeys doomed;
  KeptKeys unstamped;
  Tensor values(refused_row_.dtype(), refused_row_.shape());
  ForEachStored([&](const Stored& row) {
    if (by_norm) CopyRow(0, row, values.data());
    if (is_stale(row.version) || (by_norm && HalfSquaredNorm(values) < eviction.l2_threshold)) {
      doomed.Append(row.key);
    } else if (by_step && row.version == kNoVersion) {
      unstamped.Append(row.key);
    }
  });
  waiting_.ForEach([&](RecordId id) {
    if (is_stale(*waiting_.At<int64_t>(waiting_version_, id))) doomed.Append(waiting_.KeyOf(id));
  });
  Write(0, {unstamped.keys()}, [&](int64_t, const Row& row) { *row.version = *step; });
  return Remove(doomed.keys());
}

}  // namespace tenon::embedding
