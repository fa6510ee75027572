// Moving between one tensor and a sequence of its rows, for lists, arrays and datasets.
#pragma once

#include <span>
#include <vector>

#include "core/base/tensor.h"

namespace tenon {

// The slices of `tensor` along its first axis, without that axis. They share its elements.
std::vector<Tensor> SplitIntoRows(const Tensor& tensor);
// Likewise in pieces of the given lengths, which keep the axis and must cover it.
std::vector<Tensor> SplitByLengths(const Tensor& tensor, const Tensor& lengths);

}  // namespace tenon
