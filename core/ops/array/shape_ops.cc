// Ops that report, compute or change shapes.
#include <cstring>
#include <utility>

#include "core/ops/array/indexing.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

void StoreDims(std::span<const Dim> dims, Tensor& output) {
  for (const Dim dim : dims) {
    Require(output.dtype() == DType::kInt64 || std::in_range<int32_t>(dim), "the size ", dim,
            " does not fit in int32; set out_type to int64");
  }
  StoreIndices(dims.data(), output);
}

void ShapeOfInputsShape(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) {
    c.SetOutput(i, {c.Input(i).has_rank() ? c.Input(i).rank() : kUnknownDim});
  }
}

void RunShape(Step& s) {
  for (int i = 0; i < s.num_inputs(); ++i) StoreDims(s.input(i).shape().dims(), s.output(i));
}

void RunSize(Step& s) {
  const int64_t size = s.input(0).size();
  StoreDims({&size, 1}, s.output(0));
}

void RunRank(Step& s) { *s.out<int32_t>(0) = s.input(0).rank(); }

// A shape's unknown dimensions, and the product of its positive ones.
struct Factors {
  explicit Factors(const Shape& shape) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] < 0) {
        ++unknowns;
        unknown_axis = axis;
      } else if (shape[axis] == 0) {
        has_zero = true;
      } else {
        product = CheckedMultiply(product, shape[axis]);
      }
    }
  }

  int64_t product = 1;
  int unknowns = 0;
  int unknown_axis = -1;
  bool has_zero = false;
};

Shape ReshapeTarget(const ShapeContext& c) {
  if (!c.at_run_time()) return c.ShapeFromValue(1);
  const Tensor& sizes = *c.Value(1);
  Require(sizes.rank() <= 1, "shape must be a vector, but is ", sizes);
  Shape target;
  for (int64_t i = 0; i < sizes.size(); ++i) {
    const int64_t size = IntAt(sizes, i);
    Require(size >= -1, "a size must be -1 or more, but shape[", i, "] is ", size);
    target.Append(size);
  }
  return target;
}

void ReshapeShape(ShapeContext& c) {
  const Shape& input = c.Input(0);
  Shape output = ReshapeTarget(c);
  if (input.has_rank() && output.has_rank()) {
    const Factors have(input);
    const Factors want(output);
    Require(!c.at_run_time() || want.unknowns <= 1, "only one size may be -1, but shape is ",
            output);
    bool fits = true;
    if (want.has_zero) {
      fits = have.has_zero || have.unknowns > 0;
      // Any size would do beside a zero; TensorFlow picks the one that ignores the zeros.
      if (fits && c.at_run_time() && want.unknowns == 1) {
        output[want.unknown_axis] = have.product / want.product;
      }
    } else if (have.has_zero) {
      fits = want.unknowns > 0;
      if (want.unknowns == 1) output[want.unknown_axis] = 0;
    } else if (have.unknowns == 0 && want.unknowns == 1) {
      fits = have.product % want.product == 0;
      if (fits) output[want.unknown_axis] = have.product / want.product;
    } else if (have.unknowns <= 1 && want.unknowns == 0) {
      fits = have.unknowns == 0 ? have.product == want.product : want.product % have.product == 0;
    }
    Require(fits, "cannot reshape a tensor of shape ", input, " to ", output,
            ": the numbers of elements differ");
  }
  c.SetOutput(0, std::move(output));
}

void SqueezeShape(ShapeContext& c) {
  const Shape& input = c.Input(0);
  if (!input.has_rank()) return;
  const std::span<const int64_t> axes = c.attrs().Ints("squeeze_dims");
  Shape squeezed = Shape::Filled(input.rank(), 0);
  for (const int64_t axis : axes) {
    const Dim dim = input.dim(axis);
    Require(dim == 1 || dim == kUnknownDim, "cannot squeeze axis ", axis, " of shape ", input,
            ": its length is not 1");
    squeezed[NormalizeAxis(axis, input.rank())] = 1;
  }
  Shape output;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axes.empty() && input[axis] == kUnknownDim) return;
    if (axes.empty() ? input[axis] != 1 : squeezed[axis] == 0) output.Append(input[axis]);
  }
  c.SetOutput(0, std::move(output));
}

