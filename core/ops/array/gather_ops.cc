// Picking slices of a tensor or a variable by index.
#include "core/ops/array/indexing.h"
#include "core/ops/array/rows.h"
#include "core/ops/array/run_copier.h"
#include "core/ops/op.h"
#include "core/ops/state/handles.h"

namespace tenon {
namespace {

// A gathered row is likely to miss the cache.
double NanosPerRow(DType dtype, int64_t bytes) { return 2 * NanosPerRun(dtype, bytes); }

// A gather's axes, as positions from the front.
struct GatherAxes {
  int axis;
  int batch_dims;
};

// Both ranks must be known.
GatherAxes ResolveAxes(const Shape& params, const Shape& indices, std::optional<int64_t> axis,
                       int64_t batch_dims) {
  Require(batch_dims >= -indices.rank() && batch_dims <= indices.rank(), "batch_dims ", batch_dims,
          " is out of range for indices of shape ", indices);
  if (batch_dims < 0) batch_dims += indices.rank();
  Require(batch_dims < params.rank(), "params must have more than ", batch_dims,
          " dimensions, but has shape ", params);
  return {NormalizeAxis(axis.value_or(batch_dims), params.rank()), static_cast<int>(batch_dims)};
}

// Without an axis, the one after the batch axes is gathered.
Shape GatheredShape(const Shape& params, const Shape& indices, std::optional<int64_t> axis,
                    int64_t batch_dims, bool at_run_time) {
  if (!params.has_rank()) return params;
  if (!indices.has_rank()) {
    NormalizeAxis(axis.value_or(0), params.rank());
    return indices;
  }
  const GatherAxes axes = ResolveAxes(params, indices, axis, batch_dims);
  if (at_run_time) {
    Require(axes.axis >= axes.batch_dims, "axis ", axes.axis, " must not be one of the ",
            axes.batch_dims, " batch axes");
    Require(std::equal(params.begin(), params.begin() + axes.batch_dims, indices.begin()),
            "params of shape ", params, " and indices of shape ", indices, " must share ",
            axes.batch_dims, " leading dimensions");
  }
  Shape shape(params.dims().first(axes.axis));
  shape.Append(indices.dims().subspan(axes.batch_dims));
  shape.Append(params.dims().subspan(axes.axis + 1));
  return shape;
}

// Gathers into an output that is not empty. Each of `split.outer` tables has its rows picked by the
// `picks` indices of its batch.
class Gatherer {
 public:
  Gatherer(const Shape& params, const Shape& indices, GatherAxes axes)
      : split_(params.SplitAt(axes.axis)) {
    for (int i = axes.batch_dims; i < axes.axis; ++i) tables_per_batch_ *= params[i];
    for (int i = axes.batch_dims; i < indices.rank(); ++i) picks_ *= indices[i];
  }

  void Run(const Tensor& params, Step& s) const {
    const std::span<const int64_t> rows = WideIndices(s, 1);
    RequireIndicesBelow(split_.length, rows, "indices", s.input(1).shape());
    const DType dtype = params.dtype();
    const int64_t bytes = split_.inner * static_cast<int64_t>(SizeOf(dtype));
    ParallelFor(split_.outer * picks_, NanosPerRow(dtype, bytes), [&](int64_t begin, int64_t end) {
      int64_t table = begin / picks_;
      int64_t batch = table / tables_per_batch_;
      for (int64_t pick = begin % picks_; begin < end; pick = 0) {
        const int64_t count = std::min(picks_ - pick, end - begin);
        GatherRows(dtype, s.out(0) + (begin * bytes),
                   params.data() + (table * split_.length * bytes),
                   rows.subspan((batch * picks_) + pick, count), split_.inner);
        begin += count;
        if (++table == (batch + 1) * tables_per_batch_) ++batch;
      }
    });
  }

  void operator()(Step& s) const { Run(s.input(0), s); }

 private:
  AxisSplit split_;
  int64_t tables_per_batch_ = 1;
  int64_t picks_ = 1;
};

void GatherShape(ShapeContext& c) {
  c.SetOutput(0, GatheredShape(c.Input(0), c.Input(1), 0, 0, c.at_run_time()));
}

Kernel GatherCpu(const BindContext& c) { return Gatherer(c.shape(0), c.shape(1), {0, 0}); }

void GatherV2Shape(ShapeContext& c) {
  c.InputWithRank(2, 0);
  const std::optional<int64_t> axis = c.IntValue(2);
  const Shape shape =
      GatheredShape(c.Input(0), c.Input(1), axis, c.attrs().Int("batch_dims"), c.at_run_time());
  if (shape.has_rank()) c.SetOutput(0, axis ? shape : Shape::UnknownDims(shape.rank()));
}

Kernel GatherV2Cpu(const BindContext& c) {
  return Gatherer(
      c.shape(0), c.shape(1),
      ResolveAxes(c.shape(0), c.shape(1), IntAt(c.value(2), 0), c.attrs().Int("batch_dims")));
}

void ResourceGatherShape(ShapeContext& c) {
  c.SetOutput(0, GatheredShape(HeldShape(c, 0, c.output_dtype(0)), c.Input(1), std::nullopt,
                               c.attrs().Int("batch_dims"), false));
  // The entries after the first describe what a variant holds.
  if (c.InputHandle(0).size() > 1) c.SetOutputHandle(0, c.InputHandle(0).subspan(1));
}

Kernel ResourceGatherCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0), batch_dims = c.attrs().Int("batch_dims")](Step& s) {
    InspectVariable(s, dtype, [&](const Tensor& params) {
      const Shape& indices = s.input(1).shape();
      const Shape shape = GatheredShape(params.shape(), indices, std::nullopt, batch_dims, true);
      if (s.Allocate(0, shape).size() == 0) return;
      const GatherAxes axes = ResolveAxes(params.shape(), indices, std::nullopt, batch_dims);
      Gatherer(params.shape(), indices, axes).Run(params, s);
    });
  };
}

