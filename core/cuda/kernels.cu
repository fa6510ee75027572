// Spreads the tasks of core/device/bodies.h over threads, warps or blocks.
#include <algorithm>
#include <cstring>
#include <string>
#include <type_traits>

#include "core/base/error.h"
#include "core/cuda/kernels.h"
#include "core/device/layer_bodies.h"

namespace tenon::device::cuda {
namespace {

constexpr int kWarpSize = 32;
constexpr int kBlockSize = 256;
constexpr int64_t kMaxBlocks = 1 << 16;
// From this many terms on, a task gets a block. It has not been tuned on a GPU.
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
  const Team team;
  const int64_t thread = int64_t{blockIdx.x} * kBlockSize + threadIdx.x;
  const int64_t teams = int64_t{gridDim.x} * kBlockSize / team.size();
  for (int64_t task = thread / team.size(); task < count; task += teams) {
    Run(work, pointers, task, team);
  }
}

template <typename Team, typename Primitive>
void Launch(const Primitive& work, const Pointers& pointers, cudaStream_t stream) {
  static_assert(sizeof(Primitive) + sizeof(Pointers) + sizeof(int64_t) <= 4096);
  constexpr int kTeamsPerBlock = std::is_same_v<Team, Alone>  ? kBlockSize
                                 : std::is_same_v<Team, Warp> ? kBlockSize / kWarpSize
                                                              : 1;
  int64_t count = Count(work);
  const auto blocks =
      static_cast<unsigned>(std::min((count + kTeamsPerBlock - 1) / kTeamsPerBlock, kMaxBlocks));
  void* arguments[] = {const_cast<Primitive*>(&work), const_cast<Pointers*>(&pointers), &count};
  Check(cudaLaunchKernel(RunTasks<Primitive, Team>, blocks, kBlockSize, arguments, 0, stream),
        "cudaLaunchKernel");
}

template <typename Primitive>
void LaunchTeams(const Primitive& work, int64_t terms, const Pointers& pointers,
                 cudaStream_t stream) {
  terms < kMinBlockTerms ? Launch<Warp>(work, pointers, stream)
                         : Launch<ThreadBlock>(work, pointers, stream);
}

struct Launcher {
  template <typename Primitive>
  void operator()(const Primitive& work) const {
    Launch<Alone>(work, pointers, stream);
  }
  void operator()(const Reduce& work) const {
    if (work.is_across) return Launch<Alone>(work, pointers, stream);
    LaunchTeams(work, work.length / work.pieces, pointers, stream);
  }
  void operator()(const Rows& work) const { LaunchTeams(work, work.length, pointers, stream); }
  void operator()(const BatchNorm& work) const { Launch<ThreadBlock>(work, pointers, stream); }

  const Pointers& pointers;
  cudaStream_t stream;
};

}  // namespace

void Check(cudaError_t result, const char* call) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // Clears it, unless it has broken the context.
  throw Error(result == cudaErrorMemoryAllocation ? Code::kResourceExhausted : Code::kInternal,
              std::string(call) + " failed: " + cudaGetErrorString(result));
}

void LaunchKernel(const Work& work, const Pointers& pointers, cudaStream_t stream) {
  std::visit(Launcher{pointers, stream}, work);
}

}  // namespace tenon::device::cuda
