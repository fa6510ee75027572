// Tensor lists, which carry per-step values through functional loops.
#include <numeric>

#include "core/ops/state/handles.h"
#include "core/ops/state/rows.h"
#include "core/ops/state/tensor_list.h"

namespace tenon {
namespace {

constexpr std::string_view kElementShapes = "the element shapes";

// Shapes. Kernels find what lists hold, so most of these have nothing to do at run time.

DType ElementType(const OpContext& c) { return c.attrs().Type("element_dtype"); }

Shape HeldElementShape(const ShapeContext& c) { return HeldShape(c, 0, ElementType(c)); }

// What the list at input 0 and the element_shape argument at `input` say together.
Shape MergedElementShape(const ShapeContext& c, int input) {
  return ShapeContext::Merge(HeldElementShape(c), c.ShapeFromValue(input), kElementShapes);
}

void NewListShape(ShapeContext& c) {
  const int input = c.InputRange("element_shape").begin;
  SetHandleOutput(c, ElementType(c), c.ShapeFromValue(input));
}

void FromTensorShape(ShapeContext& c) {
  ShapeContext::Merge(c.InputWithMinRank(0, 1).Sub(1), c.ShapeFromValue(1), kElementShapes);
  NewListShape(c);
}

void SplitShape(ShapeContext& c) {
  const Shape piece = Concat({kUnknownDim}, c.InputWithMinRank(0, 1).Sub(1));
  c.InputWithRank(2, 1);
  ShapeContext::Merge(piece, c.ShapeFromValue(1), kElementShapes);
  NewListShape(c);
}

void ChangedListShape(ShapeContext& c) {
  if (!c.at_run_time()) SetHandleOutput(c, ElementType(c), HeldElementShape(c));
}

void SetItemShape(ShapeContext& c) {
  ShapeContext::Merge(HeldElementShape(c), c.Input(2), kElementShapes);
  ChangedListShape(c);
}

void ScatterIntoShape(ShapeContext& c) {
  c.InputWithMinRank(1, 1);
  c.InputWithRank(2, 1);
  ChangedListShape(c);
}

void PushBackBatchShape(ShapeContext& c) {
  const Dim lists = c.InputWithRank(0, 1)[0];
  const Dim rows = c.InputWithMinRank(1, 1).dim(0);
  ChangedListShape(c);
  c.SetOutput(0, {ShapeContext::Merge(lists, rows, "the numbers of lists and rows")});
}

void ConcatListsShape(ShapeContext& c) {
  SetHandleOutput(
      c, ElementType(c),
      ShapeContext::Merge(HeldElementShape(c), HeldShape(c, 1, ElementType(c)), kElementShapes));
  c.SetOutput(0, ShapeContext::Merge(c.Input(0), c.Input(1), "the two inputs' shapes"));
}

void ResizeShape(ShapeContext& c) {
  c.InputWithRank(1, 0);
  if (c.at_run_time()) return;
  c.SetOutput(0, {});
  c.SetOutputHandle(0, c.InputHandle(0));
}

void PopBackShape(ShapeContext& c) {
  ChangedListShape(c);
  c.SetOutput(1, HeldElementShape(c));
}

void GetItemShape(ShapeContext& c) {
  if (!c.at_run_time()) c.SetOutput(0, MergedElementShape(c, 2));
}

void StackShape(ShapeContext& c) {
  const Dim count = std::max(c.attrs().Int("num_elements"), kUnknownDim);
  if (!c.at_run_time()) c.SetOutput(0, Concat({count}, MergedElementShape(c, 1)));
}

void GatherShape(ShapeContext& c) {
  if (!c.at_run_time()) c.SetOutput(0, Concat({c.Input(1).dim(0)}, MergedElementShape(c, 2)));
}

void ConcatShape(ShapeContext& c) {
  if (c.at_run_time()) return;
  const Shape given =
      c.num_inputs() > 1 ? c.ShapeFromValue(1) : c.attrs().GetShape("element_shape");
  const Shape element = ShapeContext::Merge(HeldElementShape(c), given, kElementShapes);
  c.SetOutput(0, Concat({kUnknownDim}, element.Sub(1)));
  c.SetOutput(1, {kUnknownDim});
}

void ElementShapeShape(ShapeContext& c) {
  const std::span<const HandleType> handle = c.InputHandle(0);
  if (!handle.empty() && handle[0].shape.has_rank()) c.SetOutput(0, {handle[0].shape.rank()});
}

// Kernels.

Shape ShapeArgument(const Tensor& tensor) {
  const Indices dims(tensor);
  if (tensor.rank() == 0 && dims[0] == -1) return Shape::UnknownRank();
  Require(tensor.rank() == 1, "element_shape must be a vector or the scalar -1, but is ", tensor);
  Shape shape = Shape::UnknownDims(dims.size());
  for (int i = 0; i < shape.rank(); ++i) {
    Require(dims[i] >= kUnknownDim, "element_shape has the dimension ", dims[i]);
    shape[i] = dims[i];
  }
  return shape;
}

int32_t ScalarArgument(const Tensor& tensor, const char* name, int32_t minimum) {
  Require(tensor.rank() == 0, name, " must be a scalar, but is ", tensor);
  const int32_t value = *tensor.data<int32_t>();
  Require(value >= minimum, name, " must be at least ", minimum, ", but is ", value);
  return value;
}

const TensorList& ListAt(const Step& s, DType dtype) {
  const auto& list = s.input(0).object<TensorList>();
  list.RequireDType(dtype);
  return list;
}

// Makes output 0 an empty list, and returns it.
TensorList& NewList(Step& s, DType dtype, const Tensor& element_shape) {
  auto list = std::make_shared<TensorList>(dtype, ShapeArgument(element_shape));
  s.SetOutput(0, Tensor::Holding(DType::kVariant, list));
  return *list;
}

// Makes output 0 the list at input 0, and returns it for changing. It is copied only if someone
// else can see it, which keeps a loop over it linear.
TensorList& ForwardList(Step& s) {
  Tensor handle = s.Take(0);
  TensorList* list = &handle.object<TensorList>();
  if (!handle.is_exclusive() || handle.scalar<ObjectRef>().use_count() != 1) {
    auto copy = std::make_shared<TensorList>(*list);
    list = copy.get();
    handle = Tensor::Holding(DType::kVariant, std::move(copy));
  }
  s.SetOutput(0, std::move(handle));
  return *list;
}

TensorList CopyOfList(const Tensor& handles, int64_t index, DType dtype) {
  const Tensor handle = Tensor::Borrow(DType::kVariant, {}, handles.data<ObjectRef>() + index);
  const auto& list = handle.object<TensorList>();
  list.RequireDType(dtype);
  return list;
}

// The one shape that the list, the op's argument and those of `items` that are set agree on.
Shape SettleShape(const TensorList& list, const Tensor& argument, std::span<const Tensor> items) {
  Shape shape = ShapeContext::Merge(list.element_shape, ShapeArgument(argument), kElementShapes);
  if (shape.is_fully_known()) return shape;
  for (const Tensor& item : items) {
    if (item) shape = ShapeContext::Merge(shape, item.shape(), kElementShapes);
  }
  Require(shape.is_fully_known(), "no element is set, so the element shape must be fully known, ",
          "but it is ", shape);
  return shape;
}

// Writes `item`, or zeros if it is not set, to `count` elements of `out` from `first` on.
void WriteItem(const Tensor& item, int64_t first, int64_t count, Tensor& out) {
  std::byte* to = out.data() + first * SizeOf(out.dtype());
  if (item) {
    CopyElements(out.dtype(), to, item.data(), count);
  } else {
    ClearElements(out.dtype(), to, count);
  }
}

void StackItems(Step& s, const TensorList& list, const Tensor& shape_argument,
                std::span<const Tensor> items) {
  const Shape shape = SettleShape(list, shape_argument, items);
  const auto count = static_cast<int64_t>(items.size());
  Tensor& out = s.Allocate(0, Concat({count}, shape));
  const int64_t size = shape.num_elements();
  for (int64_t i = 0; i < count; ++i) {
    Require(!items[i] || items[i].shape() == shape, "element ", i, " has shape ", items[i].shape(),
            ", but the others have shape ", shape);
    WriteItem(items[i], i * size, size, out);
  }
}

// Lets a kernel that needs only the element dtype be a plain function.
template <void (*kRun)(Step&, DType)>
Kernel WithElementType(const BindContext& c) {
  return [dtype = ElementType(c)](Step& s) { kRun(s, dtype); };
}

void Empty(Step& s, DType dtype) {
  NewList(s, dtype, s.input(0)).max_size =
      ScalarArgument(s.input(1), "max_num_elements", INT32_MIN);
}

void Reserve(Step& s, DType dtype) {
  NewList(s, dtype, s.input(0)).items.resize(ScalarArgument(s.input(1), "num_elements", 0));
}

void FromTensor(Step& s, DType dtype) {
  NewList(s, dtype, s.input(1)).SetItems(SplitIntoRows(s.Take(0)));
}

void Split(Step& s, DType dtype) {
  NewList(s, dtype, s.input(1)).SetItems(SplitByLengths(s.Take(0), s.input(2)));
}

// Sets the elements at `indices` to the rows of `tensor`, growing the list to hold them.
void ScatterRows(const Tensor& tensor, const Tensor& indices, TensorList& list) {
  std::vector<Tensor> rows = SplitIntoRows(tensor);
  Require(rows.size() == indices.size(), "got ", indices.size(), " indices for ", rows.size(),
          " rows");
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t index = indices.data<int32_t>()[i];
    Require(index >= 0, "indices[", i, "] is negative: ", index);
    if (index >= list.size()) list.items.resize(index + 1);
    list.RequireFits(rows[i]);
    list.items[index] = std::move(rows[i]);
  }
}

void Scatter(Step& s, DType dtype) {
  const int32_t size = s.num_inputs() > 3 ? ScalarArgument(s.input(3), "num_elements", -1) : -1;
  TensorList& list = NewList(s, dtype, s.input(2));
  if (size >= 0) {
    list.items.resize(size);
    for (const int32_t index : s.input(1).values<int32_t>()) list.RequireIndex(index);
  }
  ScatterRows(s.Take(0), s.input(1), list);
}

void ScatterInto(Step& s, DType dtype) {
  TensorList& list = ForwardList(s);
  list.RequireDType(dtype);
  ScatterRows(s.Take(1), s.input(2), list);
}

void PushBack(Step& s, DType /*dtype*/) { ForwardList(s).PushBack(s.Take(1)); }

void PushBackBatch(Step& s, DType dtype) {
  std::vector<Tensor> rows = SplitIntoRows(s.input(1));
  for (int64_t i = 0; i < rows.size(); ++i) {
    auto list = std::make_shared<TensorList>(CopyOfList(s.input(0), i, dtype));
    list->PushBack(std::move(rows[i]));
    s.out<ObjectRef>(0)[i] = std::move(list);
  }
}

void ConcatLists(Step& s, DType dtype) {
  for (int64_t i = 0; i < s.input(0).size(); ++i) {
    auto list = std::make_shared<TensorList>(CopyOfList(s.input(0), i, dtype));
    TensorList tail = CopyOfList(s.input(1), i, dtype);
    Require(list->element_shape == tail.element_shape,
            "the lists' element shapes differ: ", list->element_shape, " and ", tail.element_shape);
    for (Tensor& item : tail.items) list->items.push_back(std::move(item));
    s.out<ObjectRef>(0)[i] = std::move(list);
  }
}

void PopBack(Step& s, DType dtype) {
  TensorList& list = ForwardList(s);
  list.RequireDType(dtype);
  Require(list.size() > 0, "cannot pop from an empty list");
  Tensor& last = list.items.back();
  s.SetOutput(1, last ? std::move(last) : Tensor::Zeros(dtype, SettleShape(list, s.input(1), {})));
  list.items.pop_back();
}

void GetItem(Step& s, DType dtype) {
  const TensorList& list = ListAt(s, dtype);
  const int32_t index = s.input(1).scalar<int32_t>();
  list.RequireIndex(index);
  const Tensor& item = list.items[index];
  s.SetOutput(0, item ? item : Tensor::Zeros(dtype, SettleShape(list, s.input(2), list.items)));
}

Kernel SetItemCpu(const BindContext& c) {
  return [may_grow = c.attrs().Bool("resize_if_index_out_of_bounds")](Step& s) {
    const int64_t index = s.input(1).scalar<int32_t>();
    TensorList& list = ForwardList(s);
    list.RequireFits(s.input(2));
    if (may_grow && index >= list.size()) list.items.resize(index + 1);
    list.RequireIndex(index);
    list.items[index] = s.Take(2);
  };
}

Kernel ResizeCpu(const BindContext& /*c*/) {
  return [](Step& s) { ForwardList(s).items.resize(ScalarArgument(s.input(1), "size", 0)); };
}

Kernel LengthCpu(const BindContext& /*c*/) {
  return [](Step& s) {
    *s.out<int32_t>(0) = static_cast<int32_t>(s.input(0).object<TensorList>().size());
  };
}

Kernel ElementShapeCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0)](Step& s) {
    const Shape& shape = s.input(0).object<TensorList>().element_shape;
    s.SetOutput(0, shape.has_rank() ? Tensor::FromInts(dtype, {shape.rank()}, shape.dims())
                                    : Tensor::FromInts(dtype, {}, std::span(&kUnknownDim, 1)));
  };
}

