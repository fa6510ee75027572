// Writing slices of a tensor or a variable by index.
#include "core/ops/array/indexing.h"
#include "core/ops/array/rows.h"
#include "core/ops/array/strided_copy.h"
#include "core/ops/op.h"
#include "core/ops/state/handles.h"

namespace tenon {
namespace {

using enum Combiner;

constexpr int kIndicesInput = 1;
constexpr int kUpdatesInput = 2;

void CheckRowUpdates(const Shape& target, const Shape& indices, const Shape& updates) {
  Require(!target.is_scalar(), "cannot scatter into a scalar");
  if (updates.is_scalar()) return;
  ShapeContext::Merge(updates, Concat(indices, target.Sub(1)),
                      "the shapes of updates and of the rows that indices picks");
}

Shape TargetShape(ShapeContext& c) {
  Shape target = ShapeOfVariable(c, 0, c.dtype(kUpdatesInput));
  if (c.num_outputs() > 0) c.SetOutput(0, target);
  return target;
}

void ScatterRowsShape(ShapeContext& c) {
  CheckRowUpdates(TargetShape(c), c.Input(kIndicesInput), c.Input(kUpdatesInput));
}

void RequireNoZero(const Tensor& divisors) {
  Dispatch<kNumeric>(divisors.dtype(), [&]<typename T>() {
    for (const T divisor : divisors.values<T>()) Require(divisor != T{}, "updates must not hold 0");
  });
}

void ScatterRows(const RowCombiner& combiner, Step& s, Tensor& target) {
  const Shape& indices = s.input(kIndicesInput).shape();
  Tensor updates = s.input(kUpdatesInput).View();
  CheckRowUpdates(target.shape(), indices, updates.shape());
  const std::span<const int64_t> rows = WideIndices(s, kIndicesInput);
  RequireIndicesBelow(target.dim(0), rows, "indices", indices);
  if (rows.empty()) return;
  const int64_t width = target.size() / target.dim(0);
  if (updates.size() != std::ssize(rows) * width) {
    updates = Tensor(target.dtype(), {std::ssize(rows), width});
    FillElements(target.dtype(), updates.data(), s.in(kUpdatesInput), updates.size());
  }
  combiner.Run({target.data(), rows, updates.data(), width});
}

Kernel ScatterRowsKernel(const BindContext& c, Combiner combiner) {
  const DType dtype = c.dtype(kUpdatesInput);
  // TensorFlow's resource form refuses a zero even among floats.
  const bool refuses_zero =
      combiner == kDiv && (Contains(kIntegers, dtype) || c.num_outputs() == 0);
  return [combine = RowCombiner(combiner, dtype), dtype, refuses_zero](Step& s) {
    UpdateVariable(s, dtype, [&](Tensor& target) {
      if (refuses_zero) RequireNoZero(s.input(kUpdatesInput));
      ScatterRows(combine, s, target);
    });
  };
}

template <Combiner kCombiner>
Kernel ScatterRowsCpu(const BindContext& c) {
  return ScatterRowsKernel(c, kCombiner);
}

// Each innermost vector of `indices`, `depth` long, picks a slice of the target.
void CheckSliceUpdates(const Shape& target, const Shape& batch, Dim depth, const Shape& updates) {
  if (!target.has_rank()) {
    ShapeContext::Merge(updates.Sub(0, batch.rank()), batch,
                        "the leading dimensions of updates and of indices");
    return;
  }
  Require(depth <= target.rank(), "an index of ", depth, " values is too long for shape ", target);
  ShapeContext::Merge(updates, Concat(batch, target.Sub(static_cast<int>(depth))),
                      "the shapes of updates and of the slices that indices picks");
}

void InferSliceUpdates(const Shape& target, const Shape& indices, const Shape& updates) {
  Require(!indices.is_scalar(), "indices must have at least one dimension");
  Require(
      target.num_elements() != 0 || (indices.num_elements() <= 0 && updates.num_elements() <= 0),
      "cannot scatter into an empty tensor of shape ", target);
  if (updates.rank() > 0 && indices.dim(-1) != kUnknownDim) {
    CheckSliceUpdates(target, indices.Sub(0, -1), indices.dim(-1), updates);
  }
}

class SliceScatter {
 public:
  SliceScatter(const BindContext& c, Combiner combiner, DType dtype)
      : combiner_(combiner, dtype), ignores_bad_(IgnoresBadIndices(c.attrs())) {}

