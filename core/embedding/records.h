#pragma once

#include <cstring>
#include <span>
#include <vector>

#include "core/base/function_ref.h"
#include "core/embedding/key_index.h"

namespace tenon::embedding {

// Keyed records of fixed-size fields. Each field is an array in chunks, so a record never moves,
// and a field can be added to records that exist. It does no locking.
class Records {
 public:
  // Chunks hold 2^`chunk_bits` records.
  Records(bool has_text, int chunk_bits);
  ~Records();
  Records(const Records&) = delete;
  Records& operator=(const Records&) = delete;

  int64_t size() const { return end_ - static_cast<int64_t>(free_.size()); }
  // Every record's id is below this.
  RecordId end() const { return end_; }
  size_t bytes() const;
  // With its share of the index, but without the text of a long string key.
  size_t bytes_per_record() const;

  // Returns the field's number. Its contents are uninitialised, in new records too.
  int AddField(size_t bytes);
  template <typename T = std::byte>
  T* At(int field, RecordId id) const {
    const Field& f = fields_[field];
    const size_t offset = (id & ((RecordId{1} << chunk_bits_) - 1)) * f.bytes;
    return reinterpret_cast<T*>(f.chunks[id >> chunk_bits_].data() + offset);
  }

  // Bit 0 is set while the record exists. The others are the owner's, and start clear.
  uint8_t& flags(RecordId id) const { return *At<uint8_t>(kFlags, id); }
  bool Exists(int64_t id) const { return id >= 0 && id < end_ && (flags(id) & 1) != 0; }
  Key KeyOf(RecordId id) const {
    return {*At<int64_t>(kNumbers, id), has_text_ ? At<TString>(kTexts, id)->view() : ""};
  }

  [[gnu::always_inline]] void Prefetch(RecordId id) const {
    __builtin_prefetch(At(kNumbers, id));
    __builtin_prefetch(At(kFlags, id));
  }

  RecordId Find(const Key& key) const {
    return index_.Find(key.number,
                       [&](RecordId id) { return !has_text_ || KeyOf(id).text == key.text; });
  }
  // Finds as many keys as `ids` has room for, from `first` on.
  void Find(const Keys& keys, int64_t first, std::span<RecordId> ids) const;
  // Makes room for `count` more records, and returns the memory that this adds, in order.
  std::vector<std::span<std::byte>> Reserve(int64_t count);
  // The key must be absent.
  RecordId Insert(const Key& key);
  // Finds or inserts integer keys, on several threads, and gives ids as Insert would.
  // `is_new` must start clear.
  void FindOrInsert(std::span<const int64_t> numbers, std::span<RecordId> ids,
                    std::span<uint8_t> is_new);
  void Erase(RecordId id);
  void Clear();

  // `visit` may erase the record that it is given.
  void ForEach(FunctionRef<void(RecordId)> visit) const;
  // Of the records that `chosen` picks, by group and then by key.
  std::vector<RecordId> SortedIds(FunctionRef<bool(RecordId)> chosen) const;

  KeyIndex& index() { return index_; }

 private:
  enum : uint8_t { kNumbers, kFlags, kTexts };

  struct Field {
    size_t bytes;
    std::vector<Memory> chunks;
  };

  void Cover(Field& field, int64_t records) const;
  RecordId next_id() const { return free_.empty() ? end_ : free_.back(); }
  RecordId Occupy(int64_t number);

  const bool has_text_;
  const int chunk_bits_;
  KeyIndex index_;
  std::vector<Field> fields_;
  RecordId end_ = 0;
  std::vector<RecordId> free_;
};

// How far ahead of its use a cache line is asked for.
inline constexpr size_t kPrefetchDistance = 32;

// Rows are short, and a call to memcpy would cost more than the copy.
[[gnu::always_inline]] inline void CopyBytes(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes % 16 != 0 || bytes > 256) {
    std::memcpy(to, from, bytes);
    return;
  }
  for (size_t i = 0; i < bytes; i += 16) std::memcpy(to + i, from + i, 16);
}

}  // namespace tenon::embedding
