// Spreads the tasks of core/device/bodies.h over threads, warps or blocks.
#include <algorithm>
#include <cstring>
#include <string>
#include <type_traits>

#include "core/base/error.h"
#include "core/cuda/launch.h"
#include "core/device/layer_bodies.h"

namespace tenon::device::cuda {
namespace {

constexpr int64_t kMaxBlocks = 1 << 16;
// From this many terms on, a task gets a block.
constexpr int64_t kMinBlockTerms = 1024;

struct Warp {
  __device__ int lane() const { return static_cast<int>(threadIdx.x) % kWarpSize; }
  __device__ int size() const { return kWarpSize; }

  template <typename T, typename Combine>
  __device__ T Join(T value, Combine combine) const {
    static_assert(sizeof(T) % sizeof(uint32_t) == 0);
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      uint32_t words[sizeof(T) / sizeof(uint32_t)];
      memcpy(words, &value, sizeof(T));
      for (uint32_t& word : words) word = __shfl_xor_sync(0xffffffff, word, distance);
      T other;
      memcpy(&other, words, sizeof(T));
      value = combine(value, other);
    }
    return value;
  }
};

struct ThreadBlock {
  __device__ int lane() const { return static_cast<int>(threadIdx.x); }
  __device__ int size() const { return kBlockSize; }

  template <typename T, typename Combine>
  __device__ T Join(T value, Combine combine) const {
    __shared__ T of_warps[kBlockSize / kWarpSize];
    value = Warp().Join(value, combine);
    if (Warp().lane() == 0) of_warps[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    value = of_warps[0];
    for (int i = 1; i < kBlockSize / kWarpSize; ++i) value = combine(value, of_warps[i]);
    __syncthreads();  // The next Join writes the same memory.
    return value;
  }
};

// A team's threads all take the same tasks, so all of them reach each Join. As grid constants, the
// parameters are read where they are, and not copied for each thread.
template <typename Primitive, typename Team>
__global__ void __launch_bounds__(kBlockSize)
    RunTasks(const __grid_constant__ Primitive work, const __grid_constant__ Pointers pointers,
             int64_t count) {
  AwaitEarlierKernels();
  const Team team;
  const int64_t thread = int64_t{blockIdx.x} * kBlockSize + threadIdx.x;
  const int64_t teams = int64_t{gridDim.x} * kBlockSize / team.size();
  for (int64_t task = thread / team.size(); task < count; task += teams) {
    Run(work, pointers, task, team);
  }
}

template <typename Team, typename Primitive>
void LaunchTasks(const Primitive& work, const Pointers& pointers, Target target) {
  static_assert(sizeof(Primitive) + sizeof(Pointers) + sizeof(int64_t) <= 4096);
  constexpr int kTeamsPerBlock = std::is_same_v<Team, Alone>  ? kBlockSize
                                 : std::is_same_v<Team, Warp> ? kBlockSize / kWarpSize
                                                              : 1;
  const int64_t count = Count(work);
  Launch(RunTasks<Primitive, Team>, std::min(PiecesOf(count, kTeamsPerBlock), kMaxBlocks), target,
         work, pointers, count);
}

template <typename Primitive>
void LaunchTeams(const Primitive& work, int64_t terms, const Pointers& pointers, Target target) {
  terms < kMinBlockTerms ? LaunchTasks<Warp>(work, pointers, target)
                         : LaunchTasks<ThreadBlock>(work, pointers, target);
}

struct Launcher {
  template <typename Primitive>
  void operator()(const Primitive& work) const {
    if constexpr (requires { LaunchTuned(work, pointers, target); }) {
      if (LaunchTuned(work, pointers, target)) return;
    }
    LaunchTasks<Alone>(work, pointers, target);
  }
  void operator()(const Reduce& work) const {
    if (work.is_across) return LaunchTasks<Alone>(work, pointers, target);
    LaunchTeams(work, work.length / work.pieces, pointers, target);
  }
  void operator()(const Rows& work) const {
    if (!LaunchTuned(work, pointers, target)) LaunchTeams(work, work.length, pointers, target);
  }
  void operator()(const BatchNorm& work) const { LaunchTasks<ThreadBlock>(work, pointers, target); }
  void operator()(const Recurrence& work) const {
    if (!LaunchTuned(work, pointers, target)) LaunchRecurrence(work, pointers, target);
  }

  const Pointers& pointers;
  Target target;
};

template <typename Word>
__global__ void CopyWords(Word* to, const Word* from, size_t count) {
  AwaitEarlierKernels();
  const size_t i = size_t{blockIdx.x} * kBlockSize + threadIdx.x;
  if (i < count) to[i] = from[i];
}

template <typename Word>
void LaunchWords(void* to, const void* from, size_t bytes, Target target) {
  const size_t count = bytes / sizeof(Word);
  Launch(CopyWords<Word>, PiecesOf(count, kBlockSize), target, static_cast<Word*>(to),
         static_cast<const Word*>(from), count);
}

}  // namespace

void Check(cudaError_t result, const char* call) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // Clears it, unless it has broken the context.
  throw Error(result == cudaErrorMemoryAllocation ? Code::kResourceExhausted : Code::kInternal,
              std::string(call) + " failed: " + cudaGetErrorString(result));
}

void LaunchKernel(const Work& work, const Pointers& pointers, Target target) {
  std::visit(Launcher{pointers, target}, work);
}

void LaunchCopy(void* to, const void* from, size_t bytes, Target target) {
  const size_t bits = reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from) | bytes;
  if (bits % sizeof(uint4) == 0) return LaunchWords<uint4>(to, from, bytes, target);
  if (bits % sizeof(uint32_t) == 0) return LaunchWords<uint32_t>(to, from, bytes, target);
  LaunchWords<uint8_t>(to, from, bytes, target);
}

}  // namespace tenon::device::cuda
