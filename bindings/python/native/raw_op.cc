// RawOp, the type of the functions in tenon.raw_ops. It runs the common eager calls with no Python
// in between, and hands the rest to tenon._core.execute, which has all the rules and messages.

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "bindings/python/native/op_attrs.h"
#include "tenon/gpu.h"

// After Python.h, which it needs.
#include <structmember.h>

namespace tenon::python {
namespace {

// No op has this many keywords, or type attributes.
constexpr size_t kMaxKeywords = 48;
// Attributes that differ on every call, such as seeds, must not fill memory.
constexpr size_t kMaxPrepared = 256;
// Ops on fewer elements keep the GIL: they take microseconds, and getting it back from a busy
// thread takes 5 ms.
constexpr int64_t kFewElements = 4096;

PyTypeObject* variable_type = nullptr;
PyObject* read_method = nullptr;

// A vector that allocates only for long lists.
template <typename T, size_t N>
class Few {
 public:
  Few() = default;
  Few(const Few&) = delete;
  Few& operator=(const Few&) = delete;

  void resize(size_t size) {
    if (size > N) many_.resize(size);
    data_ = size > N ? many_.data() : few_.data();
    size_ = size;
  }
  // Unlike `resize`, it keeps the elements.
  void Shrink(size_t size) { size_ = size; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  size_t size() const { return size_; }

 private:
  std::array<T, N> few_{};
  std::vector<T> many_;
  T* data_ = few_.data();
  size_t size_ = 0;
};

using Handles = Few<TFE_TensorHandle*, 12>;

// Deletes those that are left in it.
struct Results : Handles {
  ~Results() {
    for (TFE_TensorHandle* handle : *this) {
      if (handle != nullptr) TFE_DeleteTensorHandle(handle);
    }
  }

  // Fills a new list or tuple.
  py::object MoveInto(py::object sequence) {
    PyObject** items = PySequence_Fast_ITEMS(sequence.ptr());
    for (TFE_TensorHandle*& handle : *this) {
      *items++ = WrapHandle(std::exchange(handle, nullptr)).release().ptr();
    }
    return sequence;
  }
};

int64_t CountElements(Handles& handles) {
  int64_t count = 0;
  for (const TFE_TensorHandle* handle : handles)
    count += TN_TensorHandleLayout(handle).num_elements;
  return count;
}

struct Prepared {
  Owned<TN_PreparedOp> op;
  size_t num_outputs = 1;  // Of its last run.
  bool gave_few = false;   // Likewise. Small inputs may ask for a large output.
};

class Op {
 public:
  Op(const std::string& type, const py::list& keywords, size_t num_required, bool is_plain,
     bool may_wait, py::object fallback)
      : info_(TN_FindOp(type.c_str())),
        num_required_(num_required),
        is_plain_(is_plain),
        may_wait_(may_wait),
        fallback_(std::move(fallback)),
        result_type_(fallback_.attr("result_type")) {
    if (info_ == nullptr || keywords.size() > kMaxKeywords || info_->num_attrs > kMaxKeywords) {
      throw py::value_error("cannot make a function for the op " + type);
    }
    for (const py::handle keyword : keywords) {
      keywords_.push_back(Steal(PyUnicode_InternFromString(keyword.cast<std::string>().c_str())));
    }
    for (const TN_OpArg& arg : std::span(info_->inputs, info_->num_inputs)) {
      args_.push_back(Describe(arg));
    }
    for (const TN_OpAttr& attr : std::span(info_->attrs, info_->num_attrs)) {
      calls_functions_ |= attr.type == TF_ATTR_FUNC;
    }
  }

  py::object Call(PyObject* const* args, size_t num_positional, PyObject* names) {
    PyObject* slots[kMaxKeywords];
    const std::span values(slots, keywords_.size());
    if (num_positional != 0) Refuse("takes only keywords");
    Bind(args, names, values);
    if (is_plain_ && !calls_functions_ && IsEager()) {
      if (py::object result = RunPlain(values)) return result;
    }
    return fallback_.attr("call")(ToTuple(values));
  }

