// The attributes of eager ops, from Python's values.
#pragma once

#include <string>

#include "bindings/python/native/support.h"
#include "tenon/graph.h"

namespace tenon::python {

// Appends bytes that only an equal value gives. False if it is not a plain value or a list of them.
bool AppendKey(PyObject* value, std::string& key);

// `attrs` are in the normal form of `tenon._core.op_attrs`, with functions as their names.
Owned<TN_PreparedOp> Prepare(const TN_OpInfo& info, const py::dict& attrs);

}  // namespace tenon::python
