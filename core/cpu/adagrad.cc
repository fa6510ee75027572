#include "core/cpu/adagrad.h"

// clang-format off
#define HWY_TARGET_INCLUDE "core/cpu/adagrad.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "core/cpu/cover-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

HWY_FLATTEN void ApplyAdagrad(AdagradStep step, int64_t count, const float* grad, float* var,
                              float* accum) {
  CoverWithVectors(count, [&](auto d, int64_t i) HWY_ATTR {
    const auto g = hn::LoadU(d, grad + i);
    const auto sum = hn::LoadU(d, accum + i) + g * g;
    const auto change = g * hn::Set(d, step.rate) / (hn::Sqrt(sum) + hn::Set(d, step.epsilon));
    hn::StoreU(sum, d, accum + i);
    hn::StoreU(hn::LoadU(d, var + i) - change, d, var + i);
  });
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

void AdagradStep::Apply(int64_t count, const float* grad, float* var, float* accum) const {
  TENON_DISPATCH(ApplyAdagrad)(*this, count, grad, var, accum);
}

}  // namespace tenon
#endif
