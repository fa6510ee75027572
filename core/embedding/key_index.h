#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>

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

  struct Segment {
    Memory memory;
    uint32_t buckets = 0;
    uint32_t size = 0;
  };
  struct Growth {
    int which;
    Segment segment;
  };

  // GCC drops calls to a function that only prefetches, unless it is inlined first.
  [[gnu::always_inline]] void Prefetch(int64_t number) const {
    const uint64_t hash = Mix(number);
    const Segment& segment = segments_[hash % kSegments];
    __builtin_prefetch(segment.memory.data<Bucket>() + Home(segment, hash));
  }

  // Looks only at the bucket that Prefetch asks for. If that does not settle it, asks for the next.
  std::optional<RecordId> FindAtHome(int64_t number) const {
    const uint64_t hash = Mix(number);
    const Segment& segment = segments_[hash % kSegments];
    if (segment.buckets == 0) return kNoRecord;
    const Bucket* bucket = segment.memory.data<Bucket>() + Home(segment, hash);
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
      const Bucket& bucket = segment.memory.data<Bucket>()[at];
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
  // The entry must be there.
  void Erase(int64_t number, RecordId id);

  // A larger copy of a segment that is getting full. Making it only reads the index, so searches
  // can go on meanwhile. Install swaps it in, and leaves the old segment in `growth`.
  std::optional<Growth> PlanGrowth() const;
  void Install(Growth& growth) { std::swap(segments_[growth.which], growth.segment); }

  size_t bytes() const;

 private:
  static constexpr int kSegments = 64;
  static constexpr int kCells = 5;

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
  static bool IsFuller(const Segment& segment, int percent) {
    return uint64_t{segment.size} * 100 >= uint64_t{segment.buckets} * kCells * percent;
  }
  static void Place(Segment& segment, int64_t number, RecordId id);
  Segment Grown(int which) const;

  std::array<Segment, kSegments> segments_;
};

}  // namespace tenon::embedding
