// Making a table, and reading it.
#include "core/embedding/table.h"

#include <algorithm>
#include <cstring>
#include <shared_mutex>

#include "core/base/dispatch.h"
#include "core/base/parallel.h"

namespace tenon::embedding {
namespace {

constexpr TypeSet kValueTypes = kFloats | kIndices;

size_t RowBytes(const Tensor& initial) {
  Require(initial.rank() >= 1 && initial.size() > 0,
          "a table needs at least one initial row, of at least one element, but got ", initial);
  if (!Contains(kValueTypes, initial.dtype())) {
    Fail(Code::kUnimplemented, "a table's rows are float32, float64, int32 or int64, not ",
         initial.dtype());
  }
  return initial.bytes() / initial.dim(0);
}

// Chunks are at most about a megabyte, and small beside any limit on the table's memory.
int ChunkBits(const TableOptions& options, size_t row_bytes) {
  int64_t bytes = 1 << 20;
  for (const int64_t limit : {options.max_bytes, options.is_tiered() ? options.memory_bytes : 0}) {
    if (limit > 0) bytes = std::min(bytes, limit / 256);
  }
  return std::clamp(static_cast<int>(std::bit_width(bytes / row_bytes)) - 1, 0, 12);
}

TableOptions Checked(TableOptions options) {
  Require(Contains(kIndices | Types(DType::kString), options.key_dtype),
          "keys must be int64, int32 or string, not ", options.key_dtype);
  Require(options.admit_frequency >= 0, "filter_freq must not be negative, but is ",
          options.admit_frequency);
  Require(options.max_rows >= 0 && options.max_bytes >= 0,
          "max_rows and max_bytes must not be negative");
  if (options.admit_frequency == 0) options.bloom_keys = 0;
  if (options.bloom_keys > 0) CountingFilter::HashCount(options.bloom_probability);
  if (options.is_tiered()) {
    Require(options.memory_bytes > 0, "storage_size must be positive, but is ",
            options.memory_bytes);
    Require(options.bloom_keys == 0, "a Bloom filter cannot be combined with tiered storage");
    Require(!options.is_capped(), "a cap on rows or bytes cannot be combined with tiered storage");
    Require(!options.is_hash_table, "a hash table cannot have tiered storage");
  }
  return options;
}

template <typename Word>
void ScatterInitial(const Tensor& initial, size_t width, uint64_t bits, std::byte* to) {
  const uint64_t rows = initial.dim(0);
  for (size_t j = 0; j < width; ++j) {
    reinterpret_cast<Word*>(to)[j] = initial.data<Word>()[((bits >> 32) * rows >> 32) * width + j];
    bits = bits * 6364136223846793005 + 1442695040888963407;
  }
}

}  // namespace

Table::Table(TableOptions options, Tensor initial)
    : options_(Checked(std::move(options))),
      records_(options_.key_dtype == DType::kString, ChunkBits(options_, RowBytes(initial))),
      waiting_(options_.key_dtype == DType::kString, ChunkBits(options_, RowBytes(initial))),
      waiting_frequency_(waiting_.AddField(sizeof(int64_t))),
      waiting_version_(waiting_.AddField(sizeof(int64_t))),
      removed_(options_.key_dtype == DType::kString, ChunkBits(options_, RowBytes(initial))) {
  if (options_.keeps_frequency()) frequency_ = records_.AddField(sizeof(int64_t));
  if (options_.keeps_version()) version_ = records_.AddField(sizeof(int64_t));
  if (options_.is_tiered() || options_.is_capped()) heat_ = records_.AddField(sizeof(uint32_t));
  if (options_.bloom_keys > 0) {
    bloom_counters_ = Tensor::Zeros(
        CountingFilter::CounterType(options_.admit_frequency),
        {CountingFilter::CounterCount(options_.bloom_keys, options_.bloom_probability)});
  }
  refused_row_ = Tensor(initial.dtype(), initial.shape().Sub(1));
  Dispatch<kValueTypes>(initial.dtype(), [&]<typename T>() {
    std::ranges::fill(refused_row_.values<T>(), static_cast<T>(options_.refused_value));
  });
  AppendColumn(std::move(initial));
  if (options_.is_tiered()) disk_ = std::make_unique<DiskTier>(options_.disk_directory);
}

Table::~Table() = default;

void Table::AppendColumn(Tensor initial) {
  const size_t bytes = RowBytes(initial);
  const int64_t capacity = CapacityWith(bytes);
  if (options_.is_capped() && capacity < records_.size()) {
    Fail(Code::kResourceExhausted, "with another slot, max_bytes = ", options_.max_bytes,
         " has room for ", capacity, " of the table's ", records_.size(), " rows");
  }
  const size_t offset = columns_.empty() ? 0 : columns_.back().offset + columns_.back().bytes;
  columns_.reserve(columns_.size() + 1);
  const Column& column =
      columns_.emplace_back(records_.AddField(bytes), bytes, offset, std::move(initial));
  records_.ForEach([&](RecordId id) {
    WriteInitial(column, records_.KeyOf(id).number, records_.At(column.field, id));
  });
  capacity_ = capacity;
}

int Table::AddColumn(Tensor initial) {
  const std::lock_guard writer(writer_);
  const std::lock_guard rows(rows_);
  AppendColumn(std::move(initial));
  return static_cast<int>(columns_.size()) - 1;
}

int64_t Table::CountRows() const {
  return records_.size() + (disk_ != nullptr ? disk_->size() - in_both_tiers_ : 0);
}

int64_t Table::size() const {
  const std::shared_lock rows(rows_);
  return CountRows();
}

int64_t Table::capacity() const {
  const std::shared_lock rows(rows_);
  return capacity_;
}

size_t Table::memory_bytes() const {
  const std::shared_lock rows(rows_);
  return records_.bytes() + waiting_.bytes() + removed_.bytes() + bloom_counters_.bytes();
}

CountingFilter Table::Bloom() const {
  return {bloom_counters_, 0, bloom_counters_.size(),
          CountingFilter::HashCount(options_.bloom_probability), options_.admit_frequency};
}

void Table::WriteInitial(const Column& column, int64_t number, std::byte* to) const {
  const Tensor& initial = column.initial;
  const int64_t rows = initial.shape()[0];
  if (rows == 1) {
    CopyBytes(to, initial.data(), column.bytes);
  } else if (!options_.is_hash_table) {
    // A division takes longer than the copy.
    const int64_t row = (rows & (rows - 1)) == 0 ? number & (rows - 1) : FloorMod(number, rows);
    CopyBytes(to, initial.data() + row * column.bytes, column.bytes);
  } else if (SizeOf(initial.dtype()) == 4) {
    ScatterInitial<uint32_t>(initial, column.bytes / 4, Mix(number), to);
  } else {
    ScatterInitial<uint64_t>(initial, column.bytes / 8, Mix(number), to);
  }
}

void Table::WriteAbsent(int column, int64_t number, std::byte* to) const {
  if (column == 0 && options_.admit_frequency > 0) {
    CopyBytes(to, refused_row_.data(), columns_[0].bytes);
  } else {
    WriteInitial(columns_[column], number, to);
  }
}

void Table::CopyRow(int column, const Stored& row, std::byte* to) const {
  const Column& c = columns_[column];
  if (row.id != kNoRecord) {
    CopyBytes(to, records_.At(c.field, row.id), c.bytes);
  } else if (c.offset < row.on_disk.size()) {
    std::memcpy(to, row.on_disk.data() + c.offset, c.bytes);
  } else {
    WriteInitial(c, row.key.number, to);
  }
}

Table::Stored Table::StoredAt(RecordId id) const {
  return {records_.KeyOf(id),
          frequency_ != kNoField ? *records_.At<int64_t>(frequency_, id) : 0,
          version_ != kNoField ? *records_.At<int64_t>(version_, id) : kNoVersion,
          (records_.flags(id) & kChanged) != 0,
          id,
          {}};
}

Table::Stored Table::StoredFrom(const DiskTier::Row& row) const {
  const bool is_changed = row.header.changed_in == generation_;
  return {row.key, row.header.frequency, row.header.version, is_changed, kNoRecord, row.values};
}

void Table::ForEachStored(FunctionRef<void(const Stored&)> visit) const {
  records_.ForEach([&](RecordId id) { visit(StoredAt(id)); });
  if (disk_ == nullptr) return;
  DiskTier::Reader(*disk_).ForEach([&](const DiskTier::Row& row) {
    if (records_.Find(row.key) == kNoRecord) visit(StoredFrom(row));
  });
}

void Table::LookupBlock(int column, const Keys& keys, int64_t first, int64_t count, std::byte* out,
                        Keys& found_on_disk) const {
  RecordId ids[kBlock];
  const std::shared_lock rows(rows_);
  records_.Find(keys, first, std::span(ids, count));
  const int field = columns_[column].field;
  const size_t bytes = columns_[column].bytes;
  const auto prefetch = [&](int64_t i) __attribute__((always_inline)) {
    if (i >= count || ids[i] == kNoRecord) return;
    const std::byte* row = records_.At(field, ids[i]);
    __builtin_prefetch(row);
    if (bytes != 64) __builtin_prefetch(row + std::min<size_t>(bytes, 128) - 1);
  };
  for (size_t i = 0; i < kPrefetchDistance; ++i) prefetch(i);
  std::optional<DiskTier::Reader> disk;
  for (int64_t i = 0; i < count; ++i) {
    prefetch(i + kPrefetchDistance);
    std::byte* to = out + (first + i) * bytes;
    if (ids[i] != kNoRecord) {
      CopyBytes(to, records_.At(field, ids[i]), bytes);
      if (disk_ != nullptr) Warm(ids[i]);
      continue;
    }
    const Key key = keys[first + i];
    if (disk_ != nullptr && !disk) disk.emplace(*disk_);
    if (const auto row = disk ? disk->Find(key) : std::nullopt) {
      CopyRow(column, StoredFrom(*row), to);
      found_on_disk.Append(key);
    } else {
      WriteAbsent(column, key.number, to);
    }
  }
}

void Table::Lookup(int column, const Keys& keys, std::byte* out) {
  if (disk_ != nullptr) ++now_;
  std::mutex mutex;
  Keys to_promote;
  ParallelFor(keys.size(), 15, [&](int64_t begin, int64_t end) {
    Keys found_on_disk;
    for (int64_t first = begin; first < end; first += kBlock) {
      LookupBlock(column, keys, first, std::min(kBlock, end - first), out, found_on_disk);
    }
    if (found_on_disk.size() == 0) return;
    const std::lock_guard lock(mutex);
    for (int64_t i = 0; i < found_on_disk.size(); ++i) to_promote.Append(found_on_disk[i]);
  });
  if (to_promote.size() > 0) Promote(to_promote);
}

void Table::LookupMetadata(const Keys& keys, int64_t* frequencies, int64_t* versions) const {
  const std::shared_lock rows(rows_);
  std::optional<DiskTier::Reader> disk;
  if (disk_ != nullptr) disk.emplace(*disk_);
  for (int64_t i = 0; i < keys.size(); ++i) {
    Stored row{keys[i], 0, kNoVersion};
    if (const RecordId id = records_.Find(row.key); id != kNoRecord) {
      row = StoredAt(id);
    } else if (const auto on_disk = disk ? disk->Find(row.key) : std::nullopt) {
      row = StoredFrom(*on_disk);
    } else if (const RecordId waiting = waiting_.Find(row.key); waiting != kNoRecord) {
      row.frequency = *waiting_.At<int64_t>(waiting_frequency_, waiting);
      row.version = *waiting_.At<int64_t>(waiting_version_, waiting);
    } else if (bloom_counters_) {
      row.frequency = Bloom().Count(row.key.number);
    }
    if (frequencies != nullptr) frequencies[i] = row.frequency;
    if (versions != nullptr) versions[i] = row.version;
  }
}

void Table::FindIds(const Keys& keys, int64_t* ids) const {
  ParallelFor(keys.size(), 8, [&](int64_t begin, int64_t end) {
    RecordId found[kBlock];
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t count = std::min(kBlock, end - first);
      const std::shared_lock rows(rows_);
      records_.Find(keys, first, std::span(found, count));
      for (int64_t i = 0; i < count; ++i) {
        ids[first + i] = found[i] == kNoRecord ? int64_t{-1} : found[i];
      }
    }
  });
}

void Table::LookupIds(int column, std::span<const int64_t> ids, std::byte* out) const {
  ParallelFor(std::ssize(ids), 8, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kBlock) {
      const std::shared_lock rows(rows_);
      const Column& c = columns_[column];
      for (int64_t i = first; i < std::min(first + kBlock, end); ++i) {
        const int64_t ahead = ids[std::min<int64_t>(i + kPrefetchDistance, end - 1)];
        if (ahead >= 0 && ahead < records_.end()) {
          __builtin_prefetch(records_.At(c.field, ahead));
          __builtin_prefetch(&records_.flags(ahead));
        }
        if (!records_.Exists(ids[i])) continue;
        CopyBytes(out + i * c.bytes, records_.At(c.field, ids[i]), c.bytes);
      }
    }
  });
}

}  // namespace tenon::embedding
