#include "core/io/bundle_format.h"

#include <cstdio>
#include <vector>

#include "core/io/byte_coding.h"
#include "core/io/crc32c.h"
#include "proto/checkpoint.pb.h"

namespace tenon {
namespace {

// Checksums take a length as a fixed integer, though the file holds a varint.
uint32_t AddLength(uint64_t length, uint32_t crc) {
  const size_t bytes = length <= UINT32_MAX ? sizeof(uint32_t) : sizeof(uint64_t);
  return Crc32c({reinterpret_cast<const char*>(&length), bytes}, crc);
}

}  // namespace

std::string ShardedName(std::string_view basename, int shard, int num_shards) {
  char suffix[32];
  std::snprintf(suffix, sizeof(suffix), "-%05d-of-%05d", shard, num_shards);
  return StrCat(basename, suffix);
}

std::string BundleIndexPath(std::string_view prefix) { return StrCat(prefix, ".index"); }

std::string BundleDataPath(std::string_view prefix, int shard, int num_shards) {
  return ShardedName(StrCat(prefix, ".data"), shard, num_shards);
}

BundleIndex::BundleIndex(std::string_view prefix)
    : path(BundleIndexPath(prefix)), entries(TableReader(path).ReadAll()) {
  const auto stored = entries.extract("");
  proto::BundleHeaderProto header;
  if (stored.empty() || !header.ParseFromString(stored.mapped())) {
    Fail(Code::kDataLoss, "'", path, "' is not a bundle's index: it has no valid header");
  }
  Require(header.version().min_consumer() <= kBundleVersion, "'", path, "' needs version ",
          header.version().min_consumer(), " of the bundle format; ours is ", kBundleVersion);
  if (header.endianness() != 0) {
    Fail(Code::kUnimplemented, "'", path, "' is big-endian, which is not supported");
  }
  num_shards = header.num_shards();
}

proto::BundleEntryProto BundleIndex::Entry(std::string_view key) const {
  const auto found = entries.find(key);
  if (found == entries.end()) Fail(Code::kNotFound, "'", path, "' has no such key");
  proto::BundleEntryProto entry;
  if (!entry.ParseFromString(found->second) || entry.shard_id() < 0 ||
      entry.shard_id() >= num_shards || entry.offset() < 0 || entry.size() < 0) {
    Fail(Code::kDataLoss, "'", path, "' is damaged: an entry is not valid");
  }
  return entry;
}

std::string EncodeStrings(std::span<const TString> strings, uint32_t& crc) {
  std::string stored;
  crc = 0;
  for (const TString& text : strings) {
    AppendVarint(stored, text.size());
    crc = AddLength(text.size(), crc);
  }
  const size_t lengths_end = stored.size();
  AppendFixed(stored, MaskCrc32c(crc));
  for (const TString& text : strings) stored += text.view();
  crc = Crc32c(std::string_view(stored).substr(lengths_end), crc);
  return stored;
}

Tensor DecodeStrings(std::string_view stored, const Shape& shape, uint32_t& crc) {
  ByteReader in(stored);
  std::vector<uint64_t> lengths;
  crc = 0;
  for (int64_t left = shape.num_elements(); left > 0; --left) {
    crc = AddLength(lengths.emplace_back(in.Varint()), crc);
  }
  const uint32_t lengths_crc = MaskCrc32c(crc);
  crc = Crc32c(in.rest(), crc);
  if (in.Fixed<uint32_t>() != lengths_crc) {
    Fail(Code::kDataLoss, "the checksum of the strings' lengths does not match");
  }
  Tensor tensor(DType::kString, shape);
  TString* out = tensor.data<TString>();
  for (const uint64_t length : lengths) *out++ = in.Take(length);
  return tensor;
}

}  // namespace tenon
