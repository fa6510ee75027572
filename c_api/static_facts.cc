// What is known of a graph's tensors before it runs: shapes, values and handle data.

#include "c_api/graph_handles.h"
#include "core/graph/build.h"
#include "core/graph/inference.h"
#include "core/graph/proto_convert.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

struct OwnedHandleData : TN_HandleData {
  explicit OwnedHandleData(std::vector<HandleType> handle) : types(std::move(handle)) {
    for (const HandleType& type : types) views.push_back({Wrap(type.dtype), ViewOf(type.shape)});
    count = static_cast<int>(views.size());
    items = views.data();
  }

  std::vector<HandleType> types;
  std::vector<TN_HandleType> views;
};

}  // namespace

int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status) {
  return ReadGraph(
      graph, status, [&](const Graph& impl) { return impl.ShapeOf(Unwrap(output)).rank(); }, -1);
}

void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int num_dims,
                            TF_Status* status) {
  ReadGraph(graph, status, [&](const Graph& impl) {
    const Shape shape = impl.ShapeOf(Unwrap(output));
    Require(num_dims == shape.rank(), "asked for ", num_dims, " dimensions of ", Unwrap(output),
            ", but its shape is ", shape);
    if (num_dims > 0) std::ranges::copy(shape, NotNull(dims, "the array of dimensions"));
  });
}

void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims, int num_dims,
                            TF_Status* status) {
  WriteGraph(graph, status,
             [&](Graph& impl) { impl.MergeShape(Unwrap(output), PartialShape(dims, num_dims)); });
}

void TF_SetRequireShapeInferenceFns(TF_Graph*, bool) {}

unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output, TF_Tensor** result,
                                     TF_Status* status) {
  if (result != nullptr) *result = nullptr;
  return ReadGraph(graph, status, [&](const Graph& impl) -> unsigned char {
    NotNull(result, "the place for the result");
    const Tensor value = TryEvaluate(impl, Unwrap(output));
    if (!value) return 0;
    *result = new TF_Tensor(value.Clone());
    return 1;
  });
}

int TN_GraphGetValueAsShape(TF_Graph* graph, TF_Output output, int64_t* dims, int max_dims,
                            TF_Status* status) {
  const auto read = [&](const Graph& impl) {
    const TensorFacts facts = impl.FactsOf(Unwrap(output));
    Require(Contains(kIndices, Unwrap(output).dtype()), Unwrap(output), " is ",
            Unwrap(output).dtype(), ", so it cannot be a shape");
    const Shape shape = ValueAsShape(facts);
    CopyOut(shape.dims(), dims, max_dims, [](Dim dim) { return dim; });
    return shape.rank();
  };
  return ReadGraph(graph, status, read, -1);
}

TF_Buffer* TF_GetHandleShapeAndType(TF_Graph* graph, TF_Output output) {
  return ReadGraph(graph, nullptr, [&](const Graph& impl) {
    const std::vector<HandleType> handle = impl.FactsOf(Unwrap(output)).handle;
    return handle.empty() ? nullptr : NewBuffer(SerializeHandleData(handle));
  });
}

void TF_SetHandleShapeAndType(TF_Graph* graph, TF_Output output, const void* proto, size_t length,
                              TF_Status* status) {
  WriteGraph(graph, status, [&](Graph& impl) {
    impl.SetHandle(Unwrap(output), ParseHandleData(BytesAt(proto, length)));
  });
}

TN_HandleData* TN_GraphGetHandleData(TF_Graph* graph, TF_Output output, TF_Status* status) {
  return ReadGraph(graph, status, [&](const Graph& impl) {
    return new OwnedHandleData(impl.FactsOf(Unwrap(output)).handle);
  });
}

void TN_DeleteHandleData(TN_HandleData* data) { delete static_cast<OwnedHandleData*>(data); }

void TN_GraphSetHandleData(TF_Graph* graph, TF_Output output, const TN_HandleType* items, int count,
                           TF_Status* status) {
  WriteGraph(graph, status, [&](Graph& impl) {
    std::vector<HandleType> handle;
    for (const TN_HandleType& item : Array(items, count, "handle types")) {
      handle.push_back(
          {DTypeFromNumber(item.type), PartialShape(item.shape.dims, item.shape.num_dims)});
    }
    impl.SetHandle(Unwrap(output), std::move(handle));
  });
}
