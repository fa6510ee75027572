// What the functions that build, change and read graphs share.
#pragma once

#include <mutex>
#include <shared_mutex>
#include <span>
#include <vector>

#include "c_api/handles.h"
#include "tenon/graph.h"

namespace tenon::c_api {

// Guards `body`, which gets the graph under its shared lock.
template <typename Body, typename... Fallback>
auto ReadGraph(const TF_Graph* handle, TF_Status* status, Body body,
               Fallback... fallback) noexcept {
  const auto locked = [&] {
    const Graph& graph = *NotNull(handle, "the graph")->impl;
    const std::shared_lock lock(graph.mutex());
    return body(graph);
  };
  return Guard(status, locked, fallback...);
}

// The same under its exclusive lock.
template <typename Body>
auto WriteGraph(TF_Graph* handle, TF_Status* status, Body body) noexcept {
  return Guard(status, [&] {
    Graph& graph = *NotNull(handle, "the graph")->impl;
    const std::lock_guard lock(graph.mutex());
    return body(graph);
  });
}

inline std::vector<Output> UnwrapOutputs(const TF_Output* outputs, int count, const char* what) {
  std::vector<Output> unwrapped;
  for (const TF_Output& output : Array(outputs, count, what)) unwrapped.push_back(Unwrap(output));
  return unwrapped;
}

// -1 is an unknown dimension. A negative `num_dims` is an unknown rank.
inline Shape PartialShape(const int64_t* dims, int num_dims) {
  if (num_dims < 0) return Shape::UnknownRank();
  Shape shape(Array(dims, num_dims, "dimensions"));
  for (const Dim dim : shape) Require(dim >= kUnknownDim, "a dimension cannot be ", dim);
  return shape;
}

inline std::string_view BytesAt(const void* data, size_t length) {
  Require(data != nullptr || length == 0, "the pointer to ", length, " bytes is NULL");
  return {static_cast<const char*>(data), length};
}

// The shape keeps owning the dimensions.
inline TN_Shape ViewOf(const Shape& shape) { return {shape.rank(), shape.begin()}; }

}  // namespace tenon::c_api
