#include "core/ops/state/rows.h"

namespace tenon {
namespace {

// Also makes an owner of a borrower, so that its slices need no copies of their own.
Tensor Splittable(const Tensor& tensor) {
  Require(tensor.rank() >= 1, "the value to split needs at least one axis, but is ", tensor);
  return tensor;
}

}  // namespace

std::vector<Tensor> SplitIntoRows(const Tensor& tensor) {
  const Tensor whole = Splittable(tensor);
  const Shape row = whole.shape().Sub(1);
  const int64_t row_size = row.num_elements();
  std::vector<Tensor> rows(whole.dim(0));
  for (int64_t i = 0; i < rows.size(); ++i) rows[i] = whole.Slice(i * row_size, row);
  return rows;
}

std::vector<Tensor> SplitByLengths(const Tensor& tensor, const Tensor& lengths) {
  const Tensor whole = Splittable(tensor);
  Shape piece = whole.shape();
  const int64_t row_size = piece.Sub(1).num_elements();
  std::vector<Tensor> pieces;
  int64_t start = 0;
  for (const int64_t length : lengths.values<int64_t>()) {
    Require(length >= 0 && length <= whole.dim(0) - start, "a piece of length ", length, " at row ",
            start, " does not fit in ", whole);
    piece[0] = length;
    pieces.push_back(whole.Slice(start * row_size, piece));
    start += length;
  }
  Require(start == whole.dim(0), "the lengths add up to ", start, ", but the value has ",
          whole.dim(0), " rows");
  return pieces;
}

}  // namespace tenon
