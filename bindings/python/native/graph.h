// The objects behind `_native.Graph` and `_native.Function`.
#pragma once

#include <pybind11/pybind11.h>

#include <utility>
#include <vector>

#include "bindings/python/native/support.h"
#include "tenon/graph.h"
#include "tenon/owned.h"

namespace tenon::python {

// Python knows an operation by its number, and an output by that and its index, so that it holds
// no pointer that could dangle.
using Endpoint = std::pair<int, int>;

struct Graph {
  // These raise IndexError for a number that the graph lacks.
  TF_Operation* Operation(int id) const {
    size_t position = id;
    TF_Operation* found = id < 0 ? nullptr : TF_GraphNextOperation(graph.get(), &position);
    if (found == nullptr) throw pybind11::index_error("the graph has no such operation");
    return found;
  }
  TF_Output Output(const Endpoint& endpoint) const {
    return {Operation(endpoint.first), endpoint.second};
  }
  std::vector<TF_Operation*> Operations(const std::vector<int>& ids) const {
    std::vector<TF_Operation*> operations;
    operations.reserve(ids.size());
    for (const int id : ids) operations.push_back(Operation(id));
    return operations;
  }
  std::vector<TF_Output> Outputs(const std::vector<Endpoint>& endpoints) const {
    std::vector<TF_Output> outputs;
    outputs.reserve(endpoints.size());
    for (const Endpoint& endpoint : endpoints) outputs.push_back(Output(endpoint));
    return outputs;
  }

  Owned<TF_Graph> graph{TF_NewGraph()};
};

struct Function {
  Owned<TF_Function> function;
};

struct Confinement {
  Owned<TN_Confinement> confinement;
};

inline Endpoint EndpointOf(const TF_Output& output) {
  return {TN_OperationId(output.oper), output.index};
}

// Returns what `write` puts in a buffer.
template <typename Write>
py::bytes Written(Write write) {
  const Owned<TF_Buffer> buffer(TF_NewBuffer());
  CallLibrary([&](TF_Status* status) { write(buffer.get(), status); });
  return {static_cast<const char*>(buffer->data), buffer->length};
}

template <typename Container>
int Count(const Container& items) {
  return static_cast<int>(items.size());
}

}  // namespace tenon::python
