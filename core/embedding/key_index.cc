#include "core/embedding/key_index.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tenon::embedding {
namespace {

constexpr int kPlannedPercent = 80;
// Insertions grow a segment only at this load, which large ones never reach between plans.
constexpr int kUrgentPercent = 90;
constexpr double kGrowthFactor = 1.5;

}  // namespace

Memory KeyIndex::EmptyPage(uint32_t buckets) {
  Memory page;
  if (const std::lock_guard lock(spare_mutex_); buckets == kPageBuckets && !spare_pages_.empty()) {
    page = std::move(spare_pages_.back());
    spare_pages_.pop_back();
  }
  if (page.size() == 0) page = Memory(buckets * sizeof(Bucket));
  std::memset(page.data(), 0, page.size());
  return page;
}

void KeyIndex::Recycle(Segment& segment) {
  const std::lock_guard lock(spare_mutex_);
  for (Memory& page : segment.pages) {
    if (page.size() == kPageBuckets * sizeof(Bucket)) spare_pages_.push_back(std::move(page));
  }
}

KeyIndex::Segment KeyIndex::Grown(int which, int64_t more) {
  const Segment& old = segments_[which];
  // Each segment has its own ladder of sizes, so the index as a whole grows smoothly.
  double size = std::pow(kGrowthFactor, static_cast<double>(which) / kSegments);
  while (size < old.buckets + 1 ||
         Crowds(old.size + more, static_cast<uint64_t>(size), kPlannedPercent)) {
    size *= kGrowthFactor;
  }
  Segment grown{.buckets = static_cast<uint32_t>(size)};
  for (uint32_t first = 0; first < grown.buckets; first += kPageBuckets) {
    grown.pages.push_back(EmptyPage(std::min(kPageBuckets, grown.buckets - first)));
  }
  // Listing a page's entries first avoids a branch on how many each bucket has.
  std::array<int64_t, kPageBuckets * kCells> numbers;
  std::array<RecordId, kPageBuckets * kCells> ids;
  for (const Memory& page : old.pages) {
    size_t count = 0;
    for (const Bucket& bucket : std::span(page.data<Bucket>(), page.size() / sizeof(Bucket))) {
#pragma GCC unroll 5
      for (int cell = 0; cell < kCells; ++cell) {
        numbers[count] = bucket.numbers[cell];
        ids[count] = bucket.ids[cell];
        count += (bucket.occupied >> cell) & 1;
      }
    }
    for (size_t i = 0; i < count; ++i) Place(grown, Mix(numbers[i]), numbers[i], ids[i]);
  }
  return grown;
}

void KeyIndex::MakeRoom(int which, int64_t count) {
  Segment& segment = segments_[which];
  if (count > 0 && Crowds(segment.size + count - 1, segment.buckets, kUrgentPercent)) [[unlikely]] {
    segment = Grown(which, count);
  }
}

void KeyIndex::Insert(int64_t number, RecordId id) {
  const uint64_t hash = Mix(number);
  const int which = static_cast<int>(hash % kSegments);
  MakeRoom(which, 1);
  Place(segments_[which], hash, number, id);
}

void KeyIndex::Erase(int64_t number, RecordId id) {
  const uint64_t hash = Mix(number);
  Segment& segment = segments_[hash % kSegments];
  for (uint32_t at = Home(segment, hash);; at = (at + 1) % segment.buckets) {
    Bucket& bucket = At(segment, at);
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

void KeyIndex::Clear() {
  segments_ = {};
  const std::lock_guard lock(spare_mutex_);
  spare_pages_.clear();
}

std::vector<int> KeyIndex::Crowded(int64_t more) const {
  std::vector<int> crowded;
  for (int which = 0; which < kSegments; ++which) {
    const uint64_t entries = segments_[which].size + more / kSegments;
    if (entries > 0 && Crowds(entries, segments_[which].buckets, kPlannedPercent)) {
      crowded.push_back(which);
    }
  }
  return crowded;
}

size_t KeyIndex::bytes() const {
  const std::lock_guard lock(spare_mutex_);
  size_t buckets = spare_pages_.size() * kPageBuckets;
  for (const Segment& segment : segments_) buckets += segment.buckets;
  return buckets * sizeof(Bucket);
}

}  // namespace tenon::embedding
