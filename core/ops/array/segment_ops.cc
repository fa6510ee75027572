// Reducing rows that share a segment id, and the gradients of those reductions.
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "core/ops/array/indexing.h"
#include "core/ops/array/rows.h"
#include "core/ops/array/strided_copy.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

// What a segment's sum is divided by.
enum class Divisor : uint8_t { kNone, kCount, kRootOfCount };

using RowDivider = void (*)(std::byte* row, int64_t width, int64_t count);

template <typename T, Divisor kDivisor>
void DivideRow(std::byte* row, int64_t width, int64_t count) {
  const std::span elements(reinterpret_cast<T*>(row), width);
  if constexpr (std::is_integral_v<T>) {
    using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    for (T& element : elements) element = static_cast<T>(element / static_cast<Wide>(count));
  } else {
    const auto divisor = static_cast<decltype(std::abs(T{}))>(
        kDivisor == Divisor::kCount ? static_cast<double>(count) : std::sqrt(count));
    for (T& element : elements) element /= divisor;
  }
}

RowDivider DividerFor(Divisor divisor, DType dtype) {
  if (divisor == Divisor::kNone) return nullptr;
  if (divisor == Divisor::kRootOfCount) {
    return Dispatch<kFloats>(dtype,
                             []<typename T>() { return &DivideRow<T, Divisor::kRootOfCount>; });
  }
  return Dispatch < kNumeric &
         ~kHalves > (dtype, []<typename T>() { return &DivideRow<T, Divisor::kCount>; });
}

// The value that leaves every other one unchanged under `combiner`.
Tensor IdentityOf(Combiner combiner, DType dtype) {
  return Dispatch<kNumeric>(dtype, [&]<typename T>() {
    auto value = static_cast<T>(combiner == Combiner::kMul ? 1.0f : 0.0f);
    if (combiner == Combiner::kNewMin || combiner == Combiner::kNewMax) {
      const bool is_high = combiner == Combiner::kNewMin;
      if constexpr (std::is_arithmetic_v<T>) {
        value = is_high ? std::numeric_limits<T>::max() : std::numeric_limits<T>::lowest();
      } else if constexpr (Contains(kHalves, kDTypeOf<T>)) {
        value = T(is_high ? HUGE_VALF : -HUGE_VALF);
        --value.bits;  // The finite value next to infinity.
      }
    }
    return Tensor::Scalar(value);
  });
}

// Adds `kCount` adjacent columns of the rows to `sum`, or to zero at first, in registers.
template <typename Lanes, int kCount>
void AddColumns(float* sum, bool is_first, const float* table, std::span<const int64_t> rows,
                int64_t width) {
  constexpr int kLanes = sizeof(Lanes) / sizeof(float);
  std::array<Lanes, kCount> totals = {};
  const auto add = [&](const float* row) {
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i, row += kLanes) {
      Lanes lanes;
      std::memcpy(&lanes, row, sizeof(lanes));
      totals[i] += lanes;
    }
  };
  if (!is_first) add(sum);
  for (const int64_t row : rows) add(table + (row * width));
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i, sum += kLanes) std::memcpy(sum, &totals[i], sizeof(Lanes));
}

// Sums the table's rows `rows[begin, end)`. Scattered rows, as in an embedding look-up, are
// prefetched even beyond `end`.
void SumFloatRows(float* sum, const float* table, std::span<const int64_t> rows, int64_t begin,
                  int64_t end, int64_t width, bool is_scattered) {
  using Four = float __attribute__((vector_size(16)));
  for (int64_t start = begin; start < end; start += kPrefetchRowsAhead) {
    const auto chunk = rows.subspan(start, std::min(kPrefetchRowsAhead, end - start));
    const int64_t ahead = start + kPrefetchRowsAhead;
    const int64_t stop = is_scattered ? std::min(ahead + std::ssize(chunk), std::ssize(rows)) : 0;
    for (int64_t i = ahead; i < stop; ++i) {
      PrefetchRow(table + (rows[i] * width), width * static_cast<int64_t>(sizeof(float)));
    }
    const bool is_first = start == begin;
    int64_t i = 0;
    for (; i + 32 <= width; i += 32)
      AddColumns<Four, 8>(sum + i, is_first, table + i, chunk, width);
    for (; i + 8 <= width; i += 8) AddColumns<Four, 2>(sum + i, is_first, table + i, chunk, width);
    for (; i < width; ++i) AddColumns<float, 1>(sum + i, is_first, table + i, chunk, width);
  }
}

