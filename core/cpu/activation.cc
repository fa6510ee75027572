#include "core/cpu/activation.h"

#include <cstring>
#include <iterator>

#include "core/base/error.h"

#define HWY_TARGET_INCLUDE "core/cpu/activation.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

#include "core/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using namespace vec;  // NOLINT(google-build-using-namespace)

void ActivateRows(const Activation& activation, const float* in, float* out, int64_t rows,
                  int64_t columns, int64_t stride) {
  const Floats alpha = Splat(activation.alpha);
  const Floats beta = Splat(activation.beta);
  const auto apply = [&](const auto& function) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      Map(function, columns, out + row * stride, in + row * stride);
    }
  };
  switch (activation.kind) {
    case ActivationKind::kNone:
      return;
    case ActivationKind::kClamp:
      return apply([=](Floats x) HWY_ATTR { return AtMost(AtLeast(x, alpha), beta); });
    case ActivationKind::kLeakyRelu:
      return apply([=](Floats x) HWY_ATTR { return hn::IfThenElse(x > Splat(0), x, x * alpha); });
    case ActivationKind::kElu:
      return apply([](Floats x) HWY_ATTR { return hn::IfThenElse(x < Splat(0), Expm1(x), x); });
    case ActivationKind::kSigmoid:
      return apply([](Floats x) HWY_ATTR { return Sigmoid(x); });
    case ActivationKind::kTanh:
      return apply([](Floats x) HWY_ATTR { return Tanh(x); });
    case ActivationKind::kSwish:
      return apply([=](Floats x) HWY_ATTR { return x * Sigmoid(alpha * x); });
    case ActivationKind::kHardSigmoid:
      return apply([=](Floats x) HWY_ATTR { return Clamp(hn::MulAdd(alpha, x, beta), 0, 1); });
    case ActivationKind::kHardSwish:
      return apply([=](Floats x) HWY_ATTR { return x * Clamp(hn::MulAdd(alpha, x, beta), 0, 1); });
    case ActivationKind::kGelu:
      return apply([](Floats x) HWY_ATTR {
        return x * hn::MulAdd(Erf(x * Splat(0.70710678f)), Splat(0.5f), Splat(0.5f));
      });
    case ActivationKind::kGeluTanh:
      // (1 + tanh u) / 2 is sigmoid(2 u).
      return apply([](Floats x) HWY_ATTR {
        return x * Sigmoid(x * Polynomial(x * x, 1.59576912f, 1.59576912f * 0.044715f));
      });
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {
namespace {

constexpr std::string_view kNames[] = {"none",       "clamp", "leaky_relu", "elu",
                                       "sigmoid",    "tanh",  "swish",      "hard_sigmoid",
                                       "hard_swish", "gelu",  "gelu_tanh"};

}  // namespace

Activation ParseActivation(std::string_view name, float alpha, float beta) {
  for (size_t i = 0; i < std::size(kNames); ++i) {
    if (kNames[i] == name) return {static_cast<ActivationKind>(i), alpha, beta};
  }
  Fail(Code::kInvalidArgument, "there is no activation named '", name, "'");
}

std::string_view NameOf(ActivationKind kind) { return kNames[static_cast<int>(kind)]; }

void ApplyActivation(const Activation& activation, const float* in, float* out, int64_t count) {
  if (activation.kind != ActivationKind::kNone) {
    TENON_DISPATCH(ActivateRows)(activation, in, out, 1, count, 0);
  } else if (in != out && count > 0) {
    std::memcpy(out, in, count * sizeof(float));
  }
}

void ApplyActivation(const Activation& activation, float* block, int64_t rows, int64_t columns,
                     int64_t stride) {
  if (stride == columns) return ApplyActivation(activation, block, block, rows * columns);
  TENON_DISPATCH(ActivateRows)(activation, block, block, rows, columns, stride);
}

}  // namespace tenon
#endif
