// The native base of EagerTensor, and the Python objects that stand for dtypes and shapes.

#include <array>
#include <string>

#include "bindings/python/native/support.h"
#include "tenon/gpu.h"

namespace tenon::python {
namespace {

struct TensorObject {
  PyObject base;
  TFE_TensorHandle* handle;
  PyObject* shape;  // Made when first asked for.
};

constexpr int kMaxDTypeNumber = 200;  // References included.

// The package supplies these when it is imported. They are never released.
struct PythonTypes {
  PyTypeObject* tensor;
  PyTypeObject* shape;
  PyObject* dims_name;
  PyObject* numpy_dtype_of;
  std::array<PyObject*, kMaxDTypeNumber> dtypes;
  std::array<PyObject*, kMaxDTypeNumber> numpy_dtypes;  // Filled on demand.
} types;

void SetPythonTypes(py::type tensor, py::type shape, const py::dict& dtypes,
                    py::object numpy_dtype_of) {
  types.tensor = reinterpret_cast<PyTypeObject*>(tensor.release().ptr());
  types.shape = reinterpret_cast<PyTypeObject*>(shape.release().ptr());
  types.dims_name = PyUnicode_InternFromString("_dims");
  types.numpy_dtype_of = numpy_dtype_of.release().ptr();
  for (const auto [number, dtype] : dtypes) {
    types.dtypes.at(number.cast<size_t>()) = dtype.inc_ref().ptr();
  }
}

TensorObject& Cast(PyObject* self) { return *reinterpret_cast<TensorObject*>(self); }

void Deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  TFE_DeleteTensorHandle(Cast(self).handle);
  Py_XDECREF(Cast(self).shape);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* GetDType(PyObject* self, void*) {
  return DTypeObject(TFE_TensorHandleDataType(Cast(self).handle)).inc_ref().ptr();
}

PyObject* GetShape(PyObject* self, void*) {
  TensorObject& tensor = Cast(self);
  if (tensor.shape == nullptr) {
    const TN_TensorView view = TN_TensorHandleLayout(tensor.handle);
    tensor.shape = Slot([&] { return ShapeObject(view.dims, view.num_dims); });
  }
  return Py_XNewRef(tensor.shape);
}

PyObject* GetRank(PyObject* self, void*) {
  return PyLong_FromLong(TN_TensorHandleLayout(Cast(self).handle).num_dims);
}

PyObject* GetId(PyObject* self, void*) {
  return PyLong_FromUnsignedLongLong(TN_TensorHandleId(Cast(self).handle));
}

PyObject* View(PyObject* self, PyObject*) {
  return Slot([&] { return ViewOf(self); });
}

PyObject* Detach(PyObject* self, PyObject*) {
  return Slot([&] {
    const Status status;
    Owned<TFE_TensorHandle> handle(TN_TensorHandleDetach(Cast(self).handle, status));
    status.Check();
    return WrapHandle(std::move(handle));
  });
}

int GetBuffer(PyObject* self, Py_buffer* buffer, int flags) {
  buffer->obj = nullptr;
  if (TFE_TensorHandleDataType(Cast(self).handle) == TF_STRING) {
    PyErr_SetString(PyExc_BufferError, "a tensor of strings has no buffer");
    return -1;
  }
  const auto view = py::reinterpret_steal<py::object>(View(self, nullptr));
  return view ? PyObject_GetBuffer(view.ptr(), buffer, flags) : -1;
}

py::object NewTensorType() {
  static PyGetSetDef properties[] = {
      {"dtype", GetDType, nullptr, "The type of the elements.", nullptr},
      {"shape", GetShape, nullptr, "The dimensions.", nullptr},
      {"ndim", GetRank, nullptr, "The number of dimensions.", nullptr},
      {"_id", GetId, nullptr, nullptr, nullptr},
      {}};
  static PyMethodDef methods[] = {
      {"_view", View, METH_NOARGS, nullptr}, {"_detach", Detach, METH_NOARGS, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(Deallocate)},
                         {Py_tp_getset, properties},
                         {Py_tp_methods, methods},
                         {Py_bf_getbuffer, reinterpret_cast<void*>(GetBuffer)},
                         {}};
  PyType_Spec spec = {"tenon._native.TensorBase", sizeof(TensorObject), 0,
                      Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  return Steal(PyType_FromSpec(&spec));
}

// DLPack's consumer renames the capsule, and then owns what it holds.
constexpr const char* kFreshCapsule = "dltensor";
constexpr const char* kUsedCapsule = "used_dltensor";

void DeleteUnusedCapsule(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kFreshCapsule) != 0) {
    TFE_CallDLManagedTensorDeleter(PyCapsule_GetPointer(capsule, kFreshCapsule));
  }
}

py::object ToDLPack(py::handle tensor) {
  const Status status;
  void* managed = TFE_HandleToDLPack(HandleOf(tensor), status);
  status.Check();
  PyObject* capsule = PyCapsule_New(managed, kFreshCapsule, DeleteUnusedCapsule);
  if (capsule == nullptr) TFE_CallDLManagedTensorDeleter(managed);
  return Steal(capsule);
}

py::object FromDLPack(py::handle capsule) {
  const Status status;
  Owned<TFE_TensorHandle> handle;
  if (PyCapsule_IsValid(capsule.ptr(), kFreshCapsule) != 0) {
    void* managed = PyCapsule_GetPointer(capsule.ptr(), kFreshCapsule);
    handle.reset(TFE_HandleFromDLPack(managed, status, EagerContext()));
  } else {
    TF_SetStatus(status, TF_INVALID_ARGUMENT, "expected a DLPack capsule that has not been used");
  }
  status.Check();
  PyCapsule_SetName(capsule.ptr(), kUsedCapsule);
  return WrapHandle(std::move(handle));
}

void DefineTensor(py::module_& module) {
  module.attr("TensorBase") = NewTensorType();
  module.def("set_python_types", SetPythonTypes);
  module.def("to_dlpack", ToDLPack);
  module.def("from_dlpack", FromDLPack);
}

const Area kTensor(DefineTensor);

size_t IndexOf(TF_DataType type) {
  const auto index = static_cast<size_t>(type);
  return index < kMaxDTypeNumber && types.dtypes[index] != nullptr ? index : 0;
}

}  // namespace

