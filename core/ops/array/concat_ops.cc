// Joining tensors along an axis, and taking them apart again.
#include <cstring>

#include "core/ops/array/indexing.h"
#include "core/ops/array/run_copier.h"
#include "core/ops/array/strided_copy.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

// The whole is a matrix of `rows`, and each part is a band of its columns. The whole is output 0
// when joining, and the parts are the outputs otherwise.
template <bool kJoins>
class BandCopy {
 public:
  // `first` is the input that holds the first part, or the whole.
  BandCopy(const Shape& whole, int axis, DType dtype, int first, int parts)
      : dtype_(dtype), first_(first), parts_(parts) {
    const AxisSplit split = whole.SplitAt(axis);
    rows_ = split.outer;
    row_bytes_ = split.length * split.inner * static_cast<int64_t>(SizeOf(dtype));
  }

  void operator()(Step& s) const {
    if (rows_ * row_bytes_ <= kBlockBytes) {
      Copy(s, 0, rows_, 0, row_bytes_);
      return;
    }
    // Blocks of whole rows stay in the cache while every part visits them; a long row is cut up.
    const int64_t block_rows = std::max<int64_t>(1, kBlockBytes / row_bytes_);
    const int64_t cuts = ((row_bytes_ - 1) / kBlockBytes) + 1;
    const int64_t blocks = (((rows_ - 1) / block_rows) + 1) * cuts;
    const double nanos =
        NanosPerRun(dtype_, kBlockBytes) + static_cast<double>(block_rows * parts_);
    ParallelFor(blocks, nanos, [&](int64_t begin, int64_t end) {
      while (begin < end) {
        const int64_t row = begin / cuts * block_rows;
        const int64_t cut = begin % cuts;
        const int64_t taken = std::min(cuts - cut, end - begin);
        Copy(s, row, std::min(block_rows, rows_ - row), cut * kBlockBytes,
             (cut + taken) * kBlockBytes);
        begin += taken;
      }
    });
  }

 private:
  // A multiple of every element size.
  static constexpr int64_t kBlockBytes = 24 * 1024;

  // Copies bytes [begin, end) of each of `count` rows of the whole.
  void Copy(Step& s, int64_t row, int64_t count, int64_t begin, int64_t end) const {
    int64_t start = 0;
    for (int i = 0; i < parts_ && start < end; ++i) {
      auto width = static_cast<int64_t>(kJoins ? s.input(first_ + i).bytes() : s.output(i).bytes());
      if (rows_ > 1) width /= rows_;
      const int64_t left = std::max(start, begin);
      const int64_t bytes = std::min(start + width, end) - left;
      const int64_t in_whole = (row * row_bytes_) + left;
      const int64_t in_part = (row * width) + left - start;
      start += width;
      if (bytes <= 0) continue;
      std::byte* to = kJoins ? s.out(0) + in_whole : s.out(i) + in_part;
      const std::byte* from = kJoins ? s.in(first_ + i) + in_part : s.in(first_) + in_whole;
      if (count == 1 && IsPlain(dtype_)) {
        std::memcpy(to, from, bytes);
      } else {
        CopyRuns(dtype_, to, from,
                 {count, kJoins ? row_bytes_ : width, kJoins ? width : row_bytes_}, bytes);
      }
    }
  }

  DType dtype_;
  int first_;
  int parts_;
  int64_t rows_;
  int64_t row_bytes_;
};

// Concat takes the axis first, and ConcatV2 last.
template <int kFirst>
int AxisInput(const OpContext& c) {
  return kFirst == 0 ? c.num_inputs() - 1 : 0;
}

