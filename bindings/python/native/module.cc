// The module tenon._native: its areas, its errors, the GIL and the eager context.

#include <unistd.h>

#include <optional>
#include <vector>

#include "bindings/python/native/support.h"
#include "tenon/gpu.h"

namespace tenon::python {
namespace {

using Define = void (*)(py::module_&);

std::vector<Define>& Areas() {
  static std::vector<Define> areas;
  return areas;
}

// Never destroyed, since tensors and threads may outlive the module.
auto& idle_statuses = *new std::vector<TF_Status*>;
TFE_Context* eager_context = nullptr;

unsigned long main_thread = 0;
bool polls_for_signals = false;

bool process_is_eager = true;
thread_local std::optional<bool> thread_is_eager;

bool HandleSignals(void*) {
  const py::gil_scoped_acquire locked;
  return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
}

void FindMainThread() {
  const py::object thread = py::module_::import("threading").attr("main_thread")();
  main_thread = thread.attr("ident").cast<unsigned long>();
}

void DefineContext(py::module_& module) {
  const Status status;
  eager_context = TFE_NewContext(nullptr, status);
  status.Check();

  module.def("set_process_eager", [](bool eager) { process_is_eager = eager; });
  module.def("set_thread_eager", [](py::handle eager) {
    thread_is_eager = eager.is_none() ? std::nullopt : std::optional(eager.cast<bool>());
  });
  module.def("set_threads", [](int threads) { TN_ContextSetThreads(eager_context, threads); });
  module.def("clear_caches", [] { TFE_ContextClearCaches(eager_context); });
  module.def("bytes_in_use", TN_BytesInUse);
}

void DefineDevices(py::module_& module) {
  module.def("gpu_names", [] {
    const Status status;
    const Owned<TN_Strings> names(TN_GpuNames(status));
    status.Check();
    return ToList(names.get());
  });
  module.def("gpu_problem", [] { return Text(TN_GpuProblem(Status())); });
  module.def("visible_gpus", [] {
    const Status status;
    std::vector<int> gpus(TN_GpuCount(status));
    gpus.resize(TN_VisibleGpus(gpus.data(), static_cast<int>(gpus.size()), status));
    status.Check();
    py::list list;
    for (const int gpu : gpus) list.append(gpu);
    return list;
  });
  module.def("set_visible_gpus", [](const py::list& list) {
    std::vector<int> gpus;
    for (const py::handle gpu : list) gpus.push_back(gpu.cast<int>());
    const Status status;
    TN_SetVisibleGpus(gpus.data(), static_cast<int>(gpus.size()), status);
    status.Check();
  });
  module.def("set_thread_device", [](const std::string& name) {
    const Status status;
    TN_SetThreadDevice(name.c_str(), status);
    status.Check();
  });
  module.def("device_of", [](py::handle tensor) {
    const Status status;
    const char* name = TFE_TensorHandleDeviceName(HandleOf(tensor), status);
    status.Check();
    return Text(name);
  });
  module.def("set_tensor_float_32", TN_SetTensorFloat32);
  module.def("tensor_float_32", TN_TensorFloat32);
  module.def("gpu_statistics", [] {
    const TN_GpuStatistics s = TN_GetGpuStatistics();
    return py::make_tuple(s.kernels, s.fallbacks, s.replays, s.bytes_uploaded, s.bytes_downloaded,
                          s.bytes_in_use);
  });
}

}  // namespace

Area::Area(Define define) { Areas().push_back(define); }

py::str Text(std::string_view bytes) {
  return Steal(PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "backslashreplace"));
}

py::list ToList(const TN_Strings* strings) {
  py::list list;
  for (int i = 0; i < TN_StringsCount(strings); ++i) list.append(Text(TN_StringsAt(strings, i)));
  return list;
}

Status::Status() {
  if (idle_statuses.empty()) {
    // Leaves room for its return, so that the destructor cannot fail.
    idle_statuses.reserve(idle_statuses.capacity() + 1);
    status_ = TF_NewStatus();
  } else {
    status_ = idle_statuses.back();
    idle_statuses.pop_back();
  }
}

Status::~Status() {
  if (TF_GetCode(status_) != TF_OK) TF_SetStatus(status_, TF_OK, "");
  idle_statuses.push_back(status_);
}

void Status::Raise() const {
  if (PyErr_Occurred() == nullptr) {
    const int code = TF_GetCode(status_);
    const py::object type =
        py::module_::import("tenon.errors").attr("exception_type_from_error_code")(code);
    py::set_error(type, type(py::none(), py::none(), Text(TF_Message(status_))));
  }
  throw py::error_already_set();
}

Unlocked::Unlocked() {
  // Python runs signal handlers only on its main thread.
  if (!polls_for_signals && PyThread_get_thread_ident() == main_thread) {
    TN_SetThreadInterruptPoll(HandleSignals, nullptr);
    polls_for_signals = true;
  }
  state_ = PyEval_SaveThread();
}

Unlocked::~Unlocked() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // Python is exiting, and ends this daemon thread by unwinding it, which would abort here.
    while (true) pause();
  }
}

void SetPythonError() {
  try {
    throw;
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void ReleaseObject(void* object) {
  if (Py_IsInitialized() == 0) return;
  const py::gil_scoped_acquire locked;
  const py::error_scope pending;
  Py_XDECREF(static_cast<PyObject*>(object));
}

TFE_Context* EagerContext() { return eager_context; }

bool IsEager() { return thread_is_eager.value_or(process_is_eager); }

PYBIND11_MODULE(_native, module) {
  module.attr("version") = TN_Version();
  FindMainThread();
  // The thread that forks becomes the child's main one.
  const py::cpp_function after_fork([] {
    main_thread = PyThread_get_thread_ident();
    polls_for_signals = false;
  });
  py::module_::import("os").attr("register_at_fork")(py::arg("after_in_child") = after_fork);
  DefineContext(module);
  DefineDevices(module);
  for (const Define define : Areas()) define(module);
}

}  // namespace tenon::python