  py::object Run(const py::list& tensors, const py::dict& attrs) {
    std::string key = "=";  // Unlike any of RunPlain's.
    bool has_key = !calls_functions_;
    for (const auto [name, value] : attrs) {
      has_key = has_key && AppendKey(name.ptr(), key) && AppendKey(value.ptr(), key);
    }
    std::shared_ptr<Prepared> prepared = has_key ? Find(key) : nullptr;
    if (prepared == nullptr) prepared = Make(has_key ? &key : nullptr, attrs);
    const py::tuple kept(tensors);
    Handles inputs;
    inputs.resize(kept.size());
    for (size_t i = 0; i < kept.size(); ++i) inputs[i] = HandleOf(kept[i]);
    Results results;
    Execute(*prepared, inputs, results);
    return results.MoveInto(py::list(results.size()));
  }

 private:
  struct Arg {
    TF_DataType type;          // If it is fixed.
    int type_attr = -1;        // The index of its attribute, if it has one.
    TF_DataType default_type;  // That attribute's.
    bool is_list;
  };

  // One tensor of an argument.
  struct Input {
    py::object value;  // Kept, since another thread could change the list that it came from.
    const Arg* arg;
    Owned<TFE_TensorHandle> converted;
  };
  using Inputs = Few<Input, 12>;

  Arg Describe(const TN_OpArg& arg) const {
    Arg described = {.type = arg.type,
                     .default_type = {},
                     .is_list = *arg.number_attr != '\0' || *arg.type_list_attr != '\0'};
    for (int i = 0; i < info_->num_attrs; ++i) {
      const TN_OpAttr& attr = info_->attrs[i];
      if (std::strcmp(attr.name, arg.type_attr) != 0) continue;
      described.type_attr = i;
      if (attr.has_default) described.default_type = TF_DataType(attr.default_value.ints[0]);
    }
    return described;
  }

  [[noreturn]] void Refuse(const std::string& reason) const {
    std::string message = info_->name + (" " + reason) + "; its keywords are";
    for (const py::object& keyword : keywords_) message += " " + keyword.cast<std::string>();
    throw py::type_error(message);
  }

  size_t IndexOf(py::handle name) const {
    for (size_t i = 0; i < keywords_.size(); ++i) {
      if (keywords_[i].is(name)) return i;
    }
    for (size_t i = 0; i < keywords_.size(); ++i) {
      if (keywords_[i].equal(name)) return i;
    }
    Refuse("has no keyword " + py::repr(name).cast<std::string>());
  }

  void Bind(PyObject* const* args, PyObject* names, std::span<PyObject*> values) const {
    std::ranges::fill(values, nullptr);
    for (Py_ssize_t i = 0; names != nullptr && i < PyTuple_GET_SIZE(names); ++i) {
      values[IndexOf(PyTuple_GET_ITEM(names, i))] = args[i];
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] != nullptr) continue;
      if (i < num_required_) Refuse("needs " + py::repr(keywords_[i]).cast<std::string>());
      values[i] = Py_None;
    }
  }

  static py::tuple ToTuple(std::span<PyObject*> values) {
    py::tuple tuple(values.size());
    for (size_t i = 0; i < values.size(); ++i) tuple[i] = py::handle(values[i]);
    return tuple;
  }

  std::shared_ptr<Prepared> Find(const std::string& key) {
    if (last_ != nullptr && last_->first == key) return last_->second;
    const auto found = prepared_.find(key);
    if (found == prepared_.end()) return nullptr;
    last_ = &*found;
    return found->second;
  }

  std::shared_ptr<Prepared> Make(const std::string* key, const py::dict& attrs) {
    auto prepared = std::make_shared<Prepared>(Prepare(*info_, attrs));
    if (key != nullptr) {
      last_ = nullptr;
      if (prepared_.size() >= kMaxPrepared) prepared_.clear();
      prepared_[*key] = prepared;
    }
    return prepared;
  }

