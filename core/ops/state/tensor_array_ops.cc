// Tensor arrays, which carry per-step values through version 1 loops. The `flow` scalars exist
// only to order the ops.
#include "core/ops/state/handles.h"
#include "core/ops/state/rows.h"
#include "core/ops/state/tensor_array.h"

namespace tenon {
namespace {

constexpr std::string_view kElementShapes = "the element shapes";

Shape KnownElementShape(const ShapeContext& c) {
  const std::span<const HandleType> handle = c.InputHandle(0);
  return handle.empty() ? Shape::UnknownRank() : handle[0].shape;
}

// TensorFlow declares a handle as a pair, which it once was, although it passes a scalar.
void SetHandleAndFlow(ShapeContext& c, std::span<const HandleType> held) {
  c.SetOutput(0, c.at_run_time() ? Shape{} : Shape{2});
  c.SetOutput(1, {});
  if (!held.empty() && !c.at_run_time()) c.SetOutputHandle(0, held);
}

void CreateShape(ShapeContext& c) {
  c.InputWithRank(0, 0);
  const HandleType held{c.attrs().Type("dtype"), c.attrs().GetShape("element_shape")};
  const bool is_binding = held.shape.is_fully_known() || c.attrs().Bool("identical_element_shapes");
  SetHandleAndFlow(c, std::span(&held, is_binding ? 1 : 0));
}

void GradientShape(ShapeContext& c) { SetHandleAndFlow(c, c.InputHandle(0)); }

void PrefixedGradientShape(ShapeContext& c) {
  const std::span<const HandleType> forward = c.InputHandle(0);
  std::vector<HandleType> held(forward.begin(), forward.end());
  for (HandleType& type : held) type.shape = Concat(c.ShapeFromValue(2), type.shape);
  SetHandleAndFlow(c, held);
}

void WriteShape(ShapeContext& c) {
  c.InputWithRank(1, 0);
  ShapeContext::Merge(KnownElementShape(c), c.Input(2), kElementShapes);
  c.SetOutput(0, c.InputWithRank(3, 0));
}

void ReadShape(ShapeContext& c) {
  c.InputWithRank(1, 0);
  c.InputWithRank(2, 0);
  c.SetOutput(0, KnownElementShape(c));
}

void GatherShape(ShapeContext& c) {
  const Shape indices = c.InputWithRank(1, 1);
  c.InputWithRank(2, 0);
  if (c.at_run_time()) return;
  const bool from_handle = !c.InputHandle(0).empty();
  c.SetOutput(
      0, Concat(indices, from_handle ? KnownElementShape(c) : c.attrs().GetShape("element_shape")));
}

void ScatterShape(ShapeContext& c) {
  const Shape value = c.InputWithMinRank(2, 1);
  ShapeContext::Merge(c.InputWithRank(1, 1)[0], value.dim(0), "the numbers of indices and rows");
  ShapeContext::Merge(KnownElementShape(c), value.Sub(1), kElementShapes);
  c.SetOutput(0, c.InputWithRank(3, 0));
}

void ConcatShape(ShapeContext& c) {
  c.InputWithRank(1, 0);
  c.SetOutput(1, {kUnknownDim});
}

void SplitShape(ShapeContext& c) {
  c.InputWithRank(2, 1);
  c.SetOutput(0, c.InputWithRank(3, 0));
}

TensorArray& ArrayAt(const Step& s) { return s.input(0).object<TensorArray>(); }

TensorArray& ArrayAt(const Step& s, DType dtype) {
  TensorArray& array = ArrayAt(s);
  array.RequireDType(dtype);
  return array;
}

Kernel CreateCpu(const BindContext& c) {
  const Attrs& attrs = c.attrs();
  const TensorArray::Options options{.dtype = attrs.Type("dtype"),
                                     .element_shape = attrs.GetShape("element_shape"),
                                     .may_grow = attrs.Bool("dynamic_size"),
                                     .clear_after_read = attrs.Bool("clear_after_read"),
                                     .identical_shapes = attrs.Bool("identical_element_shapes")};
  return [options](Step& s) {
    const int32_t size = *s.in<int32_t>(0);
    Require(size >= 0, "size must not be negative, but is ", size);
    *s.out<ObjectRef>(0) = std::make_shared<TensorArray>(options, size);
    *s.out<float>(1) = 0;
  };
}

Kernel GradientCpu(const BindContext& c) {
  const Shape prefix = c.num_inputs() > 2 ? Shape(c.value(2).ToInts()) : Shape{};
  return [&source = c.attrs().String("source"), prefix](Step& s) {
    *s.out<ObjectRef>(0) = ArrayAt(s).Gradient(source, prefix);
    *s.out<float>(1) = s.input(1).scalar<float>();
  };
}

Kernel WriteCpu(const BindContext& /*c*/) {
  return [](Step& s) {
    *s.out<float>(0) = *s.in<float>(3);
    const int32_t index = *s.in<int32_t>(1);
    ArrayAt(s).Write(index, s.Take(2));
  };
}

Kernel ReadCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0)](Step& s) {
    s.SetOutput(0, ArrayAt(s, dtype).Read(*s.in<int32_t>(1)));
  };
}

