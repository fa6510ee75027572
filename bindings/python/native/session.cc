// Running graphs in sessions, and functions eagerly.

#include <pybind11/stl.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <string>

#include "bindings/python/native/graph.h"
#include "bindings/python/native/support.h"
#include "tenon/gpu.h"

namespace tenon::python {
namespace {

// ---- Sessions ----

// The arguments and results of one run, as the C API takes them.
class Request {
 public:
  // A value is an array, an eager tensor, or the `str` of a tensor that the session keeps.
  Request(const Graph& graph, const std::vector<Endpoint>& feeds, const py::tuple& values,
          const std::vector<Endpoint>& fetches, const std::vector<int>& targets)
      : feeds_(graph.Outputs(feeds)),
        fetches_(graph.Outputs(fetches)),
        targets_(graph.Operations(targets)),
        results_(fetches.size()) {
    for (size_t i = 0; i < feeds_.size(); ++i) {
      values_.push_back(owned_values_.emplace_back(Feed(values[i], feeds_[i])).get());
    }
  }
  ~Request() {
    for (TF_Tensor* result : results_) TF_DeleteTensor(result);
  }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  // `run` takes the arguments that TN_SessionRun and TF_SessionPRun share.
  template <typename Function>
  py::list Run(Function run) {
    CallLibrary([&](TF_Status* status) {
      run(feeds_.data(), values_.data(), Count(feeds_), fetches_.data(), results_.data(),
          Count(fetches_), targets_.data(), Count(targets_), status);
    });
    py::list list;
    for (TF_Tensor*& each : results_) {
      Owned<TF_Tensor> result(std::exchange(each, nullptr));
      const bool is_opaque = NumpyDType(TF_TensorType(result.get())).is_none();
      list.append(is_opaque ? WrapTensor(result) : ToArray(std::move(result)));
    }
    return list;
  }

 private:
  static Owned<TF_Tensor> Feed(py::handle value, const TF_Output& target) {
    if (py::isinstance<py::str>(value)) {
      const auto handle = value.cast<std::string_view>();
      const Status status;
      Owned<TF_Tensor> tensor(TN_NewSessionHandleTensor(handle.data(), handle.size(), status));
      status.Check();
      return tensor;
    }
    constexpr int kReferenceOffset = 100;
    const auto type = static_cast<TF_DataType>(TF_OperationOutputType(target) % kReferenceOffset);
    Owned<TF_Tensor> tensor = ToTensor(value, type);
    if (tensor == nullptr) throw py::type_error("a fed value does not have its tensor's dtype");
    return tensor;
  }

  std::vector<TF_Output> feeds_;
  std::vector<TF_Output> fetches_;
  std::vector<TF_Operation*> targets_;
  std::vector<Owned<TF_Tensor>> owned_values_;
  std::vector<TF_Tensor*> values_;
  std::vector<TF_Tensor*> results_;
};

Owned<TF_SessionOptions> NewOptions(const std::string& target, std::string_view config) {
  Owned<TF_SessionOptions> options(TF_NewSessionOptions());
  TF_SetTarget(options.get(), target.c_str());
  const Status status;
  TF_SetConfig(options.get(), config.data(), config.size(), status);
  status.Check();
  return options;
}

class Session {
 public:
  // Python keeps `graph` alive.
  Session(const Graph& graph, const std::string& target, std::string_view config) : graph_(&graph) {
    const Owned<TF_SessionOptions> options = NewOptions(target, config);
    CallLibrary([&](TF_Status* status) {
      session_.reset(TF_NewSession(graph.graph.get(), options.get(), status));
    });
  }

  // Unless `events` is None, it receives each step's node, op, start and duration.
  py::list Run(const std::vector<Endpoint>& feeds, const py::tuple& values,
               const std::vector<Endpoint>& fetches, const std::vector<int>& targets,
               int64_t timeout_ms, const py::object& events) const {
    const Owned<TN_Profile> profile(events.is_none() ? nullptr : TN_NewProfile());
    const Owned<TN_RunOptions> options(TN_NewRunOptions());
    TN_RunOptionsSetTimeout(options.get(), timeout_ms);
    TN_RunOptionsSetProfile(options.get(), profile.get());
    py::list results = Request(*graph_, feeds, values, fetches, targets)
                           .Run(std::bind_front(TN_SessionRun, session_.get(), options.get()));
    for (int i = 0; profile != nullptr && i < TN_ProfileCount(profile.get()); ++i) {
      const TN_ProfileEvent event = TN_ProfileAt(profile.get(), i);
      events.attr("append")(py::make_tuple(Text(event.node), Text(event.op), event.start_nanos,
                                           event.duration_nanos));
    }
    return results;
  }

  // Returns the handle, and an object that ends the run when it is dropped.
  py::tuple SetUpPartialRun(const std::vector<Endpoint>& feeds,
                            const std::vector<Endpoint>& fetches,
                            const std::vector<int>& targets) const {
    const std::vector<TF_Output> inputs = graph_->Outputs(feeds);
    const std::vector<TF_Output> outputs = graph_->Outputs(fetches);
    const std::vector<TF_Operation*> operations = graph_->Operations(targets);
    const char* handle = nullptr;
    CallLibrary([&](TF_Status* status) {
      TF_SessionPRunSetup(session_.get(), inputs.data(), Count(inputs), outputs.data(),
                          Count(outputs), operations.data(), Count(operations), &handle, status);
    });
    const py::capsule run(
        handle, [](void* owned) { TF_DeletePRunHandle(static_cast<const char*>(owned)); });
    return py::make_tuple(Text(handle), run);
  }

