// What the reader and the writer of tensor bundles share. A bundle is `prefix`.index, a table of
// BundleEntryProto by tensor name, and data files in which the tensors lie back to back.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "core/base/tensor.h"
#include "core/io/table.h"

namespace tenon {

namespace proto {
class BundleEntryProto;
}

inline constexpr int kBundleVersion = 1;

// "`basename`-00003-of-00012".
std::string ShardedName(std::string_view basename, int shard, int num_shards);
std::string BundleIndexPath(std::string_view prefix);
std::string BundleDataPath(std::string_view prefix, int shard, int num_shards);

struct BundleIndex {
  // Throws NOT_FOUND, or DATA_LOSS if it is damaged.
  explicit BundleIndex(std::string_view prefix);
  explicit BundleIndex(const TableReader& table);

  // Throws NOT_FOUND for a key that it lacks.
  proto::BundleEntryProto Entry(std::string_view key) const;

  std::string path;
  int num_shards = 0;
  TableEntries entries;  // Without the header.
};

// Continues a string entry's CRC with one length, which counts as a fixed integer although the
// file holds a varint.
uint32_t AddLengthToCrc(uint64_t length, uint32_t crc);

}  // namespace tenon
