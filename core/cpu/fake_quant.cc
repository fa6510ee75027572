#include "core/cpu/fake_quant.h"

#include <algorithm>
#include <cmath>

// clang-format off
#define HWY_TARGET_INCLUDE "core/cpu/fake_quant.cc"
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

void Snap(QuantGrid grid, const float* in, int64_t count, float* out) {
  const float zero_level = std::floor(-grid.low * grid.inverse_step + 0.5f);
  const auto snap = [grid, zero_level](Floats x) HWY_ATTR {
    const Floats above_low = vec::Clamp(x, grid.low, grid.high) - Splat(grid.low);
    const Floats level =
        grid.divides ? above_low / Splat(grid.step) : above_low * Splat(grid.inverse_step);
    return hn::Floor(level - Splat(zero_level) + Splat(0.5f)) * Splat(grid.step);
  };
  vec::Map(snap, count, out, in);
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

QuantGrid::QuantGrid(float min, float max, int first_level, int last_level) {
  const auto first = static_cast<float>(first_level);
  const auto last = static_cast<float>(last_level);
  step = (max - min) / (last - first);
  inverse_step = (last - first) / (max - min);
  const float zero_level = std::round(std::clamp(first - min / step, first, last));
  low = (first - zero_level) * step;
  high = (last - zero_level) * step;
}

void SnapToGrid(const QuantGrid& grid, const float* in, int64_t count, float* out) {
  TENON_DISPATCH(Snap)(grid, in, count, out);
}

}  // namespace tenon
#endif