Shape GatheredNdShape(const Shape& params, const Shape& indices, bool at_run_time) {
  Require(!indices.is_scalar(), "indices must have at least one dimension");
  const Dim depth = indices.dim(-1);
  if (!params.has_rank() || depth == kUnknownDim) return Shape::UnknownRank();
  Require(depth <= params.rank(), "an index of ", depth, " values is too long for params of shape ",
          params);
  const Shape batch = indices.Sub(0, -1);
  if (at_run_time) {
    Require(params.rank() > 0, "params must have at least one dimension");
    Require(params.num_elements() > 0 || batch.num_elements() == 0,
            "cannot gather from empty params of shape ", params);
  }
  return Concat(batch, params.Sub(static_cast<int>(depth)));
}

void GatherNd(const Tensor& params, bool ignore_bad, Step& s) {
  const int depth = static_cast<int>(s.input(1).dim(-1));
  const int64_t width = params.shape().Sub(depth).num_elements();
  const int64_t count = s.output(0).size() / width;
  const std::span rows(s.Scratch<int64_t>(count), count);
  FlattenIndices(s.input(1), depth, params.shape(), ignore_bad, rows);
  const DType dtype = params.dtype();
  const int64_t bytes = width * static_cast<int64_t>(SizeOf(dtype));
  ParallelFor(count, NanosPerRow(dtype, bytes), [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t bad =
          ignore_bad ? std::find(rows.data() + begin, rows.data() + end, -1) - rows.data() : end;
      GatherRows(dtype, s.out(0) + (begin * bytes), params.data(), rows.subspan(begin, bad - begin),
                 width);
      if (bad < end) ClearElements(dtype, s.out(0) + (bad * bytes), width);
      begin = bad + 1;
    }
  });
}

void GatherNdShape(ShapeContext& c) {
  c.SetOutput(0, GatheredNdShape(c.Input(0), c.Input(1), c.at_run_time()));
}

Kernel GatherNdCpu(const BindContext& c) {
  return
      [ignore_bad = IgnoresBadIndices(c.attrs())](Step& s) { GatherNd(s.input(0), ignore_bad, s); };
}

void ResourceGatherNdShape(ShapeContext& c) {
  c.SetOutput(0, GatheredNdShape(HeldShape(c, 0, c.output_dtype(0)), c.Input(1), false));
}

Kernel ResourceGatherNdCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0)](Step& s) {
    InspectVariable(s, dtype, [&](const Tensor& params) {
      const Shape shape = GatheredNdShape(params.shape(), s.input(1).shape(), true);
      if (s.Allocate(0, shape).size() > 0) GatherNd(params, false, s);
    });
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "Gather(params: Tparams, indices: Tindices) -> (output: Tparams)",
     .attrs = "validate_indices: bool = true; Tparams: type; Tindices: {int32, int64}",
     .shape = GatherShape,
     .cpu = GatherCpu},
    {.signature = "GatherV2(params: Tparams, indices: Tindices, axis: Taxis) -> (output: Tparams)",
     .attrs = "batch_dims: int = 0; Tparams: type; Tindices: {int16, int32, int64}; Taxis: {int32, "
              "int64}",
     .shape = GatherV2Shape,
     .cpu = GatherV2Cpu,
     .value_inputs = "axis"},
    {.signature = "GatherNd(params: Tparams, indices: Tindices) -> (output: Tparams)",
     .attrs = "Tparams: type; Tindices: {int16, int32, int64}; bad_indices_policy: string = ''",
     .shape = GatherNdShape,
     .cpu = GatherNdCpu},
    {.signature = "ResourceGather(resource: resource, indices: Tindices) -> (output: dtype)",
     .attrs = "batch_dims: int = 0; validate_indices: bool = true; dtype: type; Tindices: {int32, "
              "int64}",
     .shape = ResourceGatherShape,
     .cpu = ResourceGatherCpu,
     .effect = Effect::kReadsState},
    {.signature = "ResourceGatherNd(resource: resource, indices: Tindices) -> (output: dtype)",
     .attrs = "dtype: type; Tindices: {int32, int64}",
     .shape = ResourceGatherNdShape,
     .cpu = ResourceGatherNdCpu,
     .effect = Effect::kReadsState},
};

}  // namespace

OpList GatherOps() { return kOps; }

}  // namespace tenon
