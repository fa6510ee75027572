#pragma once

#include <string>

#include "core/eager/context.h"
#include "core/ops/gradient.h"

namespace tenon::autodiff {

struct EagerValue final : Value::Impl {
  EagerValue() = default;
  explicit EagerValue(eager::Handle handle) : handle(std::move(handle)) {}

  DType dtype() const override { return handle.tensor.dtype(); }
  const Shape& shape() const override { return handle.tensor.shape(); }
  const Tensor* constant() const override { return &handle.tensor; }

  // Where a tape did not keep the elements, the tensor has only a dtype and a shape.
  eager::Handle handle;
};

// Runs a rule's ops at once. Tapes that are recording see them.
class EagerBuilder final : public Builder {
 public:
  explicit EagerBuilder(eager::Context& context) : context_(context) {}

  Value Wrap(eager::Handle handle);
  static const eager::Handle& HandleOf(const Value& value);

  Values Apply(std::string_view op, std::span<const Value> inputs, Attrs attrs) override;
  Value Constant(Tensor value) override;
  Value DynamicShape(const Value& x, DType dtype) override;
  VariableType TypeOfVariable(const Value& handle) override;
  std::string WalkName() const override;

 private:
  eager::Context& context_;
  const uint64_t walk_ = eager::NewHandleId();
};

}  // namespace tenon::autodiff