// Reduces runs of equal ids. The sparse ops first pick the rows by input 1.
class SortedReduction {
 public:
  SortedReduction(const BindContext& c, Combiner combiner, Divisor divisor)
      : dtype_(c.dtype(0)),
        is_sparse_(c.num_inputs() > 2),
        sums_floats_(combiner == Combiner::kAdd && dtype_ == DType::kFloat),
        combiner_(combiner, dtype_),
        divider_(DividerFor(divisor, dtype_)),
        empty_value_(IdentityOf(combiner == Combiner::kMul ? combiner : Combiner::kAdd, dtype_)),
        output_shape_(c.output_shape(0)),
        width_(output_shape_.Sub(1).num_elements()),
        row_bytes_(width_ * static_cast<int64_t>(SizeOf(dtype_))) {}

  void operator()(Step& s) const {
    const int64_t count = s.input(1).size();
    auto* room = s.Scratch<int64_t>(2 * count);
    const std::span<const int64_t> ids = WideIndices(s.input(is_sparse_ ? 2 : 1), room);
    std::span<const int64_t> rows;
    if (is_sparse_) {
      rows = WideIndices(s.input(1), room + count);
      RequireIndicesBelow(s.input(0).dim(0), rows, "indices", s.input(1).shape());
    } else {
      std::iota(room + count, room + (2 * count), int64_t{0});
      rows = std::span(room + count, count);
    }
    AllocateFor(ids, s);
    if (width_ == 0) return;
    // A range takes the segments that start in it, and the empty ones before each.
    ParallelFor(count, 2 + (0.2 * static_cast<double>(width_)), [&](int64_t begin, int64_t end) {
      while (begin > 0 && begin < end && ids[begin] == ids[begin - 1]) ++begin;
      while (begin < end) {
        int64_t stop = begin + 1;
        while (stop < count && ids[stop] == ids[begin]) ++stop;
        FillEmpty(s, begin == 0 ? 0 : ids[begin - 1] + 1, ids[begin]);
        Reduce(s, ids, rows, begin, stop);
        begin = stop;
      }
    });
    FillEmpty(s, ids.empty() ? 0 : ids.back() + 1, s.output(0).dim(0));
  }

 private:
  void AllocateFor(std::span<const int64_t> ids, Step& s) const {
    if (const auto bad = std::ranges::is_sorted_until(ids); bad != ids.end()) {
      Fail(Code::kInvalidArgument, "segment_ids must be sorted, but ", *bad, " follows ", bad[-1]);
    }
    const int64_t first = ids.empty() ? 0 : ids.front();
    Require(first >= 0, "segment_ids must not be negative, but the first is ", first);
    const int64_t needed = ids.empty() ? 0 : CheckedAdd(ids.back(), 1);
    if (output_shape_[0] != kUnknownDim) {
      Require(needed <= output_shape_[0], "segment id ", needed - 1, " is not below num_segments, ",
              output_shape_[0]);
      return;
    }
    Shape shape = output_shape_;
    shape[0] = needed;
    s.Allocate(0, shape);
  }

  void FillEmpty(Step& s, int64_t begin, int64_t end) const {
    if (begin == end) return;
    FillElements(dtype_, s.out(0) + (begin * row_bytes_), empty_value_.data(),
                 (end - begin) * width_);
  }

  void Reduce(Step& s, std::span<const int64_t> ids, std::span<const int64_t> rows, int64_t begin,
              int64_t end) const {
    std::byte* result = s.out(0) + (ids[begin] * row_bytes_);
    if (sums_floats_) {
      SumFloatRows(reinterpret_cast<float*>(result), s.in<float>(0), rows, begin, end, width_,
                   is_sparse_);
    } else {
      std::memcpy(result, s.in(0) + (rows[begin] * row_bytes_), row_bytes_);
      combiner_.Run({s.out(0), ids.subspan(begin + 1, end - begin - 1), s.in(0), width_,
                     rows.data() + begin + 1});
    }
    if (divider_ != nullptr && end - begin > 1) divider_(result, width_, end - begin);
  }

