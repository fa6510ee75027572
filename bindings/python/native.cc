// The module tenon._native: the C API, in terms of NumPy arrays. _native.pyi describes it.

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tenon/owned.h"

namespace py = pybind11;

namespace tenon::python {
namespace {

static_assert(sizeof(py::ssize_t) == sizeof(int64_t));

// Names come from files, so they need not be UTF-8.
py::str Text(const char* bytes) {
  PyObject* text = PyUnicode_DecodeUTF8(bytes, std::strlen(bytes), "backslashreplace");
  if (text == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(text);
}

// Calls `body` with a status and without the GIL, and raises the error that it sets.
template <typename Body>
void CallLibrary(Body body) {
  const Owned<TF_Status> status(TF_NewStatus());
  {
    const py::gil_scoped_release unlocked;
    body(status.get());
  }
  const int code = TF_GetCode(status.get());
  if (code == TF_OK) return;
  const py::object type =
      py::module_::import("tenon.errors").attr("exception_type_from_error_code")(code);
  py::set_error(type, type(py::none(), py::none(), Text(TF_Message(status.get()))));
  throw py::error_already_set();
}

py::list ToList(const TN_Strings* strings) {
  py::list list;
  for (int i = 0; i < TN_StringsCount(strings); ++i) list.append(Text(TN_StringsAt(strings, i)));
  return list;
}

py::tuple Describe(const TN_TensorInfo& info) {
  std::optional<std::vector<int64_t>> dims;
  if (info.num_dims >= 0) dims.emplace(info.dims, info.dims + info.num_dims);
  return py::make_tuple(Text(info.name), static_cast<int>(info.type), dims);
}

// Null unless the library can read the array as it lies. Numbers are borrowed, and strings copied.
Owned<TF_Tensor> ToTensor(py::handle value, TF_DataType type, const py::object& dtype) {
  if (!py::isinstance<py::array>(value)) return nullptr;
  const auto array = py::reinterpret_borrow<py::array>(value);
  if ((array.flags() & py::array::c_style) == 0) return nullptr;
  if (!array.dtype().is(dtype) && (dtype.is_none() || !array.dtype().equal(dtype))) return nullptr;
  const auto* dims = reinterpret_cast<const int64_t*>(array.shape());
  const int rank = static_cast<int>(array.ndim());
  if (type != TF_STRING) {
    void* data = const_cast<void*>(array.data());
    return Owned<TF_Tensor>(TF_NewTensor(type, dims, rank, data, array.nbytes(), nullptr, nullptr));
  }
  Owned<TF_Tensor> tensor(TF_AllocateTensor(type, dims, rank, array.size() * sizeof(TF_TString)));
  if (tensor == nullptr) throw std::bad_alloc();
  auto* cells = static_cast<TF_TString*>(TF_TensorData(tensor.get()));
  const auto* items = static_cast<PyObject* const*>(array.data());
  for (py::ssize_t i = 0, size = array.size(); i < size; ++i) {
    if (items[i] == nullptr || !PyBytes_Check(items[i])) return nullptr;
    const size_t length = PyBytes_GET_SIZE(items[i]);
    TF_TString_Copy(&cells[i], PyBytes_AS_STRING(items[i]), length);
    if (TF_TString_GetSize(&cells[i]) != length) throw std::bad_alloc();
  }
  return tensor;
}

// An array of numbers keeps the tensor, and uses its memory.
py::array ToArray(Owned<TF_Tensor> tensor, const py::dtype& dtype) {
  std::vector<py::ssize_t> shape(TF_NumDims(tensor.get()));
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = TF_Dim(tensor.get(), static_cast<int>(i));
  void* data = TF_TensorData(tensor.get());
  if (TF_TensorType(tensor.get()) != TF_STRING) {
    const auto owner = py::reinterpret_steal<py::object>(
        PyCapsule_New(tensor.get(), nullptr, [](PyObject* capsule) {
          TF_DeleteTensor(static_cast<TF_Tensor*>(PyCapsule_GetPointer(capsule, nullptr)));
        }));
    if (!owner) throw py::error_already_set();
    static_cast<void>(tensor.release());
    return {dtype, std::move(shape), data, owner};
  }
  py::array array(dtype, std::move(shape));
  const auto* cells = static_cast<const TF_TString*>(data);
  auto* items = static_cast<PyObject**>(array.mutable_data());
  for (py::ssize_t i = 0, size = array.size(); i < size; ++i) {
    py::bytes text(TF_TString_GetDataPointer(&cells[i]), TF_TString_GetSize(&cells[i]));
    Py_XSETREF(items[i], text.release().ptr());
  }
  return array;
}

class Signature {
 public:
  Signature(std::shared_ptr<TF_Session> session, const TN_Signature* signature)
      : session_(std::move(session)), signature_(signature) {
    const py::object numpy_dtype = py::module_::import("tenon.dtypes").attr("_numpy_dtype_of");
    const auto port = [&](const TN_TensorInfo* info) {
      return Port{info, Text(info->name), numpy_dtype(static_cast<int>(info->type))};
    };
    for (int i = 0; i < TN_SignatureNumInputs(signature); ++i) {
      inputs_.push_back(port(TN_SignatureInput(signature, i)));
    }
    for (int i = 0; i < TN_SignatureNumOutputs(signature); ++i) {
      outputs_.push_back(port(TN_SignatureOutput(signature, i)));
    }
  }

  py::str key() const { return Text(TN_SignatureKey(signature_)); }
  py::list inputs() const { return DescribeAll(inputs_); }
  py::list outputs() const { return DescribeAll(outputs_); }

  py::list UnsupportedOps() const {
    Owned<TN_Strings> ops;
    CallLibrary(
        [&](TF_Status* status) { ops.reset(TN_SignatureUnsupportedOps(signature_, status)); });
    return ToList(ops.get());
  }

  py::object Run(const py::dict& arrays, const py::object& wrap) const {
    // One block for both: a small run is so short that allocations show.
    Tensors tensors(inputs_.size() + outputs_.size());
    std::vector<const char*> names(inputs_.size() + 1);  // Never null, which would mean all.
    int num_inputs = 0;
    for (const Port& input : inputs_) {
      PyObject* value = PyDict_GetItem(arrays.ptr(), input.name.ptr());
      if (value == nullptr) continue;
      tensors[num_inputs] = ToTensor(value, input.info->type, input.dtype).release();
      if (tensors[num_inputs] == nullptr) return py::none();
      names[num_inputs++] = input.info->name;
    }
    if (num_inputs != arrays.size()) return py::none();

    TF_Tensor** results = tensors.data() + num_inputs;
    CallLibrary([&](TF_Status* status) {
      TN_SessionRunSignature(session_.get(), nullptr, signature_, names.data(), tensors.data(),
                             num_inputs, nullptr, results, static_cast<int>(outputs_.size()),
                             status);
      for (int i = 0; i < static_cast<int>(outputs_.size()) && TF_GetCode(status) == TF_OK; ++i) {
        CheckResult(outputs_[i], results[i], status);
      }
    });
    py::dict outputs;
    for (const Port& output : outputs_) {
      Owned<TF_Tensor> result(std::exchange(*results++, nullptr));
      outputs[output.name] =
          wrap(ToArray(std::move(result), py::reinterpret_borrow<py::dtype>(output.dtype)));
    }
    return outputs;
  }

 private:
  struct Port {
    const TN_TensorInfo* info;
    py::str name;
    py::object dtype;  // None if NumPy has none.
  };

  // Deletes those that are left in it.
  struct Tensors : std::vector<TF_Tensor*> {
    using vector::vector;
    ~Tensors() {
      for (TF_Tensor* tensor : *this) TF_DeleteTensor(tensor);
    }
  };

  static py::list DescribeAll(const std::vector<Port>& ports) {
    py::list list;
    for (const Port& port : ports) list.append(Describe(*port.info));
    return list;
  }

  static void CheckResult(const Port& output, const TF_Tensor* result, TF_Status* status) {
    const TF_DataType type = TF_TensorType(result);
    if (type == output.info->type && !output.dtype.is_none()) return;
    const std::string message = std::string("output '") + output.info->name + "' is a " +
                                TN_DataTypeName(type) + ", which NumPy cannot hold";
    TF_SetStatus(status, TF_UNIMPLEMENTED, message.c_str());
  }

  std::shared_ptr<TF_Session> session_;
  const TN_Signature* signature_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

class Model {
 public:
  Model(const std::string& path, const std::vector<std::string>& tags, int threads, bool optimize) {
    const Owned<TF_SessionOptions> options(TF_NewSessionOptions());
    TN_SessionOptionsSetThreads(options.get(), threads);
    TN_SessionOptionsSetOptimize(options.get(), optimize);
    std::vector<const char*> tag_texts;
    for (const std::string& tag : tags) tag_texts.push_back(tag.c_str());
    CallLibrary([&](TF_Status* status) {
      const Owned<TF_Graph> graph(TF_NewGraph());
      session_ = Owned<TF_Session>(TF_LoadSessionFromSavedModel(
          options.get(), nullptr, path.c_str(), tag_texts.data(), static_cast<int>(tags.size()),
          graph.get(), nullptr, status));
    });
  }

  std::vector<Signature> signatures() const {
    const TN_Signatures* all = TN_SessionSignatures(session_.get());
    std::vector<Signature> signatures;
    for (int i = 0; i < TN_SignaturesCount(all); ++i) {
      signatures.emplace_back(session_, TN_SignaturesAt(all, i));
    }
    return signatures;
  }

  void Close() const {
    CallLibrary([&](TF_Status* status) { TF_CloseSession(session_.get(), status); });
  }

 private:
  std::shared_ptr<TF_Session> session_;
};

py::list TagSets(const std::string& path) {
  Owned<TN_TagSets> sets;
  CallLibrary([&](TF_Status* status) { sets.reset(TN_ReadTagSets(path.c_str(), status)); });
  py::list list;
  for (int i = 0; i < TN_TagSetsCount(sets.get()); ++i)
    list.append(ToList(TN_TagSetsAt(sets.get(), i)));
  return list;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.attr("version") = TN_Version();
  module.def("tag_sets", TagSets);
  py::class_<Signature>(module, "Signature")
      .def_property_readonly("key", &Signature::key)
      .def_property_readonly("inputs", &Signature::inputs)
      .def_property_readonly("outputs", &Signature::outputs)
      .def("unsupported_ops", &Signature::UnsupportedOps)
      .def("run", &Signature::Run);
  py::class_<Model>(module, "Model")
      .def(py::init<const std::string&, const std::vector<std::string>&, int, bool>())
      .def("signatures", &Model::signatures)
      .def("close", &Model::Close);
}

}  // namespace tenon::python
