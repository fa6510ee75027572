// Making ragged tensors, gathering their rows, and turning them into sparse and dense ones.
#include <cmath>

#include "core/ops/array/indexing.h"
#include "core/ops/array/strided_copy.h"
#include "core/ops/sparse/row_splits.h"
#include "core/ops/sparse/sparse_tensor.h"
#include "core/ops/text/strings.h"

namespace tenon {
namespace {

void RangeShape(ShapeContext& c) {
  Dim rows = kUnknownDim;
  bool all_scalars = true;
  for (int i = 0; i < 3; ++i) {
    const Shape shape = c.InputWithMaxRank(i, 1);
    all_scalars &= shape.is_scalar();
    if (shape.rank() == 1)
      rows = c.Merge(rows, shape[0], "the lengths of starts, limits and deltas");
  }
  c.SetOutput(0, {all_scalars ? 2 : AddDims(rows, 1)});
  c.SetOutput(1, {kUnknownDim});
}

template <typename T>
int64_t RangeLength(T start, T limit, T delta) {
  Require(delta != 0, "deltas cannot hold 0");
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  if constexpr (std::is_integral_v<T>) {
    // Unsigned, since the distance may not fit in T.
    const auto magnitude = [&](uint64_t x) { return delta > 0 ? x : -x; };
    const uint64_t steps = (magnitude(int64_t{limit} - start) - 1) / magnitude(delta);
    Require(steps < INT64_MAX, "the range from ", start, " to ", limit, " is too long");
    return static_cast<int64_t>(steps + 1);
  } else {
    const T steps = std::ceil(std::abs((limit - start) / delta));
    Require(steps < 0x1p62, "the range from ", start, " to ", limit, " is too long");
    return static_cast<int64_t>(steps);
  }
}

template <typename T>
void Range(Step& s) {
  const auto argument = [&](int i, int64_t row) {
    return s.in<T>(i)[s.input(i).rank() == 0 ? 0 : row];
  };
  const Indices splits(s.output(0));
  IndexWriter writer(s.output(0));
  int64_t total = 0;
  writer.Append(0);
  for (int64_t row = 0; row + 1 < splits.size(); ++row) {
    total = CheckedAdd(total, RangeLength(argument(0, row), argument(1, row), argument(2, row)));
    writer.Append(total);
  }
  T* out = s.Allocate(1, {total}).template data<T>();
  for (int64_t row = 0; row + 1 < splits.size(); ++row) {
    T value = argument(0, row);
    const T delta = argument(2, row);
    for (int64_t i = splits[row], end = splits[row + 1]; i < end; ++i, value += delta) {
      out[i] = value;
    }
  }
}

Kernel RangeCpu(const BindContext& c) {
  constexpr TypeSet kTypes = kFloats | kIndices;
  return Dispatch<kTypes>(c.dtype(0), []<typename T>() { return Range<T>; });
}

// A ragged tensor arrives as `levels` row splits, outermost first, and then its values.
void CheckRaggedInput(const ShapeContext& c, int levels) {
  for (int i = 0; i < levels; ++i) c.InputWithRank(i, 1);
  c.InputWithMinRank(levels, 1);
}

// How many things the splits in input `level` divide: the next level's rows, or the values.
int64_t ItemsBelow(const Step& s, int level, int levels) {
  return s.input(level + 1).dim(0) - (level + 1 < levels ? 1 : 0);
}

void GatherShape(ShapeContext& c) {
  const int levels = c.num_inputs() - 2;
  const int out_levels = c.num_outputs() - 1;
  CheckRaggedInput(c, levels);
  Require(out_levels + 1 >= levels, "OUTPUT_RAGGED_RANK must be at least ", levels - 1);
  c.InputWithRank(levels + 1, out_levels - levels + 1);
  for (int i = 0; i < out_levels; ++i) c.SetOutput(i, {kUnknownDim});
  c.SetOutput(out_levels, Concat({kUnknownDim}, c.Input(levels).Sub(1)));
}

void Gather(Step& s) {
  struct Run {
    int64_t begin;
    int64_t end;
  };
  const int levels = s.num_inputs() - 2;
  for (int level = 0; level < levels; ++level) {
    CheckRowSplitsWithin(Indices(s.input(level)), ItemsBelow(s, level, levels), "splits");
  }
  const Tensor& picks = s.input(levels + 1);
  const Indices indices(picks);
  const int64_t rows = s.input(0).size() - 1;
  const std::span runs(s.Scratch<Run>(indices.size()), indices.size());
  for (int64_t i = 0; i < indices.size(); ++i) {
    Require(indices[i] >= 0 && indices[i] < rows, "indices[", i, "] = ", indices[i],
            " is not in [0, ", rows, ")");
    runs[i] = {indices[i], indices[i] + 1};
  }

  int output = WriteUniformSplits(s, picks.shape());
  int64_t total = indices.size();
  for (int level = 0; level < levels; ++level) {
    const Indices splits(s.input(level));
    // A scalar index picks one row, whose own splits are left out.
    std::optional<IndexWriter> out;
    if (level > 0 || picks.rank() > 0) out.emplace(s.Allocate(output++, {total + 1})).Append(0);
    total = 0;
    for (Run& run : runs) {
      for (int64_t i = run.begin; out && i < run.end; ++i) {
        out->Append(total + splits[i + 1] - splits[run.begin]);
      }
      run = {splits[run.begin], splits[run.end]};
      total = CheckedAdd(total, run.end - run.begin);
    }
  }

  const Tensor& values = s.input(levels);
  const Shape item = values.shape().Sub(1);
  std::byte* to = s.Allocate(output, Concat({total}, item)).data();
  const int64_t item_size = item.num_elements();
  const size_t item_bytes = item_size * SizeOf(values.dtype());
  for (const Run& run : runs) {
    const int64_t count = run.end - run.begin;
    CopyElements(values.dtype(), to, values.data() + run.begin * item_bytes, count * item_size);
    to += count * item_bytes;
  }
}

void ToSparseShape(ShapeContext& c) {
  const int levels = c.num_inputs() - 1;
  CheckRaggedInput(c, levels);
  const Shape& values = c.Input(levels);
  SetSparseOutput(c, {values.num_elements(), AddDims(values.rank(), levels)});
}

void ToSparse(Step& s) {
  const int levels = s.num_inputs() - 1;
  const Tensor& values = s.input(levels);
  const Shape item = values.shape().Sub(1);
  auto* dims = s.out<int64_t>(2);
  dims[0] = s.input(0).size() - 1;
  for (int level = 0; level < levels; ++level) {
    const Indices splits(s.input(level));
    CheckRowSplitsCover(splits, ItemsBelow(s, level, levels), "splits");
    dims[level + 1] = 0;
    for (int64_t i = 1; i < splits.size(); ++i) {
      dims[level + 1] = std::max(dims[level + 1], splits[i] - splits[i - 1]);
    }
  }
  std::ranges::copy(item, dims + levels + 1);
  CopyElements(values.dtype(), s.out(1), values.data(), values.size());
  if (values.size() == 0) return;

  // The current row at each level, and the coordinates that all its values start with.
  auto* rows = s.Scratch<int64_t>(2 * levels);
  int64_t* prefix = rows + levels;
  std::fill_n(rows, levels, 0);
  auto* index = s.out<int64_t>(0);
  const int64_t item_size = item.num_elements();
  const Indices innermost(s.input(levels - 1));
  for (int64_t row = 0; row + 1 < innermost.size(); ++row) {
    int64_t position = row;
    for (int level = levels - 2; level >= 0; position = rows[level--]) {
      const Indices splits(s.input(level));
      while (splits[rows[level] + 1] <= position) ++rows[level];
      prefix[level + 1] = position - splits[rows[level]];
    }
    prefix[0] = position;
    for (int64_t column = 0, end = innermost[row + 1] - innermost[row]; column < end; ++column) {
      for (int64_t i = 0; i < item_size; ++i) {
        for (int level = 0; level < levels; ++level) *index++ = prefix[level];
        *index++ = column;
        index = WriteCoordinates(i, item.dims(), index);
      }
    }
  }
}

// The inputs of RaggedTensorToTensor from the fourth on, each of which divides items into rows.
class Partitions {
 public:
  static constexpr int kFirstInput = 3;

