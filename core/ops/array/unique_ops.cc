// Ops that tell equal elements from different ones.
#include <bit>
#include <cmath>
#include <functional>
#include <string_view>

#include "core/ops/array/indexing.h"
#include "core/ops/array/rows.h"
#include "core/ops/array/strided_copy.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

// Distinct values, numbered in order of first appearance.
struct Numbering {
  std::span<int64_t> ids;     // Each element's number.
  std::span<int64_t> firsts;  // Where each number first appears.
};

// Working memory for numbering `count` keys.
class Numberer {
 public:
  Numberer(Step& s, int64_t count)
      : count_(count), slots_(static_cast<int64_t>(std::bit_ceil<uint64_t>((2 * count) + 2))) {
    ids_ = s.Scratch<int64_t>((4 * count) + slots_);
    firsts_ = ids_ + count;
    keys_ = firsts_ + count;
    table_ = firsts_ + (3 * count);
  }

  // As in TensorFlow, each NaN is its own value, and both zeros are one except in 16-bit floats.
  Numbering NumberElements(const Tensor& tensor) {
    if (tensor.dtype() == DType::kString) {
      std::ranges::copy(tensor.values<TString>(), static_cast<std::string_view*>(keys_));
      return Number(static_cast<std::string_view*>(keys_));
    }
    auto* keys = static_cast<uint64_t*>(keys_);
    Dispatch<kReals | Types(DType::kBool)>(tensor.dtype(), [&]<typename T>() {
      const T* values = tensor.data<T>();
      for (int64_t i = 0; i < count_; ++i) {
        if constexpr (std::is_integral_v<T>) {
          keys[i] = static_cast<uint64_t>(static_cast<int64_t>(values[i]));
        } else {
          constexpr uint64_t kQuietNan = uint64_t{0x7ff8} << 48;
          constexpr double kZero = sizeof(T) == 2 ? -0.0 : 0.0;  // Adding -0 keeps a zero's sign.
          const double value = static_cast<double>(values[i]) + kZero;
          keys[i] = std::isnan(value) ? kQuietNan | i : std::bit_cast<uint64_t>(value);
        }
      }
    });
    return Number(keys);
  }

  // Rows are equal if their bytes are.
  Numbering NumberRows(const Tensor& rows) {
    auto* keys = static_cast<std::string_view*>(keys_);
    const size_t bytes = count_ == 0 ? 0 : rows.bytes() / count_;
    for (int64_t i = 0; i < count_; ++i) keys[i] = {rows.data<char>() + (i * bytes), bytes};
    return Number(keys);
  }

 private:
  template <typename Key>
  Numbering Number(const Key* keys) {
    // Open addressing; a slot holds the position of a key's first appearance.
    const std::span table(table_, slots_);
    const std::span ids(ids_, count_);
    std::ranges::fill(table, -1);
    const int shift = 64 - std::countr_zero(table.size());
    int64_t distinct = 0;
    for (int64_t i = 0; i < std::ssize(ids); ++i) {
      const uint64_t hash = std::hash<Key>()(keys[i]);
      uint64_t slot = ((hash ^ (hash >> 32)) * 0x9e3779b97f4a7c15) >> shift;
      while (table[slot] >= 0 && keys[table[slot]] != keys[i])
        slot = (slot + 1) & (table.size() - 1);
      if (table[slot] >= 0) {
        ids[i] = ids[table[slot]];
      } else {
        table[slot] = firsts_[distinct] = i;
        ids[i] = distinct++;
      }
    }
    return {ids, std::span(firsts_, distinct)};
  }

  int64_t count_;
  int64_t slots_;
  int64_t* ids_;
  int64_t* firsts_;
  void* keys_;  // Two words each, which is room for a string_view.
  int64_t* table_;
};

// Version 2 takes a vector that holds one axis or none.
int UniqueAxis(const Shape& shape, const Tensor* axis) {
  if (axis != nullptr && axis->size() > 0) return NormalizeAxis(axis->ToInt(), shape.rank());
  Require(shape.rank() == 1, "x must be a vector, but has shape ", shape);
  return 0;
}

void UniqueShape(ShapeContext& c) {
  const Shape& input = c.Input(0);
  if (c.num_outputs() > 2) c.SetOutput(2, {kUnknownDim});
  if (c.num_inputs() == 1) {
    c.SetOutput(0, {kUnknownDim});
    c.InputWithRank(0, 1);
    c.SetOutput(1, input);
    return;
  }
  if (input.has_rank()) c.SetOutput(0, Shape::UnknownDims(input.rank()));
  c.InputWithRank(1, 1);
  const bool is_known = input.has_rank() && c.Value(1) != nullptr;
  c.SetOutput(1, {is_known ? input[UniqueAxis(input, c.Value(1))] : kUnknownDim});
}

