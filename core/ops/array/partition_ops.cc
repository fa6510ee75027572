// Dealing rows out to several tensors, and weaving them together again.
#include <numeric>

#include "core/ops/array/indexing.h"
#include "core/ops/array/rows.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

// The shape of the slices of `data` that the elements of `indices` stand for.
Shape SliceShape(const Shape& data, const Shape& indices) {
  if (!data.has_rank() || !indices.has_rank()) return Shape::UnknownRank();
  ShapeContext::Merge(data.Sub(0, indices.rank()), indices,
                      "the leading dimensions of data and the shape of its indices");
  return data.Sub(indices.rank());
}

void PartitionShape(ShapeContext& c) {
  const Shape shape = Concat({kUnknownDim}, SliceShape(c.Input(0), c.Input(1)));
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, shape);
}

void RunPartition(Step& s) {
  const Tensor& data = s.input(0);
  const int64_t count = s.input(1).size();
  const int parts = s.num_outputs();
  auto* order = s.Scratch<int64_t>((2 * count) + parts + 1);
  const std::span<const int64_t> ids = WideIndices(s.input(1), order + count);
  RequireIndicesBelow(parts, ids, "partitions", s.input(1).shape());
  // A counting sort, after which each cursor is at the end of its part.
  const std::span cursors(order + (2 * count), parts + 1);
  std::ranges::fill(cursors, 0);
  for (const int64_t id : ids) ++cursors[id + 1];
  std::partial_sum(cursors.begin(), cursors.end(), cursors.begin());
  for (int64_t i = 0; i < count; ++i) order[cursors[ids[i]]++] = i;
  Shape shape = Concat({1}, data.shape().Sub(s.input(1).rank()));
  const int64_t width = shape.num_elements();
  for (int part = 0; part < parts; ++part) {
    const int64_t begin = part == 0 ? 0 : cursors[part - 1];
    shape[0] = cursors[part] - begin;
    GatherRows(data.dtype(), s.Allocate(part, shape).data(), data.data(),
               std::span(order + begin, shape[0]), width);
  }
}

void StitchShape(ShapeContext& c) {
  const int parts = c.num_inputs() / 2;
  Shape slice = Shape::UnknownRank();
  Dim length = 0;
  for (int i = 0; i < parts; ++i) {
    slice = ShapeContext::Merge(slice, SliceShape(c.Input(parts + i), c.Input(i)),
                                "the shapes of the slices of data");
    if (c.Value(i) == nullptr) length = kUnknownDim;
    if (length == kUnknownDim) continue;
    for (const int64_t index : c.Value(i)->values<int32_t>()) {
      Require(index >= 0 || !c.at_run_time(), "indices[", i, "] holds the negative index ", index);
      length = std::max(length, index + 1);
    }
  }
  c.SetOutput(0, Concat({length}, slice));
}

void RunStitch(Step& s) {
  Tensor& merged = s.output(0);
  ClearElements(merged.dtype(), merged.data(), merged.size());
  const RowCombiner assign(Combiner::kAssign, merged.dtype());
  const int parts = s.num_inputs() / 2;
  for (int i = 0; i < parts; ++i) {
    assign.Run({merged.data(), WideIndices(s, i), s.in(parts + i), merged.size() / merged.dim(0)});
  }
}

constexpr OpSpec kOps[] = {
    {.signature = "DynamicPartition(data: T, partitions: int32) -> (outputs: num_partitions*T)",
     .attrs = "num_partitions: int >= 1; T: type",
     .shape = PartitionShape,
     .cpu = Always<RunPartition>},
    {.signature = "DynamicStitch(indices: N*int32, data: N*T) -> (merged: T)",
     .attrs = "N: int >= 1; T: type",
     .shape = StitchShape,
     .cpu = Always<RunStitch>,
     .value_inputs = "indices"},
    {.signature = "ParallelDynamicStitch(indices: N*int32, data: N*T) -> (merged: T)",
     .attrs = "N: int >= 1; T: type",
     .shape = StitchShape,
     .cpu = Always<RunStitch>,
     .value_inputs = "indices"},
};

}  // namespace

OpList PartitionOps() { return kOps; }

}  // namespace tenon
