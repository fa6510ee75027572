// Feature crosses: for each row of a batch, every way to pick one value from each column.
#include "core/ops/sparse/row_splits.h"
#include "core/ops/sparse/sparse_tensor.h"
#include "core/ops/text/hashes.h"
#include "core/ops/text/strings.h"

namespace tenon {
namespace {

constexpr std::string_view kDefaultSeparator = "_X_";

// Strings or int64s, divided into the rows of the batch.
struct Column {
  int64_t rows() const { return std::ssize(splits) - 1; }

  const Tensor* values;
  std::vector<int64_t> splits;
  bool is_sparse = false;
};

Column DenseColumn(const Tensor& values) {
  Require(values.rank() == 2, "a dense input must be a matrix, but has shape ", values.shape());
  Column column{&values, std::vector<int64_t>(values.dim(0) + 1)};
  for (int64_t row = 0; row <= column.rows(); ++row) column.splits[row] = row * values.dim(1);
  return column;
}

// As in TensorFlow, an entry that is out of order ends the column.
Column SparseColumn(const SparseTensor& tensor) {
  Require(tensor.rank() == 2 && tensor.dims()[0] >= 0,
          "a sparse input must be a matrix, but has shape ", tensor.dims());
  Column column{&tensor.values(), std::vector<int64_t>(CheckedAdd(tensor.dims()[0], 1)), true};
  for (int64_t row = 0, entry = 0; row < column.rows(); column.splits[++row] = entry) {
    while (entry < tensor.count() && tensor.index(entry)[0] == row) ++entry;
  }
  return column;
}

Column RaggedColumn(const Tensor& values, const Tensor& splits) {
  Require(values.rank() == 1 && splits.rank() == 1, "a ragged input must have rank 2");
  CheckRowSplitsCover(Indices(splits), values.size(), "ragged_row_splits");
  return {&values, splits.ToInts()};
}

// The hash of one value of a column.
using ValueHash = FunctionRef<uint64_t(const Column& column, int64_t i)>;

uint64_t PlainHash(const Column& column, int64_t i) {
  if (column.values->dtype() == DType::kInt64) return column.values->data<int64_t>()[i];
  return Fingerprint(column.values->data<TString>()[i]);
}

class Cross {
 public:
  explicit Cross(std::vector<Column> columns) : columns_(std::move(columns)), splits_{0} {
    const int64_t rows = columns_.empty() ? 0 : columns_[0].rows();
    for (const Column& column : columns_) {
      Require(column.rows() == rows, "the inputs have batch sizes ", rows, " and ", column.rows());
    }
    splits_.reserve(rows + 1);
    for (int64_t row = 0; row < rows; ++row) {
      int64_t count = 1;
      for (const Column& column : columns_) {
        count = CheckedMultiply(count, column.splits[row + 1] - column.splits[row]);
      }
      splits_.push_back(CheckedAdd(splits_.back(), count));
    }
  }

  int64_t size() const { return splits_.back(); }

  void WriteSparseIndices(Step& s) const {
    auto* indices = s.Allocate(0, {size(), 2}).data<int64_t>();
    int64_t widest = 0;
    for (int64_t row = 0; row < rows(); ++row) {
      widest = std::max(widest, splits_[row + 1] - splits_[row]);
      for (int64_t i = 0; i < splits_[row + 1] - splits_[row]; ++i) {
        *indices++ = row;
        *indices++ = i;
      }
    }
    s.out<int64_t>(2)[0] = rows();
    s.out<int64_t>(2)[1] = widest;
  }

  void WriteSplits(Step& s, int output) const {
    IndexWriter out(s.Allocate(output, {rows() + 1}));
    for (const int64_t split : splits_) out.Append(split);
  }

