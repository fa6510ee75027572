// Gradient tapes, and gradients that are written in Python.

#include <memory>
#include <string>
#include <vector>

#include "bindings/python/native/support.h"
#include "tenon/gradients.h"

namespace tenon::python {
namespace {

using Handles = std::vector<TFE_TensorHandle*>;

// The tuple keeps the tensors while the GIL is released.
Handles HandlesOf(const py::tuple& tensors) {
  Handles handles;
  for (const py::handle tensor : tensors) handles.push_back(HandleOf(tensor));
  return handles;
}

TFE_TensorHandle* Share(TFE_TensorHandle* handle) {
  if (handle == nullptr) return nullptr;
  const Status status;
  TFE_TensorHandle* shared = TFE_TensorHandleCopySharingTensor(handle, status);
  status.Check();
  return shared;
}

// To Python a gradient is None, a tensor, or a tuple of values, indices and dense shape.
TN_EagerGradient BorrowGradient(py::handle gradient) {
  if (gradient.is_none()) return {};
  if (!PyTuple_Check(gradient.ptr())) return {.values = HandleOf(gradient)};
  const auto parts = py::reinterpret_borrow<py::tuple>(gradient);
  return {HandleOf(parts[0]), HandleOf(parts[1]), HandleOf(parts[2])};
}

// Deletes the handles that are left in it.
struct Gradients : std::vector<TN_EagerGradient> {
  using vector::vector;

  ~Gradients() {
    for (const TN_EagerGradient& gradient : *this) {
      TFE_DeleteTensorHandle(gradient.values);
      TFE_DeleteTensorHandle(gradient.indices);
      TFE_DeleteTensorHandle(gradient.dense_shape);
    }
  }

  py::list Release() {
    const auto take = [](TFE_TensorHandle*& handle) {
      return handle == nullptr ? py::none() : WrapHandle(std::exchange(handle, nullptr));
    };
    py::list list;
    for (auto& [values, indices, dense_shape] : *this) {
      if (indices == nullptr) {
        list.append(take(values));
      } else {
        list.append(py::make_tuple(take(values), take(indices), take(dense_shape)));
      }
    }
    return list;
  }
};

void ShareInto(const TN_EagerGradient& from, TN_EagerGradient& to) {
  to.values = Share(from.values);
  to.indices = Share(from.indices);
  to.dense_shape = Share(from.dense_shape);
}

class Tape {
 public:
  explicit Tape(bool persistent) {
    const Status status;
    tape_.reset(TN_NewTape(EagerContext(), persistent, false, status));
    status.Check();
  }

  void Begin() { Call(TN_TapeBegin); }
  void End() { Call(TN_TapeEnd); }
  void Keep() { TN_TapeSetPersistent(tape_.get(), true); }
  void Watch(py::handle tensor) { Call(TN_TapeWatch, HandleOf(tensor)); }

  py::list Gradient(const py::tuple& targets, const py::tuple& seeds, const py::tuple& sources) {
    if (seeds.size() != targets.size()) throw py::value_error("each target needs one gradient");
    const Handles target_handles = HandlesOf(targets);
    const Handles source_handles = HandlesOf(sources);
    std::vector<TN_EagerGradient> seed_handles;
    for (const py::handle seed : seeds) seed_handles.push_back(BorrowGradient(seed));
    Gradients results(sources.size());
    CallLibrary([&](TF_Status* status) {
      TN_TapeGradient(tape_.get(), target_handles.data(), seed_handles.data(),
                      target_handles.size(), source_handles.data(), source_handles.size(),
                      results.data(), status);
    });
    return results.Release();
  }

 private:
  template <typename Function, typename... Args>
  void Call(Function function, Args... args) {
    const Status status;
    function(tape_.get(), args..., status);
    status.Check();
  }

  std::unique_ptr<TN_Tape, void (*)(TN_Tape*)> tape_{nullptr, TN_DeleteTape};
};

void CallEagerGradient(void* function, const TN_EagerGradient* output_gradients, int num_outputs,
                       const bool*, TN_EagerGradient* input_gradients, int num_inputs,
                       TF_Status* status) {
  CallPython(status, [&] {
    Gradients given(num_outputs);
    for (int i = 0; i < num_outputs; ++i) ShareInto(output_gradients[i], given[i]);
    const py::tuple results = py::handle(static_cast<PyObject*>(function))(given.Release());
    for (int i = 0; i < num_inputs; ++i) ShareInto(BorrowGradient(results[i]), input_gradients[i]);
  });
}

void RecordCustom(const py::tuple& inputs, const py::tuple& outputs, py::object function) {
  const Handles input_handles = HandlesOf(inputs);
  const Handles output_handles = HandlesOf(outputs);
  const Status status;
  TN_TapesRecordCustom(input_handles.data(), input_handles.size(), output_handles.data(),
                       output_handles.size(), CallEagerGradient, function.release().ptr(),
                       ReleaseObject, status);
  status.Check();
}

void DefineTape(py::module_& module) {
  py::class_<Tape>(module, "Tape")
      .def(py::init<bool>())
      .def("begin", &Tape::Begin)
      .def("end", &Tape::End)
      .def("keep", &Tape::Keep)
      .def("watch", &Tape::Watch)
      .def("gradient", &Tape::Gradient);
  module.def("record_custom", RecordCustom);
}

const Area kTape(DefineTape);

}  // namespace
}  // namespace tenon::python