  py::list RunPartly(const std::string& handle, const std::vector<Endpoint>& feeds,
                     const py::tuple& values, const std::vector<Endpoint>& fetches,
                     const std::vector<int>& targets) const {
    return Request(*graph_, feeds, values, fetches, targets)
        .Run(std::bind_front(TF_SessionPRun, session_.get(), handle.c_str()));
  }

  // Each one's name, type, memory and incarnation.
  py::list Devices() const {
    const Status status;
    const std::unique_ptr<TF_DeviceList, decltype(&TF_DeleteDeviceList)> devices(
        TF_SessionListDevices(session_.get(), status), TF_DeleteDeviceList);
    status.Check();
    py::list list;
    for (int i = 0; i < TF_DeviceListCount(devices.get()); ++i) {
      list.append(py::make_tuple(Text(TF_DeviceListName(devices.get(), i, status)),
                                 Text(TF_DeviceListType(devices.get(), i, status)),
                                 TF_DeviceListMemoryBytes(devices.get(), i, status),
                                 TF_DeviceListIncarnation(devices.get(), i, status)));
    }
    return list;
  }

  void Close() const { CallLibrary(std::bind_front(TF_CloseSession, session_.get())); }

 private:
  const Graph* graph_;
  Owned<TF_Session> session_;
};

void ResetSessions(const std::string& target, std::string_view config,
                   const std::vector<std::string>& containers) {
  const Owned<TF_SessionOptions> options = NewOptions(target, config);
  std::vector<const char*> names;
  names.reserve(containers.size());
  for (const std::string& container : containers) names.push_back(container.c_str());
  CallLibrary(std::bind_front(TF_Reset, options.get(), names.data(), Count(names)));
}

// ---- Eager calls ----

// Owns the programs that the function has been compiled to, and those of its gradients.
class PreparedFunction {
 public:
  explicit PreparedFunction(const Function& function)
      : num_outputs_(TN_FunctionOutputTypes(function.function.get(), nullptr, 0)) {
    CallLibrary([&](TF_Status* status) {
      prepared_.reset(
          TN_PrepareFunction(EagerContext(), function.function.get(), nullptr, 0, status));
    });
  }

  // Tuples, since another thread could free a list's tensors during the call.
  py::list Call(const py::tuple& arguments, const py::tuple& captures) const {
    std::vector<TFE_TensorHandle*> inputs;
    inputs.reserve(arguments.size() + captures.size());
    for (const py::handle each : arguments) inputs.push_back(HandleOf(each));
    for (const py::handle each : captures) inputs.push_back(HandleOf(each));
    std::vector<TFE_TensorHandle*> outputs(num_outputs_);
    std::vector<Owned<TFE_TensorHandle>> owned(num_outputs_);
    CallLibrary([&](TF_Status* status) {
      const int count = TN_Execute(prepared_.get(), nullptr, inputs.data(), Count(inputs),
                                   outputs.data(), num_outputs_, status);
      for (int i = 0; i < std::min(count, num_outputs_); ++i) owned[i].reset(outputs[i]);
    });
    py::list results(num_outputs_);
    for (int i = 0; i < num_outputs_; ++i) results[i] = WrapHandle(std::move(owned[i]));
    return results;
  }

 private:
  int num_outputs_;
  Owned<TN_PreparedOp> prepared_;
};

// While it lives, the attributes of eager ops can name the function.
class NamedFunction {
 public:
  explicit NamedFunction(const Function& function)
      : context_(EagerContext()), name_(TF_FunctionName(function.function.get())) {
    CallLibrary(std::bind_front(TFE_ContextAddFunction, context_, function.function.get()));
  }
  ~NamedFunction() { TFE_ContextRemoveFunction(context_, name_.c_str(), nullptr); }
  NamedFunction(const NamedFunction&) = delete;
  NamedFunction& operator=(const NamedFunction&) = delete;

 private:
  TFE_Context* context_;
  std::string name_;
};

// Bytes that stand for the dtypes and shapes. None unless all are eager tensors, to be used
// eagerly.
py::object EagerCallKey(const py::tuple& arguments) {
  if (!IsEager()) return py::none();
  std::string key;
  for (const py::handle argument : arguments) {
    const TFE_TensorHandle* handle = FindHandle(argument);
    if (handle == nullptr) return py::none();
    const TN_TensorView view = TN_TensorHandleLayout(handle);
    key.push_back(static_cast<char>(view.type));
    key.push_back(static_cast<char>(view.num_dims));
    key.append(reinterpret_cast<const char*>(view.dims), view.num_dims * sizeof(int64_t));
  }
  return py::bytes(key);
}

void DefineSession(py::module_& module) {
  py::class_<Session>(module, "Session")
      .def(py::init<const Graph&, const std::string&, std::string_view>(), py::keep_alive<1, 2>())
      .def("run", &Session::Run)
      .def("set_up_partial_run", &Session::SetUpPartialRun)
      .def("run_partly", &Session::RunPartly)
      .def("devices", &Session::Devices)
      .def("close", &Session::Close);
  py::class_<PreparedFunction>(module, "PreparedFunction")
      .def(py::init<const Function&>())
      .def("call", &PreparedFunction::Call);
  py::class_<NamedFunction>(module, "NamedFunction").def(py::init<const Function&>());
  module.def("reset_sessions", ResetSessions).def("eager_call_key", EagerCallKey);
}

const Area kSession(DefineSession);

}  // namespace
}  // namespace tenon::python
