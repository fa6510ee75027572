#include "core/embedding/key_index.h"

#include <cmath>
#include <cstring>

namespace tenon::embedding {
namespace {

constexpr int kPlannedPercent = 80;
// Insert itself grows a segment only at this load, which large ones never reach between plans.
constexpr int kUrgentPercent = 90;
constexpr double kGrowthFactor = 1.5;

}  // namespace

void KeyIndex::Place(Segment& segment, int64_t number, RecordId id) {
  Bucket* buckets = segment.memory.data<Bucket>();
  uint32_t at = Home(segment, Mix(number));
  while (buckets[at].occupied == (1 << kCells) - 1) {
    if (buckets[at].passed != UINT16_MAX) ++buckets[at].passed;
    if (++at == segment.buckets) at = 0;
  }
  const int cell = std::countr_one(buckets[at].occupied);
  buckets[at].numbers[cell] = number;
  buckets[at].ids[cell] = id;
  buckets[at].occupied |= 1 << cell;
  ++segment.size;
}

KeyIndex::Segment KeyIndex::Grown(int which) const {
  const Segment& old = segments_[which];
  // Each segment has its own ladder of sizes, so the index as a whole grows smoothly.
  double size = std::pow(kGrowthFactor, static_cast<double>(which) / kSegments);
  while (size < old.buckets + 1) size *= kGrowthFactor;
  const auto count = static_cast<uint32_t>(size);
  Segment grown{Memory(count * sizeof(Bucket)), count};
  std::memset(grown.memory.data(), 0, grown.memory.size());
  for (const Bucket& bucket : std::span(old.memory.data<Bucket>(), old.buckets)) {
    for (unsigned cells = bucket.occupied; cells != 0; cells &= cells - 1) {
      const int cell = std::countr_zero(cells);
      Place(grown, bucket.numbers[cell], bucket.ids[cell]);
    }
  }
  return grown;
}

void KeyIndex::Insert(int64_t number, RecordId id) {
  const int which = static_cast<int>(Mix(number) % kSegments);
  if (IsFuller(segments_[which], kUrgentPercent)) segments_[which] = Grown(which);
  Place(segments_[which], number, id);
}

void KeyIndex::Erase(int64_t number, RecordId id) {
  const uint64_t hash = Mix(number);
  Segment& segment = segments_[hash % kSegments];
  for (uint32_t at = Home(segment, hash);; at = (at + 1) % segment.buckets) {
    Bucket& bucket = segment.memory.data<Bucket>()[at];
    for (unsigned found = bucket.Matches(number); found != 0; found &= found - 1) {
      const int cell = std::countr_zero(found);
      if (bucket.ids[cell] != id) continue;
      bucket.occupied &= ~(1 << cell);
      --segment.size;
      return;
    }
    if (bucket.passed != UINT16_MAX) --bucket.passed;
  }
}

std::optional<KeyIndex::Growth> KeyIndex::PlanGrowth() const {
  for (int which = 0; which < kSegments; ++which) {
    const Segment& segment = segments_[which];
    if (segment.size > 0 && IsFuller(segment, kPlannedPercent)) return Growth{which, Grown(which)};
  }
  return std::nullopt;
}

size_t KeyIndex::bytes() const {
  size_t total = 0;
  for (const Segment& segment : segments_) total += segment.memory.size();
  return total;
}

}  // namespace tenon::embedding
