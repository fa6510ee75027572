#pragma once

#include <cuda_runtime_api.h>

#include "core/device/commands.h"

namespace tenon::device::cuda {

// Throws RESOURCE_EXHAUSTED or INTERNAL, and names `call`.
void Check(cudaError_t result, const char* call);

// Queues our own kernel, which every primitive has.
void LaunchKernel(const Work& work, const Pointers& pointers, cudaStream_t stream);

}  // namespace tenon::device::cuda
