// Adding many rows at once, on several threads.
#include <sys/mman.h>

#include <algorithm>

#include "core/base/parallel.h"
#include "core/embedding/table.h"

namespace tenon::embedding {
namespace {

using Bytes = std::span<std::byte>;

constexpr uintptr_t kHugePageBytes = 2 << 20;
constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older systems refuse harmlessly.
constexpr int64_t kMinBulkKeys = 1024;
constexpr int64_t kMaxPreparedRows = 1 << 17;
constexpr int64_t kMaxPreparedBytes = 16 << 20;

// Two threads that asked for parts of one huge page would each clear the whole.
std::vector<Bytes> JoinedByHugePage(const std::vector<Bytes>& chunks) {
  const auto page_of = [](const std::byte* at) {
    return reinterpret_cast<uintptr_t>(at) / kHugePageBytes;
  };
  std::vector<Bytes> joined;
  for (const Bytes chunk : chunks) {
    if (!joined.empty() && joined.back().data() + joined.back().size() == chunk.data() &&
        page_of(joined.back().data() + joined.back().size() - 1) ==
            page_of(chunk.data() + chunk.size() - 1)) {
      joined.back() = {joined.back().data(), joined.back().size() + chunk.size()};
    } else {
      joined.push_back(chunk);
    }
  }
  return joined;
}

}  // namespace

void Table::GrowIndex(Records& records) {
  for (const int segment : records.index().Crowded(0)) records.index().Grow(segment, 0, rows_);
}

// Only where every key simply gets a row.
bool Table::ExpectsManyArrivals(const Change& change) const {
  return is_filling_ && change.keys.size() >= kMinBulkKeys && change.may_insert == nullptr &&
         options_.admit_frequency == 0 && options_.key_dtype != DType::kString && !is_limited() &&
         removed_.size() == 0 && records_.end() < INT32_MAX - kMaxPreparedRows;
}

// Returns for how many of the keys there is room. The system takes longer to supply fresh pages
// than the insertions take otherwise, so threads share that work, and readers need not wait for it.
int64_t Table::PrepareForArrivals(int64_t keys) {
  const int64_t affordable = kMaxPreparedBytes / static_cast<int64_t>(records_.bytes_per_record());
  // The keys may yet turn out to be known, so the room stays in proportion to the table.
  const int64_t limit = std::min({affordable, kMaxPreparedRows, kMinBulkKeys + records_.size()});
  const int64_t rows = std::clamp<int64_t>(limit, 1, keys);
  std::vector<Bytes> fresh;
  {
    const std::lock_guard lock(rows_);
    fresh = JoinedByHugePage(records_.Reserve(rows));
  }
  const std::vector<int> crowded = records_.index().Crowded(rows);
  const auto prepare = [&](int64_t task, int) {
    if (task < std::ssize(fresh)) {
      madvise(fresh[task].data(), fresh[task].size(), kPopulateWrite);
    } else {
      records_.index().Grow(crowded[task - fresh.size()], rows, rows_);
    }
  };
  ParallelTasks(std::ssize(fresh) + std::ssize(crowded), prepare);
  return rows;
}

// As Create does for each new key.
void Table::CreateAll(const Change& change, Block& block) {
  const auto numbers = change.keys.numbers().subspan(block.first, block.ids.size());
  const int64_t before = records_.size();
  records_.FindOrInsert(numbers, block.ids, block.is_new);
  const uint8_t flags = kUnwritten | (change.is_news ? kChanged : 0);
  ParallelFor(std::ssize(numbers), 5, [&](int64_t begin, int64_t end) {
    for (int64_t j = begin; j < end; ++j) {
      if (block.is_new[j] == 0) continue;
      const RecordId id = block.ids[j];
      const RecordId ahead = block.ids[std::min<int64_t>(j + kPrefetchDistance, end - 1)];
      for (const Column& column : columns_) {
        __builtin_prefetch(records_.At(column.field, ahead), 1);
        WriteInitial(column, numbers[j], records_.At(column.field, id));
      }
      if (frequency_ != kNoField) *records_.At<int64_t>(frequency_, id) = 0;
      if (version_ != kNoField) *records_.At<int64_t>(version_, id) = kNoVersion;
      records_.flags(id) |= flags;
    }
  });
  has_news_ = has_news_ || (change.is_news && records_.size() > before);
}

}  // namespace tenon::embedding
