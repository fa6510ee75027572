#include "core/ops/sparse/row_splits.h"

namespace tenon {

int WriteUniformSplits(Step& s, const Shape& shape) {
  int output = 0;
  for (int64_t rows = 1; output + 1 < shape.rank(); ++output) {
    rows = CheckedMultiply(rows, shape[output]);
    IndexWriter splits(s.Allocate(output, {CheckedAdd(rows, 1)}));
    for (int64_t row = 0; row <= rows; ++row) splits.Append(row * shape[output + 1]);
  }
  return output;
}

void CheckRowSplitsWithin(const Indices& splits, int64_t values, std::string_view name) {
  Require(splits.size() > 0, name, " cannot be empty");
  int64_t previous = 0;
  for (int64_t i = 0; i < splits.size(); previous = splits[i++]) {
    Require(splits[i] >= previous && splits[i] <= values, name, "[", i, "] = ", splits[i],
            " is not in [", previous, ", ", values, "]");
  }
}

void CheckRowSplitsCover(const Indices& splits, int64_t values, std::string_view name) {
  CheckRowSplitsWithin(splits, values, name);
  const int64_t last = splits[splits.size() - 1];
  Require(splits[0] == 0 && last == values, name, " must run from 0 to ", values,
          ", but runs from ", splits[0], " to ", last);
}

}  // namespace tenon
