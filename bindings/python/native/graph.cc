// Building and reading graphs, and making functions of them.

#include "bindings/python/native/graph.h"

#include <pybind11/stl.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>

#include "bindings/python/native/support.h"
#include "tenon/gradients.h"

namespace tenon::python {
namespace {

// Absent for an unknown rank. -1 is an unknown dimension.
using Dims = std::optional<std::vector<int64_t>>;
// Values, indices and dense shape. A dense gradient has only the first, and no gradient has none.
using Gradient = std::vector<Endpoint>;

TN_Shape ShapeOver(const Dims& dims) {
  return dims ? TN_Shape{Count(*dims), dims->data()} : TN_Shape{-1, nullptr};
}

TF_Buffer BufferOver(std::string_view bytes) { return {bytes.data(), bytes.size(), nullptr}; }

// For calls too short to be worth releasing the GIL.
template <typename Body>
void Checked(Body body) {
  const Status status;
  body(status);
  status.Check();
}

std::vector<Endpoint> EndpointsOf(const std::vector<TF_Output>& outputs) {
  std::vector<Endpoint> endpoints;
  endpoints.reserve(outputs.size());
  for (const TF_Output& output : outputs) endpoints.push_back(EndpointOf(output));
  return endpoints;
}

// ---- Operations ----

int AddOperation(const Graph& self, const std::string& type, const std::string& name,
                 const py::list& inputs, const std::vector<int>& control_inputs,
                 const std::string& device, const py::dict& attrs) {
  std::unique_ptr<TF_OperationDescription, decltype(&TN_AbortOperation)> description(
      TF_NewOperation(self.graph.get(), type.c_str(), name.c_str()), TN_AbortOperation);
  for (const py::handle input : inputs) {
    if (py::isinstance<py::list>(input)) {
      const std::vector<TF_Output> list = self.Outputs(input.cast<std::vector<Endpoint>>());
      TF_AddInputList(description.get(), list.data(), Count(list));
    } else {
      TF_AddInput(description.get(), self.Output(input.cast<Endpoint>()));
    }
  }
  for (const int id : control_inputs) TF_AddControlInput(description.get(), self.Operation(id));
  if (!device.empty()) TF_SetDevice(description.get(), device.c_str());

  const Status status;
  for (const auto& [key, value] : attrs) {
    const auto attr = key.cast<std::string>();
    if (FindHandle(value) != nullptr) {
      TF_SetAttrTensor(description.get(), attr.c_str(), TensorOf(value).get(), status);
    } else {
      const auto proto = value.cast<std::string_view>();
      TF_SetAttrValueProto(description.get(), attr.c_str(), proto.data(), proto.size(), status);
    }
    status.Check();
  }
  TF_Operation* operation = TF_FinishOperation(description.release(), status);
  status.Check();
  return TN_OperationId(operation);
}

std::vector<int> OutputTypes(const Graph& self, int id) {
  TF_Operation* operation = self.Operation(id);
  std::vector<int> types(TF_OperationNumOutputs(operation));
  for (int i = 0; i < Count(types); ++i) types[i] = TF_OperationOutputType({operation, i});
  return types;
}

std::vector<Endpoint> Inputs(const Graph& self, int id) {
  TF_Operation* operation = self.Operation(id);
  std::vector<TF_Output> inputs(TF_OperationNumInputs(operation));
  TF_OperationAllInputs(operation, inputs.data(), Count(inputs));
  return EndpointsOf(inputs);
}

std::vector<int> ControlInputs(const Graph& self, int id) {
  TF_Operation* operation = self.Operation(id);
  std::vector<TF_Operation*> inputs(TF_OperationNumControlInputs(operation));
  TF_OperationGetControlInputs(operation, inputs.data(), Count(inputs));
  std::vector<int> ids;
  ids.reserve(inputs.size());
  for (TF_Operation* input : inputs) ids.push_back(TN_OperationId(input));
  return ids;
}

std::vector<int> Consumers(const Graph& self, const Endpoint& endpoint) {
  const TF_Output output = self.Output(endpoint);
  std::vector<TF_Input> consumers(TF_OperationOutputNumConsumers(output));
  TF_OperationOutputConsumers(output, consumers.data(), Count(consumers));
  std::vector<int> ids;
  ids.reserve(consumers.size());
  for (const TF_Input& consumer : consumers) ids.push_back(TN_OperationId(consumer.oper));
  return ids;
}

void DefineOperations(py::class_<Graph>& graph) {
  graph.def("add_operation", AddOperation)
      .def("num_operations",
           [](const Graph& self) { return TN_GraphNumOperations(self.graph.get()); })
      .def("name",
           [](const Graph& self, int id) { return Text(TF_OperationName(self.Operation(id))); })
      .def("type",
           [](const Graph& self, int id) { return Text(TF_OperationOpType(self.Operation(id))); })
      .def("device",
           [](const Graph& self, int id) { return Text(TF_OperationDevice(self.Operation(id))); })
      .def("is_stateful",
           [](const Graph& self, int id) { return TN_OperationIsStateful(self.Operation(id)); })
      .def("output_types", OutputTypes)
      .def("inputs", Inputs)
      .def("control_inputs", ControlInputs)
      .def("consumers", Consumers)
      .def("node_def",
           [](const Graph& self, int id) {
             return Written(std::bind_front(TF_OperationToNodeDef, self.Operation(id)));
           })
      .def("attr",
           [](const Graph& self, int id, const std::string& name) {
             return Written(
                 std::bind_front(TF_OperationGetAttrValueProto, self.Operation(id), name.c_str()));
           })
      .def("set_attr",
           [](const Graph& self, int id, const std::string& name, std::string_view proto) {
             TF_Buffer value = BufferOver(proto);
             Checked(std::bind_front(TF_SetAttr, self.graph.get(), self.Operation(id), name.c_str(),
                                     &value));
           })
      .def("set_device",
           [](const Graph& self, int id, const std::string& device) {
             TF_SetRequestedDevice(self.graph.get(), self.Operation(id), device.c_str());
           })
      .def("add_control_input",
           [](const Graph& self, int id, int input) {
             TF_AddOperationControlInput(self.graph.get(), self.Operation(id),
                                         self.Operation(input));
           })
      .def("update_edge", [](const Graph& self, const Endpoint& source, const Endpoint& input) {
        Checked(std::bind_front(TF_UpdateEdge, self.graph.get(), self.Output(source),
                                TF_Input{self.Operation(input.first), input.second}));
      });
}

// ---- What static inference knows ----

Dims Shape(const Graph& self, const Endpoint& endpoint) {
  const TF_Output output = self.Output(endpoint);
  const Status status;
  const int rank = TF_GraphGetTensorNumDims(self.graph.get(), output, status);
  status.Check();
  if (rank < 0) return std::nullopt;
  std::vector<int64_t> dims(rank);
  TF_GraphGetTensorShape(self.graph.get(), output, dims.data(), rank, status);
  status.Check();
  return dims;
}

void SetShape(const Graph& self, const Endpoint& endpoint, const Dims& dims) {
  const TN_Shape shape = ShapeOver(dims);
  Checked(std::bind_front(TF_GraphSetTensorShape, self.graph.get(), self.Output(endpoint),
                          shape.dims, shape.num_dims));
}

Dims ValueAsShape(const Graph& self, const Endpoint& endpoint) {
  const TF_Output output = self.Output(endpoint);
  const Status status;
  const int length = TN_GraphGetValueAsShape(self.graph.get(), output, nullptr, 0, status);
  status.Check();
  if (length < 0) return std::nullopt;
  std::vector<int64_t> dims(length);
  TN_GraphGetValueAsShape(self.graph.get(), output, dims.data(), length, status);
  status.Check();
  return dims;
}

py::object ConstantValue(const Graph& self, const Endpoint& endpoint) {
  // An op that fails on its constants has no value. Running the graph reports why.
  const Status ignored;
  TF_Tensor* value = nullptr;
  if (TF_TryEvaluateConstant(self.graph.get(), self.Output(endpoint), &value, ignored) == 0) {
    return py::none();
  }
  return WrapTensor(Owned<TF_Tensor>(value));
}

using HandleData = std::vector<std::pair<Dims, int>>;

HandleData GetHandleData(const Graph& self, const Endpoint& endpoint) {
  const Status status;
  const std::unique_ptr<TN_HandleData, decltype(&TN_DeleteHandleData)> data(
      TN_GraphGetHandleData(self.graph.get(), self.Output(endpoint), status), TN_DeleteHandleData);
  status.Check();
  HandleData result;
  for (const auto& [type, shape] : std::span(data->items, data->count)) {
    Dims dims;
    if (shape.num_dims >= 0) dims.emplace(shape.dims, shape.dims + shape.num_dims);
    result.emplace_back(std::move(dims), type);
  }
  return result;
}

void SetHandleData(const Graph& self, const Endpoint& endpoint, const HandleData& data) {
  std::vector<TN_HandleType> items;
  for (const auto& [dims, type] : data) {
    items.push_back({static_cast<TF_DataType>(type), ShapeOver(dims)});
  }
  Checked(std::bind_front(TN_GraphSetHandleData, self.graph.get(), self.Output(endpoint),
                          items.data(), Count(items)));
}

// ---- Whole graphs ----

// A node's name, and an output's index or -1 for the node itself.
using Source = std::pair<std::string, int>;

// Returns what `returned` names, with -1 as an operation's index, and the unknown replaced names.
std::pair<std::vector<Endpoint>, std::vector<std::string>> Import(
    const Graph& self, std::string_view graph_def, const std::string& prefix,
    const std::vector<std::tuple<std::string, int, Endpoint>>& replacements,
    const std::vector<int>& control_inputs, const std::vector<Source>& returned,
    const Confinement* confinement) {
  const Owned<TF_ImportGraphDefOptions> owned_options(TF_NewImportGraphDefOptions());
  TF_ImportGraphDefOptions* options = owned_options.get();
  TF_ImportGraphDefOptionsSetPrefix(options, prefix.c_str());
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 1);
  if (confinement != nullptr)
    TN_ImportGraphDefOptionsSetConfinement(options, confinement->confinement.get());
  for (const auto& [node, index, endpoint] : replacements) {
    const TF_Output output = self.Output(endpoint);
    if (index < 0) {
      TF_ImportGraphDefOptionsRemapControlDependency(options, node.c_str(), output.oper);
    } else {
      TF_ImportGraphDefOptionsAddInputMapping(options, node.c_str(), index, output);
    }
  }
  for (TF_Operation* operation : self.Operations(control_inputs)) {
    TF_ImportGraphDefOptionsAddControlDependency(options, operation);
  }
  for (const auto& [node, index] : returned) {
    if (index < 0) {
      TF_ImportGraphDefOptionsAddReturnOperation(options, node.c_str());
    } else {
      TF_ImportGraphDefOptionsAddReturnOutput(options, node.c_str(), index);
    }
  }

