// What the matrix and convolution kernels share: the size of a register tile, and its epilogue.

#if defined(TENON_CORE_CPU_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CORE_CPU_TILE_INL_H
#undef TENON_CORE_CPU_TILE_INL_H
#else
#define TENON_CORE_CPU_TILE_INL_H
#endif

#include "core/cpu/epilogue.h"
#include "core/cpu/vector_math-inl.h"
#include "hwy/highway.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled completely.
#define TENON_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using vec::Floats;
using vec::kLanes;

inline constexpr bool kHas32Registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;
// Six rows of this many accumulators leave just enough registers for the operands.
inline constexpr int kPanelVectors = kHas32Registers ? 4 : 2;

// sum += a * b. Left to itself, GCC moves a full tile's sums between registers and then spills
// them.
HWY_INLINE void Accumulate(Floats& sum, Floats a, Floats b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  auto raw = sum.raw;
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  sum.raw = raw;
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// A zero that is made where it is needed, since a shared one would occupy a register for good.
HWY_INLINE Floats FreshZero() {
  Floats zero = vec::Splat(0);
#if HWY_TARGET == HWY_AVX2
  asm volatile("vxorps %x0, %x0, %x0" : "=x"(zero.raw));
#endif
  return zero;
}

// Hides how an index or a pointer moves, so that the compiler keeps it as it is instead of deriving
// more of them than there are registers.
template <typename T>
HWY_INLINE void KeepInRegister(T& value) {
  asm("" : "+r"(value));
}

// Whole vectors, or with kPartial the first `count` lanes.
template <bool kPartial>
HWY_INLINE Floats LoadLanes(const float* from, int64_t count) {
  return kPartial && count < kLanes ? vec::LoadFirst(from, count) : vec::Load(from);
}
template <bool kPartial>
HWY_INLINE void StoreLanes(Floats value, float* to, int64_t count) {
  if (!kPartial || count >= kLanes) return vec::Store(value, to);
#if HWY_TARGET == HWY_AVX2
  // AMD's masked stores take far longer than up to three plain ones.
  const hn::FixedTag<float, 4> four;
  auto rest = hn::LowerHalf(four, value);
  if ((count & 4) != 0) {
    hn::StoreU(rest, four, to);
    rest = hn::UpperHalf(four, value);
  }
  if ((count & 2) != 0) {
    const hn::FixedTag<float, 2> two;
    hn::StoreU(hn::LowerHalf(two, rest), two, to + (count & 4));
    rest = hn::Shuffle1032(rest);
  }
  if ((count & 1) != 0) to[count - 1] = hn::GetLane(rest);
#else
  vec::StoreFirst(value, to, count);
#endif
}

// Applies what the epilogue does in registers, and stores the tile. Row r goes to
// `out + row_offsets[r]`, and its vector v to the channels from `channels[v]` on.
template <bool kPartial, int kRows, int kVectors>
HWY_INLINE void FinishTile(Floats (&tile)[kRows][kVectors], const Epilogue& epilogue, float* out,
                           const int64_t* row_offsets, const int64_t (&channels)[kVectors],
                           int64_t count) {
  if (const float* scales = epilogue.scale) {
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Floats scale = LoadLanes<kPartial>(scales + channels[v], count);
      Floats bias = FreshZero();
      if (epilogue.bias != nullptr) bias = LoadLanes<kPartial>(epilogue.bias + channels[v], count);
      TENON_UNROLL
      for (int r = 0; r < kRows; ++r) tile[r][v] = hn::MulAdd(tile[r][v], scale, bias);
    }
  } else if (const float* biases = epilogue.bias) {
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Floats bias = LoadLanes<kPartial>(biases + channels[v], count);
      TENON_UNROLL
      for (int r = 0; r < kRows; ++r) tile[r][v] += bias;
    }
  }
  if (const float* residual = epilogue.residual) {
    TENON_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TENON_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        tile[r][v] += LoadLanes<kPartial>(residual + row_offsets[r] + channels[v], count);
      }
    }
  }
  if (epilogue.clamps()) {
    const Floats low = vec::Splat(epilogue.activation.alpha);
    const Floats high = vec::Splat(epilogue.activation.beta);
    TENON_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TENON_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        tile[r][v] = vec::AtMost(vec::AtLeast(tile[r][v], low), high);
      }
    }
  }
  TENON_UNROLL
  for (int r = 0; r < kRows; ++r) {
    float* row = out + row_offsets[r];
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) StoreLanes<kPartial>(tile[r][v], row + channels[v], count);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void ClearTile(Floats (&tile)[kRows][kVectors]) {
  TENON_UNROLL
  for (int r = 0; r < kRows; ++r) {
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) tile[r][v] = FreshZero();
  }
}

}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENON_CORE_CPU_TILE_INL_H