  // Without a seed, a hash starts as that of the first column's value.
  void WriteHashes(std::optional<uint64_t> seed, int64_t buckets, ValueHash hash,
                   Tensor& out) const {
    const uint64_t modulus = buckets > 0 ? buckets : INT64_MAX;
    ForEachRow(10, [&](int64_t row) {
      // Extends the row's hashes by one column at a time, in place and hence from the back.
      uint64_t* hashes = out.data<uint64_t>() + splits_[row];
      hashes[0] = seed.value_or(0);
      int64_t count = 1;
      for (const Column& column : columns_) {
        const bool starts = !seed && &column == columns_.data();
        const int64_t width = column.splits[row + 1] - column.splits[row];
        for (int64_t i = count - 1; i > 0; --i) hashes[i * width] = hashes[i];
        for (int64_t k = width - 1; k >= 0; --k) {
          const uint64_t next = hash(column, column.splits[row] + k);
          for (int64_t i = 0; i < count * width; i += width) {
            hashes[i + k] = starts ? next : CombineFingerprints(hashes[i], next);
          }
        }
        count *= width;
      }
      for (int64_t i = 0; i < count; ++i) hashes[i] %= modulus;
    });
  }

  void WriteStrings(std::string_view separator, Tensor& out) const {
    ForEachRow(40, [&](int64_t row) {
      const int64_t count = splits_[row + 1] - splits_[row];
      std::string text;
      for (int64_t i = 0; i < count; ++i) {
        text.clear();
        int64_t stride = count;
        for (const Column& column : columns_) {
          const int64_t width = column.splits[row + 1] - column.splits[row];
          stride /= width;
          const int64_t pick = column.splits[row] + i / stride % width;
          if (&column != columns_.data()) text += separator;
          if (column.values->dtype() == DType::kString) {
            text += column.values->data<TString>()[pick].view();
          } else {
            text += std::to_string(column.values->data<int64_t>()[pick]);
          }
        }
        SetText(out.data<TString>()[splits_[row] + i], text);
      }
    });
  }

 private:
  int64_t rows() const { return std::ssize(splits_) - 1; }

  // Skips the rows that some column leaves empty.
  void ForEachRow(double nanos_per_value, FunctionRef<void(int64_t row)> visit) const {
    if (size() == 0) return;
    const double nanos = nanos_per_value * columns_.size() * size() / rows();
    ParallelFor(rows(), nanos, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        if (splits_[row + 1] > splits_[row]) visit(row);
      }
    });
  }

  std::vector<Column> columns_;
  std::vector<int64_t> splits_;
};

// The inputs that hold sparse and dense columns. Sparse indices, values and shapes are adjacent.
struct ColumnInputs {
  ColumnInputs(const OpContext& c, const char* indices_arg, const char* values_arg)
      : indices(c.InputRange(indices_arg)), dense(c.InputRange("dense_inputs")) {
    const int values = c.InputRange(values_arg).size();
    Require(values == indices.size(), "there are ", indices.size(), " sparse inputs, but ", values,
            " types for their values");
  }

  SparsePorts sparse(int i) const {
    return {indices.begin + i, indices.end + i, indices.end + indices.size() + i};
  }

  void CheckAtRunTime(const ShapeContext& c) const {
    for (int i = 0; c.at_run_time() && i < indices.size(); ++i) CheckSparseInput(c, sparse(i));
  }

  ArgRange indices;
  ArgRange dense;
};

// The output's dtype, not hashed_output, decides between hashes and strings.
struct CrossWriter {
  explicit CrossWriter(const Attrs& attrs)
      : seed(attrs.Int("hash_key")), buckets(attrs.Int("num_buckets")) {}

  void Write(const Cross& cross, Tensor& out) const {
    if (out.dtype() == DType::kString) return cross.WriteStrings(kDefaultSeparator, out);
    cross.WriteHashes(
        seed, buckets, [](const Column& column, int64_t i) { return PlainHash(column, i); }, out);
  }

  uint64_t seed;
  int64_t buckets;
};

void SparseCrossShape(ShapeContext& c) {
  ColumnInputs(c, "indices", "values").CheckAtRunTime(c);
  SetSparseOutput(c, {kUnknownDim, 2});
}

