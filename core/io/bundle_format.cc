#include "core/io/bundle_format.h"

#include <cstdio>

#include "core/io/crc32c.h"
#include "proto/checkpoint.pb.h"

namespace tenon {

uint32_t AddLengthToCrc(uint64_t length, uint32_t crc) {
  const size_t bytes = length <= UINT32_MAX ? sizeof(uint32_t) : sizeof(uint64_t);
  return Crc32c({reinterpret_cast<const char*>(&length), bytes}, crc);
}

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
    : BundleIndex(TableReader(BundleIndexPath(prefix))) {}

BundleIndex::BundleIndex(const TableReader& table) : path(table.path()), entries(table.ReadAll()) {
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

}  // namespace tenon