Numbering NumberSlices(Step& s, AxisSplit split) {
  const Tensor& input = s.input(0);
  if (split.outer * split.inner == 1) return Numberer(s, split.length).NumberElements(input);
  const Numbering elements = Numberer(s, input.size()).NumberElements(input);
  Tensor rows(DType::kInt64, {input.size()});
  StridedView view({split.outer, split.length, split.inner});
  StridedCopy(DType::kInt64, view.Permute(Shape{1, 0, 2}.dims()))
      .Run(rows.data(), std::as_bytes(elements.ids).data());
  return Numberer(s, split.length).NumberRows(rows);
}

void RunUnique(Step& s) {
  const Tensor& input = s.input(0);
  Shape shape = input.shape();
  const int axis = UniqueAxis(shape, s.num_inputs() > 1 ? &s.input(1) : nullptr);
  const AxisSplit split = shape.SplitAt(axis);
  const auto [ids, firsts] = NumberSlices(s, split);
  const int64_t distinct = shape[axis] = std::ssize(firsts);
  Tensor& output = s.Allocate(0, shape);
  const int64_t bytes = split.inner * static_cast<int64_t>(SizeOf(input.dtype()));
  for (int64_t outer = 0; output.size() > 0 && outer < split.outer; ++outer) {
    GatherRows(input.dtype(), output.data() + (outer * distinct * bytes),
               input.data() + (outer * split.length * bytes), firsts, split.inner);
  }
  StoreIndices(ids.data(), s.output(1));
  if (s.num_outputs() < 3) return;
  const std::span<int64_t> counts = firsts;
  std::ranges::fill(counts, 0);
  for (const int64_t id : ids) ++counts[id];
  StoreIndices(counts.data(), s.Allocate(2, {distinct}));
}

void ListDiffShape(ShapeContext& c) {
  for (int i = 0; i < 2; ++i) {
    c.InputWithRank(i, 1);
    c.SetOutput(i, {kUnknownDim});
  }
}

// With y put before x, the elements to keep are those that first appear after y.
void RunListDiff(Step& s) {
  const Tensor& x = s.input(0);
  const Tensor& y = s.input(1);
  const Tensor both = CallOp1("ConcatV2", {y, x, Tensor::Scalar<int32_t>(0)});
  const auto [ids, firsts] = Numberer(s, both.size()).NumberElements(both);
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (firsts[ids[y.size() + i]] >= y.size()) kept.push_back(i);
  }
  GatherRows(x.dtype(), s.Allocate(0, {std::ssize(kept)}).data(), x.data(), kept, 1);
  StoreIndices(kept.data(), s.Allocate(1, {std::ssize(kept)}));
}

constexpr const char* kAttrs = "T: type; out_idx: {int32, int64} = int32";
constexpr const char* kAxisAttrs =
    "T: type; Taxis: {int32, int64} = int64; out_idx: {int32, int64} = int32";

constexpr OpSpec kOps[] = {
    {.signature = "Unique(x: T) -> (y: T, idx: out_idx)",
     .attrs = kAttrs,
     .shape = UniqueShape,
     .cpu = Always<RunUnique>},
    {.signature = "UniqueV2(x: T, axis: Taxis) -> (y: T, idx: out_idx)",
     .attrs = kAxisAttrs,
     .shape = UniqueShape,
     .cpu = Always<RunUnique>,
     .value_inputs = "axis"},
    {.signature = "UniqueWithCounts(x: T) -> (y: T, idx: out_idx, count: out_idx)",
     .attrs = kAttrs,
     .shape = UniqueShape,
     .cpu = Always<RunUnique>},
    {.signature = "UniqueWithCountsV2(x: T, axis: Taxis) -> (y: T, idx: out_idx, count: out_idx)",
     .attrs = kAxisAttrs,
     .shape = UniqueShape,
     .cpu = Always<RunUnique>,
     .value_inputs = "axis"},
    {.signature = "ListDiff(x: T, y: T) -> (out: T, idx: out_idx)",
     .attrs = kAttrs,
     .shape = ListDiffShape,
     .cpu = Always<RunListDiff>},
};

}  // namespace

OpList UniqueOps() { return kOps; }

}  // namespace tenon