void InferConcat(ShapeContext& c, int first, int axis_input) {
  c.InputWithMaxRank(axis_input, c.at_run_time() ? 1 : 0);
  const int end = first + c.num_inputs() - 1;
  int ranked = first;
  while (ranked < end && !c.Input(ranked).has_rank()) ++ranked;
  if (ranked == end) return;
  Shape output = c.Input(ranked);
  const int rank = output.rank();
  Require(rank > 0, "cannot concatenate scalars; stack them instead");
  const std::optional<int64_t> given_axis = c.IntValue(axis_input);
  const int axis = given_axis ? NormalizeAxis(*given_axis, rank) : -1;
  Dim length = 0;
  for (int i = first; i < end; ++i) {
    const Shape& part = c.Input(i);
    bool fits = !part.has_rank() || part.rank() == rank;
    for (int d = 0; fits && given_axis && d < part.rank(); ++d) {
      if (d == axis || part[d] == kUnknownDim) continue;
      if (output[d] == kUnknownDim) output[d] = part[d];
      fits = output[d] == part[d];
    }
    Require(fits, "values may differ only along the joined axis, but values[", ranked - first,
            "] has shape ", c.Input(ranked), " and values[", i - first, "] has shape ", part);
    length = AddDims(length, given_axis && part.has_rank() ? part[axis] : kUnknownDim);
  }
  if (given_axis) output[axis] = length;
  c.SetOutput(0, given_axis ? std::move(output) : Shape::UnknownDims(rank));
}

template <int kFirst>
void ConcatShape(ShapeContext& c) {
  InferConcat(c, kFirst, AxisInput<kFirst>(c));
}

template <int kFirst>
Kernel ConcatCpu(const BindContext& c) {
  const Shape& whole = c.output_shape(0);
  const int axis = NormalizeAxis(IntAt(c.value(AxisInput<kFirst>(c)), 0), whole.rank());
  return BandCopy<true>(whole, axis, c.output_dtype(0), kFirst, c.num_inputs() - 1);
}

void PackShape(ShapeContext& c) {
  Shape shape = c.Input(0);
  for (int i = 1; i < c.num_inputs(); ++i) {
    if (c.Input(i) == shape) continue;
    shape = ShapeContext::Merge(shape, c.Input(i), "the shapes of the stacked values");
  }
  if (shape.has_rank()) {
    shape.Insert(NormalizeAxis(c.attrs().Int("axis"), shape.rank() + 1), c.num_inputs());
  }
  c.SetOutput(0, std::move(shape));
}

Kernel PackCpu(const BindContext& c) {
  const Shape& whole = c.output_shape(0);
  return BandCopy<true>(whole, NormalizeAxis(c.attrs().Int("axis"), whole.rank()), c.dtype(0), 0,
                        c.num_inputs());
}

void SetAllOutputs(ShapeContext& c, const Shape& shape) {
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, shape);
}

Kernel SplitKernel(const BindContext& c, int input, int64_t axis) {
  const Shape& whole = c.shape(input);
  return BandCopy<false>(whole, NormalizeAxis(axis, whole.rank()), c.dtype(input), input,
                         c.num_outputs());
}

void UnpackShape(ShapeContext& c) {
  Shape shape = c.Input(0);
  if (!shape.has_rank()) return;
  const int axis = NormalizeAxis(c.attrs().Int("axis"), shape.rank());
  ShapeContext::Merge(shape[axis], c.num_outputs(), "the length of the axis and num");
  shape.Erase(axis);
  SetAllOutputs(c, shape);
}

Kernel UnpackCpu(const BindContext& c) { return SplitKernel(c, 0, c.attrs().Int("axis")); }

// If the axis or the rank is unknown, this sets the outputs as far as that allows.
std::optional<int> SplitAxis(ShapeContext& c, int value_input, int axis_input) {
  const Shape& shape = c.Input(value_input);
  if (!shape.has_rank()) return std::nullopt;
  if (const std::optional<int64_t> axis = c.IntValue(axis_input)) {
    return NormalizeAxis(*axis, shape.rank());
  }
  SetAllOutputs(c, Shape::UnknownDims(shape.rank()));
  return std::nullopt;
}

