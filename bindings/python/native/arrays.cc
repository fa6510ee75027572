// Tensors from Python's and NumPy's data, and arrays from tensors.

#include <pybind11/numpy.h>

#include <cmath>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "bindings/python/native/support.h"

namespace tenon::python {
namespace {

static_assert(sizeof(py::ssize_t) == sizeof(int64_t));

using Leaves = std::span<PyObject* const>;
using Dims = std::span<const int64_t>;

constexpr TF_DataType kNoType = {};
constexpr size_t kMaxRank = 32;

Owned<TFE_TensorHandle> Copy(TF_DataType type, Dims dims, const void* data, size_t bytes) {
  const Status status;
  Owned<TFE_TensorHandle> handle(TN_NewTensorHandleCopy(
      type, dims.data(), static_cast<int>(dims.size()), data, bytes, status));
  status.Check();
  return handle;
}

Owned<TFE_TensorHandle> Share(const Owned<TF_Tensor>& tensor) {
  if (tensor == nullptr) return nullptr;
  const Status status;
  Owned<TFE_TensorHandle> handle(TFE_NewTensorHandle(tensor.get(), status));
  status.Check();
  return handle;
}

// ---- Elements. Each reader returns false for a value that the type does not take. ----

bool Read(PyObject* leaf, bool& value) {
  value = leaf == Py_True;
  return PyBool_Check(leaf);
}

bool Read(PyObject* leaf, int64_t& value) {
  if (!PyLong_CheckExact(leaf) && !PyBool_Check(leaf)) return false;
  int overflow = 0;
  value = PyLong_AsLongLongAndOverflow(leaf, &overflow);
  return overflow == 0;
}

bool Read(PyObject* leaf, double& value) {
  if (PyFloat_CheckExact(leaf)) {
    value = PyFloat_AS_DOUBLE(leaf);
    return true;
  }
  int64_t integer = 0;
  if (!Read(leaf, integer)) return false;
  value = static_cast<double>(integer);
  return true;
}

bool Read(PyObject* leaf, std::string_view& value) {
  if (leaf == nullptr) return false;
  if (PyBytes_Check(leaf)) {
    value = {PyBytes_AS_STRING(leaf), static_cast<size_t>(PyBytes_GET_SIZE(leaf))};
    return true;
  }
  if (!PyUnicode_Check(leaf)) return false;
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(leaf, &size);
  if (text == nullptr) throw py::error_already_set();
  value = {text, static_cast<size_t>(size)};
  return true;
}

Owned<TF_Tensor> Allocate(TF_DataType type, Dims dims, size_t bytes) {
  Owned<TF_Tensor> tensor(
      TF_AllocateTensor(type, dims.data(), static_cast<int>(dims.size()), bytes));
  if (tensor == nullptr) throw std::bad_alloc();
  return tensor;
}

Owned<TF_Tensor> Strings(Leaves leaves, Dims dims) {
  Owned<TF_Tensor> tensor = Allocate(TF_STRING, dims, leaves.size() * sizeof(TF_TString));
  auto* cell = static_cast<TF_TString*>(TF_TensorData(tensor.get()));
  for (PyObject* leaf : leaves) {
    std::string_view text;
    if (!Read(leaf, text)) return nullptr;
    TF_TString_Copy(cell, text.data(), text.size());
    if (TF_TString_GetSize(cell++) != text.size()) throw std::bad_alloc();
  }
  return tensor;
}

// Reads each leaf as a `Wide`, and narrows it to a T.
template <typename T, typename Wide>
Owned<TFE_TensorHandle> Numbers(TF_DataType type, Leaves leaves, Dims dims) {
  const auto fill = [&](T* out) {
    for (PyObject* leaf : leaves) {
      Wide value;
      if (!Read(leaf, value)) return false;
      *out++ = static_cast<T>(value);
    }
    return true;
  };
  const size_t bytes = leaves.size() * sizeof(T);
  if (T few[16]; bytes <= sizeof(few)) return fill(few) ? Copy(type, dims, few, bytes) : nullptr;
  const Owned<TF_Tensor> tensor = Allocate(type, dims, bytes);
  return fill(static_cast<T*>(TF_TensorData(tensor.get()))) ? Share(tensor) : nullptr;
}

TF_DataType DefaultType(Leaves leaves) {
  if (leaves.empty()) return TF_FLOAT;
  if (PyBool_Check(leaves[0])) return TF_BOOL;
  if (PyBytes_Check(leaves[0]) || PyUnicode_Check(leaves[0])) return TF_STRING;
  TF_DataType type = TF_INT32;
  for (PyObject* leaf : leaves) {
    if (int64_t integer = 0; Read(leaf, integer)) {
      if (type == TF_INT32 && integer != static_cast<int32_t>(integer)) type = TF_INT64;
    } else if (double real = 0; Read(leaf, real)) {
      if (std::isfinite(real) && std::abs(real) > std::numeric_limits<float>::max()) return kNoType;
      type = TF_FLOAT;
    } else {
      return kNoType;
    }
  }
  return type;
}

Owned<TFE_TensorHandle> FromLeaves(Leaves leaves, Dims dims, TF_DataType type) {
  if (type == kNoType) type = DefaultType(leaves);
  switch (type) {
    case TF_FLOAT:
      return Numbers<float, double>(type, leaves, dims);
    case TF_DOUBLE:
      return Numbers<double, double>(type, leaves, dims);
    case TF_INT32:
      return Numbers<int32_t, int64_t>(type, leaves, dims);
    case TF_INT64:
      return Numbers<int64_t, int64_t>(type, leaves, dims);
    case TF_UINT8:
      return Numbers<uint8_t, int64_t>(type, leaves, dims);
    case TF_BOOL:
      return Numbers<bool, bool>(type, leaves, dims);
    case TF_STRING:
      return Share(Strings(leaves, dims));
    default:
      return nullptr;
  }
}

// ---- Nested lists ----

bool IsList(PyObject* value) { return PyList_Check(value) || PyTuple_Check(value); }

Leaves ItemsOf(PyObject* list) {
  return {PySequence_Fast_ITEMS(list), static_cast<size_t>(PySequence_Fast_GET_SIZE(list))};
}

// False unless the lists are rectangular down to the last dimension.
bool Flatten(PyObject* list, Dims dims, std::vector<PyObject*>& leaves) {
  if (!IsList(list) || PySequence_Fast_GET_SIZE(list) != dims[0]) return false;
  const Leaves items = ItemsOf(list);
  if (dims.size() == 1) {
    leaves.insert(leaves.end(), items.begin(), items.end());
    return true;
  }
  for (PyObject* item : items) {
    if (!Flatten(item, dims.subspan(1), leaves)) return false;
  }
  return true;
}

Owned<TFE_TensorHandle> FromLists(PyObject* list, TF_DataType type) {
  int64_t dims[kMaxRank];
  size_t rank = 0;
  for (PyObject* first = list; IsList(first); first = ItemsOf(first)[0]) {
    if (rank == kMaxRank) return nullptr;
    dims[rank++] = PySequence_Fast_GET_SIZE(first);
    if (dims[rank - 1] == 0) break;
  }
  if (rank == 1) return FromLeaves(ItemsOf(list), {dims, rank}, type);
  std::vector<PyObject*> leaves;
  return Flatten(list, {dims, rank}, leaves) ? FromLeaves(leaves, {dims, rank}, type) : nullptr;
}

// ---- Arrays ----

Dims DimsOfArray(const py::array& array) {
  return {reinterpret_cast<const int64_t*>(array.shape()), static_cast<size_t>(array.ndim())};
}

Leaves ObjectsOf(const py::array& array) {
  return {static_cast<PyObject* const*>(array.data()), static_cast<size_t>(array.size())};
}

// Whether the library can read it as it lies.
bool Holds(const py::array& array, TF_DataType type) {
  if ((array.flags() & py::array::c_style) == 0) return false;
  const py::handle dtype = NumpyDType(type);
  return array.dtype().is(dtype) || (!dtype.is_none() && array.dtype().equal(dtype));
}

TF_DataType CommonTypeOf(const py::array& array) {
  for (const TF_DataType type : {TF_FLOAT, TF_INT64, TF_INT32, TF_DOUBLE, TF_UINT8, TF_BOOL}) {
    if (array.dtype().is(NumpyDType(type))) return type;
  }
  return kNoType;
}

bool IsNumpyScalar(py::handle value) {
  static PyTypeObject* generic = nullptr;
  if (generic == nullptr) {
    py::object type = py::module_::import("numpy").attr("generic");
    generic = reinterpret_cast<PyTypeObject*>(type.release().ptr());
  }
  return PyObject_TypeCheck(value.ptr(), generic) != 0;
}

// NumPy's real numbers are cast freely.
Owned<TFE_TensorHandle> FromNumpy(const py::array& array, TF_DataType type) {
  if (type == kNoType) type = CommonTypeOf(array);
  if (Holds(array, type)) return CopyArray(array, type);
  if (type != TF_FLOAT && type != TF_DOUBLE && type != TF_INT32 && type != TF_INT64) return nullptr;
  if (std::string_view("biuf").find(array.dtype().kind()) == std::string_view::npos) return nullptr;
  return CopyArray(array.attr("astype")(NumpyDType(type), "C"), type);
}

// An array of numbers uses `data`, which `owner` keeps.
py::array NewArray(TF_DataType type, Dims dims, const void* data, py::handle owner) {
  if (NumpyDType(type).is_none()) {
    throw py::type_error(std::string("NumPy cannot hold a tensor of ") + TN_DataTypeName(type));
  }
  const auto dtype = py::reinterpret_borrow<py::dtype>(NumpyDType(type));
  std::vector<py::ssize_t> shape(dims.begin(), dims.end());
  if (type != TF_STRING) return {dtype, std::move(shape), data, owner};
  py::array array(dtype, std::move(shape));
  const auto* cells = static_cast<const TF_TString*>(data);
  auto* items = static_cast<PyObject**>(array.mutable_data());
  for (py::ssize_t i = 0, size = array.size(); i < size; ++i) {
    py::bytes text(TF_TString_GetDataPointer(&cells[i]), TF_TString_GetSize(&cells[i]));
    Py_XSETREF(items[i], text.release().ptr());
  }
  return array;
}

// It is on the path of every `constant`, so it avoids pybind11's dispatch.
PyObject* ConvertFunction(PyObject*, PyObject* const* args, Py_ssize_t count) {
  return Slot([&]() -> py::object {
    if (count != 2) throw py::type_error("expected a value and a dtype");
    Owned<TFE_TensorHandle> handle = Convert(args[0], DTypeNumber(args[1]));
    return handle == nullptr ? py::none() : WrapHandle(std::move(handle));
  });
}

py::object FromArray(py::handle array, py::handle dtype) {
  Owned<TFE_TensorHandle> handle = CopyArray(array, DTypeNumber(dtype));
  if (handle == nullptr) throw py::type_error("expected a C-ordered array of the given dtype");
  return WrapHandle(std::move(handle));
}

void DefineArrays(py::module_& module) {
  static PyMethodDef convert = {
      "convert", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(ConvertFunction)),
      METH_FASTCALL, nullptr};
  module.attr("convert") = Steal(PyCFunction_New(&convert, nullptr));
  module.def("from_array", FromArray);
}

const Area kArrays(DefineArrays);

}  // namespace

