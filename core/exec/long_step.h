#pragma once

#include <cstdint>
#include <span>

#include "core/base/tensor.h"
#include "core/graph/op_def.h"
#include "core/graph/typed_op.h"

namespace tenon {

// Whether a kernel is to run in a ForkWindow: it takes no lock, and is large enough that the window
// costs nothing beside it. Kernels on strings may lock a cache of patterns.
inline bool RunsInForkWindow(const TypedOp& op, std::span<const Tensor* const> inputs,
                             std::span<const Shape> outputs) {
  constexpr int64_t kMinElements = 1 << 14;
  if (op.def->spec.effect != Effect::kPure) return false;
  bool is_large = false;
  for (const Tensor* input : inputs) {
    if (!IsPlain(input->dtype())) return false;
    is_large |= input->size() >= kMinElements;
  }
  for (const Shape& shape : outputs) {
    is_large |= shape.is_fully_known() && shape.num_elements() >= kMinElements;
  }
  return is_large;
}

}  // namespace tenon