void SplitShape(ShapeContext& c) {
  if (c.Value(0) != nullptr) c.InputWithRank(0, 0);
  const std::optional<int> axis = SplitAxis(c, 1, 0);
  if (!axis) return;
  Shape shape = c.Input(1);
  if (shape[*axis] != kUnknownDim) {
    Require(shape[*axis] % c.num_outputs() == 0, "cannot split axis ", *axis, " of shape ", shape,
            " into ", c.num_outputs(), " equal parts");
    shape[*axis] /= c.num_outputs();
  }
  SetAllOutputs(c, shape);
}

Kernel SplitCpu(const BindContext& c) { return SplitKernel(c, 1, IntAt(c.value(0), 0)); }

void SplitVShape(ShapeContext& c) {
  Require(!c.Input(0).is_scalar(), "cannot split a scalar");
  const std::optional<int> axis = SplitAxis(c, 0, 2);
  if (!axis) return;
  Shape shape = c.Input(0);
  const Dim length = shape[*axis];
  const std::optional<std::vector<int64_t>> sizes = c.IntValues(1);
  if (!sizes) {
    shape[*axis] = kUnknownDim;
    SetAllOutputs(c, shape);
    return;
  }
  Require(c.Input(1).rank() == 1 && sizes->size() == c.num_outputs(),
          "size_splits must be a vector of ", c.num_outputs(), " sizes, but has shape ",
          c.Input(1));
  int64_t total = 0;
  for (const int64_t size : *sizes) {
    Require(size >= -1, "a size must be -1 or more, but size_splits is ", *sizes);
    total = CheckedAdd(total, std::max<int64_t>(size, 0));
  }
  const int64_t open_sizes = std::ranges::count(*sizes, -1);
  Require(open_sizes <= 1, "only one size may be -1, but size_splits is ", *sizes);
  Require(!c.at_run_time() || sizes->size() > 1 || open_sizes == 0,
          "a single size must be the axis's length, not -1");
  Require(length == kUnknownDim || (open_sizes == 0 ? total == length : total <= length),
          "cannot split axis ", *axis, " of shape ", shape, " into sizes ", *sizes);
  const Dim rest = length == kUnknownDim ? kUnknownDim : length - total;
  for (int i = 0; i < c.num_outputs(); ++i) {
    shape[*axis] = (*sizes)[i] == -1 ? rest : (*sizes)[i];
    c.SetOutput(i, shape);
  }
}

Kernel SplitVCpu(const BindContext& c) { return SplitKernel(c, 0, IntAt(c.value(2), 0)); }

constexpr OpSpec kOps[] = {
    {.signature = "Concat(concat_dim: int32, values: N*T) -> (output: T)",
     .attrs = "N: int >= 2; T: type",
     .shape = ConcatShape<1>,
     .cpu = ConcatCpu<1>,
     .value_inputs = "concat_dim"},
    {.signature = "ConcatV2(values: N*T, axis: Tidx) -> (output: T)",
     .attrs = "N: int >= 2; T: type; Tidx: {int32, int64} = int32",
     .shape = ConcatShape<0>,
     .cpu = ConcatCpu<0>,
     .value_inputs = "axis"},
    {.signature = "Pack(values: N*T) -> (output: T)",
     .attrs = "N: int >= 1; T: type; axis: int = 0",
     .shape = PackShape,
     .cpu = PackCpu},
    {.signature = "Unpack(value: T) -> (output: num*T)",
     .attrs = "num: int >= 0; T: type; axis: int = 0",
     .shape = UnpackShape,
     .cpu = UnpackCpu},
    {.signature = "Split(split_dim: int32, value: T) -> (output: num_split*T)",
     .attrs = "num_split: int >= 1; T: type",
     .shape = SplitShape,
     .cpu = SplitCpu,
     .value_inputs = "split_dim"},
    {.signature = "SplitV(value: T, size_splits: Tlen, split_dim: int32) -> (output: num_split*T)",
     .attrs = "num_split: int >= 1; T: type; Tlen: {int8, int32, int64} = int64",
     .shape = SplitVShape,
     .cpu = SplitVCpu,
     .value_inputs = "size_splits, split_dim"},
};

}  // namespace

OpList ConcatOps() { return kOps; }

}  // namespace tenon
