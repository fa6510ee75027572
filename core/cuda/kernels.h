// Our own kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <vector>

#include "core/device/commands.h"

namespace tenon::device::cuda {

// Throws RESOURCE_EXHAUSTED or INTERNAL, and names `call`.
void Check(cudaError_t result, const char* call);

// Where kernels are queued.
struct Target {
  cudaStream_t stream;
  // From compute capability 9.0 on, a kernel can be set up while the one before it still runs.
  bool overlaps_launches;
  int local_bytes;  // As in its Description.
};

// Every primitive has one.
void LaunchKernel(const Work& work, const Pointers& pointers, Target target);
// Either end may be pinned memory of the host's.
void LaunchCopy(void* to, const void* from, size_t bytes, Target target);

// Tuned forms of the bodies in core/device. Each is false, and does nothing, outside its range.
bool LaunchTuned(const Map& map, const Pointers& pointers, Target target);
bool LaunchTuned(const Rows& rows, const Pointers& pointers, Target target);
bool LaunchTuned(const Depthwise& work, const Pointers& pointers, Target target);
bool LaunchTuned(const Recurrence& work, const Pointers& pointers, Target target);

// For any cell.
void LaunchRecurrence(const Recurrence& work, const Pointers& pointers, Target target);

// What is left to do, in place, after a library's product or convolution.
struct Tail {
  DType dtype;
  int64_t count;
  int64_t columns;
  Instruction activation;
};
void LaunchTail(const Tail& tail, void* out, const void* bias, const void* residual, Target target);

// One way to queue a certain piece of work.
using Way = std::function<void(const Pointers&)>;

// Float32 products in tiles of several sizes, each with its whole tail. There may be none.
std::vector<Way> TiledWays(const Gemm& gemm, Target target);
std::vector<Way> TiledWays(const Convolution& conv, Target target);

}  // namespace tenon::device::cuda
