#include "core/embedding/records.h"

#include <algorithm>
#include <array>
#include <numeric>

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

RecordId Records::Insert(const Key& key) {
  // All that can fail comes before the first change.
  if (free_.empty() && end_ % (RecordId{1} << chunk_bits_) == 0) {
    if (end_ >= INT32_MAX) Fail(Code::kResourceExhausted, "a table holds at most 2^31 rows");
    for (Field& field : fields_) Cover(field, end_ + int64_t{1});
  }
  const RecordId id = free_.empty() ? end_ : free_.back();
  TString text;
  if (has_text_) text = key.text;
  index_.Insert(key.number, id);
  if (free_.empty()) {
    ++end_;
  } else {
    free_.pop_back();
  }
  *At<int64_t>(kNumbers, id) = key.number;
  flags(id) = 1;
  if (has_text_) std::construct_at(At<TString>(kTexts, id), std::move(text));
  return id;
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
  index_ = {};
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
