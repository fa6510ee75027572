#include "core/embedding/records.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/base/parallel.h"

namespace tenon::embedding {

Records::Records(bool has_text, int chunk_bits) : has_text_(has_text), chunk_bits_(chunk_bits) {
  AddField(sizeof(int64_t));
  AddField(sizeof(uint8_t));
  if (has_text) AddField(sizeof(TString));
}

Records::~Records() { Clear(); }

size_t Records::bytes() const {
  size_t total = index_.bytes() + free_.capacity() * sizeof(RecordId);
  for (const Field& field : fields_) total += field.chunks.size() * field.bytes << chunk_bits_;
  return total;
}

size_t Records::bytes_per_record() const {
  size_t total = KeyIndex::kBytesPerKey;
  for (const Field& field : fields_) total += field.bytes;
  return total;
}

void Records::Cover(Field& field, int64_t records) const {
  while (static_cast<int64_t>(field.chunks.size()) << chunk_bits_ < records) {
    field.chunks.emplace_back(field.bytes << chunk_bits_);
  }
}

int Records::AddField(size_t bytes) {
  Field field{bytes, {}};
  Cover(field, end_);
  fields_.push_back(std::move(field));
  return static_cast<int>(fields_.size()) - 1;
}

void Records::Find(const Keys& keys, int64_t first, std::span<RecordId> ids) const {
  const int64_t* numbers = keys.numbers().data() + first;
  for (size_t i = 0; i < std::min(kPrefetchDistance, ids.size()); ++i) index_.Prefetch(numbers[i]);
  // Searches that need another cache line wait here until it has had time to come.
  std::array<size_t, 64> unsettled;
  size_t waiting = 0;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (i + kPrefetchDistance < ids.size()) index_.Prefetch(numbers[i + kPrefetchDistance]);
    if (const auto id = has_text_ ? std::nullopt : index_.FindAtHome(numbers[i])) {
      ids[i] = *id;
    } else {
      unsettled[waiting++] = i;
    }
    if (waiting < unsettled.size() && i + 1 < ids.size()) continue;
    for (const size_t j : std::span(unsettled).first(waiting)) ids[j] = Find(keys[first + j]);
    waiting = 0;
  }
}

std::vector<std::span<std::byte>> Records::Reserve(int64_t count) {
  const int64_t records = size() + count;
  std::vector<std::span<std::byte>> added;
  for (Field& field : fields_) {
    const size_t before = field.chunks.size();
    Cover(field, records);
    for (const Memory& chunk : std::span(field.chunks).subspan(before)) {
      added.emplace_back(chunk.data(), chunk.size());
    }
  }
  return added;
}

[[gnu::always_inline]] inline RecordId Records::Occupy(int64_t number) {
  const RecordId id = next_id();
  if (free_.empty()) {
    ++end_;
  } else {
    free_.pop_back();
  }
  *At<int64_t>(kNumbers, id) = number;
  flags(id) = 1;
  return id;
}

RecordId Records::Insert(const Key& key) {
  // All that can fail comes before the first change.
  if (free_.empty() && end_ % (RecordId{1} << chunk_bits_) == 0) {
    if (end_ >= INT32_MAX) Fail(Code::kResourceExhausted, "a table holds at most 2^31 rows");
    for (Field& field : fields_) Cover(field, end_ + int64_t{1});
  }
  std::optional<TString> text;
  if (has_text_) text.emplace(key.text);
  index_.Insert(key.number, next_id());
  const RecordId id = Occupy(key.number);
  if (text) std::construct_at(At<TString>(kTexts, id), std::move(*text));
  return id;
}

