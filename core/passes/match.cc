#include "core/passes/match.h"

namespace tenon {

Instr* MadeBy(const Value* value, OpNames ops) {
  Instr* producer = value->producer;
  return producer != nullptr && producer->routing <= Routing::kView && producer->IsAnyOf(ops)
             ? producer
             : nullptr;
}

Instr* OnlyReadBy(const Value* value, OpNames ops) {
  Instr* user = value->sole_user();
  return user != nullptr && user->routing <= Routing::kView && user->IsAnyOf(ops) ? user : nullptr;
}

Value* OtherInput(const Instr& instr, const Value* known) {
  return instr.inputs[instr.inputs[0] == known ? 1 : 0];
}

std::optional<float> FloatScalar(const Value* value) {
  const Tensor* tensor = value->constant();
  if (tensor == nullptr || tensor->dtype() != DType::kFloat || tensor->size() != 1) return {};
  return tensor->scalar<float>();
}

std::optional<std::vector<int64_t>> ConstantInts(const Value* value) {
  if (value->constant() == nullptr || !Contains(kIntegers, value->dtype)) return {};
  return value->constant()->ToInts();
}

bool BroadcastsInto(const Shape& operand, const Shape& shape) {
  if (operand.is_scalar()) return true;
  if (!operand.has_rank() || operand.rank() > shape.rank()) return false;
  for (int axis = -operand.rank(); axis < 0; ++axis) {
    const Dim dim = operand.dim(axis);
    if (dim != 1 && (dim < 0 || dim != shape.dim(axis))) return false;
  }
  return true;
}

}  // namespace tenon