  Owned<TF_ImportGraphDefResults> results;
  const TF_Buffer buffer = BufferOver(graph_def);
  CallLibrary([&](TF_Status* status) {
    results.reset(TF_GraphImportGraphDefWithResults(self.graph.get(), &buffer, options, status));
  });

  int count = 0;
  TF_Output* outputs = nullptr;
  TF_Operation** operations = nullptr;
  TF_ImportGraphDefResultsReturnOutputs(results.get(), &count, &outputs);
  TF_ImportGraphDefResultsReturnOperations(results.get(), &count, &operations);
  std::vector<Endpoint> found;
  found.reserve(returned.size());
  for (const Source& source : returned) {
    found.push_back(EndpointOf(source.second < 0 ? TF_Output{*operations++, -1} : *outputs++));
  }
  const char** names = nullptr;
  int* indices = nullptr;
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results.get(), &count, &names, &indices);
  return {found, {names, names + count}};
}

std::vector<Gradient> AddGradients(const Graph& self, const std::string& prefix,
                                   const std::vector<Endpoint>& ys,
                                   const std::vector<Gradient>& grad_ys,
                                   const std::vector<Endpoint>& xs,
                                   const std::vector<Endpoint>& stops) {
  std::vector<TN_GraphGradient> weights(ys.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    std::vector<TF_Output> parts = self.Outputs(grad_ys.at(i));
    parts.resize(3);
    weights[i] = {parts[0], parts[1], parts[2]};
  }
  const std::array outputs = {self.Outputs(ys), self.Outputs(xs), self.Outputs(stops)};
  std::vector<TN_GraphGradient> results(xs.size());
  CallLibrary([&](TF_Status* status) {
    TN_AddGradients(self.graph.get(), prefix.c_str(), outputs[0].data(), weights.data(), Count(ys),
                    outputs[1].data(), Count(xs), outputs[2].data(), Count(stops), results.data(),
                    status);
  });
  std::vector<Gradient> gradients;
  for (const TN_GraphGradient& result : results) {
    Gradient& gradient = gradients.emplace_back();
    for (const TF_Output& part : {result.values, result.indices, result.dense_shape}) {
      if (part.oper != nullptr) gradient.push_back(EndpointOf(part));
    }
  }
  return gradients;
}