void Records::FindOrInsert(std::span<const int64_t> numbers, std::span<RecordId> ids,
                           std::span<uint8_t> is_new) {
  struct Search {
    uint32_t position;
    RecordId id;
    RecordId* cell;
  };
  const int shares = numbers.size() < 4096 ? 1 : std::min(ThreadLimit(), 16);
  std::vector<std::vector<Search>> searches(shares);
  for (auto& own : searches) own.reserve(numbers.size() / shares * 9 / 8);
  std::array<int64_t, KeyIndex::kSegments> counts{};
  for (uint32_t i = 0; i < numbers.size(); ++i) {
    const int segment = KeyIndex::SegmentOf(numbers[i]);
    ++counts[segment];
    searches[segment * shares / KeyIndex::kSegments].push_back({i, kNoRecord, nullptr});
  }
  for (int segment = 0; segment < KeyIndex::kSegments; ++segment) {
    index_.MakeRoom(segment, counts[segment]);
  }
  Reserve(std::ssize(numbers));

  // Nothing fails from here on. At first, a new key's id is made from its position.
  const RecordId base = end_;
  ParallelTasks(shares, [&](int64_t share, int) {
    const std::span own(searches[share]);
    for (size_t i = 0; i < own.size() + kPrefetchDistance / 2; ++i) {
      if (i < own.size()) index_.PrefetchForInsertion(numbers[own[i].position]);
      if (i < kPrefetchDistance / 2) continue;
      Search& search = own[i - kPrefetchDistance / 2];
      search.cell = index_.FindOrInsert(numbers[search.position], base + search.position);
      search.id = *search.cell;
    }
  });
  for (const auto& own : searches) {
    for (const Search& search : own) ids[search.position] = search.id;
  }
  bool has_moved = false;
  for (uint32_t i = 0; i < numbers.size(); ++i) {
    if (ids[i] == base + i) {
      ids[i] = Occupy(numbers[i]);
      is_new[i] = 1;
      has_moved |= ids[i] != base + i;
    } else if (ids[i] >= base) {
      ids[i] = ids[ids[i] - base];
    }
  }
  if (!has_moved) return;
  ParallelTasks(shares, [&](int64_t share, int) {
    for (const Search& search : searches[share]) {
      if (is_new[search.position] != 0) *search.cell = ids[search.position];
    }
  });
}

void Records::Erase(RecordId id) {
  free_.push_back(id);
  index_.Erase(KeyOf(id).number, id);
  flags(id) = 0;
  if (has_text_) std::destroy_at(At<TString>(kTexts, id));
}

void Records::Clear() {
  if (has_text_) ForEach([&](RecordId id) { std::destroy_at(At<TString>(kTexts, id)); });
  for (Field& field : fields_) field.chunks.clear();
  index_.Clear();
  free_ = {};
  end_ = 0;
}

void Records::ForEach(FunctionRef<void(RecordId)> visit) const {
  for (RecordId id = 0; id < end_; ++id) {
    if (Exists(id)) visit(id);
  }
}

std::vector<RecordId> Records::SortedIds(FunctionRef<bool(RecordId)> chosen) const {
  std::array<size_t, kGroups + 1> starts{};
  ForEach([&](RecordId id) { starts[GroupOf(KeyOf(id).number) + 1] += chosen(id) ? 1 : 0; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<RecordId> ids(starts.back());
  auto next = starts;
  ForEach([&](RecordId id) {
    if (chosen(id)) ids[next[GroupOf(KeyOf(id).number)]++] = id;
  });
  // Keys that share one group would make the copy below as large as the table's keys.
  constexpr size_t kMaxCopied = 1 << 16;
  std::vector<std::pair<int64_t, RecordId>> copy;
  for (int group = 0; group < kGroups; ++group) {
    const std::span members(ids.data() + starts[group], ids.data() + starts[group + 1]);
    if (has_text_ || members.size() > kMaxCopied) {
      std::ranges::sort(members, {}, [&](RecordId id) { return KeyOf(id); });
      continue;
    }
    copy.clear();
    for (const RecordId id : members) copy.emplace_back(KeyOf(id).number, id);
    std::ranges::sort(copy);
    for (size_t i = 0; i < members.size(); ++i) members[i] = copy[i].second;
  }
  return ids;
}

}  // namespace tenon::embedding