Kernel StackCpu(const BindContext& c) {
  return [dtype = ElementType(c), count = c.attrs().Int("num_elements")](Step& s) {
    const TensorList& list = ListAt(s, dtype);
    Require(count == -1 || count == list.size(), "expected a list of ", count,
            " elements, but it has ", list.size());
    StackItems(s, list, s.input(1), list.items);
  };
}

void Gather(Step& s, DType dtype) {
  const TensorList& list = ListAt(s, dtype);
  std::vector<Tensor> items;
  items.reserve(s.input(1).size());
  for (const int32_t index : s.input(1).values<int32_t>()) {
    list.RequireIndex(index);
    items.push_back(list.items[index]);
  }
  StackItems(s, list, s.input(2), items);
}

// An element that is not set has as many rows as `leading_dims` says, or else as all the others.
void ConcatItems(Step& s, const TensorList& list, const Shape& given,
                 std::span<const int64_t> leading_dims) {
  Require(!given.is_scalar() && !list.element_shape.is_scalar(), "cannot concatenate scalars");
  Shape row = ShapeContext::Merge(list.element_shape.Sub(1), given.Sub(1), kElementShapes);
  Dim usual_length = given.dim(0);
  bool lengths_vary = false;
  for (const Tensor& item : list.items) {
    if (!item) continue;
    Require(item.rank() > 0, "cannot concatenate scalars");
    row = ShapeContext::Merge(row, item.shape().Sub(1), kElementShapes);
    lengths_vary |= usual_length != kUnknownDim && usual_length != item.dim(0);
    usual_length = item.dim(0);
  }
  if (lengths_vary) usual_length = kUnknownDim;
  Require(row.is_fully_known(), "no element is set, so all but the first of their dimensions must ",
          "be known, but they are ", row);

  const std::span<int64_t> lengths = s.Allocate(1, {list.size()}).values<int64_t>();
  for (int64_t i = 0; i < list.size(); ++i) {
    const Dim unset_length = i < leading_dims.size() ? leading_dims[i] : usual_length;
    lengths[i] = list.items[i] ? list.items[i].dim(0) : unset_length;
    Require(lengths[i] >= 0, "element ", i, " is not set, and leading_dims gives no length for it");
  }
  const int64_t total = std::accumulate(lengths.begin(), lengths.end(), int64_t{0}, CheckedAdd);
  Tensor& out = s.Allocate(0, Concat({total}, row));
  const int64_t row_size = row.num_elements();
  for (int64_t i = 0, first = 0; i < list.size(); first += lengths[i++] * row_size) {
    WriteItem(list.items[i], first, lengths[i] * row_size, out);
  }
}