// ---- Functions ----

Function ToFunction(const Graph& self, const std::string& name, const std::vector<int>& body,
                    const std::vector<Endpoint>& inputs, const std::vector<Endpoint>& outputs,
                    const std::vector<int>& effects) {
  const std::vector<TF_Operation*> operations = self.Operations(body);
  const std::vector<TF_Operation*> control_outputs = self.Operations(effects);
  const std::vector<TF_Output> arguments = self.Outputs(inputs);
  const std::vector<TF_Output> results = self.Outputs(outputs);
  Function made;
  CallLibrary([&](TF_Status* status) {
    made.function.reset(TF_GraphToFunctionWithControlOutputs(
        self.graph.get(), name.c_str(), 0, Count(operations), operations.data(), Count(arguments),
        arguments.data(), Count(results), results.data(), nullptr, Count(control_outputs),
        control_outputs.data(), nullptr, nullptr, nullptr, status));
  });
  return made;
}

template <auto kQuery>
std::vector<int> Types(const Function& self) {
  std::vector<TF_DataType> types(kQuery(self.function.get(), nullptr, 0));
  kQuery(self.function.get(), types.data(), Count(types));
  return {types.begin(), types.end()};
}

std::pair<std::vector<Endpoint>, std::vector<Endpoint>> CopyBody(const Graph& self,
                                                                 const Function& source) {
  const TF_Function* function = source.function.get();
  std::vector<TF_Output> inputs(TN_FunctionInputTypes(function, nullptr, 0));
  std::vector<TF_Output> outputs(TN_FunctionOutputTypes(function, nullptr, 0));
  CallLibrary(std::bind_front(TN_FunctionToGraph, function, self.graph.get(), inputs.data(),
                              outputs.data()));
  return {EndpointsOf(inputs), EndpointsOf(outputs)};
}