  explicit Partitions(const OpContext& c) : types_(c.attrs().Strings("row_partition_types")) {
    Require(!types_.empty() && types_.size() == c.num_inputs() - kFirstInput, "there are ",
            c.num_inputs() - kFirstInput, " row partitions, but ", types_.size(), " types");
    has_row_count_ = types_[0] == "FIRST_DIM_SIZE";
    types_ = types_.subspan(has_row_count_ ? 1 : 0);
    Require(!types_.empty(), "FIRST_DIM_SIZE must be followed by a row partition");
    for (const std::string& type : types_) {
      Require(type == "ROW_SPLITS" || type == "VALUE_ROWIDS",
              "a row partition must be ROW_SPLITS or VALUE_ROWIDS, but is ", Quoted{type});
    }
    Require(has_row_count_ || are_splits(0), "VALUE_ROWIDS must follow FIRST_DIM_SIZE");
  }

  int levels() const { return static_cast<int>(types_.size()); }
  int input(int level) const { return kFirstInput + (has_row_count_ ? 1 : 0) + level; }

  int64_t RowCount(const Step& s) const {
    const Tensor& first = s.input(kFirstInput);
    const int64_t rows = has_row_count_ ? first.ToInt() : first.size() - 1;
    Require(rows >= 0, "a ragged tensor cannot have ", rows, " rows");
    return rows;
  }

