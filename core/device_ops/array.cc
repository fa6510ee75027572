// Ops that move elements. Indices are on the host, which checks them and groups them by target.
#include <algorithm>
#include <cfloat>
#include <numeric>

#include "core/device_ops/lowerings.h"
#include "core/ops/array/subscripts.h"
#include "core/ops/state/tensor_list.h"

namespace tenon::device {
namespace {

void Fill(Builder& b) {
  const std::string& op = b.op_name();
  b.Store(b.Out(0), op == "Fill" ? b.Value(1) : Expr(op == "OnesLike" ? 1 : 0));
}

void Broadcast(Builder& b) { b.Store(b.Out(0), b.In(0)); }

void Transpose(Builder& b) {
  std::vector<int64_t> order = b.Ints(1);
  std::vector<bool> seen(order.size());
  for (int64_t& axis : order) {
    axis = NormalizeAxis(axis, b.shape(0).rank());
    Accept(!seen[axis]);
    seen[axis] = true;
  }
  b.Store(b.Out(0), b.In(0).Permuted(order));
}

void Reverse(Builder& b) {
  Array reversed = b.In(0);
  for (const int64_t axis : b.Ints(1)) {
    if (reversed.rank() > 0) reversed.Reverse(NormalizeAxis(axis, reversed.rank()));
  }
  b.Store(b.Out(0), reversed);
}

void Tile(Builder& b) {
  const std::vector<int64_t> multiples = b.Ints(1);
  Accept(2 * multiples.size() <= kMaxRank);
  Shape from;
  Shape to;
  for (size_t axis = 0; axis < multiples.size(); ++axis) {
    from = Concat(from, {1, b.shape(0)[axis]});
    to = Concat(to, {multiples[axis], b.shape(0)[axis]});
  }
  b.Store(b.Out(0).Reshaped(to), b.In(0).Reshaped(from));
}

void Slice(Builder& b) {
  Array slice = b.In(0);
  const std::vector<int64_t> begins = b.Ints(1);
  for (int axis = 0; axis < slice.rank(); ++axis) {
    slice.Narrow(axis, begins[axis], b.output_shape(0)[axis]);
  }
  b.Store(b.Out(0), slice);
}

Array Subscripted(Builder& b, const Array& whole) {
  const Tensor begins = b.Host(1);
  const Tensor ends = b.Host(2);
  return whole.Viewed(Subscripts(b.attrs()).Apply(whole.lengths, &begins, &ends, b.Host(3)));
}

void StridedSlice(Builder& b) { b.Store(b.Out(0), Subscripted(b, b.In(0))); }

void StridedSliceGrad(Builder& b) {
  const Array out = b.Out(0);
  b.Store(out, 0);
  b.Store(Subscripted(b, out), b.In(4));
}

void Pad(Builder& b) {
  Array out = b.Out(0);
  b.Store(out, b.num_inputs() > 2 ? b.Value(2) : Expr(0));
  const std::vector<int64_t> paddings = b.Ints(1);
  for (int axis = 0; axis < out.rank(); ++axis) {
    out.Narrow(axis, paddings[2 * axis], b.shape(0)[axis]);
  }
  b.Store(out, b.In(0));
}

// Copies between `whole` and dense pieces that lie one after another along its `axis`.
void CopyPieces(Builder& b, const Array& whole, int64_t axis, const std::vector<Array>& pieces,
                bool joins) {
  Accept(whole.size() > 0 && whole.rank() > 0);
  const AxisSplit split = whole.lengths.SplitAt(NormalizeAxis(axis, whole.rank()));
  const Array rows = whole.Reshaped({split.outer, split.length * split.inner});
  std::vector<Builder::Assignment> copies;
  int64_t begin = 0;
  for (const Array& piece : pieces) {
    const int64_t width = piece.size() / split.outer;
    const Array place = rows.Narrowed(1, std::exchange(begin, begin + width), width);
    const Array flat = piece.Reshaped(place.lengths);
    copies.emplace_back(joins ? place : flat, joins ? flat : place);
  }
  b.CopyAll(copies);
}

void Join(Builder& b) {
  const ArgRange values = b.InputRange("values");
  std::vector<Array> pieces;
  for (int i = values.begin; i < values.end; ++i) pieces.push_back(b.In(i));
  const int64_t axis = b.op_name() == "Pack" ? b.attrs().Int("axis")
                                             : b.Ints(values.begin == 0 ? values.end : 0).at(0);
  CopyPieces(b, b.Out(0), axis, pieces, true);
}

void Split(Builder& b) {
  const bool is_even = b.op_name() == "Split";
  std::vector<Array> pieces(b.num_outputs());
  for (int i = 0; i < b.num_outputs(); ++i) pieces[i] = b.Out(i);
  const int64_t axis =
      b.op_name() == "Unpack" ? b.attrs().Int("axis") : b.Ints(is_even ? 0 : 2).at(0);
  CopyPieces(b, b.In(is_even ? 1 : 0), axis, pieces, false);
}

void OneHot(Builder& b) {
  const Array out = b.Out(0);
  const int64_t axis = b.attrs().Int("axis");
  const AxisSplit split = out.lengths.SplitAt(NormalizeAxis(axis, out.rank()));
  const Array rows = out.Reshaped({split.outer, split.length, split.inner}).Permuted({0, 2, 1});
  const Array indices = b.In(0).Reshaped({split.outer, split.inner, 1});
  b.Store(rows, Select(Call(Function::kEqual, indices, Expr::Position(split.length)), b.Value(2),
                       b.Value(3)));
}

void StackList(Builder& b) {
  const Tensor handle = b.Host(0);
  const auto& list = handle.object<TensorList>();
  const bool gathers = b.op_name() == "TensorListGather";
  std::vector<int64_t> picks = gathers ? b.Ints(1) : std::vector<int64_t>(list.size());
  if (!gathers) std::iota(picks.begin(), picks.end(), 0);
  AcceptBelow(list.size(), picks);
  const int64_t expected = gathers ? -1 : b.attrs().Int("num_elements");
  const auto first = std::ranges::find_if(picks, [&](int64_t i) { return !!list.items[i]; });
  Accept(first != picks.end() && list.dtype == b.output_dtype(0) &&
         (expected == -1 || expected == list.size()));
  const Shape& item_shape = list.items[*first].shape();
  const Tensor declared = b.Host(gathers ? 2 : 1);
  Accept(declared.rank() == 0 ? declared.ToInt() == -1
                              : declared.rank() == 1 && declared.size() == item_shape.rank() &&
                                    Shape(declared.ToInts()).IsCompatibleWith(item_shape));
  Accept(list.element_shape.IsCompatibleWith(item_shape));

  const Array out = b.Out(0, Concat({std::ssize(picks)}, item_shape));
  std::vector<Tensor> items;
  items.reserve(picks.size());
  for (const int64_t pick : picks) {
    Accept(!list.items[pick] || list.items[pick].shape() == item_shape);
    items.push_back(list.items[pick]);
  }
  StackItems(b, out, items);
}

void Gather(Builder& b) {
  const Shape& params = b.shape(0);
  const Shape& indices = b.shape(1);
  int64_t batch_dims = b.attrs().Has("batch_dims") ? b.attrs().Int("batch_dims") : 0;
  if (batch_dims < 0) batch_dims += indices.rank();
  Accept(batch_dims >= 0 && batch_dims <= indices.rank() && batch_dims < params.rank() &&
         params.num_elements() > 0);
  const int batch_rank = static_cast<int>(batch_dims);
  const int axis = b.num_inputs() > 2 ? NormalizeAxis(b.Ints(2).at(0), params.rank()) : batch_rank;
  Accept(params.Sub(0, batch_rank) == indices.Sub(0, batch_rank));
  const Array out =
      b.Out(0, Concat(Concat(params.Sub(0, axis), indices.Sub(batch_rank)), params.Sub(axis + 1)));
  const AxisSplit split = params.SplitAt(axis);
  if (batch_rank == 0 && out.size() > 0) {
    const Array rows = b.Indices(1, split.length);
    Segments work{out.dtype, split.outer, split.length, split.inner, rows.size()};
    work.pick_dtype = rows.dtype;
    return b.Emit(work, {out, b.In(0), rows});
  }

  const std::vector<int64_t> picks = b.Ints(1);
  AcceptBelow(split.length, picks);
  const int64_t tables_per_batch = params.Sub(batch_rank, axis).num_elements();
  const int64_t picks_per_batch = indices.Sub(batch_rank).num_elements();
  std::vector<int64_t> rows;
  for (int64_t table = 0; table < split.outer; ++table) {
    for (int64_t i = 0; i < picks_per_batch; ++i) {
      rows.push_back(table * split.length + picks[table / tables_per_batch * picks_per_batch + i]);
    }
  }
  GatherRows(b, out, b.In(0), {1, split.outer * split.length, split.inner}, rows);
}

// The rows that the innermost vectors of an input name, in an array whose first axes are merged.
struct NdRows {
  NdRows(Builder& b, int input, const Shape& shape) {
    const bool gathers = b.op_name() == "GatherNd";
    const Tensor indices = b.Host(input);
    Accept((indices.rank() > 1 || gathers) && indices.size() > 0 &&
           indices.dim(-1) <= shape.rank() && shape.num_elements() > 0);
    const int depth = static_cast<int>(indices.dim(-1));
    inner = shape.Sub(depth).num_elements();
    rows.resize(indices.size() / depth);
    FlattenIndices(indices, depth, shape, true, rows);
    if (!IgnoresBadIndices(b.attrs())) AcceptBelow(shape.num_elements(), rows);
  }

