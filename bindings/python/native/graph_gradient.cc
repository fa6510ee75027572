// Python functions that graphs call: for the gradient of an operation, or as one.

#include <pybind11/stl.h>

#include <memory>
#include <string>
#include <vector>

#include "bindings/python/native/graph.h"
#include "bindings/python/native/support.h"
#include "tenon/gradients.h"

namespace tenon::python {
namespace {

// Its endpoints are in the graph where the gradient is being built.
class Request {
 public:
  explicit Request(TN_GradientRequest* request) : request_(request) {}

  void Close() { request_ = nullptr; }

  bool BuildsIn(const Graph& graph) const {
    const char* name = TF_OperationName(Open()->oper);
    return !request_->in_function &&
           TF_GraphOperationByName(graph.graph.get(), name) == request_->oper;
  }
  Endpoint OutputGradient(int index) const {
    return EndpointOf(Ask(TN_GradientDenseOutput, index));
  }
  Endpoint ImportNamed(const std::string& name) const {
    return EndpointOf(Ask(TN_GradientImportByName, name.c_str()));
  }
  Endpoint ImportEager(py::handle tensor) const {
    return EndpointOf(Ask(TN_GradientImportEager, HandleOf(tensor)));
  }

  int Call(const Function& function, const std::vector<Endpoint>& endpoints) const {
    std::vector<TF_Output> inputs;
    for (const Endpoint& endpoint : endpoints) inputs.push_back(Output(endpoint));
    return TN_OperationId(
        Ask(TN_GradientCall, function.function.get(), inputs.data(), Count(inputs)));
  }

  // A gradient has no endpoint, one, or three: values, indices and dense shape.
  void Answer(const std::vector<std::vector<Endpoint>>& gradients) const {
    for (int i = 0; i < TF_OperationNumInputs(Open()->oper); ++i) {
      const std::vector<Endpoint>& parts = gradients.at(i);
      if (parts.size() == 1) request_->input_gradients[i].values = Output(parts[0]);
      if (parts.size() == 3) {
        request_->input_gradients[i] = {Output(parts[0]), Output(parts[1]), Output(parts[2])};
      }
    }
  }

 private:
  TN_GradientRequest* Open() const {
    if (request_ == nullptr) throw py::value_error("the request for a gradient has been answered");
    return request_;
  }

  template <typename Result, typename... Parameters, typename... Args>
  Result Ask(Result (*function)(Parameters...), Args... args) const {
    const Status status;
    const Result result = function(Open(), args..., status);
    status.Check();
    return result;
  }

  TF_Output Output(const Endpoint& endpoint) const {
    size_t position = endpoint.first;
    TF_Operation* operation = TF_GraphNextOperation(Open()->graph, &position);
    if (operation == nullptr) throw py::index_error("the graph has no such operation");
    return {operation, endpoint.second};
  }

  TN_GradientRequest* request_;
};

void CallGradient(void* function, TN_GradientRequest* open, TF_Status* status) {
  CallPython(status, [&] {
    // A traceback may keep the object for longer than the request lasts.
    const py::object object = py::cast(Request(open));
    const auto close = [](Request* request) { request->Close(); };
    const std::unique_ptr<Request, decltype(close)> request(object.cast<Request*>());
    const py::object gradients = py::handle(static_cast<PyObject*>(function))(object);
    request->Answer(gradients.cast<std::vector<std::vector<Endpoint>>>());
  });
}

TFE_TensorHandle* Share(TFE_TensorHandle* handle) {
  const Status status;
  TFE_TensorHandle* shared = TFE_TensorHandleCopySharingTensor(handle, status);
  status.Check();
  return shared;
}

void CallAsOp(void* function, TFE_TensorHandle* const* inputs, int num_inputs,
              TFE_TensorHandle** outputs, int num_outputs, TF_Status* status) {
  CallPython(status, [&] {
    py::list arguments;
    for (int i = 0; i < num_inputs; ++i) arguments.append(WrapHandle(Share(inputs[i])));
    const py::list results = py::handle(static_cast<PyObject*>(function))(arguments);
    for (int i = 0; i < num_outputs; ++i) outputs[i] = Share(HandleOf(results[i]));
  });
}

void DefineGraphGradients(py::module_& module) {
  py::class_<Request>(module, "GradientRequest")
      .def("builds_in", &Request::BuildsIn)
      .def("output_gradient", &Request::OutputGradient)
      .def("import_named", &Request::ImportNamed)
      .def("import_eager", &Request::ImportEager)
      .def("call", &Request::Call);
  module.def("register_callback", [](const std::string& name, py::object function) {
    const Status status;
    TN_RegisterCallback(name.c_str(), CallAsOp, function.release().ptr(), ReleaseObject, status);
    status.Check();
  });
  module.def("unregister_callback",
             [](const std::string& name) { TN_UnregisterCallback(name.c_str()); });
  module.def("register_gradient", [](const std::string& name, py::object function) {
    const Status status;
    TN_RegisterGradient(name.c_str(), CallGradient, function.release().ptr(), ReleaseObject,
                        status);
    status.Check();
  });
  module.def("unregister_gradient",
             [](const std::string& name) { TN_UnregisterGradient(name.c_str()); });
}

const Area kGraphGradients(DefineGraphGradients);

}  // namespace
}  // namespace tenon::python