bool IsArray(py::handle value) { return py::isinstance<py::array>(value); }

bool IsNumpy(py::handle value) { return IsArray(value) || IsNumpyScalar(value); }

Owned<TFE_TensorHandle> Convert(py::handle value, TF_DataType type) {
  PyObject* object = value.ptr();
  if (IsList(object)) return FromLists(object, type);
  if (PyFloat_CheckExact(object) || PyLong_CheckExact(object) || !IsNumpy(value)) {
    return FromLeaves({&object, 1}, {}, type);
  }
  return FromNumpy(py::reinterpret_borrow<py::object>(value), type);
}

Owned<TFE_TensorHandle> CopyArray(py::handle value, TF_DataType type) {
  if (!IsArray(value)) return nullptr;
  const auto array = py::reinterpret_borrow<py::array>(value);
  if (type == kNoType) type = CommonTypeOf(array);
  if (!Holds(array, type)) return nullptr;
  if (type == TF_STRING) return Share(Strings(ObjectsOf(array), DimsOfArray(array)));
  return Copy(type, DimsOfArray(array), array.data(), array.nbytes());
}

Owned<TF_Tensor> ToTensor(py::handle value, TF_DataType type) {
  if (TFE_TensorHandle* handle = FindHandle(value)) {
    return TFE_TensorHandleDataType(handle) == type ? TensorOf(value) : nullptr;
  }
  if (!IsArray(value)) return nullptr;
  const auto array = py::reinterpret_borrow<py::array>(value);
  if (!Holds(array, type)) return nullptr;
  const Dims dims = DimsOfArray(array);
  if (type == TF_STRING) return Strings(ObjectsOf(array), dims);
  return Owned<TF_Tensor>(TF_NewTensor(type, dims.data(), static_cast<int>(dims.size()),
                                       const_cast<void*>(array.data()), array.nbytes(), nullptr,
                                       nullptr));
}

py::object ViewOf(py::handle eager_tensor) {
  const TN_TensorView view = TN_TensorHandleView(HandleOf(eager_tensor));
  const Dims dims(view.dims, view.num_dims);
  py::array array = NewArray(view.type, dims, view.data, eager_tensor);
  py::detail::array_proxy(array.ptr())->flags &= ~py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
  return array;
}

py::object ToArray(Owned<TF_Tensor> tensor) {
  std::vector<int64_t> dims(TF_NumDims(tensor.get()));
  for (size_t i = 0; i < dims.size(); ++i) dims[i] = TF_Dim(tensor.get(), static_cast<int>(i));
  const py::object owner = Steal(PyCapsule_New(tensor.get(), nullptr, [](PyObject* capsule) {
    TF_DeleteTensor(static_cast<TF_Tensor*>(PyCapsule_GetPointer(capsule, nullptr)));
  }));
  const TF_Tensor* kept = tensor.release();
  return NewArray(TF_TensorType(kept), dims, TF_TensorData(kept), owner);
}

}  // namespace tenon::python
