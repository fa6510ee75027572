// Reading and writing rectangular slices.
#include "core/ops/array/indexing.h"
#include "core/ops/array/strided_copy.h"
#include "core/ops/array/subscripts.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

void SliceShape(ShapeContext& c) {
  const Dim count = ShapeContext::Merge(c.InputWithRank(1, 1)[0], c.InputWithRank(2, 1)[0],
                                        "the lengths of begin and size");
  Require(count <= kMaxRank, "begin has too many values: ", count);
  const Shape input = count < 0 ? c.Input(0) : c.InputWithRank(0, static_cast<int>(count));
  if (!input.has_rank()) return;
  const Tensor* begins = c.Value(1);
  const Tensor* sizes = c.Value(2);
  if (sizes == nullptr) {
    c.SetOutput(0, ShapeContext::Merge(c.ShapeFromValue(2), Shape::UnknownDims(input.rank()),
                                       "the length of size and the input's rank"));
    return;
  }
  Shape output = input;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t size = IntAt(*sizes, axis);
    Require(size >= -1, "a size must be -1 or more, but size[", axis, "] is ", size);
    output[axis] = size;
    if (begins == nullptr || input[axis] == kUnknownDim) continue;
    if (size != -1 && !c.at_run_time()) continue;  // TensorFlow imports such a graph.
    const int64_t begin = IntAt(*begins, axis);
    Require(begin >= 0 && begin <= input[axis] && size <= input[axis] - begin, "a slice at ", begin,
            " of size ", size, " does not fit in axis ", axis, " of shape ", input);
    if (size == -1) output[axis] = input[axis] - begin;
  }
  c.SetOutput(0, std::move(output));
}

Kernel SliceCpu(const BindContext& c) {
  StridedView view(c.shape(0));
  for (int axis = 0; axis < view.lengths.rank(); ++axis) {
    view.Narrow(axis, IntAt(c.value(1), axis), c.output_shape(0)[axis]);
  }
  return CopyViewKernel(c.dtype(0), view);
}

void CheckSubscriptVectors(const ShapeContext& c) {
  Dim count = kUnknownDim;
  for (int i = 1; i <= 3; ++i) {
    count = ShapeContext::Merge(count, c.InputWithRank(i, 1)[0],
                                "the lengths of begin, end and strides");
  }
}

void StridedSliceShape(ShapeContext& c) {
  CheckSubscriptVectors(c);
  if (c.Input(0).has_rank() && c.Value(3) != nullptr) {
    c.SetOutput(
        0, Subscripts(c.attrs()).Apply(c.Input(0), c.Value(1), c.Value(2), *c.Value(3)).lengths);
  }
  c.SetOutputHandle(0, c.InputHandle(0));
}

Kernel StridedSliceCpu(const BindContext& c) {
  return CopyViewKernel(c.dtype(0), Subscripts(c.attrs()).Apply(c.shape(0), c));
}

void StridedSliceGradShape(ShapeContext& c) {
  c.InputWithRank(0, 1);
  Shape shape = RequestedShape(c, 0);
  if (c.at_run_time()) {
    CheckSubscriptVectors(c);
    ShapeContext::Merge(
        c.Input(4), Subscripts(c.attrs()).Apply(shape, c.Value(1), c.Value(2), *c.Value(3)).lengths,
        "the shapes of dy and of the slice");
  }
  c.SetOutput(0, std::move(shape));
}

Kernel StridedSliceGradCpu(const BindContext& c) {
  const StridedView slice = Subscripts(c.attrs()).Apply(c.output_shape(0), c);
  return [copy = StridedCopy(c.dtype(4), slice, StridedView(slice.lengths))](Step& s) {
    ClearElements(s.output(0).dtype(), s.out(0), s.output(0).size());
    copy.Run(s.out(0), s.in(4));
  };
}

void SliceAssignShape(ShapeContext& c) {
  if (c.at_run_time()) CheckSubscriptVectors(c);
  if (c.num_outputs() > 0) c.SetOutput(0, c.Input(0));
}

