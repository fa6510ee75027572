#include "core/ops/text/example_features.h"

#include "core/ops/array/strided_copy.h"
#include "core/ops/sparse/row_splits.h"
#include "core/ops/text/strings.h"

namespace tenon {
namespace {

using Layout = FeatureSpec::Layout;

std::vector<std::string_view> KeysOf(const std::vector<FeatureSpec>& specs) {
  std::vector<std::string_view> keys;
  keys.reserve(specs.size());
  for (const FeatureSpec& spec : specs) keys.emplace_back(spec.key);
  return keys;
}

void RequireSameCount(int64_t a, int64_t b, const char* what) {
  Require(a == b, "there must be as many ", what, ", but there are ", a, " and ", b);
}

void CheckDefault(const ShapeContext& c, int input, const Shape& shape) {
  const Shape& fallback = c.Input(input);
  if (shape.rank() > 0 && shape[0] == kUnknownDim) {
    Require(fallback.num_elements() == 1, c.InputName(input),
            " pads a feature, so it must hold one value, but it has shape ", fallback);
  } else {
    Require(fallback.num_elements() == 0 || fallback == shape, c.InputName(input),
            " must be empty or have shape ", shape, ", but has shape ", fallback);
  }
}

// Writes a sparse tensor's shape. The batch dimension is left out for a single example.
void WriteSparseShape(Tensor& out, std::initializer_list<int64_t> dims) {
  std::copy(dims.end() - out.size(), dims.end(), out.data<int64_t>());
}

// One feature list across a batch: example i has steps [splits[i], splits[i + 1]).
struct Sequences {
  int64_t examples() const { return std::ssize(splits) - 1; }
  std::span<const ValueList> of(int64_t example) const {
    return {steps.data() + splits[example], steps.data() + splits[example + 1]};
  }

