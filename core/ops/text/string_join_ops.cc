#include <numeric>

#include "core/ops/text/strings.h"

namespace tenon {
namespace {

void StringJoinShape(ShapeContext& c) {
  Shape shape = Shape::UnknownRank();
  bool all_scalars = true;
  for (int i = 0; i < c.num_inputs(); ++i) {
    if (c.Input(i).is_scalar()) continue;
    all_scalars = false;
    shape = c.Merge(shape, c.Input(i), "the shapes of the inputs that are not scalars");
  }
  c.SetOutput(0, all_scalars ? Shape{} : shape);
}

Kernel StringJoinCpu(const BindContext& c) {
  return [separator = std::string_view(c.attrs().String("separator"))](Step& s) {
    ParallelFor(s.output(0).size(), 15.0 * s.num_inputs(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        SetJoined(s.out<TString>(0)[i], s.num_inputs(), separator, [&](int64_t input) {
          const Tensor& part = s.input(static_cast<int>(input));
          return part.data<TString>()[part.size() == 1 ? 0 : i].view();
        });
      }
    });
  };
}

void ReduceJoinShape(ShapeContext& c) {
  Shape shape = c.Input(0);
  c.InputWithMaxRank(1, 1);
  const bool keep_dims = c.attrs().Bool("keep_dims");
  const auto axes = c.IntValues(1);
  if (!shape.has_rank()) return;
  if (!axes) {
    if (keep_dims) c.SetOutput(0, Shape::UnknownDims(shape.rank()));
    return;
  }
  Shape is_joined = Shape::Filled(shape.rank(), 0);
  for (const int64_t axis : *axes) {
    const bool is_repeated = is_joined[NormalizeAxis(axis, shape.rank())]++ > 0;
    Require(!is_repeated || !c.at_run_time(), "reduction_indices repeats an axis: ", *axes);
  }
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (is_joined[axis] == 0) continue;
    shape[axis] = 1;
    if (!keep_dims) shape.Erase(axis);
  }
  c.SetOutput(0, shape);
}

// The offset of every combination of positions along `axes`, of which the first varies fastest.
std::vector<int64_t> OffsetsAlong(const Shape& shape, std::span<const int64_t> axes) {
  std::vector<int64_t> offsets = {0};
  for (const int64_t axis : axes) {
    const AxisSplit split = shape.SplitAt(NormalizeAxis(axis, shape.rank()));
    const size_t block = offsets.size();
    offsets.resize(block * split.length);
    for (size_t i = block; i < offsets.size(); ++i) offsets[i] = offsets[i - block] + split.inner;
  }
  return offsets;
}

Kernel ReduceJoinCpu(const BindContext& c) {
  const Shape& shape = c.shape(0);
  if (shape.num_elements() == 0) {
    return [](Step& s) { ClearElements(DType::kString, s.out(0), s.output(0).size()); };
  }
  const std::vector<int64_t> joined = c.value(1).ToInts();
  std::vector<int64_t> kept;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    const auto is_this = [&](int64_t other) { return NormalizeAxis(other, shape.rank()) == axis; };
    if (std::ranges::none_of(joined, is_this)) kept.push_back(axis);
  }
  return [starts = OffsetsAlong(shape, kept), parts = OffsetsAlong(shape, joined),
          separator = std::string_view(c.attrs().String("separator"))](Step& s) {
    const int64_t count = std::ssize(parts);
    ParallelFor(std::ssize(starts), 15.0 * count, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const TString* in = s.in<TString>(0) + starts[i];
        SetJoined(s.out<TString>(0)[i], count, separator,
                  [&](int64_t part) { return in[parts[part]].view(); });
      }
    });
  };
}

void SegmentJoinShape(ShapeContext& c) {
  const Shape& data = c.Input(0);
  const Shape& ids = c.Input(1);
  c.InputWithRank(2, 0);
  if (!data.has_rank() || !ids.has_rank()) return;
  c.Merge(data.Sub(0, ids.rank()), ids, "the leading dimensions of inputs and segment_ids");
  const std::optional<int64_t> segments = c.IntValue(2);
  Require(segments.value_or(0) >= 0, "num_segments is negative: ", segments.value_or(0));
  c.SetOutput(0, Concat({segments.value_or(kUnknownDim)}, data.Sub(ids.rank())));
}

Kernel SegmentJoinCpu(const BindContext& c) {
  return [separator = std::string_view(c.attrs().String("separator"))](Step& s) {
    const Indices ids(s.input(1));
    const int64_t segments = s.output(0).dim(0);
    const int64_t inner = s.output(0).size() / segments;
    // A counting sort lists each segment's rows, so that every string is built just once.
    auto* ends = s.Scratch<int64_t>(segments + ids.size());
    int64_t* rows = ends + segments;
    std::fill_n(ends, segments, 0);
    for (int64_t i = 0; i < ids.size(); ++i) {
      Require(ids[i] >= 0 && ids[i] < segments, "segment_ids[", i, "] = ", ids[i],
              " is not in [0, ", segments, ")");
      ++ends[ids[i]];
    }
    std::exclusive_scan(ends, ends + segments, ends, int64_t{0});
    for (int64_t i = 0; i < ids.size(); ++i) rows[ends[ids[i]]++] = i;
    for (int64_t segment = 0, begin = 0; segment < segments; begin = ends[segment++]) {
      for (int64_t j = 0; j < inner; ++j) {
        const auto part = [&](int64_t i) { return s.in<TString>(0)[rows[i] * inner + j].view(); };
        // In TensorFlow, no separator follows the empty strings that start a segment.
        int64_t first = begin;
        while (first < ends[segment] && part(first).empty()) ++first;
        SetJoined(s.out<TString>(0)[segment * inner + j], ends[segment] - first, separator,
                  [&](int64_t i) { return part(first + i); });
      }
    }
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "StringJoin(inputs: N*string) -> (output: string)",
     .attrs = "N: int >= 0; separator: string = ''",
     .shape = StringJoinShape,
     .cpu = StringJoinCpu},
    {.signature = "ReduceJoin(inputs: string, reduction_indices: int32) -> (output: string)",
     .attrs = "keep_dims: bool = false; separator: string = ''",
     .shape = ReduceJoinShape,
     .cpu = ReduceJoinCpu,
     .value_inputs = "reduction_indices"},
    {.signature = "UnsortedSegmentJoin(inputs: string, segment_ids: Tindices, "
                  "num_segments: Tnumsegments) -> (output: string)",
     .attrs = "separator: string = ''; Tindices: {int32, int64}; "
              "Tnumsegments: {int32, int64} = int32",
     .shape = SegmentJoinShape,
     .cpu = SegmentJoinCpu,
     .value_inputs = "num_segments"},
};

}  // namespace

OpList StringJoinOps() { return kOps; }

}  // namespace tenon
