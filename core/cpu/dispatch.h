// Compiles a file of vector kernels once per CpuTarget, and picks among the copies at run time.
// Highway is used as headers only. A kernel file, here core/cpu/twice.cc, looks like this:
//
//   #include "core/cpu/twice.h"     // And every other ordinary header.
//
//   #define HWY_TARGET_INCLUDE "core/cpu/twice.cc"
//   #include "core/cpu/dispatch.h"
//   #include "hwy/foreach_target.h"
//   #include "hwy/highway.h"        // And then any -inl.h.
//
//   HWY_BEFORE_NAMESPACE();
//   namespace tenon::HWY_NAMESPACE {
//   namespace {
//   namespace hn = hwy::HWY_NAMESPACE;
//   void Twice(float* x, int64_t count) { const hn::ScalableTag<float> d; ... }
//   }  // namespace
//   }  // namespace tenon::HWY_NAMESPACE
//   HWY_AFTER_NAMESPACE();
//
//   #if HWY_ONCE
//   namespace tenon {
//   void Twice(float* x, int64_t count) { TENON_DISPATCH(Twice)(x, count); }
//   }  // namespace tenon
//   #endif
//
// Lambdas that touch vectors need HWY_ATTR. The portable x86-64 target has a single lane and lacks
// most shuffles: guard those with `#if HWY_TARGET != HWY_SCALAR`. Sizes are known at compile time
// on every target, as `hn::MaxLanes(d)`.
#pragma once

#include "core/cpu/target.h"

// Few targets keep the library small and the build quick.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_DISABLE_PCLMUL_AES
// Highway's debug assertions would need its library.
#define HWY_IS_DEBUG_BUILD 0

#include "hwy/detect_targets.h"

namespace tenon {

template <typename T>
T ForCurrentTarget(T portable, T avx2, T avx512) {
  const CpuTarget target = CurrentCpuTarget();
  if (target == CpuTarget::kAvx2) return avx2;
  return target == CpuTarget::kAvx512 ? avx512 : portable;
}

}  // namespace tenon

// The address of the current target's copy of a function, a template instance or a variable.
#if (HWY_TARGETS & HWY_AVX2) && (HWY_TARGETS & HWY_AVX3)
#define TENON_DISPATCH(...)                                                           \
  ::tenon::ForCurrentTarget(&HWY_STATIC_DISPATCH() __VA_ARGS__, &N_AVX2::__VA_ARGS__, \
                            &N_AVX3::__VA_ARGS__)
#else
#define TENON_DISPATCH(...) (&HWY_STATIC_DISPATCH() __VA_ARGS__)
#endif
