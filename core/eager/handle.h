#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "core/base/tensor.h"

namespace tenon::eager {

// Never 0, and never the same twice in a process.
uint64_t NewHandleId();

// A tensor that owns its elements, with the identity that gradient tapes know it by. A copy shares
// both.
struct Handle {
  Handle() = default;
  explicit Handle(Tensor value) : tensor(std::move(value)), id(NewHandleId()) {}

  explicit operator bool() const { return id != 0; }

  Tensor tensor;
  uint64_t id = 0;
};

using Inputs = std::span<const Handle* const>;

}  // namespace tenon::eager