void ExpandDimsShape(ShapeContext& c) {
  const Tensor* axis = c.Value(1);
  if (axis == nullptr) return;
  Require(axis->size() == 1, "dim must hold a single value, but is ", *axis);
  Shape output = c.Input(0);
  if (output.has_rank()) output.Insert(NormalizeAxis(IntAt(*axis, 0), output.rank() + 1), 1);
  c.SetOutput(0, std::move(output));
}

void EnsureShapeShape(ShapeContext& c) {
  c.SetOutput(0, ShapeContext::Merge(c.Input(0), c.attrs().GetShape("shape"),
                                     "the input's shape and the expected shape"));
}

void BitcastShape(ShapeContext& c) {
  Shape shape = c.Input(0);
  if (!shape.has_rank()) return;
  const auto from = static_cast<Dim>(SizeOf(c.dtype(0)));
  const auto to = static_cast<Dim>(SizeOf(c.output_dtype(0)));
  if (from > to) shape.Append(from / to);
  if (from < to) {
    Require(shape.rank() > 0 && (shape.dim(-1) == to / from || shape.dim(-1) == kUnknownDim),
            "a bitcast from ", c.dtype(0), " to ", c.output_dtype(0), " needs a last dimension of ",
            to / from, ", but the shape is ", shape);
    shape.Erase(-1);
  }
  c.SetOutput(0, std::move(shape));
}

void RunBitcast(Step& s) { std::memcpy(s.out(0), s.in(0), s.input(0).bytes()); }

Shape ShapeHeldBy(const Tensor& tensor) {
  Shape shape;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t dim = IntAt(tensor, i);
    Require(dim >= 0, "a shape cannot have the dimension ", dim);
    shape.Append(dim);
  }
  return shape;
}

void BroadcastArgsShape(ShapeContext& c) {
  const Dim a = c.InputWithRank(0, 1)[0];
  const Dim b = c.InputWithRank(1, 1)[0];
  c.SetOutput(0, {a < 0 || b < 0 ? kUnknownDim : std::max(a, b)});
}

void RunBroadcastArgs(Step& s) {
  StoreDims(BroadcastShapes(ShapeHeldBy(s.input(0)), ShapeHeldBy(s.input(1))).dims(), s.output(0));
}

// The axes over which a gradient is summed to undo the broadcasting of `shape` against `other`.
Shape BroadcastAxes(const Tensor& shape, const Tensor& other) {
  const Shape own = ShapeHeldBy(shape);
  const Shape others = ShapeHeldBy(other);
  Shape axes;
  if (own == others) return axes;
  const int rank = BroadcastShapes(own, others).rank();
  const int missing = rank - own.rank();
  for (int axis = 0; axis < rank; ++axis) {
    if (axis < missing || own[axis - missing] == 1) axes.Append(axis);
  }
  return axes;
}

void BroadcastGradientArgsShape(ShapeContext& c) {
  for (int i = 0; i < 2; ++i) c.InputWithRank(i, 1);
  for (int i = 0; i < 2; ++i) {
    c.SetOutput(
        i, {c.at_run_time() ? BroadcastAxes(*c.Value(i), *c.Value(1 - i)).rank() : kUnknownDim});
  }
}

void RunBroadcastGradientArgs(Step& s) {
  for (int i = 0; i < 2; ++i) {
    StoreDims(BroadcastAxes(s.input(i), s.input(1 - i)).dims(), s.output(i));
  }
}

void ConcatOffsetShape(ShapeContext& c) {
  if (c.at_run_time()) c.InputWithRank(0, 0);
  for (int i = 1; i < c.num_inputs(); ++i) {
    c.InputWithRank(i, 1);
    c.SetOutput(i - 1, c.Input(i));
    if (c.at_run_time()) ShapeContext::Merge(c.Input(1), c.Input(i), "the shapes' lengths");
  }
}

