#include "core/io/table.h"

#include <snappy.h>

#include <algorithm>

#include "core/base/file_kind.h"
#include "core/io/byte_coding.h"
#include "core/io/crc32c.h"

namespace tenon {
namespace {

constexpr uint64_t kMagic = 0xdb4775248b80fb57;
constexpr int64_t kFooterBytes = 48;
constexpr size_t kHandlesBytes = kFooterBytes - sizeof(kMagic);
constexpr size_t kTrailerBytes = 5;  // The compression, and a CRC.
constexpr char kRaw = 0;
constexpr char kSnappy = 1;
constexpr size_t kBlockBytes = 262144;
constexpr int kRestartInterval = 16;

std::string Decompress(const std::string& stored) {
  std::string bytes;
  // Validating first keeps a damaged length from being allocated.
  if (!snappy::IsValidCompressedBuffer(stored.data(), stored.size()) ||
      !snappy::Uncompress(stored.data(), stored.size(), &bytes)) {
    Fail(Code::kDataLoss, "a block's Snappy data is not valid");
  }
  return bytes;
}

TableEntries ParseBlock(std::string_view block) {
  const size_t count_offset = block.size() - std::min(block.size(), sizeof(uint32_t));
  const uint64_t restarts = ByteReader(block.substr(count_offset)).Fixed<uint32_t>();
  if (restarts * sizeof(uint32_t) > count_offset) {
    Fail(Code::kDataLoss, "a block of ", block.size(), " bytes claims ", restarts, " restarts");
  }
  ByteReader in(block.substr(0, count_offset - restarts * sizeof(uint32_t)));
  TableEntries entries;
  for (std::string key; !in.rest().empty();) {
    const uint64_t shared = in.Varint();
    const uint64_t unshared = in.Varint();
    const uint64_t value_bytes = in.Varint();
    if (shared > key.size()) Fail(Code::kDataLoss, "a key shares more than the key before it");
    key.resize(shared);
    key += in.Take(unshared);
    entries.emplace_hint(entries.end(), key, in.Take(value_bytes));
  }
  return entries;
}

size_t CommonPrefix(std::string_view a, std::string_view b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

class BlockBuilder {
 public:
  explicit BlockBuilder(int restart_interval) : restart_interval_(restart_interval) {}

  size_t size() const { return entries_.size() + restarts_.size() + sizeof(uint32_t); }

  void Add(std::string_view key, std::string_view value) {
    const bool restart = count_ % restart_interval_ == 0;
    if (restart && count_ > 0) AppendFixed<uint32_t>(restarts_, entries_.size());
    const size_t shared = restart ? 0 : CommonPrefix(key, last_key_);
    for (const size_t size : {shared, key.size() - shared, value.size()}) {
      AppendVarint(entries_, size);
    }
    entries_.append(key.substr(shared)).append(value);
    last_key_ = key;
    ++count_;
  }

  // Returns the block's handle.
  std::string AppendTo(std::string& table) const {
    const size_t offset = table.size();
    table.append(entries_).append(restarts_);
    AppendFixed<uint32_t>(table, restarts_.size() / sizeof(uint32_t));
    table += kRaw;
    AppendFixed(table, MaskCrc32c(Crc32c(std::string_view(table).substr(offset))));
    std::string handle;
    AppendVarint(handle, offset);
    AppendVarint(handle, size());
    return handle;
  }

 private:
  int restart_interval_;
  int64_t count_ = 0;
  std::string entries_;
  std::string restarts_ = std::string(sizeof(uint32_t), '\0');
  std::string last_key_;
};

// A short key that is at least `last`, and below `next` if there is one.
std::string UpperBound(const std::string& last, const std::string* next) {
  const size_t at = next != nullptr ? CommonPrefix(last, *next) : last.find_first_not_of('\xff');
  if (at >= last.size()) return last;
  const int raised = static_cast<uint8_t>(last[at]) + 1;
  if (next != nullptr && raised >= static_cast<uint8_t>((*next)[at])) return last;
  return last.substr(0, at) + static_cast<char>(raised);
}

}  // namespace

TableReader::TableReader(const std::string& path) : file_(File::OpenToRead(path)) {
  std::string footer(kFooterBytes, '\0');
  const int64_t size = file_.Size();
  if (size >= kFooterBytes) file_.ReadAt(size - kFooterBytes, kFooterBytes, footer.data());
  ByteReader in(footer);
  const std::string_view handles = in.Take(kHandlesBytes);
  if (in.Fixed<uint64_t>() != kMagic) {
    FailIfForeign(file_, Code::kDataLoss);
    Fail(Code::kDataLoss, "'", path, "' is cut short or is not a checkpoint: its ", size,
         " bytes do not end in a table's magic number");
  }
  // The first two varints locate a block that nothing uses.
  size_t start = 0;
  for (int ended = 0; ended < 2 && start < handles.size(); ++start) {
    if (static_cast<uint8_t>(handles[start]) < 0x80) ++ended;
  }
  index_ = ReadBlock(handles.substr(start));
}

TableEntries TableReader::ReadBlock(std::string_view handle) const try {
  ByteReader in(handle);
  const uint64_t offset = in.Varint();
  const uint64_t size = in.Varint();
  const uint64_t limit = file_.Size() - kFooterBytes;
  if (offset > limit || size > limit - offset) {
    Fail(Code::kDataLoss, "a block of ", size, " bytes at offset ", offset, " is outside the file");
  }
  std::string block(size + kTrailerBytes, '\0');
  file_.ReadAt(static_cast<int64_t>(offset), block.size(), block.data());
  ByteReader stored(block);
  const uint32_t crc = MaskCrc32c(Crc32c(stored.Take(size + 1)));
  if (crc != stored.Fixed<uint32_t>()) {
    Fail(Code::kDataLoss, "the checksum of the block at offset ", offset, " does not match");
  }
  const char compression = block[size];
  block.resize(size);
  if (compression == kRaw) return ParseBlock(block);
  if (compression == kSnappy) return ParseBlock(Decompress(block));
  Fail(Code::kDataLoss, "a block has the unknown compression ", int{compression});
} catch (Error& error) {
  error.AddContext(StrCat("'", path(), "' is damaged"));
  throw;
}

std::optional<std::string> TableReader::Find(std::string_view key) const {
  const auto handle = index_.lower_bound(key);
  if (handle == index_.end()) return std::nullopt;
  TableEntries block = ReadBlock(handle->second);
  const auto found = block.find(key);
  if (found == block.end()) return std::nullopt;
  return std::move(found->second);
}

TableEntries TableReader::ReadAll() const {
  TableEntries entries;
  for (const auto& [bound, handle] : index_) entries.merge(ReadBlock(handle));
  return entries;
}

std::string BuildTable(const TableEntries& entries) {
  std::string table;
  BlockBuilder index(1);
  BlockBuilder block(kRestartInterval);
  for (auto next = entries.begin(); next != entries.end();) {
    const auto& [key, value] = *next++;
    block.Add(key, value);
    const bool is_last = next == entries.end();
    if (is_last || block.size() >= kBlockBytes) {
      index.Add(UpperBound(key, is_last ? nullptr : &next->first), block.AppendTo(table));
      block = BlockBuilder(kRestartInterval);
    }
  }
  std::string footer = BlockBuilder(1).AppendTo(table);
  footer += index.AppendTo(table);
  footer.resize(kHandlesBytes);
  AppendFixed(footer, kMagic);
  return table + footer;
}

}  // namespace tenon
