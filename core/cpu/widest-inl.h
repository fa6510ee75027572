// Picks a vector width for a loop whose length is known only at run time.

#if defined(TENON_CORE_CPU_WIDEST_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CORE_CPU_WIDEST_INL_H_
#undef TENON_CORE_CPU_WIDEST_INL_H_
#else
#define TENON_CORE_CPU_WIDEST_INL_H_
#endif

#include <cstdint>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {

// Calls `visit(tag)` once, with vectors of T that have at most `count` lanes, or else one.
template <typename T, typename Visit>
HWY_INLINE void WithWidestVectors(int64_t count, const Visit& visit) {
  namespace hn = hwy::HWY_NAMESPACE;
  constexpr int64_t kWhole = hn::MaxLanes(hn::ScalableTag<T>());
  constexpr int64_t kNarrow = 16 / sizeof(T);
  if constexpr (kWhole > kNarrow) {
    if (count >= kWhole) return visit(hn::ScalableTag<T>());
  }
  if constexpr (kWhole >= kNarrow) {
    if (count >= kNarrow) return visit(hn::CappedTag<T, kNarrow>());
  }
  visit(hn::CappedTag<T, 1>());
}

}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
