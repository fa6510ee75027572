#pragma once

#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "c_api/eager_handles.h"

struct TFE_Op {
  ~TFE_Op() { DropInputs(); }

  void DropInputs() {
    for (TFE_TensorHandle* input : inputs) TFE_DeleteTensorHandle(input);
    inputs.clear();
    next_argument = 0;
  }
  // As in libtensorflow, the first value that an attribute gets is the one that counts.
  void SetAttr(std::string_view name, tenon::AttrValue value) {
    if (!attrs.Has(name)) attrs.Set(name, std::move(value));
  }

  TFE_Context* owner = nullptr;  // Only handed back: it may have been deleted.
  std::shared_ptr<tenon::eager::Context> context;
  std::shared_ptr<const tenon::OpDef> def;
  std::string device;
  tenon::Attrs attrs;
  std::vector<TFE_TensorHandle*> inputs;
  // The argument that the next input is for. It is past the end once that cannot be told.
  size_t next_argument = 0;
  std::exception_ptr error;  // The first of a setter that has no status.
};
