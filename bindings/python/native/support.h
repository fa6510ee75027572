// What the areas of the module tenon._native share. All of it needs the GIL, unless it says not.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <string_view>
#include <utility>

#include "tenon/owned.h"

namespace py = pybind11;

namespace tenon::python {

// `const Area kServing(DefineServing);` has the module call that function when it is imported.
struct Area {
  explicit Area(void (*define)(py::module_& module));
};

// Names come from files, so they need not be UTF-8.
py::str Text(std::string_view bytes);
py::list ToList(const TN_Strings* strings);

// Takes a new reference from Python's C API, and throws if it is null.
inline py::object Steal(PyObject* object) {
  if (object == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

// ---- Errors ----

// A status that costs no allocation.
class Status {
 public:
  Status();
  ~Status();
  Status(const Status&) = delete;
  Status& operator=(const Status&) = delete;

  operator TF_Status*() const { return status_; }

  // Raises the exception that a callback or a signal handler left pending, if one did; or else the
  // error of `tenon.errors` for this status, if it has one.
  void Check() const {
    if (TF_GetCode(status_) != TF_OK || PyErr_Occurred() != nullptr) Raise();
  }

 private:
  [[noreturn]] void Raise() const;

  TF_Status* status_;
};

// Releases the GIL, and lets Ctrl-C stop the runs that follow: see Status::Check.
class Unlocked {
 public:
  Unlocked();
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  PyThreadState* state_;
};

// Calls `body` with a status and without the GIL, and raises the error that it sets.
template <typename Body>
void CallLibrary(Body body) {
  const Status status;
  {
    const Unlocked unlocked;
    body(static_cast<TF_Status*>(status));
  }
  status.Check();
}

// Makes the C++ exception that is being handled Python's pending one.
void SetPythonError();

// For a callback from the library, on the thread that called it: runs `body` with the GIL. An
// exception fails `status` and stays pending, so that the caller's Status::Check raises it.
template <typename Body>
void CallPython(TF_Status* status, Body body) {
  const py::gil_scoped_acquire locked;
  try {
    if (PyErr_Occurred() == nullptr) return body();
  } catch (const std::exception&) {
    SetPythonError();
  }
  TF_SetStatus(status, TF_UNKNOWN, "a Python callback raised an exception");
}

// Frees a callback's `data`, which is a reference to a Python object. Needs no GIL.
void ReleaseObject(void* object);

// For a slot of a type: returns the reference that `body` gives, or null with an error pending.
template <typename Body>
PyObject* Slot(Body body) {
  try {
    return body().release().ptr();
  } catch (const std::exception&) {
    SetPythonError();
    return nullptr;
  }
}

// ---- Eager tensors ----

// The process's one context. Needs no GIL once the module is imported.
TFE_Context* EagerContext();
// Whether this thread's ops run at once.
bool IsEager();

// The handle that an EagerTensor owns; null for any other object.
TFE_TensorHandle* FindHandle(py::handle object);
// The same, but any other object is a TypeError.
TFE_TensorHandle* HandleOf(py::handle object);
// An EagerTensor that takes over the handle, even on failure.
py::object WrapHandle(TFE_TensorHandle* handle);
inline py::object WrapHandle(Owned<TFE_TensorHandle> handle) {
  return WrapHandle(handle.release());
}
// These two share the elements. The caller keeps `tensor`.
Owned<TF_Tensor> TensorOf(py::handle eager_tensor);
py::object WrapTensor(const TF_Tensor* tensor);
inline py::object WrapTensor(const Owned<TF_Tensor>& tensor) { return WrapTensor(tensor.get()); }

// The `tenon.DType` of a number, and back. The second gives 0 for any other object.
py::handle DTypeObject(TF_DataType type);
TF_DataType DTypeNumber(py::handle dtype);
// A `tenon.TensorShape`. -1 stands for an unknown rank or dimension.
py::object ShapeObject(const int64_t* dims, int num_dims);
// Its tuple of dimensions, or None; null for any other object.
py::object DimsOf(py::handle shape);

// Copies Python data or an array into a tensor of `type`, or of its default type if that is 0. Null
// unless the case is a common one; `tenon._core.arrays` has all the rules.
Owned<TFE_TensorHandle> Convert(py::handle value, TF_DataType type);

// ---- NumPy ----

bool IsArray(py::handle value);
// An array or a NumPy scalar.
bool IsNumpy(py::handle value);
// As Convert, for an array that needs no cast.
Owned<TFE_TensorHandle> CopyArray(py::handle value, TF_DataType type);
// A read-only array that keeps an EagerTensor, and shares its elements unless they are strings.
py::object ViewOf(py::handle eager_tensor);
// The dtype of the arrays that hold such tensors, or None.
py::handle NumpyDType(TF_DataType type);
// Null unless `value` is an EagerTensor or a C-ordered array of that type, in which strings are
// `bytes`. An array's numbers are borrowed, so it must outlive the tensor.
Owned<TF_Tensor> ToTensor(py::handle value, TF_DataType type);
// A writable array. One of numbers keeps the tensor, and uses its memory.
py::object ToArray(Owned<TF_Tensor> tensor);

}  // namespace tenon::python
