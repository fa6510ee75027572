#pragma once

#include <cstdint>

#include "core/cpu/activation.h"

namespace tenon {

// What happens to a product on its way to memory:
//   out = activation(product * scale + bias + residual)
// A null pointer leaves its term out.
struct Epilogue {
  // The same for the part of the output that starts at `channel`, `offset` elements in.
  Epilogue At(int64_t channel, int64_t offset) const {
    const auto advance = [](const float* p, int64_t by) { return p != nullptr ? p + by : p; };
    return {advance(scale, channel), advance(bias, channel), advance(residual, offset), activation};
  }
  // A clamp is applied in registers; any other activation is a second pass over a cached block.
  bool clamps() const { return activation.kind == ActivationKind::kClamp; }
  bool needs_second_pass() const { return activation.kind > ActivationKind::kClamp; }

  const float* scale = nullptr;     // One per channel.
  const float* bias = nullptr;      // One per channel.
  const float* residual = nullptr;  // Laid out as the output, which it must not overlap.
  Activation activation = {};
};

}  // namespace tenon
