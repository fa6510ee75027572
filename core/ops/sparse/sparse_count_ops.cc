// Bincount for each row of a sparse or ragged matrix.
#include "core/ops/array/indexing.h"
#include "core/ops/array/rows.h"
#include "core/ops/sparse/row_splits.h"
#include "core/ops/sparse/sparse_tensor.h"

namespace tenon {
namespace {

constexpr TypeSet kWeightTypes = kFloats | kIndices;

// Counts the values in input 1, with the weights in the last input. `rows` has each value's row.
void CountRows(Step& s, std::span<int64_t> rows, bool is_binary, Tensor& out) {
  const Indices values(s.input(1));
  const Tensor& weights = s.input(s.num_inputs() - 1);
  Require(weights.size() == 0 || weights.shape() == s.input(1).shape(),
          "weights must be empty or have the values' shape ", s.input(1).shape(),
          ", but has shape ", weights.shape());
  const int64_t bins = out.dim(-1);
  for (int64_t i = 0; i < values.size(); ++i) {
    Require(values[i] >= 0, "values[", i, "] = ", values[i], " is negative");
    rows[i] = values[i] < bins ? rows[i] * bins + values[i] : -1;
  }
  ClearElements(out.dtype(), out.data(), out.size());
  if (weights.size() > 0 && !is_binary) {
    return RowCombiner(Combiner::kAdd, out.dtype()).Run({out.data(), rows, weights.data(), 1});
  }
  Dispatch<kWeightTypes>(out.dtype(), [&]<typename T>() {
    T* counts = out.data<T>();
    for (const int64_t offset : rows) {
      if (offset >= 0) counts[offset] = is_binary ? 1 : counts[offset] + 1;
    }
  });
}

void SparseBincountShape(ShapeContext& c) {
  const Dim rank = CheckSparseInput(c).rank;
  const Dim bins = RequestedLength(c, 3);
  const auto dims = c.IntValues(2);
  if (bins == kUnknownDim || !dims) return;
  Require((rank == 1 || rank == 2) && (*dims)[0] >= 0,
          "the input must be a vector or a matrix, but has shape ", *dims);
  c.SetOutput(0, rank == 1 ? Shape{bins} : Shape{(*dims)[0], bins});
}

Kernel SparseBincountCpu(const BindContext& c) {
  return [is_binary = c.attrs().Bool("binary_output")](Step& s) {
    const SparseTensor in(s);
    in.CheckBounds();
    const std::span rows(s.Scratch<int64_t>(in.count()), in.count());
    for (int64_t i = 0; i < in.count(); ++i) rows[i] = in.rank() == 1 ? 0 : in.index(i)[0];
    CountRows(s, rows, is_binary, s.output(0));
  };
}

void RaggedBincountShape(ShapeContext& c) {
  if (!c.at_run_time()) return;
  const Dim splits = c.InputWithRank(0, 1)[0];
  Require(splits > 0, "splits cannot be empty");
  c.SetOutput(0, {splits - 1, RequestedLength(c, 2)});
}

Kernel RaggedBincountCpu(const BindContext& c) {
  return [is_binary = c.attrs().Bool("binary_output")](Step& s) {
    const Indices splits(s.input(0));
    const int64_t count = s.input(1).size();
    CheckRowSplitsCover(splits, count, "splits");
    auto* rows = s.Scratch<int64_t>(count);
    for (int64_t row = 0; row + 1 < splits.size(); ++row) {
      std::fill(rows + splits[row], rows + splits[row + 1], row);
    }
    CountRows(s, std::span(rows, count), is_binary, s.output(0));
  };
}

constexpr char kAttrs[] =
    "Tidx: {int32, int64}; T: {int32, int64, float32, float64}; binary_output: bool = false";

constexpr OpSpec kOps[] = {
    {.signature = "SparseBincount(indices: int64, values: Tidx, dense_shape: int64, size: Tidx, "
                  "weights: T) -> (output: T)",
     .attrs = kAttrs,
     .shape = SparseBincountShape,
     .cpu = SparseBincountCpu,
     .value_inputs = "dense_shape, size"},
    {.signature =
         "RaggedBincount(splits: int64, values: Tidx, size: Tidx, weights: T) -> (output: T)",
     .attrs = kAttrs,
     .shape = RaggedBincountShape,
     .cpu = RaggedBincountCpu,
     .value_inputs = "size"},
};

}  // namespace

OpList SparseCountOps() { return kOps; }

}  // namespace tenon
