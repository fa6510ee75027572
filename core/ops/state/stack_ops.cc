// Stacks, on which version 1 loops save values for their gradients.
#include <mutex>

#include "core/ops/op.h"

namespace tenon {
namespace {

// Only its handles own it, so it ends with the run.
class Stack final : public Object {
 public:
  static constexpr std::string_view kKind = "stack";

  // A negative `max_size` is no limit.
  Stack(DType dtype, int32_t max_size) : dtype_(dtype), max_size_(max_size) {}

  std::string_view kind() const override { return kKind; }

  void Push(const Tensor& value) {
    const auto lock = LockOpen(value.dtype());
    Require(max_size_ < 0 || items_.size() < max_size_, "the stack is full, with ", max_size_,
            " elements");
    items_.push_back(value);
  }

  Tensor Pop(DType dtype) {
    const auto lock = LockOpen(dtype);
    Require(!items_.empty(), "cannot pop from an empty stack");
    Tensor top = std::move(items_.back());
    items_.pop_back();
    return top;
  }

  void Close() {
    const std::scoped_lock lock(mutex_);
    items_.clear();
    closed_ = true;
  }

 private:
  std::unique_lock<std::mutex> LockOpen(DType dtype) {
    std::unique_lock lock(mutex_);
    Require(!closed_, "the stack has been closed");
    Require(dtype == dtype_, "the stack holds ", dtype_, ", but is used as ", dtype);
    return lock;
  }

  const DType dtype_;
  const int32_t max_size_;
  std::mutex mutex_;
  std::vector<Tensor> items_;
  bool closed_ = false;
};

// TensorFlow declares a handle as a pair, which it once was, although it passes a scalar.
void CreateShape(ShapeContext& c) { c.SetOutput(0, c.at_run_time() ? Shape{} : Shape{2}); }

void PushShape(ShapeContext& c) {
  if (!c.at_run_time()) c.SetOutput(0, c.Input(1));
}

Kernel CreateCpu(const BindContext& c) {
  return [dtype = c.attrs().Type("elem_type")](Step& s) {
    *s.out<ObjectRef>(0) = std::make_shared<Stack>(dtype, s.input(0).scalar<int32_t>());
  };
}

Kernel PushCpu(const BindContext& /*c*/) {
  return [](Step& s) {
    auto& stack = s.input(0).object<Stack>();
    Tensor value = s.Take(1);
    stack.Push(value);
    s.SetOutput(0, std::move(value));
  };
}

Kernel PopCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0)](Step& s) {
    s.SetOutput(0, s.input(0).object<Stack>().Pop(dtype));
  };
}

Kernel CloseCpu(const BindContext& /*c*/) {
  return [](Step& s) { s.input(0).object<Stack>().Close(); };
}

constexpr OpSpec kOps[] = {
    {.signature = "StackV2(max_size: int32) -> (handle: resource)",
     .attrs = "elem_type: type; stack_name: string = ''",
     .shape = CreateShape,
     .cpu = CreateCpu,
     .effect = Effect::kOther},
    {.signature = "StackPushV2(handle: resource, elem: T) -> (output: T)",
     .attrs = "T: type; swap_memory: bool = false",
     .shape = PushShape,
     .cpu = PushCpu,
     .effect = Effect::kOther,
     .kept_inputs = "elem"},
    {.signature = "StackPopV2(handle: resource) -> (elem: elem_type)",
     .attrs = "elem_type: type",
     .shape = UnknownOutputs,
     .cpu = PopCpu,
     .effect = Effect::kOther},
    {.signature = "StackCloseV2(handle: resource) -> ()",
     .shape = UnknownOutputs,
     .cpu = CloseCpu,
     .effect = Effect::kOther},
};

}  // namespace

OpList StackOps() { return kOps; }

}  // namespace tenon