void RunConcatOffset(Step& s) {
  Shape expected = ShapeHeldBy(s.input(1));
  const int axis = NormalizeAxis(*s.in<int32_t>(0), expected.rank());
  Shape offset = Shape::Filled(expected.rank(), 0);
  for (int i = 0; i < s.num_outputs(); ++i) {
    const Shape shape = ShapeHeldBy(s.input(i + 1));
    expected[axis] = shape[axis];
    Require(shape == expected, "shapes may differ only along axis ", axis, ", so shape[", i,
            "] should be ", expected, ", but it is ", shape);
    StoreDims(offset.dims(), s.output(i));
    offset[axis] = CheckedAdd(offset[axis], shape[axis]);
  }
}

constexpr const char* kReportAttrs = "T: type; out_type: {int32, int64} = int32";
constexpr const char* kArgsAttrs = "T: {int32, int64} = int32";

constexpr OpSpec kOps[] = {
    {.signature = "Shape(input: T) -> (output: out_type)",
     .attrs = kReportAttrs,
     .shape = ShapeOfInputsShape,
     .cpu = Always<RunShape>,
     .flags = kReadsShapesOnly},
    {.signature = "ShapeN(input: N*T) -> (output: N*out_type)",
     .attrs = "N: int >= 1; T: type; out_type: {int32, int64} = int32",
     .shape = ShapeOfInputsShape,
     .cpu = Always<RunShape>,
     .flags = kReadsShapesOnly},
    {.signature = "Size(input: T) -> (output: out_type)",
     .attrs = kReportAttrs,
     .shape = ScalarOutputs,
     .cpu = Always<RunSize>,
     .flags = kReadsShapesOnly},
    {.signature = "Rank(input: T) -> (output: int32)",
     .attrs = "T: type",
     .shape = ScalarOutputs,
     .cpu = Always<RunRank>,
     .flags = kReadsShapesOnly},
    {.signature = "Reshape(tensor: T, shape: Tshape) -> (output: T)",
     .attrs = "T: type; Tshape: {int32, int64} = int32",
     .shape = ReshapeShape,
     .value_inputs = "shape",
     .flags = kViewOfInput},
    {.signature = "Squeeze(input: T) -> (output: T)",
     .attrs = "T: type; squeeze_dims: list(int) >= 0 = []",
     .shape = SqueezeShape,
     .flags = kViewOfInput},
    {.signature = "ExpandDims(input: T, dim: Tdim) -> (output: T)",
     .attrs = "T: type; Tdim: {int32, int64} = int32",
     .shape = ExpandDimsShape,
     .value_inputs = "dim",
     .flags = kViewOfInput},
    {.signature = "EnsureShape(input: T) -> (output: T)",
     .attrs = "shape: shape; T: type",
     .shape = EnsureShapeShape,
     .flags = kViewOfInput},
    {.signature = "Bitcast(input: T) -> (output: type)",
     .attrs = "T: numbertype; type: numbertype",
     .shape = BitcastShape,
     .cpu = Always<RunBitcast>},
    {.signature = "BroadcastArgs(s0: T, s1: T) -> (r0: T)",
     .attrs = kArgsAttrs,
     .shape = BroadcastArgsShape,
     .cpu = Always<RunBroadcastArgs>},
    {.signature = "BroadcastGradientArgs(s0: T, s1: T) -> (r0: T, r1: T)",
     .attrs = kArgsAttrs,
     .shape = BroadcastGradientArgsShape,
     .cpu = Always<RunBroadcastGradientArgs>,
     .value_inputs = "s0, s1"},
    {.signature = "ConcatOffset(concat_dim: int32, shape: N*shape_type) -> (offset: N*shape_type)",
     .attrs = "N: int >= 2; shape_type: {int32, int64} = int32",
     .shape = ConcatOffsetShape,
     .cpu = Always<RunConcatOffset>},
};

}  // namespace

OpList ShapeOps() { return kOps; }

}  // namespace tenon
