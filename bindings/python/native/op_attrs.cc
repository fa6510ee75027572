// The op table, and attributes, as Python sees them.

#include "bindings/python/native/op_attrs.h"

#include <cstring>
#include <span>
#include <vector>

namespace tenon::python {
namespace {

template <typename T>
void Append(char tag, T value, std::string& key) {
  char bytes[1 + sizeof(T)] = {tag};
  std::memcpy(bytes + 1, &value, sizeof(T));
  key.append(bytes, sizeof(bytes));
}

bool AppendText(const char* text, Py_ssize_t size, std::string& key) {
  Append('s', size, key);
  key.append(text, size);
  return true;
}

bool AppendItem(PyObject* value, std::string& key) {
  if (value == Py_None || PyBool_Check(value)) {
    key += value == Py_None ? 'n' : value == Py_True ? 't' : 'f';
  } else if (PyLong_CheckExact(value)) {
    int overflow = 0;
    Append('i', PyLong_AsLongLongAndOverflow(value, &overflow), key);
    return overflow == 0;
  } else if (PyFloat_CheckExact(value)) {
    Append('r', PyFloat_AS_DOUBLE(value), key);
  } else if (PyBytes_CheckExact(value)) {
    return AppendText(PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value), key);
  } else if (PyUnicode_CheckExact(value)) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(value, &size);
    if (text == nullptr) throw py::error_already_set();
    return AppendText(text, size, key);
  } else if (const TF_DataType type = DTypeNumber(value); type != 0) {
    Append('d', static_cast<uint8_t>(type), key);
  } else {
    const py::object dims = DimsOf(value);
    key += 'h';
    return dims && AppendKey(dims.ptr(), key);
  }
  return true;
}

template <typename T, typename Convert>
std::vector<T> Map(py::handle list, Convert convert) {
  std::vector<T> items;
  for (const py::handle item : list) items.push_back(convert(item));
  return items;
}

