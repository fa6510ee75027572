// The two phases of running an op: bind (shapes in, closure out) and run.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "core/base/function_ref.h"
#include "core/base/memory.h"
#include "core/graph/resources.h"
#include "core/graph/typed_op.h"

namespace tenon {

class Call;

// Where a tensor lives while a program runs. Kernels use it only through Step.
struct Slot {
  // Gives `tensor` elements for its current layout: the planned ones if they are enough.
  void Provide() {
    if (planned != nullptr && tensor.bytes() <= planned_bytes) {
      tensor.BorrowData(planned);
    } else {
      tensor.AllocateData();
    }
  }
  void SetLayout(DType dtype, const Shape& shape) {
    if (tensor.dtype() == dtype && tensor.shape() == shape) return;
    tensor.SetLayout(dtype, shape);
    reshaped = true;
  }

  std::byte* planned = nullptr;
  size_t planned_bytes = 0;
  bool reshaped = false;  // Its readers must be bound again.
  bool dead = false;      // It is on the untaken side of a Switch.
  Tensor tensor;
};

// One execution of a kernel. Outputs whose shapes the shape function gave are already allocated;
// plain elements are uninitialised. The kernel must Allocate or SetOutput each of the others.
// Inputs are read-only, never overlap an output, and may not be read past their end.
class Step {
 public:
  struct Input {
    Slot* slot;
    bool is_last_use;
  };

  Step(const TypedOp& op, const Input* inputs, Slot* outputs, Memory& scratch, const Call* call)
      : op_(op), inputs_(inputs), outputs_(outputs), scratch_(scratch), call_(call) {}

  int num_inputs() const { return static_cast<int>(op_.inputs.size()); }
  int num_outputs() const { return static_cast<int>(op_.outputs.size()); }
  const Tensor& input(int i) const { return inputs_[i].slot->tensor; }
  Tensor& output(int i) { return outputs_[i].tensor; }
  template <typename T = std::byte>
  const T* in(int i) const {
    return input(i).data<T>();
  }
  template <typename T = std::byte>
  T* out(int i) {
    return output(i).data<T>();
  }

  // Allocates an output whose shape depends on the data.
  Tensor& Allocate(int i, const Shape& shape);
  // Makes `value` the output, without a copy unless it is borrowed. Throws on the wrong dtype.
  void SetOutput(int i, Tensor value);
  // An owner of the input's elements, to keep. If nothing else needs them, it is exclusive and may
  // be changed in place. Do not read the input afterwards.
  Tensor Take(int i);

  // Aligned, uninitialised room for `count` plain values. Each call returns the same block, so ask
  // once, before any parallel loop, for all that is needed.
  template <typename T = std::byte>
  T* Scratch(int64_t count) {
    return static_cast<T*>(ScratchBytes(CheckedMultiply(count, sizeof(T))));
  }

  // Null outside a session's run.
  const Call* call() const { return call_; }

 private:
  void* ScratchBytes(size_t bytes);

  const TypedOp& op_;
  const Input* inputs_;
  Slot* outputs_;
  Memory& scratch_;
  const Call* call_;
};

// A closure `void(Step&)`. One thread runs it at a time, so it may be mutable; but it is dropped
// whenever the op is bound again, so state that matters belongs in BindContext::NodeState.
class Kernel {
 public:
  Kernel() = default;
  Kernel(void (*function)(Step&));
  template <typename F>
    requires(std::is_class_v<F> && std::is_invocable_v<F&, Step&>)
  Kernel(F closure)
      : closure_(new F(std::move(closure))),
        run_([](void* f, Step& step) { (*static_cast<F*>(f))(step); }) {
    if constexpr (!std::is_trivially_destructible_v<F> || alignof(F) > alignof(std::max_align_t)) {
      destroy_ = [](void* f) { delete static_cast<F*>(f); };
    } else {
      destroy_ = FreeBytes;
    }
  }
  Kernel(Kernel&& other) noexcept { *this = std::move(other); }
  Kernel& operator=(Kernel&& other) noexcept {
    std::swap(closure_, other.closure_);
    std::swap(run_, other.run_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Kernel() {
    if (destroy_ != nullptr) destroy_(closure_);
  }

  explicit operator bool() const { return run_ != nullptr; }
  void Run(Step& step) const { run_(closure_, step); }

 private:
  static void FreeBytes(void* closure);

  void* closure_ = nullptr;
  void (*run_)(void*, Step&) = nullptr;
  void (*destroy_)(void*) = nullptr;
};

// What binding sees: concrete shapes that the shape function has accepted. The kernel may keep
// references to attrs() and resources(), and must copy anything else that it needs.
class BindContext : public OpContext {
 public:
  struct Node {
    const std::string& name;
    Resources& resources;
    // Per input, the tensor if it is a constant of the program, or null. May be empty.
    std::span<const Tensor* const> constants = {};
  };

  BindContext(const TypedOp& op, const Node& node, std::span<const Tensor* const> inputs,
              std::span<const Shape> output_shapes)
      : OpContext(op), node_(node), inputs_(inputs), output_shapes_(output_shapes) {}

  const Shape& shape(int input) const { return inputs_[input]->shape(); }
  const Shape& output_shape(int output) const { return output_shapes_[output]; }
  // The input must be in `value_inputs`.
  const Tensor& value(int input) const;
  // The input if it never changes under this kernel, as weights do not; otherwise null.
  const Tensor* constant(int input) const {
    return node_.constants.empty() ? nullptr : node_.constants[input];
  }

  // Unique in the session, and the same in every run.
  const std::string& node_name() const { return node_.name; }
  Resources& resources() const { return node_.resources; }

  // State that belongs to this node for the session's life, such as a random stream. Concurrent
  // runs share it, so T does its own locking.
  template <typename T, typename... Args>
  std::shared_ptr<T> NodeState(const Args&... args) const {
    return std::static_pointer_cast<T>(resources().NodeState(
        node_name(), [&] { return std::shared_ptr<void>(std::make_shared<T>(args...)); }));
  }

  // A form derived from a constant, such as packed weights, that is built once and shared by all
  // kernels which hold it. `layout` names the form, and everything besides `source` that it
  // depends on. `make` returns a T.
  template <typename T, typename Make>
  std::shared_ptr<const T> Derived(const Tensor& source, std::string_view layout,
                                   const Make& make) const {
    return std::static_pointer_cast<const T>(resources().Derived(
        source, layout, [&] { return std::shared_ptr<const void>(new T(make())); }));
  }

 private:
  const Node& node_;
  std::span<const Tensor* const> inputs_;
  std::span<const Shape> output_shapes_;
};

}  // namespace tenon
