// Ops that make a tensor from a few values, or by repeating another.
#include <cmath>
#include <type_traits>

#include "core/ops/array/indexing.h"
#include "core/ops/array/run_copier.h"
#include "core/ops/array/strided_copy.h"
#include "core/ops/op.h"
#include "core/ops/state/variant_math.h"

namespace tenon {
namespace {

void FillShape(ShapeContext& c) {
  if (c.at_run_time()) {
    // Old graphs give a scalar for a vector of one element, and the reverse.
    c.InputWithMaxRank(0, 1);
    Require(c.InputWithMaxRank(1, 1).num_elements() == 1, "value must be a scalar, but has shape ",
            c.Input(1));
  } else {
    c.InputWithRank(0, 1);
    c.InputWithRank(1, 0);
  }
  Shape shape = RequestedShape(c, 0);
  Require(c.Value(0) == nullptr || shape.is_fully_known(), "dims must not be negative");
  c.SetOutput(0, std::move(shape));
  c.SetOutputHandle(0, c.InputHandle(1));
}

void FillOutput(Step& s, const void* value) {
  FillElements(s.output(0).dtype(), s.out(0), static_cast<const std::byte*>(value),
               s.output(0).size());
}

void RunFill(Step& s) { FillOutput(s, s.in(1)); }

void RunZeros(Step& s) { ClearElements(s.output(0).dtype(), s.out(0), s.output(0).size()); }

Kernel ZerosLikeCpu(const BindContext& c) {
  if (c.dtype(0) == DType::kVariant) {
    return +[](Step& s) { s.SetOutput(0, ZerosLikeVariant(s.input(0))); };
  }
  if (c.dtype(0) == DType::kResource) Fail(Code::kUnimplemented, "a resource has no zero value");
  return RunZeros;
}

Kernel OnesLikeCpu(const BindContext& c) {
  return Dispatch < kNumeric | Types(DType::kBool) > (c.dtype(0), []<typename T>() {
                                 return +[](Step& s) {
                                   const auto one = static_cast<T>(1.0f);
                                   FillOutput(s, &one);
                                 };
                               });
}

constexpr TypeSet kRangeTypes = kFloats | kHalves | kIndices;

template <typename T>
Dim RangeLength(T start, T limit, T delta) {
  Require(delta != 0, "delta must not be 0");
  Require(delta > 0 ? start <= limit : start >= limit, "cannot go from start ", +start,
          " to limit ", +limit, " by delta ", +delta);
  if constexpr (std::is_integral_v<T>) {
    const uint64_t span = static_cast<uint64_t>(std::max(start, limit)) - std::min(start, limit);
    const uint64_t step = delta > 0 ? delta : -static_cast<uint64_t>(delta);
    const uint64_t length = span == 0 ? 0 : ((span - 1) / step) + 1;
    Require(length <= INT64_MAX, "the range has too many elements: ", length);
    return static_cast<Dim>(length);
  } else {
    const auto steps = static_cast<T>(static_cast<T>(limit - start) / delta);
    const double length = std::ceil(std::abs(static_cast<double>(steps)));
    Require(length < 0x1p63, "the range has too many elements: ", length);
    return static_cast<Dim>(length);
  }
}

void RangeShape(ShapeContext& c) {
  bool is_known = Contains(kRangeTypes, c.dtype(0));
  for (int i = 0; i < 3; ++i) {
    c.InputWithMaxRank(i, c.at_run_time() ? 1 : 0);
    is_known &= c.Value(i) != nullptr;
  }
  c.SetOutput(0, {!is_known ? kUnknownDim : Dispatch<kRangeTypes>(c.dtype(0), [&]<typename T>() {
                return RangeLength(c.Value(0)->scalar<T>(), c.Value(1)->scalar<T>(),
                                   c.Value(2)->scalar<T>());
              })});
}

template <typename T>
void RunRange(Step& s) {
  const T start = *s.in<T>(0);
  const T delta = *s.in<T>(2);
  using Number = std::conditional_t<std::is_class_v<T>, float, T>;
  int64_t i = 0;
  for (T& element : s.output(0).values<T>()) {
    const auto position = static_cast<T>(static_cast<Number>(i++));
    element = static_cast<T>(start + static_cast<T>(position * delta));
  }
}

Kernel RangeCpu(const BindContext& c) {
  return Dispatch<kRangeTypes>(c.dtype(0), []<typename T>() { return &RunRange<T>; });
}

void LinSpaceShape(ShapeContext& c) {
  c.InputWithRank(0, 0);
  c.InputWithRank(1, 0);
  const Dim length = RequestedLength(c, 2);
  Require(length != 0, "num must be positive, but is 0");
  c.SetOutput(0, {length});
}

template <typename T>
void RunLinSpace(Step& s) {
  const T start = *s.in<T>(0);
  const T stop = *s.in<T>(1);
  const int64_t last = s.output(0).size() - 1;
  T* out = s.out<T>(0);
  const T step = (stop - start) / static_cast<T>(last);
  for (int64_t i = 1; i < last; ++i) out[i] = start + (step * static_cast<T>(i));
  out[last] = stop;
  out[0] = start;
}

Kernel LinSpaceCpu(const BindContext& c) {
  return Dispatch<kFloats>(c.dtype(0), []<typename T>() { return &RunLinSpace<T>; });
}

void OneHotShape(ShapeContext& c) {
  const int64_t axis = c.attrs().Int("axis");
  Require(axis >= -1, "axis must be -1 or more, but is ", axis);
  const Dim depth = RequestedLength(c, 1);
  if (c.at_run_time()) {
    c.InputWithRank(2, 0);
    c.InputWithRank(3, 0);
  }
  Shape shape = c.Input(0);
  if (shape.has_rank()) shape.Insert(NormalizeAxis(axis, shape.rank() + 1), depth);
  c.SetOutput(0, std::move(shape));
}

template <auto kCopy>
void MarkHotElements(AxisSplit split, const int64_t* hot, const std::byte* on, Tensor& output) {
  const DType dtype = output.dtype();
  const auto bytes = static_cast<int64_t>(SizeOf(dtype));
  std::byte* out = output.data();
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (int64_t inner = 0; inner < split.inner; ++inner, ++hot) {
      if (*hot < 0 || *hot >= split.length) continue;
      kCopy(dtype, out + (((((outer * split.length) + *hot) * split.inner) + inner) * bytes), on,
            bytes);
    }
  }
}

Kernel OneHotCpu(const BindContext& c) {
  const Shape& shape = c.output_shape(0);
  const AxisSplit split = shape.SplitAt(NormalizeAxis(c.attrs().Int("axis"), shape.rank()));
  const DType dtype = c.output_dtype(0);
  const auto mark = WithRunCopier(dtype, static_cast<int64_t>(SizeOf(dtype)),
                                  []<auto kCopy>() { return &MarkHotElements<kCopy>; });
  return [split, mark](Step& s) {
    FillOutput(s, s.in(3));
    mark(split, WideIndices(s, 0).data(), s.in(2), s.output(0));
  };
}

void BroadcastToShape(ShapeContext& c) {
  c.InputWithRank(1, 1);
  Shape output = RequestedShape(c, 1);
  const Shape& input = c.Input(0);
  if (input.has_rank() && output.has_rank()) {
    bool fits = input.rank() <= output.rank();
    for (int axis = 0; fits && axis < input.rank(); ++axis) {
      Dim& dim = output[output.rank() - input.rank() + axis];
      if (input[axis] == 1 || input[axis] == kUnknownDim) continue;
      if (dim == kUnknownDim && input[axis] > 1) dim = input[axis];
      fits = dim == input[axis] || (input[axis] == 0 && !c.at_run_time());
    }
    Require(fits, "cannot broadcast shape ", input, " to ", output);
  }
  c.SetOutput(0, std::move(output));
}

Kernel BroadcastToCpu(const BindContext& c) {
  return CopyViewKernel(c.dtype(0), StridedView(c.shape(0)).BroadcastTo(c.output_shape(0)));
}

void TileShape(ShapeContext& c) {
  c.InputWithRank(1, 1);
  Shape output = RequestedShape(c, 1);
  if (!output.has_rank()) {
    if (!c.Input(0).has_rank()) return;
    output = Shape::UnknownDims(c.Input(0).rank());
  }
  const int rank = c.Input(0).has_rank() ? c.Input(0).rank() : output.rank();
  Require(rank == output.rank(), "multiples needs one value per axis of shape ", c.Input(0),
          ", but has ", output.rank());
  for (int axis = 0; axis < rank; ++axis) {
    output[axis] = MultiplyDims(output[axis], c.Input(0).dim(axis));
  }
  c.SetOutput(0, std::move(output));
}

// Tiling is broadcasting along a new axis before each repeated one.
Kernel TileCpu(const BindContext& c) {
  StridedView view(c.shape(0));
  for (int axis = c.shape(0).rank() - 1; axis >= 0; --axis) {
    const int64_t multiple = IntAt(c.value(1), axis);
    if (multiple == 1) continue;
    view.lengths.Insert(axis, multiple);
    view.strides.Insert(axis, 0);
  }
  return CopyViewKernel(c.dtype(0), view);
}

void EmptyShape(ShapeContext& c) {
  c.InputWithRank(0, 1);
  c.SetOutput(0, RequestedShape(c, 0));
}

constexpr OpSpec kOps[] = {
    {.signature = "Fill(dims: index_type, value: T) -> (output: T)",
     .attrs = "T: type; index_type: {int32, int64} = int32",
     .shape = FillShape,
     .cpu = Always<RunFill>,
     .value_inputs = "dims"},
    {.signature = "Empty(shape: int32) -> (output: dtype)",
     .attrs = "dtype: type; init: bool = false",
     .shape = EmptyShape,
     .cpu = Always<RunZeros>,
     .effect = Effect::kReadsState,
     .value_inputs = "shape"},
    {.signature = "ZerosLike(x: T) -> (y: T)",
     .attrs = "T: type",
     .shape = SameShapeAsInput,
     .cpu = ZerosLikeCpu},
    {.signature = "OnesLike(x: T) -> (y: T)",
     .attrs = "T: {bfloat16, float16, float32, float64, int8, uint8, int16, uint16, int32, uint32, "
              "int64, uint64, complex64, complex128, bool}",
     .shape = SameShapeAsInput,
     .cpu = OnesLikeCpu,
     .flags = kReadsShapesOnly},
    {.signature = "Range(start: Tidx, limit: Tidx, delta: Tidx) -> (output: Tidx)",
     .attrs = "Tidx: {bfloat16, float16, float32, float64, int8, int16, int32, int64, uint16, "
              "uint32} = int32",
     .shape = RangeShape,
     .cpu = RangeCpu,
     .value_inputs = "start, limit, delta"},
    {.signature = "LinSpace(start: T, stop: T, num: Tidx) -> (output: T)",
     .attrs = "T: {bfloat16, float16, float32, float64}; Tidx: {int32, int64} = int32",
     .shape = LinSpaceShape,
     .cpu = LinSpaceCpu,
     .value_inputs = "num",
     .flags = kHalvesAsFloat},
    {.signature = "OneHot(indices: TI, depth: int32, on_value: T, off_value: T) -> (output: T)",
     .attrs = "axis: int = -1; T: type; TI: {uint8, int8, int32, int64} = int64",
     .shape = OneHotShape,
     .cpu = OneHotCpu,
     .value_inputs = "depth"},
    {.signature = "BroadcastTo(input: T, shape: Tidx) -> (output: T)",
     .attrs = "T: type; Tidx: {int32, int64} = int32",
     .shape = BroadcastToShape,
     .cpu = BroadcastToCpu,
     .value_inputs = "shape"},
    {.signature = "Tile(input: T, multiples: Tmultiples) -> (output: T)",
     .attrs = "T: type; Tmultiples: {int32, int64} = int32",
     .shape = TileShape,
     .cpu = TileCpu,
     .value_inputs = "multiples"},
};

}  // namespace

OpList FillOps() { return kOps; }

}  // namespace tenon
