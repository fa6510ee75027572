#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/file.h"
#include "core/base/tensor.h"
#include "core/io/bundle_format.h"
#include "core/io/entry_reader.h"
#include "core/io/tensor_slice.h"

namespace tenon {

// What to read from a checkpoint.
struct TensorRequest {
  std::string_view name;
  DType dtype = DType::kInvalid;  // What it must be, or kInvalid for any.
  std::string_view slice = {};    // As TensorSlice::Parse reads it, or empty for the whole.
};

struct StoredTensor {
  DType dtype;
  Shape shape;  // Of the whole, if it is stored in slices.
};

// Reads a tensor bundle into memory, verifying every checksum. Nothing is mapped, so the tensors
// outlive any change to the files. For one thread at a time.
class BundleReader {
 public:
  explicit BundleReader(std::string prefix) : prefix_(std::move(prefix)), index_(OpenFiles()) {}

  // In order, without the keys of slices.
  std::vector<std::string_view> Names() const;
  std::optional<StoredTensor> Find(std::string_view name) const;
  // Empty unless it is stored in slices.
  std::vector<TensorSlice> SlicesOf(std::string_view name) const;
  // Tensors that are stored byte for byte the same share their elements.
  std::vector<Tensor> Read(std::span<const TensorRequest> requests);
  // A slice must be exactly one that was stored.
  EntryReader Open(const TensorRequest& request);

 private:
  struct Stored;
  using Parts = std::map<std::string, Tensor>;  // By key.

  BundleIndex OpenFiles();
  proto::BundleEntryProto EntryFor(const TensorRequest& request) const;
  Stored Locate(std::string_view name, const proto::BundleEntryProto& entry);
  Tensor ReadSlice(const TensorRequest& request, const proto::BundleEntryProto& entry,
                   Parts& recent);
  Tensor ReadOne(std::string_view name, const proto::BundleEntryProto& entry);
  static void ReadPlain(std::span<Stored*> tensors);
  static void ReadPlainOnce(std::span<Stored> tensors);

  std::string prefix_;
  std::map<int, File> shards_;
  BundleIndex index_;
};

}  // namespace tenon
