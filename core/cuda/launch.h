// What the files of kernels share.
#pragma once

#include <cuda_runtime.h>

#include <bit>
#include <climits>

#include "core/cuda/kernels.h"
#include "core/device/functions.h"

namespace tenon::device::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kBlockSize = 256;

inline int64_t PiecesOf(int64_t count, int64_t piece) { return (count + piece - 1) / piece; }

// For accesses of 16 bytes. Null is.
inline bool IsAligned(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) % 16 == 0;
}

struct Grid {
  Grid(int64_t count, int threads = kBlockSize) : blocks(count), threads(threads) {}

  dim3 blocks;
  int threads;
  size_t shared_bytes = 0;
  unsigned cluster_blocks = 0;  // Or no clusters.
};

// The kernel must call AwaitEarlierKernels.
template <typename... Parameters, typename... Arguments>
void Launch(void (*kernel)(Parameters...), const Grid& grid, Target target,
            const Arguments&... arguments) {
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config = {grid.blocks,   dim3(grid.threads), grid.shared_bytes,
                               target.stream, attributes,         0};
  const auto add = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue& {
    attributes[config.numAttrs].id = id;
    return attributes[config.numAttrs++].val;
  };
  if (target.overlaps_launches) {
    add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed =
        1;
  }
  if (grid.cluster_blocks > 0)
    add(cudaLaunchAttributeClusterDimension).clusterDim = {grid.cluster_blocks, 1, 1};
  Check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

// Every thread calls it before it touches global memory. It also lets the next kernel be set up.
__device__ inline void AwaitEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Divides numbers below 2^31 with a multiplication and a shift.
struct Divisor {
  Divisor() = default;
  explicit Divisor(int64_t divisor)
      : value(static_cast<int>(divisor)),
        shift(std::bit_width(static_cast<uint32_t>(divisor - 1))),
        factor(static_cast<uint32_t>((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1)) {}

  // Takes the last digit off `index`.
  __device__ int Peel(int& index) const {
    const int whole = index;
    index = static_cast<int>((__umulhi(whole, factor) + whole) >> shift);
    return whole - index * value;
  }

  int value = 1;
  int shift = 0;
  uint32_t factor = 1;
};

// A Slide whose positions all fit an int.
struct ShortSlide {
  static bool Fits(const Slide& s) {
    const auto is_small = [](int64_t x) { return x < 1 << 29; };
    return is_small(s.input) && is_small(s.pad) && is_small(s.stride) && is_small(s.dilation) &&
           is_small(s.output) && is_small(s.output * s.stride) && is_small(s.taps * s.dilation);
  }

  explicit ShortSlide(const Slide& s)
      : output(s.output),
        taps(s.taps),
        input(s.input),
        stride(s.stride),
        dilation(s.dilation),
        pad(s.pad) {}

  __device__ bool Holds(int at) const {
    return static_cast<unsigned>(at) < static_cast<unsigned>(input);
  }

  Divisor output;
  Divisor taps;
  int input;
  int stride;
  int dilation;
  int pad;
};

// Neighbouring floats that one access moves.
template <int kWidth>
struct alignas(kWidth * sizeof(float)) Floats {
  __device__ static Floats At(const float* address) {
    return *reinterpret_cast<const Floats*>(address);
  }
  // Zeros if `array` is null.
  __device__ static Floats At(const float* array, int64_t i) {
    return array != nullptr ? At(array + i) : Floats{};
  }
  __device__ void StoreAt(float* address) const { *reinterpret_cast<Floats*>(address) = *this; }
  __device__ Floats operator+(Floats other) const {
    for (int i = 0; i < kWidth; ++i) other.at[i] += at[i];
    return other;
  }

  float at[kWidth];
};

// Starts to copy floats, or else zeros, to shared memory.
template <int kWidth>
__device__ inline void StartCopy(void* shared, const float* global, bool is_inside = true) {
  const auto to = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(global),
               "n"(4 * kWidth), "r"(is_inside ? 4 * kWidth : 0)
               : "memory");
}
__device__ inline void EndCopyGroup() { asm volatile("cp.async.commit_group;" ::: "memory"); }
// Until at most this many of the thread's groups are under way.
template <int kLeft>
__device__ inline void AwaitCopyGroups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kLeft) : "memory");
}

// Out of line, or unrolled loops would each hold many copies of it.
template <int kWidth>
__device__ __noinline__ Floats<kWidth> ActivateAny(Instruction activation, Floats<kWidth> x) {
  for (float& value : x.at) value = Activate(activation, value);
  return x;
}

template <int kWidth>
__device__ inline Floats<kWidth> Activated(const Instruction& activation, Floats<kWidth> x) {
  if (activation.function == Function::kIdentity) return x;
  if (activation.function != Function::kClamp) return ActivateAny(activation, x);
  for (float& value : x.at) value = Clamp(value, activation.alpha, activation.beta);
  return x;
}

}  // namespace tenon::device::cuda
