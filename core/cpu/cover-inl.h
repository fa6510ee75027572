// Covers a short array with vectors, for loops over a pixel's channels.

#if defined(TENON_CORE_CPU_COVER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CORE_CPU_COVER_INL_H_
#undef TENON_CORE_CPU_COVER_INL_H_
#else
#define TENON_CORE_CPU_COVER_INL_H_
#endif

#include <cstdint>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {

// Calls `visit(tag, index)` so that each of [0, count) is in exactly one vector of floats: whole
// ones first, then narrower ones.
template <typename Visit>
HWY_INLINE void CoverWithVectors(int64_t count, const Visit& visit) {
  namespace hn = hwy::HWY_NAMESPACE;
  constexpr hn::ScalableTag<float> kWhole;
  constexpr int64_t kLanes = hn::MaxLanes(kWhole);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) visit(kWhole, i);
  if constexpr (kLanes > 4) {
    for (; i + 4 <= count; i += 4) visit(hn::CappedTag<float, 4>(), i);
  }
  if constexpr (kLanes > 1) {
    for (; i < count; ++i) visit(hn::CappedTag<float, 1>(), i);
  }
}

}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
