#include "core/ops/op.h"

#include "core/graph/bind.h"
#include "core/ops/builtin.h"

namespace tenon {

std::vector<Tensor> CallOp(std::string_view op, std::span<const Tensor* const> inputs,
                           Attrs attrs) {
  std::vector<DType> dtypes;
  for (const Tensor* input : inputs) dtypes.push_back(input->dtype());
  const auto typed = MakeTypedOp(BuiltinOps().Get(op), std::move(attrs), dtypes);
  Resources resources;
  return Evaluate(*typed, {typed->name, resources}, inputs);
}

Tensor CallOp1(std::string_view op, std::initializer_list<TensorArg> inputs, Attrs attrs) {
  std::vector<const Tensor*> tensors;
  for (const TensorArg& input : inputs) tensors.push_back(input.tensor);
  return std::move(CallOp(op, tensors, std::move(attrs)).front());
}

}  // namespace tenon
