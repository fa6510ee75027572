#include "core/graph/kernel.h"

#include <algorithm>

namespace tenon {

Tensor& Step::Allocate(int i, const Shape& shape) {
  Slot& slot = outputs_[i];
  slot.SetLayout(op_.outputs[i].carried(), shape);
  slot.Provide();
  return slot.tensor;
}

void Step::SetOutput(int i, Tensor value) {
  const DType dtype = op_.outputs[i].carried();
  Require(value && value.dtype() == dtype, "output ", i, " must be ", dtype, ", but the value is ",
          value);
  if (value.is_borrowed()) {
    Tensor& copy = Allocate(i, value.shape());
    CopyElements(dtype, copy.data(), value.data(), value.size());
    return;
  }
  outputs_[i].SetLayout(dtype, value.shape());
  outputs_[i].tensor.MoveDataFrom(value);
}

Tensor Step::Take(int i) {
  Tensor& source = inputs_[i].slot->tensor;
  if (!inputs_[i].is_last_use || source.is_borrowed()) return source;
  Tensor taken = source.View();
  taken.MoveDataFrom(source);
  return taken;
}

void* Step::ScratchBytes(size_t bytes) {
  Require(static_cast<int64_t>(bytes) >= 0, "a kernel asked for negative scratch space");
  if (bytes > scratch_.size() || scratch_.size() == 0) {
    scratch_ = Memory();  // Free first, for a lower peak.
    scratch_ = Memory(std::max<size_t>(bytes + bytes / 8, 1024));
  }
  return scratch_.data();
}

Kernel::Kernel(void (*function)(Step&))
    : closure_(reinterpret_cast<void*>(function)),
      run_([](void* f, Step& step) { reinterpret_cast<void (*)(Step&)>(f)(step); }) {}

void Kernel::FreeBytes(void* closure) { ::operator delete(closure); }

const Tensor& BindContext::value(int input) const {
  CheckByValue(input);
  return *inputs_[input];
}

}  // namespace tenon