  std::vector<int64_t> rows;
  int64_t inner;
};

void GatherNd(Builder& b) {
  const NdRows picked(b, 1, b.shape(0));
  GatherRows(b, b.Out(0), b.In(0), {1, b.shape(0).num_elements() / picked.inner, picked.inner},
             picked.rows);
}

void ScatterNd(Builder& b) {
  const bool starts_empty = b.op_name() == "ScatterNd";
  const Array out = b.Out(0);
  const NdRows picked(b, starts_empty ? 0 : 1, out.lengths);
  b.Store(out, starts_empty ? Expr(0) : Expr(b.In(0)));
  ScatterRows(b, out, b.In(starts_empty ? 1 : 2), picked.inner, picked.rows,
              CombinerOf(b.op_name()));
}

void UnsortedSegments(Builder& b) {
  const Array out = b.Out(0);
  const std::vector<int64_t> ids = b.Ints(1);
  Accept(out.size() > 0 &&
         std::ranges::all_of(ids, [&](int64_t id) { return id < out.lengths[0]; }));
  const Combiner combiner = CombinerOf(b.op_name());
  const float largest = out.dtype == DType::kHalf       ? 65504
                        : out.dtype == DType::kBFloat16 ? 0x1.fep127f
                                                        : FLT_MAX;
  b.Store(out, combiner == Combiner::kMax   ? -largest
               : combiner == Combiner::kMin ? largest
                                            : static_cast<float>(combiner == Combiner::kProduct));
  ScatterRows(b, out, b.In(0), out.size() / out.lengths[0], ids, combiner);
}

void SortedSegments(Builder& b) {
  const std::string& op = b.op_name();
  const bool is_sparse = op.starts_with("Sparse");
  const std::vector<int64_t> ids = b.Ints(is_sparse ? 2 : 1);
  std::vector<int64_t> picks = is_sparse ? b.Ints(1) : ids;
  if (!is_sparse) std::iota(picks.begin(), picks.end(), 0);
  Accept(!ids.empty() && ids.size() == picks.size() && ids.front() >= 0 && ids.back() < INT32_MAX &&
         std::ranges::is_sorted(ids));
  const int64_t count = b.num_inputs() > 3 ? b.Ints(3).at(0) : ids.back() + 1;
  Accept(count > ids.back() && count <= INT32_MAX);
  const AxisSplit split = b.shape(0).SplitAt(0);
  AcceptBelow(split.length, picks);
  std::vector<int64_t> starts(count + 1);
  for (const int64_t id : ids) ++starts[id + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  Segments work{b.dtype(0), 1, split.length, split.inner, count, CombinerOf(op)};
  if (op.find("Mean") != std::string::npos) work.scale = Segments::Scale::kMean;
  if (op.find("SqrtN") != std::string::npos) work.scale = Segments::Scale::kRootOfCount;
  work.takes_later_nan = true;
  work.empty = work.combiner == Combiner::kProduct ? 1 : 0;
  b.Emit(work, {b.Out(0, Concat({count}, b.shape(0).Sub(1))), b.In(0),
                b.Given(Tensor::Vector(picks)), b.Given(Tensor::Vector(starts))});
}

constexpr Lowering kLowerings[] = {
    {"Fill OnesLike ZerosLike", Fill},
    {"BroadcastTo", Broadcast},
    {"Transpose", Transpose},
    {"ReverseV2", Reverse},
    {"Tile", Tile},
    {"Slice", Slice},
    {"StridedSlice", StridedSlice},
    {"StridedSliceGrad", StridedSliceGrad},
    {"Pad PadV2", Pad},
    {"Concat ConcatV2 Pack", Join},
    {"Split SplitV Unpack", Split},
    {"OneHot", OneHot},
    {"TensorListGather TensorListStack", StackList},
    {"Gather GatherV2", Gather},
    {"ResourceGather", Gather, Variables::kInspect},
    {"GatherNd", GatherNd},
    {"ScatterNd TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub "
     "TensorScatterUpdate",
     ScatterNd},
    {"UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum",
     UnsortedSegments},
    {"SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum SparseSegmentMean "
     "SparseSegmentMeanWithNumSegments SparseSegmentSqrtN SparseSegmentSqrtNWithNumSegments "
     "SparseSegmentSum SparseSegmentSumWithNumSegments",
     SortedSegments},
};

}  // namespace

Lowerings ArrayLowerings() { return kLowerings; }

void AcceptBelow(int64_t limit, const std::vector<int64_t>& indices) {
  Accept(std::ranges::all_of(indices, [&](int64_t i) { return i >= 0 && i < limit; }));
}

void StackItems(Builder& b, const Array& out, std::span<const Tensor> items) {
  const auto has_gap = [](const Tensor& item, const Tensor& next) {
    return !item || next.data() != item.data() + item.bytes();
  };
  // Often they are the rows of one tensor.
  if (const std::shared_ptr<Block> block = FindBlock(items.front());
      block != nullptr && std::ranges::adjacent_find(items, has_gap) == items.end() &&
      FindBlock(items.back()) == block) {
    return b.Store(out, b.Given(Tensor::Borrow(out.dtype, out.lengths, items.front().data())));
  }
  std::vector<Builder::Assignment> copies;
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    copies.emplace_back(out.Narrowed(0, i, 1), items[i] ? Expr(b.Given(items[i])) : Expr(0));
  }
  b.CopyAll(copies);
}

void GatherRows(Builder& b, const Array& out, const Array& table, AxisSplit split,
                const std::vector<int64_t>& rows) {
  AcceptBelow(split.length, rows);
  if (out.size() == 0) return;
  b.Emit(Segments{out.dtype, split.outer, split.length, split.inner, std::ssize(rows)},
         {out, table, b.Given(Tensor::Vector(rows))});
}

void ScatterRows(Builder& b, const Array& target, const Array& updates, int64_t inner,
                 const std::vector<int64_t>& rows, Combiner combiner) {
  Accept(updates.size() == std::ssize(rows) * inner);
  std::vector<int64_t> picks;
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    if (rows[i] >= 0) picks.push_back(i);
  }
  if (picks.empty()) return;
  std::ranges::stable_sort(picks, {}, [&](int64_t i) { return rows[i]; });
  std::vector<int64_t> starts;
  std::vector<int64_t> targets;
  for (int64_t i = 0; i < std::ssize(picks); ++i) {
    if (i > 0 && rows[picks[i]] == targets.back()) continue;
    starts.push_back(i);
    targets.push_back(rows[picks[i]]);
  }
  starts.push_back(std::ssize(picks));
  Segments work{target.dtype, 1, std::ssize(rows), inner, std::ssize(targets), combiner};
  work.takes_later_nan = b.op_name().starts_with("Unsorted");
  b.Emit(work, {target, updates, b.Given(Tensor::Vector(picks)), b.Given(Tensor::Vector(starts)),
                b.Given(Tensor::Vector(targets))});
}

}  // namespace tenon::device
