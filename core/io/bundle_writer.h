#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/base/tensor.h"

namespace tenon {

// Takes one entry's elements in row-major order, a few at a time. Small pieces are buffered.
class EntryWriter {
 public:
  virtual ~EntryWriter() = default;

  // For plain dtypes.
  virtual void AppendBytes(const void* bytes, size_t count) = 0;
  virtual void AppendString(std::string_view element) = 0;
  // All the elements of a tensor of the entry's dtype.
  virtual void Append(const Tensor& elements) = 0;
};

// Writes a bundle of one shard, creating the last level of its directory if that is missing. Until
// Commit, nothing at the prefix changes. For one thread at a time. After an error, only destroy it.
class BundleWriter {
 public:
  explicit BundleWriter(std::string prefix);
  ~BundleWriter();

  const std::string& prefix() const;
  bool Has(std::string_view name) const;

  // `slice` says which part of the named tensor this is, as TensorSlice::Parse reads it.
  void Add(std::string_view name, const Tensor& value, std::string_view slice = {});
  // Starts an entry, which lives as long as this writer and must be full by Commit. Any number may
  // be filled side by side. The first dimension may be kUnknownDim; such an entry, or one of
  // strings, passes through a scratch file if it is large.
  EntryWriter& Begin(std::string_view name, DType dtype, const Shape& shape,
                     std::string_view slice = {});

  // `action` runs once the bundle is safely on the disk, and must not throw.
  void AfterCommit(std::function<void()> action);
  // Atomic and durable, also where it replaces a bundle.
  void Commit();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct TensorToSave {
  std::string_view name;
  const Tensor* value;
  std::string_view slice = {};
};

// Makes one bundle of several, atomically and durably, and then removes them.
void MergeBundles(std::span<const std::string> sources, const std::string& prefix);

// Removes what it can, the index first, so that no part of a bundle is taken for a whole one.
void RemoveBundle(const std::string& prefix);

}  // namespace tenon