  DType dtype_;
  bool is_sparse_;
  bool sums_floats_;
  RowCombiner combiner_;
  RowDivider divider_;
  Tensor empty_value_;
  Shape output_shape_;  // The ids decide its length, unless there is a num_segments.
  int64_t width_;
  int64_t row_bytes_;
};

template <Combiner kCombiner, Divisor kDivisor = Divisor::kNone>
Kernel SortedCpu(const BindContext& c) {
  return SortedReduction(c, kCombiner, kDivisor);
}

void SetRowsOutput(ShapeContext& c, Dim rows) {
  c.SetOutput(0, Concat({rows}, c.InputWithMinRank(0, 1).Sub(1)));
}

void SegmentShape(ShapeContext& c) {
  SetRowsOutput(c, kUnknownDim);
  const Dim count = c.InputWithRank(1, 1)[0];
  if (c.at_run_time()) {
    ShapeContext::Merge(c.Input(0)[0], count, "the number of rows and the length of segment_ids");
  }
}

void SparseSegmentShape(ShapeContext& c) {
  ShapeContext::Merge(c.InputWithRank(1, 1)[0], c.InputWithRank(2, 1)[0],
                      "the lengths of indices and segment_ids");
  SetRowsOutput(c, c.num_inputs() > 3 ? RequestedLength(c, 3) : kUnknownDim);
}

void SparseGradV2Shape(ShapeContext& c) {
  SparseSegmentShape(c);
  SetRowsOutput(c, kUnknownDim);
  c.SetOutput(1, {kUnknownDim});
}

// Version 2 keeps only the rows that were picked. Returns where each of `rows` is among those.
std::span<const int64_t> AllocatePickedRows(Step& s, std::span<const int64_t> rows, int64_t* room) {
  std::vector<int64_t> picked(rows.begin(), rows.end());
  std::ranges::sort(picked);
  picked.erase(std::ranges::unique(picked).begin(), picked.end());
  StoreIndices(picked.data(), s.Allocate(1, {std::ssize(picked)}));
  s.Allocate(0, Concat({std::ssize(picked)}, s.input(0).shape().Sub(1)));
  for (size_t i = 0; i < rows.size(); ++i) {
    room[i] = std::ranges::lower_bound(picked, rows[i]) - picked.begin();
  }
  return {room, rows.size()};
}

void RunSparseGrad(Step& s, const RowCombiner& add, RowDivider divider) {
  const Tensor& gradient = s.input(0);
  const int64_t count = s.input(1).size();
  const int64_t segments = gradient.dim(0);
  const int64_t width = gradient.shape().Sub(1).num_elements();
  auto* room = s.Scratch<int64_t>((2 * count) + (width > 0 ? segments : 0));
  std::span<const int64_t> rows = WideIndices(s.input(1), room);
  const std::span<const int64_t> ids = WideIndices(s.input(2), room + count);
  RequireIndicesBelow(*s.in<int32_t>(3), rows, "indices", s.input(1).shape());
  RequireIndicesBelow(segments, ids, "segment_ids", s.input(2).shape());
  if (s.num_outputs() > 1) rows = AllocatePickedRows(s, rows, room);
  if (width == 0) return;
  Tensor shares = divider != nullptr ? gradient.Clone() : gradient.View();
  if (divider != nullptr) {
    int64_t* sizes = room + (2 * count);
    std::fill_n(sizes, segments, 0);
    for (const int64_t id : ids) ++sizes[id];
    for (int64_t id = 0; id < segments; ++id) {
      if (sizes[id] > 1)
        divider(shares.data() + (id * width * SizeOf(shares.dtype())), width, sizes[id]);
    }
  }
  ClearElements(gradient.dtype(), s.out(0), s.output(0).size());
  add.Run({s.out(0), rows, shares.data(), width, ids.data()});
}

template <Divisor kDivisor>
Kernel SparseGradCpu(const BindContext& c) {
  return [add = RowCombiner(Combiner::kAdd, c.dtype(0)),
          divider = DividerFor(kDivisor, c.dtype(0))](Step& s) { RunSparseGrad(s, add, divider); };
}

void UnsortedShape(ShapeContext& c) {
  const Dim segments = RequestedLength(c, 2);
  const Shape& ids = c.Input(1);
  if (!ids.has_rank() || !c.Input(0).has_rank()) return;
  ShapeContext::Merge(c.Input(0).Sub(0, ids.rank()), ids,
                      "the leading dimensions of data and the shape of segment_ids");
  c.SetOutput(0, Concat({segments}, c.Input(0).Sub(ids.rank())));
}

