#include "core/ops/sparse/row_splits.h"

namespace tenon {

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
