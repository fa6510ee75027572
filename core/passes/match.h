// Helpers for recognising patterns by structure.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "core/passes/ir.h"

namespace tenon {

using OpNames = std::initializer_list<std::string_view>;

// The instruction that makes `value`, if it is one of `ops`.
Instr* MadeBy(const Value* value, OpNames ops);
// The instruction that alone reads `value`, if it is one of `ops`.
Instr* OnlyReadBy(const Value* value, OpNames ops);
// The input of a binary instruction that is not `known`.
Value* OtherInput(const Instr& instr, const Value* known);

// The element of a float32 constant that has exactly one.
std::optional<float> FloatScalar(const Value* value);
// The elements of an integer constant.
std::optional<std::vector<int64_t>> ConstantInts(const Value* value);
// Whether broadcasting `operand` against a tensor of `shape` surely leaves that shape as it is.
bool BroadcastsInto(const Shape& operand, const Shape& shape);

}  // namespace tenon
