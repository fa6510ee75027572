// The activations that can follow a matrix product or a convolution.
#pragma once

#include <cstdint>
#include <string_view>

namespace tenon {

// Comments give each kind's name in attributes, and its formula. Only those that mention alpha or
// beta read them. NaN stays NaN.
enum class ActivationKind : uint8_t {
  kNone,         // "none"
  kClamp,        // "clamp": min(max(x, alpha), beta). Relu is (0, infinity) and Relu6 is (0, 6).
  kLeakyRelu,    // "leaky_relu": x > 0 ? x : alpha x
  kElu,          // "elu": x < 0 ? exp(x) - 1 : x
  kSigmoid,      // "sigmoid"
  kTanh,         // "tanh"
  kSwish,        // "swish": x sigmoid(alpha x)
  kHardSigmoid,  // "hard_sigmoid": min(max(alpha x + beta, 0), 1)
  kHardSwish,    // "hard_swish": x hard_sigmoid(x)
  kGelu,         // "gelu": x (1 + erf(x / sqrt 2)) / 2
  kGeluTanh,     // "gelu_tanh": x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2
};

struct Activation {
  ActivationKind kind = ActivationKind::kNone;
  float alpha = 0;
  float beta = 0;
};

// Throws on an unknown name.
Activation ParseActivation(std::string_view name, float alpha, float beta);
std::string_view NameOf(ActivationKind kind);

// These run on the calling thread. `out` may be `in`.
void ApplyActivation(const Activation& activation, const float* in, float* out, int64_t count);
// In place, on `rows` rows of `columns` elements that start `stride` elements apart.
void ApplyActivation(const Activation& activation, float* block, int64_t rows, int64_t columns,
                     int64_t stride);

}  // namespace tenon