  bool Flatten(std::span<PyObject*> values, Inputs& inputs) const {
    size_t count = 0;
    for (size_t i = 0; i < args_.size(); ++i) {
      if (args_[i].is_list) {
        if (!PyList_Check(values[i]) && !PyTuple_Check(values[i])) return false;
        if (PySequence_Fast_GET_SIZE(values[i]) == 0) return false;
      }
      count += args_[i].is_list ? PySequence_Fast_GET_SIZE(values[i]) : 1;
    }
    inputs.resize(count);
    Input* input = inputs.begin();
    for (size_t i = 0; i < args_.size(); ++i) {
      std::span items = values.subspan(i, 1);
      if (args_[i].is_list) {
        items = {PySequence_Fast_ITEMS(values[i]), size_t(PySequence_Fast_GET_SIZE(values[i]))};
      }
      for (PyObject* item : items) {
        input->value = py::reinterpret_borrow<py::object>(item);
        input++->arg = &args_[i];
      }
    }
    return true;
  }

  static Owned<TFE_TensorHandle> ConvertAlone(py::handle value, TF_DataType default_type) {
    const bool is_real = default_type == TF_FLOAT || default_type == TF_DOUBLE;
    if (!IsNumpy(value)) return Convert(value, default_type);
    // NumPy's data keeps its dtype, except that an array of floats takes a real default.
    Owned<TFE_TensorHandle> own = Convert(value, {});
    if (own == nullptr || !is_real) return own;
    return TFE_TensorHandleDataType(own.get()) == default_type ? std::move(own) : nullptr;
  }

  // Tensors decide the dtypes of the other inputs that share their type attribute.
  bool ConvertInputs(Inputs& inputs, Handles& handles) const {
    std::array<uint8_t, kMaxKeywords> types = {};
    const auto note = [&](const Input& input, TFE_TensorHandle* handle) {
      if (input.arg->type_attr < 0 || types[input.arg->type_attr] != 0) return;
      types[input.arg->type_attr] = TFE_TensorHandleDataType(handle);
    };
    handles.resize(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      Input& input = inputs[i];
      handles[i] = FindHandle(input.value);
      if (handles[i] == nullptr && PyObject_TypeCheck(input.value.ptr(), variable_type)) {
        if (input.arg->type == TF_RESOURCE) return false;
        input.value = Steal(PyObject_CallMethodNoArgs(input.value.ptr(), read_method));
        if ((handles[i] = FindHandle(input.value)) == nullptr) return false;
      }
      if (handles[i] != nullptr) note(input, handles[i]);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (handles[i] != nullptr) continue;
      Input& input = inputs[i];
      const Arg& arg = *input.arg;
      const auto type = arg.type_attr < 0 ? arg.type : TF_DataType(types[arg.type_attr]);
      input.converted =
          type != 0 ? Convert(input.value, type) : ConvertAlone(input.value, arg.default_type);
      if ((handles[i] = input.converted.get()) == nullptr) return false;
      note(input, handles[i]);
    }
    return true;
  }

  // Null, with nothing run, if the call is not a common one.
  py::object RunPlain(std::span<PyObject*> values) {
    std::string key;
    for (PyObject* value : values.subspan(args_.size(), values.size() - args_.size() - 1)) {
      if (!AppendKey(value, key)) return {};
    }
    Inputs inputs;
    Handles handles;
    if (!Flatten(values, inputs) || !ConvertInputs(inputs, handles)) return {};
    std::shared_ptr<Prepared> prepared = Find(key);
    if (prepared == nullptr) prepared = Make(&key, fallback_.attr("attrs")(ToTuple(values)));
    Results results;
    Execute(*prepared, handles, results);
    return Package(results);
  }

  void Execute(Prepared& prepared, Handles& inputs, Results& results) const {
    const bool is_quick = !may_wait_ && prepared.gave_few && CountElements(inputs) < kFewElements;
    const Status status;
    const auto run = [&](size_t room) {
      results.resize(room);
      const auto execute = [&] {
        return static_cast<size_t>(TN_Execute(prepared.op.get(), nullptr, inputs.begin(),
                                              inputs.size(), results.begin(), room, status));
      };
      if (is_quick) return execute();
      const Unlocked unlocked;
      return execute();
    };
    size_t count = run(prepared.num_outputs);
    if (count > results.size()) count = run(count);
    status.Check();
    prepared.num_outputs = count;
    results.Shrink(count);
    prepared.gave_few = CountElements(results) < kFewElements;
  }

