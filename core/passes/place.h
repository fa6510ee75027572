// Chooses each instruction's device, and adds the copies between devices.
#pragma once

#include <set>
#include <span>
#include <string>

#include "core/device/placement.h"
#include "core/passes/ir.h"

namespace tenon {

// Whether any instruction may go to a GPU.
bool MayUseGpu(const Module& module, const device::Placement& placement);

// Where a session keeps a tensor whose handle op asked for the device `wanted`.
int DeviceOfKeptTensor(const device::Placement& placement, int wanted, DType dtype);

// The last pass. `result_devices` has a device, or kAnywhere, for each result of the top level.
// Returns the types of the ops on floats that were meant for a GPU and have to run on the CPU.
std::set<std::string> Place(Module& module, const device::Placement& placement,
                            std::span<const int> result_devices);

}  // namespace tenon
