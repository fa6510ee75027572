#include "core/io/checkpoint_reader.h"

#include "core/io/checkpoint_v1.h"

namespace tenon {

bool CheckpointExists(const std::string& prefix) {
  return prefix.find('\0') == std::string::npos &&
         (PathExists(BundleIndexPath(prefix)) || !V1Shards(prefix).empty());
}

CheckpointReader::CheckpointReader(std::string prefix) : prefix_(std::move(prefix)) {
  if (PathExists(BundleIndexPath(prefix_))) {
    bundle_.emplace(prefix_);
  } else if (const std::vector<std::string> paths = V1Shards(prefix_); !paths.empty()) {
    v1_ = std::make_unique<V1Reader>(paths);
  } else {
    FailForMissingCheckpoint(
        prefix_, StrCat("no file has that name, and '", BundleIndexPath(prefix_), "' is missing"));
  }
}

CheckpointReader::~CheckpointReader() = default;

std::vector<std::string_view> CheckpointReader::Names() const {
  return bundle_ ? bundle_->Names() : v1_->Names();
}

std::optional<StoredTensor> CheckpointReader::Find(std::string_view name) const {
  return bundle_ ? bundle_->Find(name) : v1_->Find(name);
}

StoredTensor CheckpointReader::Describe(std::string_view name) const {
  std::optional<StoredTensor> stored = Find(name);
  if (!stored) Fail(Code::kNotFound, "the checkpoint '", prefix_, "' has no key '", name, "'");
  return *std::move(stored);
}

std::vector<Tensor> CheckpointReader::Read(std::span<const TensorRequest> requests) {
  return bundle_ ? bundle_->Read(requests) : v1_->Read(requests);
}

std::vector<TensorSlice> CheckpointReader::SlicesOf(std::string_view name) const {
  return bundle_ ? bundle_->SlicesOf(name) : std::vector<TensorSlice>();
}

EntryReader CheckpointReader::Open(const TensorRequest& request) {
  if (bundle_) return bundle_->Open(request);
  Fail(Code::kUnimplemented, "'", prefix_, "' is a V1 checkpoint, which cannot be read in chunks");
}

}  // namespace tenon