  std::vector<ValueList> steps;
  std::vector<int64_t> splits = {0};
  int64_t longest = 0;
};

void WriteDenseList(Step& s, const FeatureSpec& spec, const Sequences& sequences) {
  Shape shape = s.input(0).shape();
  shape.Append(sequences.longest);
  Tensor& values = s.Allocate(spec.values, Concat(shape, spec.shape));
  ClearElements(spec.dtype, values.data(), values.size());
  for (int64_t example = 0; example < sequences.examples(); ++example) {
    s.out<int64_t>(spec.indices)[example] = std::ssize(sequences.of(example));
    int64_t row = example * sequences.longest;
    for (const ValueList& step : sequences.of(example)) {
      step.Decode(values.data(), row++ * spec.row_size);
    }
  }
}

void WriteSparseList(Step& s, const FeatureSpec& spec, const Sequences& sequences, int64_t total) {
  const bool is_batch = s.input(0).rank() > 0;
  auto* indices = s.Allocate(spec.indices, {total, is_batch ? 3 : 2}).data<int64_t>();
  int64_t widest = 0;
  for (int64_t example = 0; example < sequences.examples(); ++example) {
    const std::span<const ValueList> steps = sequences.of(example);
    for (int64_t step = 0; step < std::ssize(steps); ++step) {
      widest = std::max<int64_t>(widest, steps[step].count);
      for (int64_t i = 0; i < steps[step].count; ++i) {
        if (is_batch) *indices++ = example;
        *indices++ = step;
        *indices++ = i;
      }
    }
  }
  WriteSparseShape(s.output(spec.extent), {sequences.examples(), sequences.longest, widest});
}

void WriteRaggedList(Step& s, const FeatureSpec& spec, const Sequences& sequences) {
  IndexWriter outer(s.Allocate(spec.indices, {std::ssize(sequences.splits)}));
  for (const int64_t split : sequences.splits) outer.Append(split);
  IndexWriter inner(s.Allocate(spec.extent, {std::ssize(sequences.steps) + 1}));
  int64_t end = 0;
  inner.Append(0);
  for (const ValueList& step : sequences.steps) inner.Append(end += step.count);
}

void WriteList(Step& s, const FeatureSpec& spec, const Sequences& sequences) {
  if (spec.layout == Layout::kDense) return WriteDenseList(s, spec, sequences);
  int64_t total = 0;
  for (const ValueList& step : sequences.steps) total += step.count;
  void* values = s.Allocate(spec.values, {total}).data();
  int64_t first = 0;
  for (const ValueList& step : sequences.steps) {
    step.Decode(values, first);
    first += step.count;
  }
  if (spec.layout == Layout::kSparse) return WriteSparseList(s, spec, sequences, total);
  WriteRaggedList(s, spec, sequences);
}

void AppendSequence(const FeatureSpec& spec, std::string_view encoded, Sequences& sequences) {
  ParseFeatureList(encoded, sequences.steps);
  sequences.splits.push_back(std::ssize(sequences.steps));
  const std::span<const ValueList> steps = sequences.of(sequences.examples() - 1);
  sequences.longest = std::max(sequences.longest, std::ssize(steps));
  for (const ValueList& step : steps) {
    spec.CheckDType(step);
    Require(spec.layout != Layout::kDense || step.count == spec.row_size, "step ",
            &step - steps.data(), " of feature list ", Quoted{spec.key}, " has ", step.count,
            " values, but its shape is ", spec.shape);
  }
}

}  // namespace

void FeatureSpec::CheckDType(const ValueList& list) const {
  Require(list.dtype == dtype || list.dtype == DType::kInvalid, "feature ", Quoted{key},
          " should hold ", dtype, " values, but holds ", list.dtype);
}

void SetFeatureShapes(ShapeContext& c, const FeatureOutputs& outputs, const Shape& batch) {
  const bool is_list = outputs.first_default < 0;
  RequireSameCount(outputs.sparse_indices.size(), outputs.sparse_values.size(),
                   "sparse features as sparse types");
  RequireSameCount(std::ssize(outputs.dense_shapes), outputs.dense_values.size(),
                   "dense shapes as dense types");
  RequireSameCount(outputs.ragged_splits.size(), outputs.ragged_values.size(),
                   "ragged split types as ragged value types");
  if (is_list) {
    RequireSameCount(outputs.dense_lengths.size(), outputs.dense_values.size(),
                     "dense feature lists as dense types");
  }
  const Dim sparse_rank = AddDims(batch.rank(), is_list ? 2 : 1);
  for (int i = 0; i < outputs.sparse_values.size(); ++i) {
    c.SetOutput(outputs.sparse_indices.begin + i, {kUnknownDim, sparse_rank});
    c.SetOutput(outputs.sparse_values.begin + i, {kUnknownDim});
    c.SetOutput(outputs.sparse_shapes.begin + i, {sparse_rank});
  }
  for (int i = 0; i < outputs.dense_values.size(); ++i) {
    const Shape& shape = outputs.dense_shapes[i];
    Require(shape.Sub(is_list ? 0 : 1).is_fully_known(), "the dense shape ", shape,
            is_list ? " must be fully known" : " must be known but for its first dimension");
    if (is_list) {
      c.SetOutput(outputs.dense_lengths.begin + i, batch);
    } else if (c.at_run_time()) {
      CheckDefault(c, outputs.first_default + i, shape);
    }
    c.SetOutput(outputs.dense_values.begin + i,
                Concat(is_list ? Concat(batch, {kUnknownDim}) : batch, shape));
  }
  const Dim splits = batch.rank() == 1 ? AddDims(batch[0], 1) : kUnknownDim;
  for (int i = 0; i < outputs.ragged_values.size(); ++i) {
    c.SetOutput(outputs.ragged_values.begin + i, {kUnknownDim});
    c.SetOutput(outputs.ragged_splits.begin + i, {splits});
    if (is_list) c.SetOutput(outputs.ragged_inner_splits.begin + i, {kUnknownDim});
  }
}

std::vector<FeatureSpec> DescribeFeatures(const BindContext& c, const FeatureOutputs& outputs,
                                          FeatureKeys keys) {
  RequireSameCount(std::ssize(keys.dense), outputs.dense_values.size(), "dense keys as types");
  RequireSameCount(std::ssize(keys.sparse), outputs.sparse_values.size(), "sparse keys as types");
  RequireSameCount(std::ssize(keys.ragged), outputs.ragged_values.size(), "ragged keys as types");
  std::vector<FeatureSpec> specs;
  specs.reserve(keys.dense.size() + keys.sparse.size() + keys.ragged.size());
  const auto add = [&](std::string& key, Layout layout, int values, int indices,
                       int extent) -> FeatureSpec& {
    specs.push_back({std::move(key), layout, c.output_dtype(values), values, indices, extent});
    return specs.back();
  };
  for (int i = 0; i < outputs.dense_values.size(); ++i) {
    FeatureSpec& spec = add(keys.dense[i], Layout::kDense, outputs.dense_values.begin + i,
                            outputs.dense_lengths.begin + i, -1);
    spec.fallback = outputs.first_default + i;
    spec.shape = outputs.dense_shapes[i];
    spec.row_size = spec.shape.Sub(spec.is_padded() ? 1 : 0).num_elements();
    Require(!spec.is_padded() || spec.row_size > 0, "feature ", Quoted{spec.key},
            " cannot be padded to the shape ", spec.shape);
  }
  for (int i = 0; i < outputs.sparse_values.size(); ++i) {
    add(keys.sparse[i], Layout::kSparse, outputs.sparse_values.begin + i,
        outputs.sparse_indices.begin + i, outputs.sparse_shapes.begin + i);
  }
  for (int i = 0; i < outputs.ragged_values.size(); ++i) {
    add(keys.ragged[i], Layout::kRagged, outputs.ragged_values.begin + i,
        outputs.ragged_splits.begin + i, outputs.ragged_inner_splits.begin + i);
  }
  return specs;
}

void WithinExample(const Step& s, int64_t example, FunctionRef<void()> parse) {
  try {
    parse();
  } catch (Error& error) {
    error.AddContext(StrCat("example ", example, " of ", s.input(0).size()));
    throw;
  }
}

// One feature of one example, and the part of the feature's output that it fills.
struct FeatureParser::Cell {
  ValueList list;
  int64_t begin = 0;
  int64_t end = 0;
};

FeatureParser::FeatureParser(std::vector<FeatureSpec> specs)
    : specs_(std::move(specs)), finder_(KeysOf(specs_)) {}

// Counting first lets every value be decoded straight into its output, on any thread.
void FeatureParser::operator()(Step& s) const {
  const int64_t examples = s.input(0).size();
  const int64_t features = std::ssize(specs_);
  Cell* cells = s.Scratch<Cell>(CheckedMultiply(examples, features));
  const size_t typical_bytes = examples > 0 ? s.in<TString>(0)->size() : 0;
  const double nanos = 15.0 * features + 0.25 * typical_bytes;
  ParallelFor(examples, nanos, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      WithinExample(s, i, [&] { Locate(s, i, cells + i * features); });
    }
  });
  for (int64_t f = 0; f < features; ++f) LayOut(s, specs_[f], cells + f);
  ParallelFor(examples, nanos, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t f = 0; f < features; ++f) Write(s, specs_[f], i, cells[i * features + f]);
    }
  });
}