  // Row ids set no limit, since the last rows may be empty.
  int64_t MostRows(const Step& s, int level) const {
    return are_splits(level) ? s.input(input(level)).size() - 1 : INT64_MAX;
  }

  // Checks the partition, visits its rows' items, and returns how many items there are.
  int64_t ForEachRow(const Step& s, int level,
                     FunctionRef<void(int64_t row, int64_t begin, int64_t end)> visit) const {
    const Indices partition(s.input(input(level)));
    if (are_splits(level)) {
      const int64_t items = partition.size() > 0 ? partition[partition.size() - 1] : 0;
      CheckRowSplitsCover(partition, items, "row splits");
      for (int64_t row = 0; row + 1 < partition.size(); ++row) {
        visit(row, partition[row], partition[row + 1]);
      }
      return items;
    }
    for (int64_t begin = 0, end = 0; begin < partition.size(); begin = end) {
      while (end < partition.size() && partition[end] == partition[begin]) ++end;
      visit(partition[begin], begin, end);
    }
    return partition.size();
  }

 private:
  bool are_splits(int level) const { return types_[level] == "ROW_SPLITS"; }

  std::span<const std::string> types_;
  bool has_row_count_;
};

void ToTensorShape(ShapeContext& c) {
  const Partitions partitions(c);
  for (int level = 0; level < partitions.levels(); ++level) {
    c.InputWithRank(partitions.input(level), 1);
  }
  const Shape item = c.InputWithMinRank(1, 1).Sub(1);
  const Shape& fallback = c.Input(2);
  if (item.has_rank() && fallback.has_rank()) {
    Require(fallback.rank() <= item.rank(), "default_value has shape ", fallback,
            ", which does not broadcast to that of a value, ", item);
  }
  c.SetOutput(
      0, c.Merge(c.ShapeFromValue(0), Concat(Shape::UnknownDims(partitions.levels() + 1), item),
                 "shape and the ragged tensor's shape"));
}

// Sets the `count` items at `to` to the default, which is one element or one item.
void FillItems(const Tensor& fallback, std::byte* to, int64_t count, int64_t item_size) {
  if (fallback.size() == 1) {
    return FillElements(fallback.dtype(), to, fallback.data(), count * item_size);
  }
  for (int64_t i = 0; i < count; ++i) {
    CopyElements(fallback.dtype(), to + i * fallback.bytes(), fallback.data(), item_size);
  }
}

void ToTensor(Step& s, const Partitions& partitions, Shape shape) {
  const int levels = partitions.levels();
  const int64_t rows = partitions.RowCount(s);
  if (shape[0] == kUnknownDim) shape[0] = rows;
  for (int level = 0; level < levels; ++level) {
    Dim& width = shape[level + 1];
    if (width != kUnknownDim) continue;
    width = 0;
    partitions.ForEachRow(s, level, [&](int64_t, int64_t begin, int64_t end) {
      width = std::max(width, end - begin);
    });
  }
  Tensor& out = s.Allocate(0, shape);
  if (out.size() == 0) return;
  const Tensor& values = s.input(1);
  const Shape item = values.shape().Sub(1);
  const int64_t item_size = item.num_elements();
  const size_t item_bytes = item_size * SizeOf(out.dtype());
  const Tensor fallback =
      s.input(2).size() == 1
          ? s.input(2).View()
          : CallOp1("BroadcastTo", {s.input(2), Tensor::Of<int64_t>({item.rank()}, item.dims())});
  FillItems(fallback, out.data(), out.size() / item_size, item_size);

  // Each row's position among the output's rows of that level, or -1 if it is cut off.
  std::vector<int64_t> places;
  int64_t num_rows = rows;
  for (int level = 0; level < levels; ++level) {
    const Dim width = shape[level + 1];
    const bool is_last = level + 1 == levels;
    const int64_t items = is_last ? values.shape()[0] : partitions.MostRows(s, level + 1);
    std::vector<int64_t> next_places;
    num_rows = partitions.ForEachRow(s, level, [&](int64_t row, int64_t begin, int64_t end) {
      Require(row >= 0 && row < num_rows && end <= items, "row ", row, " with items up to ", end,
              " does not fit a ragged dimension of ", num_rows, " rows and ", items, " items");
      const int64_t place = level > 0 ? places[row] : row;
      const int64_t kept = place < 0 || (level == 0 && row >= shape[0]) ? 0 : width;
      if (is_last && kept > 0) {
        CopyElements(out.dtype(), out.data() + place * width * item_bytes,
                     values.data() + begin * item_bytes, std::min(end - begin, kept) * item_size);
      }
      if (!is_last) next_places.resize(end, -1);
      for (int64_t i = 0; !is_last && i < std::min(end - begin, kept); ++i) {
        next_places[begin + i] = place * width + i;
      }
    });
    places = std::move(next_places);
  }
}

Kernel ToTensorCpu(const BindContext& c) {
  return [partitions = Partitions(c), shape = c.output_shape(0)](Step& s) {
    ToTensor(s, partitions, shape);
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "RaggedRange(starts: T, limits: T, deltas: T) -> "
                  "(rt_nested_splits: Tsplits, rt_dense_values: T)",
     .attrs = "T: {bfloat16, float32, float64, int32, int64} = int32; "
              "Tsplits: {int32, int64} = int64",
     .shape = RangeShape,
     .cpu = RangeCpu,
     .flags = kHalvesAsFloat},
    {.signature =
         "RaggedGather(params_nested_splits: PARAMS_RAGGED_RANK*Tsplits, "
         "params_dense_values: Tvalues, indices: Tindices) -> "
         "(output_nested_splits: OUTPUT_RAGGED_RANK*Tsplits, output_dense_values: Tvalues)",
     .attrs = "Tvalues: type; Tindices: {int32, int64}; Tsplits: {int32, int64} = int64; "
              "PARAMS_RAGGED_RANK: int >= 1; OUTPUT_RAGGED_RANK: int >= 0",
     .shape = GatherShape,
     .cpu = Always<Gather>},
    {.signature = "RaggedTensorToSparse(rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: T) "
                  "-> (sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64)",
     .attrs = "RAGGED_RANK: int >= 1; T: type; Tsplits: {int32, int64} = int64",
     .shape = ToSparseShape,
     .cpu = Always<ToSparse>},
    {.signature = "RaggedTensorToTensor(shape: Tshape, values: T, default_value: T, "
                  "row_partition_tensors: num_row_partition_tensors*Tindex) -> (result: T)",
     .attrs = "T: type; Tindex: {int64, int32}; Tshape: {int64, int32}; "
              "num_row_partition_tensors: int >= 1; row_partition_types: list(string)",
     .shape = ToTensorShape,
     .cpu = ToTensorCpu,
     .value_inputs = "shape"},
};

}  // namespace

OpList RaggedOps() { return kOps; }

}  // namespace tenon