  py::object Package(Results& results) const {
    if (info_->num_outputs == 0) return py::none();
    if (info_->num_outputs > 1) {
      auto* type = reinterpret_cast<PyTypeObject*>(result_type_.ptr());
      return results.MoveInto(Steal(type->tp_alloc(type, results.size())));
    }
    const TN_OpArg& output = info_->outputs[0];
    if (*output.number_attr != '\0' || *output.type_list_attr != '\0') {
      return results.MoveInto(py::list(results.size()));
    }
    return WrapHandle(std::exchange(results[0], nullptr));
  }

  const TN_OpInfo* info_;
  std::vector<py::object> keywords_;
  std::vector<Arg> args_;
  size_t num_required_;
  bool is_plain_;
  bool may_wait_;
  bool calls_functions_ = false;  // Then nothing is cached, since that would keep them alive.
  py::object fallback_;
  py::object result_type_;
  std::unordered_map<std::string, std::shared_ptr<Prepared>> prepared_;
  const decltype(prepared_)::value_type* last_ = nullptr;
};

struct OpObject {
  PyObject base;
  vectorcallfunc call;
  PyObject* dict;
  Op* op;
};

OpObject& Cast(PyObject* self) { return *reinterpret_cast<OpObject*>(self); }

PyObject* Call(PyObject* self, PyObject* const* args, size_t count, PyObject* names) {
  return Slot([&] { return Cast(self).op->Call(args, PyVectorcall_NARGS(count), names); });
}

PyObject* Run(PyObject* self, PyObject* arguments) {
  return Slot([&] {
    const auto args = py::reinterpret_borrow<py::tuple>(arguments);
    return Cast(self).op->Run(py::object(args[0]), py::object(args[1]));
  });
}

// Pickled by name, as functions are.
PyObject* Reduce(PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__name__"); }

PyObject* Repr(PyObject* self) {
  return Slot([&] { return py::str("<raw op {}>").format(py::getattr(self, "__name__")); });
}

PyObject* New(PyTypeObject* type, PyObject* arguments, PyObject*) {
  return Slot([&] {
    const auto args = py::reinterpret_borrow<py::tuple>(arguments);
    py::object self = Steal(type->tp_alloc(type, 0));
    Cast(self.ptr()).call = Call;
    Cast(self.ptr()).op =
        new Op(args[0].cast<std::string>(), py::object(args[1]), args[2].cast<size_t>(),
               args[3].cast<bool>(), args[4].cast<bool>(), args[5]);
    return self;
  });
}

void Deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  delete Cast(self).op;
  Py_XDECREF(Cast(self).dict);
  type->tp_free(self);
  Py_DECREF(type);
}

void DefineRawOp(py::module_& module) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(OpObject, call), READONLY, nullptr},
      {"__dictoffset__", T_PYSSIZET, offsetof(OpObject, dict), READONLY, nullptr},
      {}};
  static PyGetSetDef properties[] = {
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr}, {}};
  static PyMethodDef methods[] = {
      {"run", Run, METH_VARARGS, nullptr}, {"__reduce__", Reduce, METH_NOARGS, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(New)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(Deallocate)},
                         {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_repr, reinterpret_cast<void*>(Repr)},
                         {Py_tp_members, members},
                         {Py_tp_getset, properties},
                         {Py_tp_methods, methods},
                         {}};
  PyType_Spec spec = {"tenon._native.RawOp", sizeof(OpObject), 0,
                      Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_HAVE_VECTORCALL, slots};
  module.attr("RawOp") = Steal(PyType_FromSpec(&spec));
  module.def("set_variable_type", [](py::type type) {
    variable_type = reinterpret_cast<PyTypeObject*>(type.release().ptr());
    read_method = PyUnicode_InternFromString("value");
  });
}

const Area kRawOp(DefineRawOp);

}  // namespace
}  // namespace tenon::python