Kernel ConcatCpu(const BindContext& c) {
  return [dtype = ElementType(c), given = c.attrs().GetShape("element_shape")](Step& s) {
    ConcatItems(s, ListAt(s, dtype), given, {});
  };
}

void ConcatV2(Step& s, DType dtype) {
  const TensorList& list = ListAt(s, dtype);
  const Shape shape =
      ShapeContext::Merge(list.element_shape, ShapeArgument(s.input(1)), kElementShapes);
  ConcatItems(s, list, shape, s.input(2).values<int64_t>());
}

constexpr const char* kElementAttr = "element_dtype: type";
constexpr const char* kShapedAttrs = "element_dtype: type; shape_type: {int32, int64}";

constexpr OpSpec kOps[] = {
    {.signature =
         "EmptyTensorList(element_shape: shape_type, max_num_elements: int32) -> (handle: variant)",
     .attrs = kShapedAttrs,
     .shape = NewListShape,
     .cpu = WithElementType<Empty>,
     .value_inputs = "element_shape"},
    {.signature =
         "TensorListReserve(element_shape: shape_type, num_elements: int32) -> (handle: variant)",
     .attrs = kShapedAttrs,
     .shape = NewListShape,
     .cpu = WithElementType<Reserve>,
     .value_inputs = "element_shape"},
    {.signature = "TensorListFromTensor(tensor: element_dtype, element_shape: shape_type) -> "
                  "(output_handle: variant)",
     .attrs = kShapedAttrs,
     .shape = FromTensorShape,
     .cpu = WithElementType<FromTensor>,
     .value_inputs = "element_shape",
     .kept_inputs = "tensor"},
    {.signature = "TensorListSplit(tensor: element_dtype, element_shape: shape_type, lengths: "
                  "int64) -> (output_handle: variant)",
     .attrs = kShapedAttrs,
     .shape = SplitShape,
     .cpu = WithElementType<Split>,
     .value_inputs = "element_shape",
     .kept_inputs = "tensor"},
    {.signature = "TensorListScatter(tensor: element_dtype, indices: int32, element_shape: "
                  "shape_type) -> (output_handle: variant)",
     .attrs = kShapedAttrs,
     .shape = NewListShape,
     .cpu = WithElementType<Scatter>,
     .value_inputs = "element_shape",
     .kept_inputs = "tensor"},
    {.signature = "TensorListScatterV2(tensor: element_dtype, indices: int32, element_shape: "
                  "shape_type, num_elements: int32) -> (output_handle: variant)",
     .attrs = kShapedAttrs,
     .shape = NewListShape,
     .cpu = WithElementType<Scatter>,
     .value_inputs = "element_shape",
     .kept_inputs = "tensor"},
    {.signature = "TensorListScatterIntoExistingList(input_handle: variant, tensor: element_dtype, "
                  "indices: int32) -> (output_handle: variant)",
     .attrs = kElementAttr,
     .shape = ScatterIntoShape,
     .cpu = WithElementType<ScatterInto>,
     .kept_inputs = "input_handle, tensor"},
    {.signature = "TensorListPushBack(input_handle: variant, tensor: element_dtype) -> "
                  "(output_handle: variant)",
     .attrs = kElementAttr,
     .shape = ChangedListShape,
     .cpu = WithElementType<PushBack>,
     .kept_inputs = "input_handle, tensor"},
    {.signature = "TensorListPushBackBatch(input_handles: variant, tensor: element_dtype) -> "
                  "(output_handles: variant)",
     .attrs = kElementAttr,
     .shape = PushBackBatchShape,
     .cpu = WithElementType<PushBackBatch>,
     .kept_inputs = "tensor"},
    {.signature = "TensorListConcatLists(input_a: variant, input_b: variant) -> (output: variant)",
     .attrs = kElementAttr,
     .shape = ConcatListsShape,
     .cpu = WithElementType<ConcatLists>},
    {.signature = "TensorListPopBack(input_handle: variant, element_shape: int32) -> "
                  "(output_handle: variant, tensor: element_dtype)",
     .attrs = kElementAttr,
     .shape = PopBackShape,
     .cpu = WithElementType<PopBack>,
     .kept_inputs = "input_handle"},
    {.signature = "TensorListGetItem(input_handle: variant, index: int32, element_shape: int32) -> "
                  "(item: element_dtype)",
     .attrs = kElementAttr,
     .shape = GetItemShape,
     .cpu = WithElementType<GetItem>,
     .value_inputs = "element_shape"},
    {.signature = "TensorListSetItem(input_handle: variant, index: int32, item: element_dtype) -> "
                  "(output_handle: variant)",
     .attrs = "element_dtype: type; resize_if_index_out_of_bounds: bool = false",
     .shape = SetItemShape,
     .cpu = SetItemCpu,
     .kept_inputs = "input_handle, item"},
    {.signature =
         "TensorListResize(input_handle: variant, size: int32) -> (output_handle: variant)",
     .shape = ResizeShape,
     .cpu = ResizeCpu,
     .kept_inputs = "input_handle"},
    {.signature = "TensorListLength(input_handle: variant) -> (length: int32)",
     .shape = ScalarOutputs,
     .cpu = LengthCpu},
    {.signature = "TensorListElementShape(input_handle: variant) -> (element_shape: shape_type)",
     .attrs = "shape_type: {int32, int64}",
     .shape = ElementShapeShape,
     .cpu = ElementShapeCpu},
    {.signature =
         "TensorListStack(input_handle: variant, element_shape: int32) -> (tensor: element_dtype)",
     .attrs = "element_dtype: type; num_elements: int = -1",
     .shape = StackShape,
     .cpu = StackCpu,
     .value_inputs = "element_shape"},
    {.signature = "TensorListGather(input_handle: variant, indices: int32, element_shape: int32) "
                  "-> (values: element_dtype)",
     .attrs = kElementAttr,
     .shape = GatherShape,
     .cpu = WithElementType<Gather>,
     .value_inputs = "element_shape"},
    {.signature =
         "TensorListConcat(input_handle: variant) -> (tensor: element_dtype, lengths: int64)",
     .attrs = "element_dtype: type; element_shape: shape = ?",
     .shape = ConcatShape,
     .cpu = ConcatCpu},
    {.signature = "TensorListConcatV2(input_handle: variant, element_shape: shape_type, "
                  "leading_dims: int64) -> (tensor: element_dtype, lengths: int64)",
     .attrs = kShapedAttrs,
     .shape = ConcatShape,
     .cpu = WithElementType<ConcatV2>,
     .value_inputs = "element_shape"},
};

}  // namespace

OpList ListOps() { return kOps; }

}  // namespace tenon