// Also writes the output's indices and shape.
Cross StartSparseCross(Step& s, const ColumnInputs& inputs) {
  std::vector<Column> columns;
  for (int i = 0; i < inputs.indices.size(); ++i) {
    columns.push_back(SparseColumn(SparseTensor(s, inputs.sparse(i))));
  }
  for (int i = inputs.dense.begin; i < inputs.dense.end; ++i) {
    columns.push_back(DenseColumn(s.input(i)));
  }
  Cross cross(std::move(columns));
  cross.WriteSparseIndices(s);
  return cross;
}

Kernel SparseCrossCpu(const BindContext& c) {
  for (const char* attr : {"sparse_types", "dense_types"}) {
    Require(c.attrs().Type("internal_type") != DType::kString ||
                std::ranges::count(c.attrs().Types(attr), DType::kInt64) == 0,
            "internal_type is string, but ", attr, " includes int64");
  }
  return [inputs = ColumnInputs(c, "indices", "values"), writer = CrossWriter(c.attrs())](Step& s) {
    const Cross cross = StartSparseCross(s, inputs);
    writer.Write(cross, s.Allocate(1, {cross.size()}));
  };
}

Kernel SparseCrossV2Cpu(const BindContext& c) {
  return [inputs = ColumnInputs(c, "indices", "values")](Step& s) {
    const Tensor& separator = s.input(inputs.dense.end);
    Require(separator.rank() == 0, "sep must be a scalar, but has shape ", separator.shape());
    const Cross cross = StartSparseCross(s, inputs);
    cross.WriteStrings(separator.scalar<TString>(), s.Allocate(1, {cross.size()}));
  };
}

Kernel SparseCrossHashedCpu(const BindContext& c) {
  return [inputs = ColumnInputs(c, "indices", "values")](Step& s) {
    const int64_t buckets = s.input(inputs.dense.end).scalar<int64_t>();
    const bool is_strong = s.input(inputs.dense.end + 1).scalar<bool>();
    const std::span<const int64_t> salt = s.input(inputs.dense.end + 2).values<int64_t>();
    Require(salt.size() == 2, "salt must have 2 elements, but has ", salt.size());
    const auto hash = [&](const Column& column, int64_t i) {
      if (!is_strong && !column.is_sparse) return PlainHash(column, i);
      // TensorFlow hashes only the first four bytes of an integer.
      const std::string_view bytes =
          column.values->dtype() == DType::kString
              ? column.values->data<TString>()[i].view()
              : std::string_view(column.values->data<char>() + i * sizeof(int64_t), 4);
      return is_strong ? KeyedHash(salt[0], salt[1], bytes) : Fingerprint(bytes);
    };
    const Cross cross = StartSparseCross(s, inputs);
    cross.WriteHashes(std::nullopt, buckets, hash, s.Allocate(1, {cross.size()}));
  };
}

void RaggedCrossShape(ShapeContext& c) {
  const ColumnInputs inputs(c, "sparse_indices", "sparse_values");
  inputs.CheckAtRunTime(c);
  const ArgRange splits = c.InputRange("ragged_row_splits");
  Require(splits.size() == splits.begin, "there are ", splits.begin, " ragged inputs, but ",
          splits.size(), " row splits");
  Dim length = kUnknownDim;
  for (int i = splits.begin; i < splits.end; ++i) {
    length = c.Merge(length, c.InputWithRank(i, 1)[0], "the lengths of the row splits");
  }
  for (int i = inputs.dense.begin; i < inputs.dense.end; ++i) {
    length = c.Merge(length, AddDims(c.InputWithRank(i, 2)[0], 1), "the batch sizes plus one");
  }
  c.SetOutput(0, {kUnknownDim});
  c.SetOutput(1, {length});
}