void AssignToSlice(const Subscripts& subscripts, const Step& s, Tensor& target) {
  const StridedView slice = subscripts.Apply(target.shape(), s);
  if (slice.lengths.num_elements() == 0) return;
  const Shape& given = s.input(4).shape();
  Shape value = given;
  while (value.rank() > slice.lengths.rank() && value[0] == 1) value.Erase(0);
  bool fits = value.rank() <= slice.lengths.rank();
  for (int back = 1; fits && back <= value.rank(); ++back) {
    fits = value.dim(-back) == 1 || value.dim(-back) == slice.lengths.dim(-back);
  }
  Require(fits, "cannot assign a value of shape ", given, " to a slice of shape ", slice.lengths);
  StridedCopy(target.dtype(), slice, StridedView(value).BroadcastTo(slice.lengths))
      .Run(target.data(), s.in(4));
}

Kernel VariableSliceAssignCpu(const BindContext& c) {
  return [subscripts = Subscripts(c.attrs())](Step& s) {
    UpdateVariable(s, s.input(4).dtype(), [&](Tensor& t) { AssignToSlice(subscripts, s, t); });
  };
}

Kernel TensorSliceUpdateCpu(const BindContext& c) {
  return [subscripts = Subscripts(c.attrs())](Step& s) {
    UpdateCopyOfInput(s, [&](Tensor& t) { AssignToSlice(subscripts, s, t); });
  };
}

constexpr const char* kStridedAttrs =
    "T: type; Index: {int32, int64}; begin_mask: int = 0; end_mask: int = 0; "
    "ellipsis_mask: int = 0; new_axis_mask: int = 0; shrink_axis_mask: int = 0";

constexpr OpSpec kOps[] = {
    {.signature = "Slice(input: T, begin: Index, size: Index) -> (output: T)",
     .attrs = "T: type; Index: {int32, int64}",
     .shape = SliceShape,
     .cpu = SliceCpu,
     .value_inputs = "begin, size"},
    {.signature = "StridedSlice(input: T, begin: Index, end: Index, strides: Index) -> (output: T)",
     .attrs = "T: type; Index: {int16, int32, int64}; begin_mask: int = 0; end_mask: int = 0; "
              "ellipsis_mask: int = 0; new_axis_mask: int = 0; shrink_axis_mask: int = 0",
     .shape = StridedSliceShape,
     .cpu = StridedSliceCpu,
     .value_inputs = "begin, end, strides"},
    {.signature = "StridedSliceGrad(shape: Index, begin: Index, end: Index, strides: Index, dy: T) "
                  "-> (output: T)",
     .attrs = kStridedAttrs,
     .shape = StridedSliceGradShape,
     .cpu = StridedSliceGradCpu,
     .value_inputs = "shape, begin, end, strides"},
    {.signature = "StridedSliceAssign(ref: Ref(T), begin: Index, end: Index, strides: Index, "
                  "value: T) -> (output_ref: Ref(T))",
     .attrs = kStridedAttrs,
     .shape = SliceAssignShape,
     .cpu = VariableSliceAssignCpu,
     .effect = Effect::kWritesVariables},
    {.signature = "ResourceStridedSliceAssign(ref: resource, begin: Index, end: Index, strides: "
                  "Index, value: T) -> ()",
     .attrs = kStridedAttrs,
     .shape = SliceAssignShape,
     .cpu = VariableSliceAssignCpu,
     .effect = Effect::kWritesVariables},
    {.signature = "TensorStridedSliceUpdate(input: T, begin: Index, end: Index, strides: Index, "
                  "value: T) -> (output: T)",
     .attrs = kStridedAttrs,
     .shape = SliceAssignShape,
     .cpu = TensorSliceUpdateCpu,
     .kept_inputs = "input"},
};

}  // namespace

OpList SliceOps() { return kOps; }

}  // namespace tenon