// With no element to go by, the shape of a result can come only from an attribute.
void AllocateEmpty(Step& s, const Shape& row) {
  if (!row.is_fully_known()) {
    Fail(Code::kUnimplemented, "there are no elements, so their shape must be fully known, but is ",
         row);
  }
  s.Allocate(0, Concat({0}, row));
}

Kernel GatherCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0), &declared = c.attrs().GetShape("element_shape")](Step& s) {
    TensorArray& array = ArrayAt(s, dtype);
    array.RefineShape(declared);
    const Tensor& indices = s.input(1);
    if (indices.size() == 0) AllocateEmpty(s, declared);
    Shape shape;
    for (int64_t i = 0; i < indices.size(); ++i) {
      const Tensor item = array.Read(indices.data<int32_t>()[i]);
      if (i == 0) {
        shape = ShapeContext::Merge(declared, item.shape(), kElementShapes);
        s.Allocate(0, Concat(indices.shape(), shape));
      }
      Require(item.shape() == shape, "cannot stack elements of shapes ", shape, " and ",
              item.shape());
      CopyElements(dtype, s.out(0) + i * item.bytes(), item.data(), item.size());
    }
  };
}

Kernel ScatterCpu(const BindContext& /*c*/) {
  return [](Step& s) {
    *s.out<float>(0) = *s.in<float>(3);
    TensorArray& array = ArrayAt(s, s.input(2).dtype());
    std::vector<Tensor> rows = SplitIntoRows(s.input(2));
    for (int64_t i = 0; i < rows.size(); ++i) array.Write(s.in<int32_t>(1)[i], std::move(rows[i]));
  };
}

Kernel ConcatCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0),
          &declared = c.attrs().GetShape("element_shape_except0")](Step& s) {
    const std::vector<Tensor> pieces = ArrayAt(s, dtype).ReadPieces();
    auto* lengths = s.Allocate(1, {static_cast<Dim>(pieces.size())}).data<int64_t>();
    if (pieces.empty()) return AllocateEmpty(s, declared);
    Shape row = declared;
    Dim total = 0;
    for (const Tensor& piece : pieces) {
      Require(piece.rank() > 0, "cannot concatenate scalars");
      row = ShapeContext::Merge(row, piece.shape().Sub(1), kElementShapes);
      total = CheckedAdd(total, *lengths++ = piece.dim(0));
    }
    std::byte* to = s.Allocate(0, Concat({total}, row)).data();
    for (const Tensor& piece : pieces) {
      CopyElements(dtype, to, piece.data(), piece.size());
      to += piece.bytes();
    }
  };
}