Kernel RaggedCrossCpu(const BindContext& c) {
  const ColumnInputs inputs(c, "sparse_indices", "sparse_values");
  const int num_ragged = c.InputRange("ragged_values").size();
  const std::string_view order = c.attrs().String("input_order");
  Require(std::ranges::count(order, 'R') == num_ragged &&
              std::ranges::count(order, 'S') == inputs.indices.size() &&
              std::ranges::count(order, 'D') == inputs.dense.size() &&
              order.find_first_not_of("RSD") == std::string_view::npos,
          "input_order must have one R, S or D for each ragged, sparse or dense input, but is ",
          Quoted{order});
  return [inputs, num_ragged, order, writer = CrossWriter(c.attrs())](Step& s) {
    std::vector<Column> columns;
    int ragged = 0;
    int sparse = 0;
    int dense = inputs.dense.begin;
    for (const char kind : order) {
      if (kind == 'R') {
        columns.push_back(RaggedColumn(s.input(ragged), s.input(num_ragged + ragged)));
        ++ragged;
      } else if (kind == 'S') {
        columns.push_back(SparseColumn(SparseTensor(s, inputs.sparse(sparse++))));
      } else {
        columns.push_back(DenseColumn(s.input(dense++)));
      }
    }
    const Cross cross(std::move(columns));
    writer.Write(cross, s.Allocate(0, {cross.size()}));
    cross.WriteSplits(s, 1);
  };
}

constexpr char kColumnAttrs[] =
    "N: int >= 0; sparse_types: list({int64, string}) >= 0; "
    "dense_types: list({int64, string}) >= 0";

constexpr OpSpec kOps[] = {
    {.signature = "SparseCross(indices: N*int64, values: sparse_types, shapes: N*int64, "
                  "dense_inputs: dense_types) -> "
                  "(output_indices: int64, output_values: out_type, output_shape: int64)",
     .attrs = "N: int >= 0; hashed_output: bool; num_buckets: int >= 0; hash_key: int; "
              "sparse_types: list({int64, string}) >= 0; dense_types: list({int64, string}) >= 0; "
              "out_type: {int64, string}; internal_type: {int64, string}",
     .shape = SparseCrossShape,
     .cpu = SparseCrossCpu},
    {.signature = "SparseCrossV2(indices: N*int64, values: sparse_types, shapes: N*int64, "
                  "dense_inputs: dense_types, sep: string) -> "
                  "(output_indices: int64, output_values: string, output_shape: int64)",
     .attrs = kColumnAttrs,
     .shape = SparseCrossShape,
     .cpu = SparseCrossV2Cpu},
    {.signature = "SparseCrossHashed(indices: N*int64, values: sparse_types, shapes: N*int64, "
                  "dense_inputs: dense_types, num_buckets: int64, strong_hash: bool, salt: int64) "
                  "-> (output_indices: int64, output_values: int64, output_shape: int64)",
     .attrs = kColumnAttrs,
     .shape = SparseCrossShape,
     .cpu = SparseCrossHashedCpu},
    {.signature = "RaggedCross(ragged_values: ragged_values_types, "
                  "ragged_row_splits: ragged_splits_types, sparse_indices: Nsparse*int64, "
                  "sparse_values: sparse_values_types, sparse_shape: Nsparse*int64, "
                  "dense_inputs: dense_types) -> "
                  "(output_values: out_values_type, output_row_splits: out_row_splits_type)",
     .attrs = "Nsparse: int >= 0; input_order: string; hashed_output: bool; num_buckets: int >= 0; "
              "hash_key: int; ragged_values_types: list({int64, string}) >= 0; "
              "ragged_splits_types: list({int32, int64}) >= 0; "
              "sparse_values_types: list({int64, string}) >= 0; "
              "dense_types: list({int64, string}) >= 0; out_values_type: {int64, string}; "
              "out_row_splits_type: {int32, int64}",
     .shape = RaggedCrossShape,
     .cpu = RaggedCrossCpu},
};

}  // namespace

OpList CrossOps() { return kOps; }

}  // namespace tenon