void DefineFunction(py::module_& module) {
  py::class_<Function>(module, "Function")
      .def(py::init([](std::string_view proto) {
        Function made;
        CallLibrary([&](TF_Status* status) {
          made.function.reset(TF_FunctionImportFunctionDef(proto.data(), proto.size(), status));
        });
        return made;
      }))
      .def_property_readonly(
          "name", [](const Function& self) { return Text(TF_FunctionName(self.function.get())); })
      .def("is_stateful",
           [](const Function& self) { return TN_FunctionIsStateful(self.function.get()); })
      .def("input_types", Types<TN_FunctionInputTypes>)
      .def("output_types", Types<TN_FunctionOutputTypes>)
      .def("function_def",
           [](const Function& self) {
             return Written(std::bind_front(TF_FunctionToFunctionDef, self.function.get()));
           })
      .def("set_attr", [](const Function& self, const std::string& name, std::string_view proto) {
        Checked(std::bind_front(TF_FunctionSetAttrValueProto, self.function.get(), name.c_str(),
                                proto.data(), proto.size()));
      });
}

void DefineLibrary(py::class_<Graph>& graph) {
  graph.def("to_function", ToFunction)
      .def("copy_body", CopyBody)
      .def("add_function",
           [](const Graph& self, const Function& added) {
             Checked(std::bind_front(TN_GraphAddFunction, self.graph.get(), added.function.get()));
           })
      .def("function_names",
           [](const Graph& self) {
             return ToList(Owned<TN_Strings>(TN_GraphFunctionNames(self.graph.get())).get());
           })
      .def("find_function", [](const Graph& self, const std::string& name) {
        Function found;
        Checked([&](TF_Status* status) {
          found.function.reset(TN_GraphFindFunction(self.graph.get(), name.c_str(), status));
        });
        return found;
      });
}

void DefineGraph(py::module_& module) {
  DefineFunction(module);
  py::class_<Graph> graph(module, "Graph");
  DefineOperations(graph);
  DefineLibrary(graph);
  graph.def(py::init())
      .def("shape", Shape)
      .def("set_shape", SetShape)
      .def("value_as_shape", ValueAsShape)
      .def("constant_value", ConstantValue)
      .def("handle_data", GetHandleData)
      .def("set_handle_data", SetHandleData)
      .def("import_graph_def", Import)
      .def("add_gradients", AddGradients)
      .def("graph_def",
           [](const Graph& self, bool add_shapes) {
             return Written(std::bind_front(
                 add_shapes ? TN_GraphToGraphDefWithShapes : TF_GraphToGraphDef, self.graph.get()));
           })
      .def("versions",
           [](const Graph& self) {
             return Written(std::bind_front(TF_GraphVersions, self.graph.get()));
           })
      .def("op_def", [](const Graph& self, const std::string& type) {
        return Written(std::bind_front(TF_GraphGetOpDef, self.graph.get(), type.c_str()));
      });

  module.def("tensor_from_proto", [](std::string_view proto) {
    const Owned<TF_Tensor> tensor(TF_AllocateTensor(TF_FLOAT, nullptr, 0, sizeof(float)));
    const TF_Buffer buffer = BufferOver(proto);
    CallLibrary(std::bind_front(TF_TensorFromProto, &buffer, tensor.get()));
    return WrapTensor(tensor);
  });
}

const Area kGraph(DefineGraph);

}  // namespace
}  // namespace tenon::python
