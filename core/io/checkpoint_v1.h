// The checkpoint format before bundles: each file is a table whose values hold the tensors.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/io/bundle_reader.h"

namespace tenon {

// The file at `path`, or every shard if it ends as a sharded save's name does: "-?????-of-00002".
// No other character is special.
std::vector<std::string> V1Shards(const std::string& path);

// Throws NOT_FOUND for a prefix that names no checkpoint, with the one to use if that is plain.
[[noreturn]] void FailForMissingCheckpoint(const std::string& prefix, std::string_view cause);

class V1Reader {
 public:
  explicit V1Reader(std::span<const std::string> paths);
  ~V1Reader();

  std::vector<std::string_view> Names() const;
  std::optional<StoredTensor> Find(std::string_view name) const;
  std::vector<Tensor> Read(std::span<const TensorRequest> requests) const;

 private:
  struct Shard;

  Tensor ReadTensor(const TensorRequest& request) const;

  std::vector<Shard> shards_;
};

}  // namespace tenon
