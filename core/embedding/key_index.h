#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "core/base/memory.h"
#include "core/embedding/keys.h"

namespace tenon::embedding {

using RecordId = uint32_t;
inline constexpr RecordId kNoRecord = UINT32_MAX;

// A hash map from key numbers to records, in which a search usually reads one cache line. It is
// cut into segments that grow one at a time and at different sizes, so that neither the time nor
// the memory of a whole rehash is ever needed. A number may occur more than once.
class KeyIndex {
 public:
  // On average, as segments are between 53% and 80% full.
  static constexpr size_t kBytesPerKey = 20;
  static constexpr int kSegments = 64;

  // Its buckets lie in pages of one size, but for the last. Those that one segment outgrows serve
  // the next, since fresh memory costs more than rehashing does.
  struct Segment {
    std::vector<Memory> pages;
    uint32_t buckets = 0;
    uint32_t size = 0;
  };

  // GCC drops calls to a function that only prefetches, unless it is inlined first.
  [[gnu::always_inline]] void Prefetch(int64_t number) const {
    const uint64_t hash = Mix(number);
    const Segment& segment = segments_[hash % kSegments];
    if (segment.buckets > 0) __builtin_prefetch(&At(segment, Home(segment, hash)));
  }

  // Also the next bucket, which many insertions need.
  [[gnu::always_inline]] void PrefetchForInsertion(int64_t number) const {
    const uint64_t hash = Mix(number);
    const Segment& segment = segments_[hash % kSegments];
    if (segment.buckets == 0) return;
    const Bucket* bucket = &At(segment, Home(segment, hash));
    __builtin_prefetch(bucket, 1);
    __builtin_prefetch(bucket + 1, 1);
  }

  // Looks only at the bucket that Prefetch asks for. If that does not settle it, asks for the next.
  std::optional<RecordId> FindAtHome(int64_t number) const {
    const uint64_t hash = Mix(number);
    const Segment& segment = segments_[hash % kSegments];
    if (segment.buckets == 0) return kNoRecord;
    const Bucket* bucket = &At(segment, Home(segment, hash));
    if (const unsigned found = bucket->Matches(number)) return bucket->ids[std::countr_zero(found)];
    if (bucket->passed == 0) return kNoRecord;
    __builtin_prefetch(bucket + 1);
    __builtin_prefetch(bucket + 2);
    return std::nullopt;
  }

  // The first record under `number` for which `accept(id)` holds.
  template <typename Accept>
  RecordId Find(int64_t number, const Accept& accept) const {
    const uint64_t hash = Mix(number);
    const Segment& segment = segments_[hash % kSegments];
    uint32_t at = Home(segment, hash);
    for (uint32_t left = segment.buckets; left > 0; --left) {
      const Bucket& bucket = At(segment, at);
      for (unsigned found = bucket.Matches(number); found != 0; found &= found - 1) {
        const RecordId id = bucket.ids[std::countr_zero(found)];
        if (accept(id)) return id;
      }
      if (bucket.passed == 0) break;
      if (++at == segment.buckets) at = 0;
    }
    return kNoRecord;
  }

  void Insert(int64_t number, RecordId id);
  static int SegmentOf(int64_t number) { return static_cast<int>(Mix(number) % kSegments); }
  // Grows the segment now, if it could not take `count` more entries.
  void MakeRoom(int which, int64_t count);
  // Returns where the number's record is named, until its segment grows. That must have room.
  // Threads may call it at once for different segments.
  RecordId* FindOrInsert(int64_t number, RecordId id) {
    const uint64_t hash = Mix(number);
    Segment& segment = segments_[hash % kSegments];
    uint32_t at = Home(segment, hash);
    for (uint32_t left = segment.buckets; left > 0; --left) {
      Bucket& bucket = At(segment, at);
      if (const unsigned found = bucket.Matches(number))
        return &bucket.ids[std::countr_zero(found)];
      if (bucket.passed == 0) break;
      if (++at == segment.buckets) at = 0;
    }
    return Place(segment, hash, number, id);
  }
  // The entry must be there.
  void Erase(int64_t number, RecordId id);

  void Clear();

  // The segments that would be getting full after their share of `more` insertions.
  std::vector<int> Crowded(int64_t more) const;
  // Enlarges one of them. Searches, and the growth of other segments, can go on meanwhile: only
  // swapping the copy in holds `lock`.
  template <typename Lock>
  void Grow(int which, int64_t more, Lock& lock) {
    Segment segment = Grown(which, more / kSegments);
    {
      const std::lock_guard held(lock);
      std::swap(segments_[which], segment);
    }
    Recycle(segment);
  }

  size_t bytes() const;

 private:
  static constexpr int kCells = 5;
  static constexpr uint32_t kPageBuckets = 512;

  struct Bucket {
    // Without branches, since which cell matches cannot be predicted.
    unsigned Matches(int64_t number) const {
      const auto bit = [&](int cell) { return unsigned{numbers[cell] == number} << cell; };
      return (bit(0) | bit(1) | bit(2) | bit(3) | bit(4)) & occupied;
    }

    int64_t numbers[kCells];
    RecordId ids[kCells];
    uint16_t occupied;  // A bit for each cell.
    uint16_t passed;    // How many entries found it full and lie further on. It saturates.
  };
  static_assert(sizeof(Bucket) == 64);

  static uint32_t Home(const Segment& segment, uint64_t hash) {
    return (hash >> 32) * segment.buckets >> 32;
  }
  static Bucket& At(const Segment& segment, uint32_t at) {
    return segment.pages[at / kPageBuckets].data<Bucket>()[at % kPageBuckets];
  }
  static bool Crowds(uint64_t entries, uint64_t buckets, int percent) {
    return entries * 100 >= buckets * kCells * percent;
  }
  [[gnu::always_inline]] static RecordId* Place(Segment& segment, uint64_t hash, int64_t number,
                                                RecordId id) {
    uint32_t at = Home(segment, hash);
    Bucket* bucket = &At(segment, at);
    while (bucket->occupied == (1 << kCells) - 1) {
      if (bucket->passed != UINT16_MAX) ++bucket->passed;
      if (++at == segment.buckets) at = 0;
      bucket = &At(segment, at);
    }
    const int cell = std::countr_one(bucket->occupied);
    bucket->numbers[cell] = number;
    bucket->ids[cell] = id;
    bucket->occupied |= 1 << cell;
    ++segment.size;
    return &bucket->ids[cell];
  }
  Memory EmptyPage(uint32_t buckets);
  Segment Grown(int which, int64_t more);
  void Recycle(Segment& segment);

  std::array<Segment, kSegments> segments_;
  mutable std::mutex spare_mutex_;
  std::vector<Memory> spare_pages_;
};

}  // namespace tenon::embedding