TFE_TensorHandle* FindHandle(py::handle object) {
  return Py_TYPE(object.ptr()) == types.tensor ? Cast(object.ptr()).handle : nullptr;
}

TFE_TensorHandle* HandleOf(py::handle object) {
  if (TFE_TensorHandle* handle = FindHandle(object)) return handle;
  throw py::type_error(std::string("expected an eager tensor, but got ") +
                       Py_TYPE(object.ptr())->tp_name);
}

py::object WrapHandle(TFE_TensorHandle* handle) {
  Owned<TFE_TensorHandle> owned(handle);
  py::object tensor = Steal(types.tensor->tp_alloc(types.tensor, 0));
  Cast(tensor.ptr()).handle = owned.release();
  return tensor;
}

Owned<TF_Tensor> TensorOf(py::handle eager_tensor) {
  const Status status;
  Owned<TF_Tensor> tensor(TFE_TensorHandleResolve(HandleOf(eager_tensor), status));
  status.Check();
  return tensor;
}

py::object WrapTensor(const TF_Tensor* tensor) {
  const Status status;
  Owned<TFE_TensorHandle> handle(TFE_NewTensorHandle(tensor, status));
  status.Check();
  return WrapHandle(std::move(handle));
}

py::handle DTypeObject(TF_DataType type) { return types.dtypes[IndexOf(type)]; }

TF_DataType DTypeNumber(py::handle dtype) {
  if (Py_TYPE(dtype.ptr()) != Py_TYPE(types.dtypes[0])) return {};
  for (size_t number = 1; number < kMaxDTypeNumber; ++number) {
    if (types.dtypes[number] == dtype.ptr()) return static_cast<TF_DataType>(number);
  }
  return {};
}

py::handle NumpyDType(TF_DataType type) {
  PyObject*& dtype = types.numpy_dtypes[IndexOf(type)];
  if (dtype == nullptr) dtype = py::handle(types.numpy_dtype_of)(IndexOf(type)).release().ptr();
  return dtype;
}

py::object ShapeObject(const int64_t* dims, int num_dims) {
  py::object items = py::none();
  if (num_dims >= 0) items = py::tuple(num_dims);
  for (int i = 0; i < num_dims; ++i) {
    py::object dim = dims[i] < 0 ? py::none() : Steal(PyLong_FromLongLong(dims[i]));
    PyTuple_SET_ITEM(items.ptr(), i, dim.release().ptr());
  }
  py::object shape = Steal(types.shape->tp_alloc(types.shape, 0));
  py::setattr(shape, types.dims_name, items);
  return shape;
}

py::object DimsOf(py::handle shape) {
  if (Py_TYPE(shape.ptr()) != types.shape) return {};
  return py::getattr(shape, types.dims_name);
}

}  // namespace tenon::python
