#include "core/passes/simplify.h"

#include <algorithm>
#include <numeric>

#include "core/passes/match.h"

namespace tenon {
namespace {

std::vector<int64_t> Iota(size_t size) {
  std::vector<int64_t> axes(size);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// A Transpose's permutation, if it is constant and valid for its input.
std::optional<std::vector<int64_t>> Permutation(const Instr& transpose) {
  auto axes = ConstantInts(transpose.inputs[1]);
  if (!axes || transpose.inputs[1]->shape().rank() != 1 ||
      std::ssize(*axes) != transpose.inputs[0]->shape().rank() ||
      !std::ranges::is_permutation(*axes, Iota(axes->size()))) {
    return {};
  }
  return axes;
}

bool IsNeutral(const Value* operand, float neutral, const Value* other) {
  return FloatScalar(operand) == neutral && BroadcastsInto(operand->shape(), other->shape());
}

// With equal sizes, one unknown dimension in the same place must be equal too.
bool KeepsShape(const Shape& from, const Shape& to) {
  return from.has_rank() && from == to && std::ranges::count(from, kUnknownDim) <= 1 &&
         std::ranges::count(from, 0) == 0;
}

// The input that `instr` always returns, or null.
Value* UnchangedInput(const Instr& instr) {
  if (instr.inputs.empty() || instr.outputs.size() != 1) return nullptr;
  Value* first = instr.inputs[0];
  if (instr.Is("Cast") && first->dtype == instr.output()->dtype) return first;
  if (instr.Is("AddN") && instr.inputs.size() == 1) return first;
  if (instr.Is("Transpose")) {
    const auto axes = Permutation(instr);
    return axes && std::ranges::is_sorted(*axes) ? first : nullptr;
  }
  if (instr.Is("Reshape") && instr.inputs[1]->constant() != nullptr &&
      KeepsShape(first->shape(), instr.output()->shape())) {
    return first;
  }
  if (instr.IsAnyOf({"Mul", "RealDiv"}) && IsNeutral(instr.inputs[1], 1, first)) return first;
  if (instr.Is("Mul") && IsNeutral(first, 1, instr.inputs[1])) return instr.inputs[1];
  return nullptr;
}

Instr* JoinTransposes(Body& body, Instr* outer) {
  const Instr* inner = outer->Is("Transpose") ? MadeBy(outer->inputs[0], {"Transpose"}) : nullptr;
  if (inner == nullptr) return outer;
  const auto first = Permutation(*inner);
  auto second = Permutation(*outer);
  if (!first || !second) return outer;
  for (int64_t& axis : *second) axis = (*first)[axis];
  return body.Replace(outer, "Transpose",
                      {inner->inputs[0], body.Constant(Tensor::Vector(*second))});
}

}  // namespace

void Simplify(Body& body) {
  for (Instr& each : body.instrs()) {
    if (!each.is_pure()) continue;
    const Instr* instr = JoinTransposes(body, &each);
    // Dropping an instruction must not drop a reason for being dead.
    if (!instr->guards.empty()) continue;
    if (Value* input = UnchangedInput(*instr)) body.ReplaceUses(instr->output(), input);
  }
}

}  // namespace tenon
