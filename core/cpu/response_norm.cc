#include "core/cpu/response_norm.h"

#include <algorithm>

// clang-format off
#define HWY_TARGET_INCLUDE "core/cpu/response_norm.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "core/cpu/vector_math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using vec::Floats;
using vec::Splat;

// `values` has `radius` zeros on either side.
void SumWindows(const ResponseNorm& norm, const float* values, float* sums) {
  int64_t c = 0;
  for (; c + vec::kLanes <= norm.channels; c += vec::kLanes) {
    Floats sum = Splat(0);
    for (int64_t k = c - norm.radius; k <= c + norm.radius; ++k) sum += vec::Load(values + k);
    vec::Store(sum, sums + c);
  }
  if (c == norm.channels) return;
  Floats sum = Splat(0);
  for (int64_t k = c - norm.radius; k <= c + norm.radius; ++k)
    sum += vec::LoadFirst(values + k, norm.channels - c);
  vec::StoreFirst(sum, sums + c, norm.channels - c);
}

// Fills `bases` with what is raised to -beta. Returns a part of `scratch` that suits SumWindows.
float* FindBases(const ResponseNorm& norm, const float* x, float* bases, float* scratch) {
  float* padded = scratch + norm.radius;
  std::fill(scratch, padded, 0.0f);
  std::fill_n(padded + norm.channels, norm.radius, 0.0f);
  vec::Map([](Floats value) HWY_ATTR { return value * value; }, norm.channels, padded, x);
  SumWindows(norm, padded, bases);
  vec::Map([alpha = norm.alpha, bias = norm.bias](Floats sum)
               HWY_ATTR { return hn::MulAdd(sum, Splat(alpha), Splat(bias)); },
           norm.channels, bases, bases);
  return padded;
}

void DivideByPowers(const ResponseNorm& norm, const float* values, const float* bases, float* out) {
  const auto divide = [beta = norm.beta](Floats value, Floats base) HWY_ATTR {
    if (beta == 1) return value / base;
    if (beta != 0.5f && beta != 0.75f) return value * vec::Exp(vec::Log(base) * Splat(-beta));
    const Floats root = hn::Sqrt(base);
    return value / (beta == 0.5f ? root : root * hn::Sqrt(root));
  };
  vec::Map(divide, norm.channels, out, values, bases);
}

void Normalize(const ResponseNorm& norm, const float* x, float* y, float* scratch) {
  FindBases(norm, x, y, scratch);
  DivideByPowers(norm, x, y, y);
}

void NormalizeGrad(const ResponseNorm& norm, const float* y_grad, const float* x, const float* y,
                   float* x_grad, float* scratch) {
  float* bases = scratch;
  float* sums = bases + norm.channels;
  float* padded = FindBases(norm, x, bases, sums + norm.channels);
  vec::Map([](Floats grad, Floats out, Floats base) HWY_ATTR { return grad * out / base; },
           norm.channels, padded, y_grad, y, bases);
  SumWindows(norm, padded, sums);
  DivideByPowers(norm, y_grad, bases, x_grad);
  const float factor = -2 * norm.alpha * norm.beta;
  vec::Map([factor](Floats direct, Floats in, Floats sum)
               HWY_ATTR { return hn::MulAdd(in * Splat(factor), sum, direct); },
           norm.channels, x_grad, x_grad, x, sums);
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

void ResponseNorm::Apply(const float* x, float* y, float* scratch) const {
  TENON_DISPATCH(Normalize)(*this, x, y, scratch);
}

void ResponseNorm::Backpropagate(const float* y_grad, const float* x, const float* y, float* x_grad,
                                 float* scratch) const {
  TENON_DISPATCH(NormalizeGrad)(*this, y_grad, x, y, x_grad, scratch);
}

}  // namespace tenon
#endif