int64_t ToInt(py::handle value) {
  const int64_t number = PyLong_AsLongLong(value.ptr());
  if (number == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
  return number;
}

struct Shape {
  explicit Shape(py::handle shape) {
    const py::object items = shape.attr("_dims");
    if (items.is_none()) return;
    dims = Map<int64_t>(items, [](py::handle dim) { return dim.is_none() ? -1 : ToInt(dim); });
    rank = static_cast<int>(dims.size());
  }

  std::vector<int64_t> dims;
  int rank = -1;
};

void SetOne(TFE_Op* op, const TN_OpAttr& attr, py::handle value, TF_Status* status) {
  switch (attr.type) {
    case TF_ATTR_STRING: {
      const auto text = value.cast<std::string_view>();
      return TFE_OpSetAttrString(op, attr.name, text.data(), text.size());
    }
    case TF_ATTR_INT:
      return TFE_OpSetAttrInt(op, attr.name, ToInt(value));
    case TF_ATTR_FLOAT:
      return TFE_OpSetAttrFloat(op, attr.name, value.cast<float>());
    case TF_ATTR_BOOL:
      return TFE_OpSetAttrBool(op, attr.name, value.cast<bool>());
    case TF_ATTR_TYPE:
      return TFE_OpSetAttrType(op, attr.name, DTypeNumber(value));
    case TF_ATTR_SHAPE: {
      const Shape shape(value);
      return TFE_OpSetAttrShape(op, attr.name, shape.dims.data(), shape.rank, status);
    }
    case TF_ATTR_TENSOR:
      return TFE_OpSetAttrTensor(op, attr.name, TensorOf(value).get(), status);
    default: {
      const auto name = value.cast<std::string_view>();
      return TFE_OpSetAttrFunctionName(op, attr.name, name.data(), name.size());
    }
  }
}

void SetShapes(TFE_Op* op, const char* name, py::handle list, TF_Status* status) {
  const auto shapes = Map<Shape>(list, [](py::handle item) { return Shape(item); });
  std::vector<const int64_t*> dims;
  std::vector<int> ranks;
  for (const Shape& shape : shapes) {
    dims.push_back(shape.dims.data());
    ranks.push_back(shape.rank);
  }
  TFE_OpSetAttrShapeList(op, name, dims.data(), ranks.data(), ranks.size(), status);
}

void SetFunctions(TFE_Op* op, const char* name, py::handle list) {
  std::vector<Owned<TFE_Op>> owners;
  const auto functions = Map<const TFE_Op*>(list, [&](py::handle item) {
    const Status status;
    owners.emplace_back(TFE_NewOp(EagerContext(), item.cast<std::string>().c_str(), status));
    status.Check();
    return owners.back().get();
  });
  TFE_OpSetAttrFunctionList(op, name, const_cast<const TFE_Op**>(functions.data()),
                            functions.size());
}

void SetList(TFE_Op* op, const TN_OpAttr& attr, py::handle list, TF_Status* status) {
  const int count = static_cast<int>(py::len(list));
  const auto text = [](py::handle item) { return item.cast<std::string_view>(); };
  switch (attr.type) {
    case TF_ATTR_STRING:
      return TFE_OpSetAttrStringList(
          op, attr.name,
          Map<const void*>(list, [&](py::handle s) { return text(s).data(); }).data(),
          Map<size_t>(list, [&](py::handle s) { return text(s).size(); }).data(), count);
    case TF_ATTR_INT:
      return TFE_OpSetAttrIntList(op, attr.name, Map<int64_t>(list, ToInt).data(), count);
    case TF_ATTR_FLOAT:
      return TFE_OpSetAttrFloatList(
          op, attr.name, Map<float>(list, [](py::handle x) { return x.cast<float>(); }).data(),
          count);
    case TF_ATTR_BOOL:
      return TFE_OpSetAttrBoolList(op, attr.name, Map<unsigned char>(list, ToInt).data(), count);
    case TF_ATTR_TYPE:
      return TFE_OpSetAttrTypeList(op, attr.name, Map<TF_DataType>(list, DTypeNumber).data(),
                                   count);
    case TF_ATTR_SHAPE:
      return SetShapes(op, attr.name, list, status);
    case TF_ATTR_FUNC:
      return SetFunctions(op, attr.name, list);
    default:
      TF_SetStatus(status, TF_UNIMPLEMENTED, "an eager op cannot take a list of tensors");
  }
}

py::list Values(TF_AttrType type, const TN_AttrValues& values) {
  py::list list;
  for (int i = 0; i < values.count; ++i) {
    if (type == TF_ATTR_INT) {
      list.append(values.ints[i]);
    } else if (type == TF_ATTR_BOOL) {
      list.append(values.ints[i] != 0);
    } else if (type == TF_ATTR_TYPE) {
      list.append(DTypeObject(static_cast<TF_DataType>(values.ints[i])));
    } else if (type == TF_ATTR_FLOAT) {
      list.append(values.floats[i]);
    } else if (type == TF_ATTR_SHAPE) {
      list.append(ShapeObject(values.shapes[i].dims, values.shapes[i].num_dims));
    } else if (type == TF_ATTR_TENSOR) {
      list.append(WrapTensor(values.tensors[i]));
    } else {
      list.append(py::bytes(values.strings[i].data, values.strings[i].len));
    }
  }
  return list;
}

py::list Describe(std::span<const TN_OpArg> args) {
  py::list list;
  for (const TN_OpArg& arg : args) {
    const py::handle dtype = arg.type == 0 ? Py_None : DTypeObject(arg.type);
    list.append(py::make_tuple(arg.name, dtype, arg.type_attr, arg.number_attr, arg.type_list_attr,
                               arg.is_ref));
  }
  return list;
}

py::object OpInfo(const std::string& name) {
  const TN_OpInfo* op = TN_FindOp(name.c_str());
  if (op == nullptr) return py::none();
  py::list attrs;
  for (const TN_OpAttr& attr : std::span(op->attrs, op->num_attrs)) {
    py::object default_value = py::none();
    if (attr.has_default) default_value = Values(attr.type, attr.default_value);
    attrs.append(py::make_tuple(attr.name, static_cast<int>(attr.type), attr.is_list, default_value,
                                Values(attr.type, attr.allowed)));
  }
  return py::make_tuple(Describe(std::span(op->inputs, op->num_inputs)),
                        Describe(std::span(op->outputs, op->num_outputs)), attrs, op->is_stateful);
}

void DefineOpTable(py::module_& module) {
  module.def("op_info", OpInfo);
  module.def("op_names", [] { return ToList(Owned<TN_Strings>(TN_OpNames()).get()); });
}

const Area kOpTable(DefineOpTable);

}  // namespace

bool AppendKey(PyObject* value, std::string& key) {
  if (!PyList_Check(value) && !PyTuple_Check(value)) return AppendItem(value, key);
  const Py_ssize_t size = PySequence_Fast_GET_SIZE(value);
  key += '[';
  for (PyObject* item : std::span(PySequence_Fast_ITEMS(value), size)) {
    if (!AppendItem(item, key)) return false;
  }
  key += ']';
  return true;
}

Owned<TN_PreparedOp> Prepare(const TN_OpInfo& info, const py::dict& attrs) {
  const Status status;
  const Owned<TFE_Op> op(TFE_NewOp(EagerContext(), info.name, status));
  status.Check();
  for (const TN_OpAttr& attr : std::span(info.attrs, info.num_attrs)) {
    PyObject* value = PyDict_GetItemString(attrs.ptr(), attr.name);
    if (value == nullptr) continue;
    (attr.is_list ? SetList : SetOne)(op.get(), attr, value, status);
    status.Check();
  }
  Owned<TN_PreparedOp> prepared(TN_PrepareOp(op.get(), status));
  status.Check();
  return prepared;
}

}  // namespace tenon::python
