// Terse graphs, functions and eager ops, for the tests of gradients.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "tenon/graph.h"
#include "tests/c_api/support.h"

namespace tenon::testing::gradients {

using Outputs = std::vector<TF_Output>;

inline Owned<TF_Tensor> IntTensor(const Dims& dims, const std::vector<int32_t>& values) {
  Owned<TF_Tensor> tensor(
      TF_AllocateTensor(TF_INT32, dims.data(), dims.size(), values.size() * sizeof(int32_t)));
  std::ranges::copy(values, static_cast<int32_t*>(TF_TensorData(tensor.get())));
  return tensor;
}

inline Dims VectorOf(const auto& values) { return {static_cast<int64_t>(values.size())}; }

// Adds nodes to a graph of its own, or to one that it is lent.
class Nodes {
 public:
  using Setup = std::function<void(TF_OperationDescription*)>;

  Nodes() : owned_(TF_NewGraph()), graph(owned_.get()) {}
  Nodes(TF_Graph* lent, std::string prefix) : prefix_(std::move(prefix)), graph(lent) {}

  TF_Output Op(const std::string& type, const Outputs& inputs, const Setup& setup = {}) {
    const std::string name = prefix_ + type + std::to_string(Count());
    TF_OperationDescription* node = TF_NewOperation(graph, type.c_str(), name.c_str());
    for (const TF_Output input : inputs) TF_AddInput(node, input);
    if (setup) setup(node);
    TF_Operation* oper = TF_FinishOperation(node, status);
    status.RequireOk();
    return {oper, 0};
  }

  TF_Output Const(const Owned<TF_Tensor>& value) {
    return Op("Const", {}, [&](auto* node) {
      TF_SetAttrType(node, "dtype", TF_TensorType(value.get()));
      TF_SetAttrTensor(node, "value", value.get(), status);
    });
  }
  TF_Output Const(const Floats& values) { return Const(FloatTensor(VectorOf(values), values)); }

  TF_Output Placeholder(TF_DataType type = TF_FLOAT) {
    return Op("Placeholder", {}, [&](auto* node) { TF_SetAttrType(node, "dtype", type); });
  }

  TF_Output Gather(TF_Output x, const std::vector<int32_t>& rows) {
    return Op("GatherV2", {x, Const(IntTensor(VectorOf(rows), rows)), Const(IntTensor({}, {0}))});
  }

  // An Identity that is differentiated as `name` says.
  TF_Output WithGradient(TF_Output x, const std::string& name) {
    return Op("Identity", {x}, [&](auto* node) {
      TF_SetAttrString(node, "_gradient_op_type", name.data(), name.size());
    });
  }

  // Of a function with one float result.
  TF_Output Call(const Owned<TF_Function>& function, const Outputs& inputs) {
    TN_GraphAddFunction(graph, function.get(), status);
    status.RequireOk();
    return Op("PartitionedCall", {}, [&](auto* node) {
      const std::string name = TF_FunctionName(function.get());
      const TF_DataType type = TF_FLOAT;
      TF_AddInputList(node, inputs.data(), inputs.size());
      TF_SetAttrTypeList(node, "Tout", &type, 1);
      TF_SetAttrFuncName(node, "f", name.data(), name.size());
    });
  }

  Owned<TF_Function> Function(const char* name, const Outputs& inputs, const Outputs& outputs) {
    Owned<TF_Function> function(TF_GraphToFunction(graph, name, 0, -1, nullptr, inputs.size(),
                                                   inputs.data(), outputs.size(), outputs.data(),
                                                   nullptr, nullptr, nullptr, status));
    status.RequireOk();
    return function;
  }

  Floats Run(TF_Output output) {
    const Owned<TF_Session> session(TF_NewSession(graph, nullptr, status));
    TF_Tensor* value = nullptr;
    TF_SessionRun(session.get(), nullptr, nullptr, nullptr, 0, &output, &value, 1, nullptr, 0,
                  nullptr, status);
    status.RequireOk();
    return TakeFloats(value);
  }

  std::string Serialized() {
    const Owned<TF_Buffer> buffer(TF_NewBuffer());
    TF_GraphToGraphDef(graph, buffer.get(), status);
    status.RequireOk();
    return TextOf(buffer.get());
  }

 private:
  size_t Count() const {
    size_t count = 0;
    for (size_t position = 0; TF_GraphNextOperation(graph, &position) != nullptr;) ++count;
    return count;
  }

  Owned<TF_Graph> owned_;
  std::string prefix_;

 public:
  TF_Graph* const graph;
  Status status;
};

// x * x * y.
inline Owned<TF_Function> SquareTimes() {
  Nodes body;
  const TF_Output x = body.Placeholder();
  const TF_Output y = body.Placeholder();
  return body.Function("__inference_scale_7", {x, y},
                       {body.Op("Mul", {body.Op("Mul", {x, x}), y})});
}

// The op Igamma has a rule, but IgammaGradA has none.
inline TF_Output Undifferentiated(Nodes& nodes, TF_Output x) {
  return nodes.Op("IgammaGradA", {x, x});
}

}  // namespace tenon::testing::gradients
