#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/base/tensor.h"

namespace tenon {

struct TensorToSave {
  std::string_view name;
  const Tensor* value;
  // Which part of the named tensor `value` is, as TensorSlice::Parse reads it; empty for the whole.
  std::string_view slice = {};
};

// Writes a bundle of one shard, creating the last level of its directory if that is missing. The
// files get their names only once they are complete.
void WriteBundle(const std::string& prefix, std::span<const TensorToSave> tensors);

// Makes one bundle of several: moves their data files to `prefix`, and replaces their indexes.
void MergeBundles(std::span<const std::string> sources, const std::string& prefix);

}  // namespace tenon