Kernel SplitCpu(const BindContext& /*c*/) {
  return [](Step& s) {
    *s.out<float>(0) = *s.in<float>(3);
    ArrayAt(s, s.input(1).dtype()).WritePieces(SplitByLengths(s.input(1), s.input(2)));
  };
}

Kernel SizeCpu(const BindContext& /*c*/) {
  return [](Step& s) { *s.out<int32_t>(0) = static_cast<int32_t>(ArrayAt(s).Size()); };
}

Kernel CloseCpu(const BindContext& /*c*/) {
  return [](Step& s) { ArrayAt(s).Close(); };
}

constexpr OpSpec kOps[] = {
    {.signature = "TensorArrayV3(size: int32) -> (handle: resource, flow: float32)",
     .attrs = "dtype: type; element_shape: shape = ?; dynamic_size: bool = false; "
              "clear_after_read: bool = true; identical_element_shapes: bool = false; "
              "tensor_array_name: string = ''",
     .shape = CreateShape,
     .cpu = CreateCpu,
     .effect = Effect::kOther},
    {.signature = "TensorArrayGradV3(handle: resource, flow_in: float32) -> (grad_handle: "
                  "resource, flow_out: float32)",
     .attrs = "source: string",
     .shape = GradientShape,
     .cpu = GradientCpu,
     .effect = Effect::kOther},
    {.signature = "TensorArrayGradWithShape(handle: resource, flow_in: float32, shape_to_prepend: "
                  "int32) -> (grad_handle: resource, flow_out: float32)",
     .attrs = "source: string",
     .shape = PrefixedGradientShape,
     .cpu = GradientCpu,
     .effect = Effect::kOther,
     .value_inputs = "shape_to_prepend"},
    {.signature = "TensorArrayWriteV3(handle: resource, index: int32, value: T, flow_in: float32) "
                  "-> (flow_out: float32)",
     .attrs = "T: type",
     .shape = WriteShape,
     .cpu = WriteCpu,
     .effect = Effect::kOther,
     .kept_inputs = "value"},
    {.signature =
         "TensorArrayReadV3(handle: resource, index: int32, flow_in: float32) -> (value: dtype)",
     .attrs = "dtype: type",
     .shape = ReadShape,
     .cpu = ReadCpu,
     .effect = Effect::kOther},
    {.signature = "TensorArrayGatherV3(handle: resource, indices: int32, flow_in: float32) -> "
                  "(value: dtype)",
     .attrs = "dtype: type; element_shape: shape = ?",
     .shape = GatherShape,
     .cpu = GatherCpu,
     .effect = Effect::kOther},
    {.signature = "TensorArrayScatterV3(handle: resource, indices: int32, value: T, flow_in: "
                  "float32) -> (flow_out: float32)",
     .attrs = "T: type",
     .shape = ScatterShape,
     .cpu = ScatterCpu,
     .effect = Effect::kOther,
     .kept_inputs = "value"},
    {.signature = "TensorArrayConcatV3(handle: resource, flow_in: float32) -> (value: dtype, "
                  "lengths: int64)",
     .attrs = "dtype: type; element_shape_except0: shape = ?",
     .shape = ConcatShape,
     .cpu = ConcatCpu,
     .effect = Effect::kOther},
    {.signature = "TensorArraySplitV3(handle: resource, value: T, lengths: int64, flow_in: "
                  "float32) -> (flow_out: float32)",
     .attrs = "T: type",
     .shape = SplitShape,
     .cpu = SplitCpu,
     .effect = Effect::kOther,
     .kept_inputs = "value"},
    {.signature = "TensorArraySizeV3(handle: resource, flow_in: float32) -> (size: int32)",
     .shape = ScalarOutputs,
     .cpu = SizeCpu,
     .effect = Effect::kReadsState},
    {.signature = "TensorArrayCloseV3(handle: resource) -> ()",
     .shape = ScalarOutputs,
     .cpu = CloseCpu,
     .effect = Effect::kOther},
};

}  // namespace

OpList TensorArrayOps() { return kOps; }

}  // namespace tenon
