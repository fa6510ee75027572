// Ops as they run on devices. To the executor these are ordinary ops with ordinary kernels, which
// run inside WithStreams.
#pragma once

#include <memory>
#include <string_view>

#include "core/graph/typed_op.h"

namespace tenon::device {

// The dtypes that device kernels compute in.
inline constexpr TypeSet kDeviceFloats = Types(DType::kFloat) | kHalves;

// Whether a value of this dtype can be on a device, or can hold tensors that are. Integers never
// are, which keeps shapes and indices on the host.
constexpr bool MayBeOnDevice(DType dtype) {
  return Contains(kDeviceFloats | Types(DType::kBool, DType::kVariant), dtype);
}

// For some dtypes at least.
bool HasDeviceKernel(std::string_view op);
bool HasDeviceKernel(const TypedOp& op);
// Whether running it on the CPU counts as falling back.
bool HasFloats(const TypedOp& op);
// Whether the CPU kernel only passes tensors on or reads their shapes, and so takes them anywhere.
bool WorksAnywhere(const OpDef& op);
// Whether the device kernel reads this input's elements on the device.
bool ReadsOnDevice(const TypedOp& op, int input);

// The op, which must have a device kernel, on one GPU. It takes inputs from anywhere.
std::shared_ptr<const TypedOp> OnDevice(const TypedOp& op, int device);
// The op that brings a value to a GPU or to the host, unless it is there already.
std::shared_ptr<const TypedOp> Transfer(DType dtype, int device);

// As MoveTo(kHost), but it also looks inside tensor lists.
Tensor OnHost(const Tensor& value);
bool IsAllOnHost(const Tensor& value);
// To a GPU or the host. What cannot be on a GPU is left where it is.
Tensor CopyTo(int device, const Tensor& value);

}  // namespace tenon::device
