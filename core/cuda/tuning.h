// Chooses among the ways to run a product or a convolution.
#pragma once

#include <string>
#include <vector>

#include "core/cuda/kernels.h"

namespace tenon::device::cuda {

// A library does not take this problem. A Way may throw it.
struct NotSupported {};

// The fastest on `pointers`, whose inputs must be queued already and whose result it overwrites.
// The first choice for each `problem` holds for the whole process, so that all streams round alike.
// It is empty if there are no ways.
Way ChooseWay(const std::string& problem, const std::vector<Way>& ways, const Pointers& pointers,
              cudaStream_t stream);

// Returns what is wrong with the environment variable TENON_GPU_WAY, or "". Call it once, first.
std::string ReadFixedWay();

}  // namespace tenon::device::cuda