  void Run(Step& s, const Tensor& indices, const Tensor& updates, Tensor& target) const {
    Require(target.rank() > 0, "cannot scatter into a scalar");
    // TensorFlow's kernels read a vector as several indices, though its shape functions see one.
    const bool is_vector = indices.rank() == 1;
    const Shape batch = is_vector ? indices.shape() : indices.shape().Sub(0, -1);
    const Dim depth = is_vector ? 1 : indices.dim(-1);
    CheckSliceUpdates(target.shape(), batch, depth, updates.shape());
    if (indices.size() == 0 && updates.size() == 0) return;
    Require(target.size() > 0, "cannot scatter into an empty tensor of shape ", target.shape());
    Require(depth > 0, "an index needs at least one value, but indices has shape ",
            indices.shape());
    const int64_t count = batch.num_elements();
    const std::span rows(s.Scratch<int64_t>(count), count);
    FlattenIndices(indices, static_cast<int>(depth), target.shape(), ignores_bad_, rows);
    combiner_.Run({target.data(), rows, updates.data(), updates.size() / count});
  }

 private:
  RowCombiner combiner_;
  bool ignores_bad_;
};

void ScatterNdShape(ShapeContext& c) {
  c.InputWithRank(2, 1);
  const Shape shape = RequestedShape(c, 2);
  InferSliceUpdates(shape, c.Input(0), c.InputWithMinRank(1, 1));
  c.SetOutput(0, shape);
}

Kernel ScatterNdCpu(const BindContext& c) {
  return [scatter = SliceScatter(c, kAdd, c.dtype(1))](Step& s) {
    ClearElements(s.output(0).dtype(), s.out(0), s.output(0).size());
    scatter.Run(s, s.input(0), s.input(1), s.output(0));
  };
}

void TensorScatterShape(ShapeContext& c) {
  InferSliceUpdates(c.Input(0), c.Input(kIndicesInput), c.Input(kUpdatesInput));
  c.SetOutput(0, c.Input(0));
}

Kernel TensorScatterKernel(const BindContext& c, Combiner combiner) {
  return [scatter = SliceScatter(c, combiner, c.dtype(0))](Step& s) {
    UpdateCopyOfInput(s, [&](Tensor& target) {
      scatter.Run(s, s.input(kIndicesInput), s.input(kUpdatesInput), target);
    });
  };
}

template <Combiner kCombiner>
Kernel TensorScatterCpu(const BindContext& c) {
  return TensorScatterKernel(c, kCombiner);
}

void VariableSlicesShape(ShapeContext& c) {
  const Shape target = TargetShape(c);
  const Shape indices = c.InputWithMinRank(kIndicesInput, 1);
  const Shape updates = c.InputWithMinRank(kUpdatesInput, 1);
  if (!c.at_run_time()) InferSliceUpdates(target, indices, updates);
}

Kernel VariableSlicesKernel(const BindContext& c, Combiner combiner) {
  const DType dtype = c.dtype(kUpdatesInput);
  return [scatter = SliceScatter(c, combiner, dtype), dtype](Step& s) {
    UpdateVariable(s, dtype, [&](Tensor& target) {
      scatter.Run(s, s.input(kIndicesInput), s.input(kUpdatesInput), target);
    });
  };
}

template <Combiner kCombiner>
Kernel VariableSlicesCpu(const BindContext& c) {
  return VariableSlicesKernel(c, kCombiner);
}

template <Combiner kCombiner>
constexpr OpSpec Rows(const char* signature, const char* attrs) {
  return {.signature = signature,
          .attrs = attrs,
          .shape = ScatterRowsShape,
          .cpu = ScatterRowsCpu<kCombiner>,
          .effect = Effect::kWritesVariables};
}

template <Combiner kCombiner>
constexpr OpSpec Slices(const char* signature, const char* attrs) {
  return {.signature = signature,
          .attrs = attrs,
          .shape = VariableSlicesShape,
          .cpu = VariableSlicesCpu<kCombiner>,
          .effect = Effect::kWritesVariables};
}

template <Combiner kCombiner>
constexpr OpSpec TensorSlices(const char* signature, const char* attrs) {
  return {.signature = signature,
          .attrs = attrs,
          .shape = TensorScatterShape,
          .cpu = TensorScatterCpu<kCombiner>,
          .kept_inputs = "tensor"};
}

constexpr const char* kRefAttrs =
    "T: numbertype; Tindices: {int32, int64}; use_locking: bool = false";
constexpr const char* kRefOrderAttrs =
    "T: {float16, bfloat16, float32, float64, int32, int64}; Tindices: {int32, int64}; "
    "use_locking: bool = false";
constexpr const char* kResourceAttrs = "dtype: numbertype; Tindices: {int32, int64}";
constexpr const char* kRefNdAttrs =
    "T: numbertype; Tindices: {int32, int64}; use_locking: bool = false; "
    "bad_indices_policy: string = ''";
constexpr const char* kLockedNdAttrs =
    "T: type; Tindices: {int32, int64}; use_locking: bool = true; bad_indices_policy: string = ''";
constexpr const char* kTensorAttrs =
    "T: type; Tindices: {int32, int64}; bad_indices_policy: string = ''";

constexpr OpSpec kOps[] = {
    Rows<kAssign>(
        "ScatterUpdate(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))",
        "T: type; Tindices: {int32, int64}; use_locking: bool = true"),
    Rows<kAdd>("ScatterAdd(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))",
               kRefAttrs),
    Rows<kSub>("ScatterSub(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))",
               kRefAttrs),
    Rows<kMul>("ScatterMul(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))",
               kRefAttrs),
    Rows<kDiv>("ScatterDiv(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))",
               kRefAttrs),
    Rows<kMin>("ScatterMin(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))",
               kRefOrderAttrs),
    Rows<kMax>("ScatterMax(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))",
               kRefOrderAttrs),
    Rows<kAssign>(
        "ResourceScatterUpdate(resource: resource, indices: Tindices, updates: dtype) -> ()",
        "dtype: type; Tindices: {int32, int64}"),
    Rows<kAdd>("ResourceScatterAdd(resource: resource, indices: Tindices, updates: dtype) -> ()",
               kResourceAttrs),
    Rows<kSub>("ResourceScatterSub(resource: resource, indices: Tindices, updates: dtype) -> ()",
               kResourceAttrs),
    Rows<kMul>("ResourceScatterMul(resource: resource, indices: Tindices, updates: dtype) -> ()",
               kResourceAttrs),
    Rows<kDiv>("ResourceScatterDiv(resource: resource, indices: Tindices, updates: dtype) -> ()",
               kResourceAttrs),
    Rows<kMin>("ResourceScatterMin(resource: resource, indices: Tindices, updates: dtype) -> ()",
               kResourceAttrs),
    Rows<kMax>("ResourceScatterMax(resource: resource, indices: Tindices, updates: dtype) -> ()",
               kResourceAttrs),
    Slices<kAssign>(
        "ScatterNdUpdate(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))",
        kLockedNdAttrs),
    Slices<kAdd>("ScatterNdAdd(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))",
                 kRefNdAttrs),
    Slices<kSub>("ScatterNdSub(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))",
                 kRefNdAttrs),
    Slices<kMin>("ScatterNdMin(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))",
                 kRefNdAttrs),
    Slices<kMax>("ScatterNdMax(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))",
                 kRefNdAttrs),
    Slices<kAssign>("ResourceScatterNdUpdate(ref: resource, indices: Tindices, updates: T) -> ()",
                    kLockedNdAttrs),
    Slices<kAdd>("ResourceScatterNdAdd(ref: resource, indices: Tindices, updates: T) -> ()",
                 kLockedNdAttrs),
    Slices<kSub>("ResourceScatterNdSub(ref: resource, indices: Tindices, updates: T) -> ()",
                 kLockedNdAttrs),
    Slices<kMin>("ResourceScatterNdMin(ref: resource, indices: Tindices, updates: T) -> ()",
                 kLockedNdAttrs),
    Slices<kMax>("ResourceScatterNdMax(ref: resource, indices: Tindices, updates: T) -> ()",
                 kLockedNdAttrs),
    TensorSlices<kAssign>(
        "TensorScatterUpdate(tensor: T, indices: Tindices, updates: T) -> (output: T)",
        "T: type; Tindices: {int16, int32, int64, uint16}; bad_indices_policy: string = ''"),
    TensorSlices<kAdd>("TensorScatterAdd(tensor: T, indices: Tindices, updates: T) -> (output: T)",
                       kTensorAttrs),
    TensorSlices<kSub>("TensorScatterSub(tensor: T, indices: Tindices, updates: T) -> (output: T)",
                       kTensorAttrs),
    TensorSlices<kMin>("TensorScatterMin(tensor: T, indices: Tindices, updates: T) -> (output: T)",
                       kTensorAttrs),
    TensorSlices<kMax>("TensorScatterMax(tensor: T, indices: Tindices, updates: T) -> (output: T)",
                       kTensorAttrs),
    {.signature = "ScatterNd(indices: Tindices, updates: T, shape: Tindices) -> (output: T)",
     .attrs = "T: type; Tindices: {int16, int32, int64}; bad_indices_policy: string = ''",
     .shape = ScatterNdShape,
     .cpu = ScatterNdCpu,
     .value_inputs = "shape"},
};

}  // namespace

OpList ScatterOps() { return kOps; }

}  // namespace tenon
