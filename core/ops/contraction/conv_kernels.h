// The kernel behind every convolution op and its gradients.
#pragma once

#include "core/cpu/convolution.h"
#include "core/ops/op.h"

namespace tenon {

// Which of a convolution's three tensors an op computes from the other two.
enum class ConvResult : uint8_t {
  kOutput,          // From the image (input 0) and the filter (input 1).
  kInputGradient,   // From the filter (input 1) and the output's gradient (input 2).
  kFilterGradient,  // From the image (input 0) and the output's gradient (input 2).
};

// The result has the shape `product`, and reaches output 0 through FusedTail.
Kernel BindConvolution(const BindContext& c, const ConvGeometry& geometry, ConvResult result,
                       bool channels_first, const Shape& product);

// A constant filter in the plan's layout, shared with every kernel that needs the same.
std::shared_ptr<const Memory> PackFilter(const BindContext& c, const Tensor& filter,
                                         const Convolution& plan);

}  // namespace tenon