void FeatureParser::Locate(const Step& s, int64_t example, Cell* cells) const {
  std::uninitialized_fill_n(cells, specs_.size(), Cell{});
  // The last entry with a key counts, but one with no list does not hide a dense feature.
  finder_.Find(s.in<TString>(0)[example], kFeaturesField, [&](int f, std::string_view feature) {
    if (!feature.empty() || specs_[f].layout != Layout::kDense) {
      cells[f].list = ValueList::Parse(feature);
    }
  });
  for (const FeatureSpec& spec : specs_) {
    const ValueList& list = cells++->list;
    spec.CheckDType(list);
    if (spec.layout != Layout::kDense) continue;
    if (list.dtype == DType::kInvalid) {
      Require(s.input(spec.fallback).size() > 0, "feature ", Quoted{spec.key}, " (", spec.dtype,
              ") is required, but is missing");
    } else {
      Require(list.count == spec.row_size || (spec.is_padded() && list.count % spec.row_size == 0),
              "feature ", Quoted{spec.key}, " has ", list.count, " values, but its shape is ",
              spec.shape);
    }
  }
}

void FeatureParser::LayOut(Step& s, const FeatureSpec& spec, Cell* cells) const {
  const int64_t examples = s.input(0).size();
  const auto cell = [&](int64_t example) -> Cell& { return cells[example * specs_.size()]; };
  int64_t total = 0;
  int64_t widest = 0;
  for (int64_t i = 0; i < examples; ++i) {
    cell(i).begin = total;
    cell(i).end = total += cell(i).list.count;
    widest = std::max<int64_t>(widest, cell(i).list.count);
  }
  if (spec.layout == Layout::kDense) {
    if (spec.is_padded()) {
      Shape shape = spec.shape;
      shape[0] = widest / spec.row_size;
      s.Allocate(spec.values, Concat(s.input(0).shape(), shape));
    }
    const int64_t stride = spec.is_padded() ? widest : spec.row_size;
    for (int64_t i = 0; i < examples; ++i) {
      cell(i).begin = i * stride;
      cell(i).end = (i + 1) * stride;
    }
    return;
  }
  s.Allocate(spec.values, {total});
  if (spec.layout == Layout::kSparse) {
    s.Allocate(spec.indices, {total, s.input(0).rank() + 1});
    return WriteSparseShape(s.output(spec.extent), {examples, widest});
  }
  // A single example's values are not ragged, and TensorFlow gives them no splits.
  const bool is_batch = s.input(0).rank() > 0;
  IndexWriter splits(s.Allocate(spec.indices, {is_batch ? examples + 1 : 0}));
  if (!is_batch) return;
  splits.Append(0);
  for (int64_t i = 0; i < examples; ++i) splits.Append(cell(i).end);
}

