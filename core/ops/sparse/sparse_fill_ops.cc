// Ops that give values to the entries that a sparse tensor lacks.
#include "core/ops/array/indexing.h"
#include "core/ops/array/strided_copy.h"
#include "core/ops/sparse/elements.h"
#include "core/ops/sparse/sparse_tensor.h"

namespace tenon {
namespace {

void SparseToDenseShape(ShapeContext& c) {
  const Shape dense = c.ShapeFromValue(1);
  c.SetOutput(0, dense);
  if (!c.at_run_time()) return;
  const Shape indices = c.InputWithMaxRank(0, 2);
  const Dim count = indices.rank() > 0 ? indices[0] : 1;
  c.Merge(indices.rank() > 1 ? indices[1] : 1, c.InputWithRank(1, 1)[0],
          "the lengths of a sparse index and of output_shape");
  if (!c.InputWithMaxRank(2, 1).is_scalar()) {
    c.Merge(count, c.Input(2)[0], "the numbers of sparse indices and values");
  }
  c.InputWithRank(3, 0);
  Require(dense.is_fully_known(), "output_shape has a negative dimension");
  Require(count == 0 || dense.num_elements() > 0, "no index lies within the shape ", dense);
}

Kernel SparseToDenseCpu(const BindContext& c) {
  return [validate = c.attrs().Bool("validate_indices")](Step& s) {
    Tensor& dense = s.output(0);
    FillElements(dense.dtype(), dense.data(), s.in(3), dense.size());
    const Tensor& given = s.input(0);
    const int64_t* indices = WideIndices(s, 0).data();
    const Coordinates dims = dense.shape().dims();
    const int64_t count = given.rank() > 0 ? given.shape()[0] : 1;
    const Tensor& values = s.input(2);
    for (int64_t entry = 0, previous = -1; entry < count; ++entry) {
      const Coordinates index(indices + entry * dims.size(), dims.size());
      const int64_t offset = DenseOffset(index, dims, entry);
      Require(!validate || offset > previous, "indices[", entry, "] = ", index,
              offset == previous ? " is repeated" : " is out of order; see tf.sparse.reorder");
      CopyElement(dense, offset, values, values.rank() == 0 ? 0 : entry);
      previous = offset;
    }
  };
}

void SetFilledRowOutputs(ShapeContext& c, Dim count, Dim rows) {
  c.InputWithRank(3, 0);
  c.SetOutput(1, {kUnknownDim});
  c.SetOutput(2, {rows});
  c.SetOutput(3, {count});
}

void SparseFillEmptyRowsShape(ShapeContext& c) {
  const SparseDims dims = CheckSparseInput(c);
  Require(dims.rank != 0, "dense_shape cannot be empty");
  const Dim rows = c.ShapeFromValue(2).dim(0);
  Require(rows >= 0 || !c.at_run_time(), "dense_shape has a negative number of rows");
  c.SetOutput(0, {kUnknownDim, c.InputWithRank(2, 1)[0]});
  SetFilledRowOutputs(c, dims.count, rows);
}

void RaggedFillEmptyRowsShape(ShapeContext& c) {
  const Dim count = c.Merge(c.InputWithRank(0, 1)[0], c.InputWithRank(1, 1)[0],
                            "the numbers of row ids and values");
  c.InputWithRank(2, 0);
  c.SetOutput(0, {kUnknownDim});
  SetFilledRowOutputs(c, count, c.at_run_time() ? RequestedLength(c, 2) : kUnknownDim);
}

// Row ids are sparse indices of rank 1, so this serves both ops.
void FillEmptyRows(Step& s) {
  const auto* indices = s.in<int64_t>(0);
  const Tensor& values = s.input(1);
  const int64_t count = values.size();
  const int64_t rank = s.input(2).size();
  const int64_t rows = s.output(2).size();
  // First the entries in each row, and then where its next entry goes.
  auto* cursors = s.Scratch<int64_t>(rows);
  std::fill_n(cursors, rows, 0);
  bool is_ordered = true;
  for (int64_t entry = 0, previous = 0; entry < count;) {
    const int64_t row = indices[entry * rank];
    Require(row >= 0 && row < rows, "entry ", entry, " is in row ", row, ", but there are ", rows,
            " rows");
    const int64_t first = entry;
    while (entry < count && indices[entry * rank] == row) ++entry;
    cursors[row] += entry - first;
    is_ordered &= row >= previous;
    previous = row;
  }
  bool* is_empty = s.out<bool>(2);
  int64_t total = 0;
  for (int64_t row = 0; row < rows; ++row) {
    is_empty[row] = cursors[row] == 0;
    total += std::max<int64_t>(std::exchange(cursors[row], total), 1);
  }

  Shape indices_shape = s.input(0).shape();
  indices_shape[0] = total;
  auto* out_indices = s.Allocate(0, indices_shape).data<int64_t>();
  Tensor& out_values = s.Allocate(1, {total});
  auto* destinations = s.out<int64_t>(3);
  if (is_ordered && total == count) {
    std::copy_n(indices, count * rank, out_indices);
    CopyElements(values.dtype(), out_values.data(), values.data(), count);
    for (int64_t entry = 0; entry < count; ++entry) destinations[entry] = entry;
    return;
  }
  for (int64_t entry = 0; entry < count; ++entry) {
    const int64_t to = destinations[entry] = cursors[indices[entry * rank]]++;
    std::copy_n(indices + entry * rank, rank, out_indices + to * rank);
    CopyElement(out_values, to, values, entry);
  }
  for (int64_t row = 0; row < rows; ++row) {
    if (!is_empty[row]) continue;
    int64_t* index = out_indices + cursors[row] * rank;
    index[0] = row;
    std::fill(index + 1, index + rank, 0);
    CopyElement(out_values, cursors[row], s.input(3), 0);
  }
}

void FillEmptyRowsGradShape(ShapeContext& c) {
  c.InputWithRank(1, 1);
  c.SetOutput(0, c.InputWithRank(0, 1));
  c.SetOutput(1, {});
}

void FillEmptyRowsGrad(Step& s) {
  const Tensor& gradient = s.input(1);
  bool* was_given = s.Scratch<bool>(gradient.size());
  std::fill_n(was_given, gradient.size(), false);
  for (int64_t entry = 0; entry < s.input(0).size(); ++entry) {
    const int64_t from = s.in<int64_t>(0)[entry];
    Require(from >= 0 && from < gradient.size(), "reverse_index_map[", entry, "] = ", from,
            " is not in [0, ", gradient.size(), ")");
    CopyElement(s.output(0), entry, gradient, from);
    was_given[from] = true;
  }
  constexpr TypeSet kTypes = kFloats | kWideInts | kComplexes;
  Dispatch<kTypes>(gradient.dtype(), [&]<typename T>() {
    T sum = 0;
    for (int64_t i = 0; i < gradient.size(); ++i) {
      if (!was_given[i]) sum += gradient.data<T>()[i];
    }
    *s.out<T>(1) = sum;
  });
}

constexpr OpSpec kOps[] = {
    {.signature = "SparseToDense(sparse_indices: Tindices, output_shape: Tindices, "
                  "sparse_values: T, default_value: T) -> (dense: T)",
     .attrs = "validate_indices: bool = true; T: type; Tindices: {int32, int64}",
     .shape = SparseToDenseShape,
     .cpu = SparseToDenseCpu,
     .value_inputs = "output_shape"},
    {.signature = "SparseFillEmptyRows(indices: int64, values: T, dense_shape: int64, "
                  "default_value: T) -> (output_indices: int64, output_values: T, "
                  "empty_row_indicator: bool, reverse_index_map: int64)",
     .attrs = "T: type",
     .shape = SparseFillEmptyRowsShape,
     .cpu = Always<FillEmptyRows>,
     .value_inputs = "dense_shape"},
    {.signature = "RaggedFillEmptyRows(value_rowids: int64, values: T, nrows: int64, "
                  "default_value: T) -> (output_value_rowids: int64, output_values: T, "
                  "empty_row_indicator: bool, reverse_index_map: int64)",
     .attrs = "T: type",
     .shape = RaggedFillEmptyRowsShape,
     .cpu = Always<FillEmptyRows>,
     .value_inputs = "nrows"},
    {.signature = "SparseFillEmptyRowsGrad(reverse_index_map: int64, grad_values: T) -> "
                  "(d_values: T, d_default_value: T)",
     .attrs = "T: type",
     .shape = FillEmptyRowsGradShape,
     .cpu = Always<FillEmptyRowsGrad>,
     .flags = kHalvesAsFloat | kSmallIntsAsInt32},
    {.signature = "RaggedFillEmptyRowsGrad(reverse_index_map: int64, grad_values: T) -> "
                  "(d_values: T, d_default_value: T)",
     .attrs = "T: type",
     .shape = FillEmptyRowsGradShape,
     .cpu = Always<FillEmptyRowsGrad>,
     .flags = kHalvesAsFloat | kSmallIntsAsInt32},
};

}  // namespace

OpList SparseFillOps() { return kOps; }

}  // namespace tenon
