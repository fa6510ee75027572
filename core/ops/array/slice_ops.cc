// Reading and writing rectangular slices.
#include <bit>

#include "core/ops/array/indexing.h"
#include "core/ops/array/strided_copy.h"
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

// Python's subscript notation, as the strided slice ops encode it: entry i of the vectors and bit i
// of the masks describe the i-th item between the brackets.
class Subscripts {
 public:
  explicit Subscripts(const Attrs& attrs)
      : open_begin_(attrs.Int("begin_mask")),
        open_end_(attrs.Int("end_mask")),
        ellipsis_(attrs.Int("ellipsis_mask")),
        new_axis_(attrs.Int("new_axis_mask") & ~ellipsis_),
        shrink_(attrs.Int("shrink_axis_mask")) {
    Require((ellipsis_ & (ellipsis_ - 1)) == 0, "a slice may have only one ellipsis");
  }

  // The slice of an array of shape `input`. If `begins` or `ends` is null or the shape is partly
  // unknown, only the lengths mean anything.
  StridedView Apply(const Shape& input, const Tensor* begins, const Tensor* ends,
                    const Tensor& steps) const {
    Require(steps.size() < 32, "a slice may have 31 subscripts, but has ", steps.size());
    const int count = static_cast<int>(steps.size());
    const uint32_t used = (uint32_t{1} << count) - 1;
    const int spare_axes = input.rank() - count + std::popcount((ellipsis_ | new_axis_) & used);
    Require(spare_axes >= 0, "too many subscripts for shape ", input);
    StridedView view(input);
    int axis = 0;
    for (int i = 0; i < count; ++i) {
      if (Has(ellipsis_, i)) {
        axis += spare_axes;
      } else if (Has(new_axis_, i)) {
        view.lengths.Insert(axis, 1);
        view.strides.Insert(axis++, 0);
      } else {
        const int64_t step = IntAt(steps, i);
        Require(step != 0, "strides[", i, "] must not be 0");
        const bool is_known = begins != nullptr && ends != nullptr;
        if (Has(shrink_, i)) {
          Select(view, axis, is_known ? std::optional(IntAt(*begins, i)) : std::nullopt, step);
        } else if (view.lengths[axis] != kUnknownDim &&
                   (is_known || Has(open_begin_ & open_end_, i))) {
          Narrow(view, axis++,
                 Has(open_begin_, i) ? std::nullopt : std::optional(IntAt(*begins, i)),
                 Has(open_end_, i) ? std::nullopt : std::optional(IntAt(*ends, i)), step);
        } else {
          view.lengths[axis++] = kUnknownDim;
        }
      }
    }
    return view;
  }

  // For a kernel whose inputs 1 to 3 are the vectors.
  StridedView Apply(const Shape& input, const Step& s) const {
    return Apply(input, &s.input(1), &s.input(2), s.input(3));
  }
  StridedView Apply(const Shape& input, const BindContext& c) const {
    return Apply(input, &c.value(1), &c.value(2), c.value(3));
  }

 private:
  static bool Has(uint32_t mask, int i) { return ((mask >> i) & 1) != 0; }

  // x[index], which drops the axis.
  static void Select(StridedView& view, int axis, std::optional<int64_t> index, int64_t step) {
    const Dim length = view.lengths[axis];
    Require(length == kUnknownDim || step > 0, "a single index needs a positive stride, not ",
            step);
    if (length != kUnknownDim && index) {
      Require(*index >= -length && *index < length, "slice index ", *index,
              " is out of bounds for an axis of length ", length);
      view.Narrow(axis, *index < 0 ? *index + length : *index, 1);
    }
    view.lengths.Erase(axis);
    view.strides.Erase(axis);
  }

  // x[begin:end:step].
  static void Narrow(StridedView& view, int axis, std::optional<int64_t> begin,
                     std::optional<int64_t> end, int64_t step) {
    const Dim length = view.lengths[axis];
    const int64_t low = step > 0 ? 0 : -1;
    const int64_t high = low + length;
    const auto place = [&](int64_t i) { return std::clamp(i < 0 ? i + length : i, low, high); };
    const int64_t start = step > 0 ? low : high;
    const int64_t first = begin ? place(*begin) : start;
    const int64_t span = (end ? place(*end) : low + high - start) - first;
    const bool is_empty = step > 0 ? span <= 0 : span >= 0;
    view.Narrow(axis, first, is_empty ? 0 : ((span - (step > 0 ? 1 : -1)) / step) + 1, step);
  }

  uint32_t open_begin_;
  uint32_t open_end_;
  uint32_t ellipsis_;
  uint32_t new_axis_;
  uint32_t shrink_;
};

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