void FeatureParser::Write(Step& s, const FeatureSpec& spec, int64_t example, const Cell& cell) {
  std::byte* values = s.out(spec.values);
  cell.list.Decode(values, cell.begin);
  const int64_t filled = cell.begin + cell.list.count;
  if (filled < cell.end) {
    std::byte* rest = values + filled * SizeOf(spec.dtype);
    if (spec.is_padded()) {
      FillElements(spec.dtype, rest, s.in(spec.fallback), cell.end - filled);
    } else {
      CopyElements(spec.dtype, rest, s.in(spec.fallback), cell.end - filled);
    }
  }
  if (spec.layout != Layout::kSparse) return;
  const bool is_batch = s.input(0).rank() > 0;
  int64_t* indices = s.out<int64_t>(spec.indices) + cell.begin * (is_batch ? 2 : 1);
  for (int64_t i = 0; i < cell.list.count; ++i) {
    if (is_batch) *indices++ = example;
    *indices++ = i;
  }
}

FeatureListParser::FeatureListParser(std::vector<FeatureSpec> specs)
    : specs_(std::move(specs)), finder_(KeysOf(specs_)) {}

void FeatureListParser::Parse(Step& s, const bool* may_be_missing) const {
  std::vector<Sequences> lists(specs_.size());
  std::vector<std::optional<std::string_view>> found;
  for (int64_t example = 0; example < s.input(0).size(); ++example) {
    WithinExample(s, example, [&] {
      found.assign(specs_.size(), std::nullopt);
      finder_.Find(s.in<TString>(0)[example], kFeatureListsField,
                   [&](int f, std::string_view list) { found[f] = list; });
      for (size_t f = 0; f < specs_.size(); ++f) {
        Require(found[f] || specs_[f].layout != Layout::kDense || may_be_missing[f],
                "feature list ", Quoted{specs_[f].key}, " is required, but is missing");
        AppendSequence(specs_[f], found[f].value_or(""), lists[f]);
      }
    });
  }
  for (size_t f = 0; f < specs_.size(); ++f) WriteList(s, specs_[f], lists[f]);
}

}  // namespace tenon
