// Row splits divide values into ragged rows: row i is [splits[i], splits[i + 1]).
#pragma once

#include <string_view>

#include "core/base/dispatch.h"
#include "core/graph/kernel.h"

namespace tenon {

// Fills an int32 or int64 tensor from its start. The caller keeps within its size.
class IndexWriter {
 public:
  explicit IndexWriter(Tensor& tensor)
      : data_(tensor.data()), wide_(tensor.dtype() == DType::kInt64) {}

  void Append(int64_t value) {
    if (wide_) {
      static_cast<int64_t*>(data_)[size_++] = value;
    } else {
      Require(value <= INT32_MAX, "a row split of ", value, " needs int64, not int32");
      static_cast<int32_t*>(data_)[size_++] = static_cast<int32_t>(value);
    }
  }

 private:
  void* data_;
  int64_t size_ = 0;
  bool wide_;
};

// Makes the first outputs the row splits that nest a dense `shape`, one for each axis but the
// first. Returns how many it made.
int WriteUniformSplits(Step& s, const Shape& shape);

// Throws unless there are splits, and they rise from 0 to exactly `values`.
void CheckRowSplitsCover(const Indices& splits, int64_t values, std::string_view name);
// Throws unless there are splits, and they never fall or leave [0, values].
void CheckRowSplitsWithin(const Indices& splits, int64_t values, std::string_view name);

}  // namespace tenon
