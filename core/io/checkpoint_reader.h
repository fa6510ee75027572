#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/io/bundle_reader.h"

namespace tenon {

class V1Reader;

// Whether a bundle's index, or a checkpoint in the format before bundles, lies at `prefix`.
bool CheckpointExists(const std::string& prefix);

// Reads a checkpoint of either format. For one thread at a time.
class CheckpointReader {
 public:
  // Throws NOT_FOUND, or DATA_LOSS if it is damaged.
  explicit CheckpointReader(std::string prefix);
  ~CheckpointReader();

  const std::string& prefix() const { return prefix_; }
  // In order, without the keys of slices.
  std::vector<std::string_view> Names() const;
  std::optional<StoredTensor> Find(std::string_view name) const;
  // Throws NOT_FOUND.
  StoredTensor Describe(std::string_view name) const;

  // Empty unless a bundle stores it in slices.
  std::vector<TensorSlice> SlicesOf(std::string_view name) const;
  std::vector<Tensor> Read(std::span<const TensorRequest> requests);
  Tensor Read(const TensorRequest& request) { return Read({&request, 1})[0]; }
  // Reads in chunks. Only bundles allow it.
  EntryReader Open(const TensorRequest& request);

 private:
  std::string prefix_;
  std::optional<BundleReader> bundle_;
  std::unique_ptr<V1Reader> v1_;
};

}  // namespace tenon