Kernel UnsortedKernel(const BindContext& c, Combiner combiner) {
  return [combine = RowCombiner(combiner, c.dtype(0)),
          identity = IdentityOf(combiner, c.dtype(0))](Step& s) {
    Tensor& output = s.output(0);
    const int64_t segments = output.dim(0);
    const std::span<const int64_t> ids = WideIndices(s, 1);
    // Rows with a negative id are dropped.
    for (const int64_t id : ids) {
      Require(id < segments, "segment id ", id, " is not below num_segments, ", segments);
    }
    FillElements(output.dtype(), output.data(), identity.data(), output.size());
    combine.Run({output.data(), ids, s.in(0), output.size() / segments});
  };
}

template <Combiner kCombiner>
Kernel UnsortedCpu(const BindContext& c) {
  return UnsortedKernel(c, kCombiner);
}

using Binder = Kernel (*)(const BindContext&);

constexpr OpSpec Sorted(const char* signature, const char* attrs, Binder cpu) {
  return {.signature = signature,
          .attrs = attrs,
          .shape = SegmentShape,
          .cpu = cpu,
          .flags = kHalvesAsFloat};
}

constexpr OpSpec Unsorted(const char* signature, const char* attrs, Binder cpu) {
  return {.signature = signature,
          .attrs = attrs,
          .shape = UnsortedShape,
          .cpu = cpu,
          .value_inputs = "num_segments"};
}

constexpr OpSpec Sparse(const char* signature, const char* attrs, Binder cpu,
                        const char* value_inputs = "") {
  return {.signature = signature,
          .attrs = attrs,
          .shape = SparseSegmentShape,
          .cpu = cpu,
          .value_inputs = value_inputs,
          .flags = kHalvesAsFloat};
}

constexpr const char* kGradAttrs =
    "T: {bfloat16, float16, float32, float64}; Tidx: {int32, int64} = int32; "
    "Tsegmentids: {int32, int64} = int32";

constexpr OpSpec SparseGradV2(const char* signature, Binder cpu) {
  return {.signature = signature,
          .attrs = kGradAttrs,
          .shape = SparseGradV2Shape,
          .cpu = cpu,
          .value_inputs = "dense_output_dim0",
          .flags = kHalvesAsFloat};
}

constexpr const char* kNumberAttrs = "T: numbertype; Tindices: {int32, int64}";
constexpr const char* kRealAttrs = "T: realnumbertype; Tindices: {int32, int64}";
constexpr const char* kUnsortedRealAttrs =
    "T: realnumbertype; Tindices: {int32, int64}; Tnumsegments: {int32, int64} = int32";
constexpr const char* kMeanAttrs =
    "T: {bfloat16, float16, float32, float64}; Tidx: {int32, int64} = int32; "
    "Tsegmentids: {int32, int64} = int32; sparse_gradient: bool = false";
constexpr const char* kCountedMeanAttrs =
    "T: {bfloat16, float16, float32, float64}; Tidx: {int32, int64} = int32; "
    "Tnumsegments: {int32, int64} = int32; Tsegmentids: {int32, int64} = int32; "
    "sparse_gradient: bool = false";

constexpr Binder kSum = SortedCpu<Combiner::kAdd>;
constexpr Binder kMean = SortedCpu<Combiner::kAdd, Divisor::kCount>;
constexpr Binder kSqrtN = SortedCpu<Combiner::kAdd, Divisor::kRootOfCount>;

