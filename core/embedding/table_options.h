#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/embedding/keys.h"

namespace tenon::embedding {

// Which rows leave memory first. The values are DeepRec's.
enum class CacheStrategy : uint8_t { kLru = 0, kLfu = 1 };

struct Eviction {
  int64_t steps_to_live = 0;  // Off unless positive.
  double l2_threshold = -1;   // Likewise.
};

// The keys that one table of several holds. It decides what the table takes from a checkpoint.
struct Share {
  bool Has(int64_t number) const {
    return GroupOf(number) % partitions == partition && BucketOf(number) >= first_bucket &&
           BucketOf(number) < end_bucket;
  }

  int64_t partition = 0;
  int64_t partitions = 1;
  int64_t first_bucket = 0;
  int64_t end_bucket = kBuckets;
};

struct TableOptions {
  DType key_dtype = DType::kInt64;
  // A hash table's rows are also addressed by id, and each element of a new row comes from its own
  // row of the initial values, so that no two keys are likely to start alike.
  bool is_hash_table = false;
  // Logical tables that are packed into a hash table: a key's bits from 52 up say whose it is.
  std::vector<std::string> children;
  Share share;

  // A key gets a row once it has been trained on this often. Until then it reads `refused_value`.
  int64_t admit_frequency = 0;
  double refused_value = 0;
  // If positive, waiting keys are counted by a Bloom filter sized for this many.
  int64_t bloom_keys = 0;
  double bloom_probability = -1;

  Eviction eviction;
  bool record_frequency = false;
  bool record_version = false;

  // If a directory is given, the coldest rows beyond `memory_bytes` move there.
  std::string disk_directory;
  int64_t memory_bytes = 0;
  // If positive, the coldest rows beyond these are dropped.
  int64_t max_rows = 0;
  int64_t max_bytes = 0;
  CacheStrategy cache_strategy = CacheStrategy::kLfu;

  bool is_tiered() const { return !disk_directory.empty(); }
  bool is_capped() const { return max_rows > 0 || max_bytes > 0; }
  bool keeps_frequency() const { return record_frequency || admit_frequency > 0 || is_tiered(); }
  bool keeps_version() const { return record_version || eviction.steps_to_live > 0; }
};

}  // namespace tenon::embedding