constexpr OpSpec kOps[] = {
    Sorted("SegmentSum(data: T, segment_ids: Tindices) -> (output: T)", kNumberAttrs, kSum),
    Sorted("SegmentMean(data: T, segment_ids: Tindices) -> (output: T)", kNumberAttrs, kMean),
    Sorted("SegmentProd(data: T, segment_ids: Tindices) -> (output: T)", kNumberAttrs,
           SortedCpu<Combiner::kMul>),
    Sorted("SegmentMin(data: T, segment_ids: Tindices) -> (output: T)", kRealAttrs,
           SortedCpu<Combiner::kNewMin>),
    Sorted("SegmentMax(data: T, segment_ids: Tindices) -> (output: T)", kRealAttrs,
           SortedCpu<Combiner::kNewMax>),
    Unsorted("UnsortedSegmentSum(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> "
             "(output: T)",
             "T: numbertype; Tindices: {int16, int32, int64}; Tnumsegments: {int32, int64} = int32",
             UnsortedCpu<Combiner::kAdd>),
    Unsorted("UnsortedSegmentProd(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> "
             "(output: T)",
             "T: numbertype; Tindices: {int32, int64}; Tnumsegments: {int32, int64} = int32",
             UnsortedCpu<Combiner::kMul>),
    Unsorted("UnsortedSegmentMin(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> "
             "(output: T)",
             kUnsortedRealAttrs, UnsortedCpu<Combiner::kNewMin>),
    Unsorted("UnsortedSegmentMax(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> "
             "(output: T)",
             kUnsortedRealAttrs, UnsortedCpu<Combiner::kNewMax>),
    Sparse("SparseSegmentSum(data: T, indices: Tidx, segment_ids: Tsegmentids) -> (output: T)",
           "T: realnumbertype; Tidx: {int32, int64} = int32; Tsegmentids: {int32, int64} = int32; "
           "sparse_gradient: bool = false",
           kSum),
    Sparse("SparseSegmentMean(data: T, indices: Tidx, segment_ids: Tsegmentids) -> (output: T)",
           kMeanAttrs, kMean),
    Sparse("SparseSegmentSqrtN(data: T, indices: Tidx, segment_ids: Tsegmentids) -> (output: T)",
           kMeanAttrs, kSqrtN),
    Sparse("SparseSegmentSumWithNumSegments(data: T, indices: Tidx, segment_ids: Tsegmentids, "
           "num_segments: Tnumsegments) -> (output: T)",
           "T: realnumbertype; Tidx: {int32, int64} = int32; Tnumsegments: {int32, int64} = int32; "
           "Tsegmentids: {int32, int64} = int32; sparse_gradient: bool = false",
           kSum, "num_segments"),
    Sparse("SparseSegmentMeanWithNumSegments(data: T, indices: Tidx, segment_ids: Tsegmentids, "
           "num_segments: Tnumsegments) -> (output: T)",
           kCountedMeanAttrs, kMean, "num_segments"),
    Sparse("SparseSegmentSqrtNWithNumSegments(data: T, indices: Tidx, segment_ids: Tsegmentids, "
           "num_segments: Tnumsegments) -> (output: T)",
           kCountedMeanAttrs, kSqrtN, "num_segments"),
    Sparse("SparseSegmentSumGrad(grad: T, indices: Tidx, segment_ids: Tsegmentids, output_dim0: "
           "int32) -> (output: T)",
           kGradAttrs, SparseGradCpu<Divisor::kNone>, "output_dim0"),
    Sparse("SparseSegmentMeanGrad(grad: T, indices: Tidx, segment_ids: Tsegmentids, output_dim0: "
           "int32) -> (output: T)",
           kGradAttrs, SparseGradCpu<Divisor::kCount>, "output_dim0"),
    Sparse("SparseSegmentSqrtNGrad(grad: T, indices: Tidx, segment_ids: Tsegmentids, output_dim0: "
           "int32) -> (output: T)",
           kGradAttrs, SparseGradCpu<Divisor::kRootOfCount>, "output_dim0"),
    SparseGradV2("SparseSegmentSumGradV2(grad: T, indices: Tidx, segment_ids: Tsegmentids, "
                 "dense_output_dim0: int32) -> (output: T, sorted_unique_indices: Tidx)",
                 SparseGradCpu<Divisor::kNone>),
    SparseGradV2("SparseSegmentMeanGradV2(grad: T, indices: Tidx, segment_ids: Tsegmentids, "
                 "dense_output_dim0: int32) -> (output: T, sorted_unique_indices: Tidx)",
                 SparseGradCpu<Divisor::kCount>),
    SparseGradV2("SparseSegmentSqrtNGradV2(grad: T, indices: Tidx, segment_ids: Tsegmentids, "
                 "dense_output_dim0: int32) -> (output: T, sorted_unique_indices: Tidx)",
                 SparseGradCpu<Divisor::kRootOfCount>),
};

}  // namespace

OpList SegmentOps() { return kOps; }

}  // namespace tenon
