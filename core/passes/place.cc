#include "core/passes/place.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <unordered_set>

#include "core/base/log.h"
#include "core/base/printable.h"
#include "core/device_ops/device_ops.h"
#include "core/ops/state/session_tensors.h"
#include "core/passes/advance_loops.h"

namespace tenon {
namespace {

using device::kAnywhere;
using device::kHost;

// Floats that are computed from shapes stay on the host up to this many, as a scale factor does.
constexpr int64_t kMaxShapeElements = 16;

// A tensor's device is a fact of each run, since device kernels take inputs from anywhere and may
// leave a step to the CPU. So this tracks only where values are expected, and guards the CPU's
// kernels from all that is not surely on the host.
class Placer {
 public:
  Placer(Body& body, const device::Placement& placement, std::set<std::string>& fallbacks)
      : body_(body), placement_(placement), fallbacks_(fallbacks) {}

  void PlaceInstructions() {
    for (Instr& instr : body_.instrs()) {
      if (instr.routing <= Routing::kView) {
        PlaceKernel(instr);
      } else if (instr.routing == Routing::kIf || instr.routing == Routing::kSwitch) {
        MoveInput(instr, instr.routing == Routing::kIf ? 0 : 1, kHost);
      }
    }
  }

  void MoveResult(int i, int device) {
    Value* result = body_.results()[i];
    if (device == kAnywhere || (device != kHost && result->dtype == DType::kVariant)) return;
    const std::string name = result->producer != nullptr ? result->producer->name : "result";
    body_.SetResult(i, Moved(result, device, nullptr, name));
  }

 private:
  int Where(const Value* value) const {
    if (value->constant() != nullptr || !device::MayBeOnDevice(value->dtype)) return kHost;
    const auto known = devices_.find(value);
    return known != devices_.end() ? known->second : kAnywhere;
  }

  Value* Moved(Value* value, int device, Instr* before, const std::string& name) {
    if (Where(value) == device || !device::MayBeOnDevice(value->dtype)) return value;
    Value*& copy = copies_[{value, device}];
    if (copy != nullptr) return copy;
    copy = body_.Add(before, device::Transfer(value->dtype, device), name, {&value, 1})->output();
    copy->facts.shape = value->shape();
    devices_[copy] = device;
    return copy;
  }

  void MoveInput(Instr& instr, int i, int device) {
    Value* moved = Moved(instr.inputs[i], device, &instr, instr.name);
    if (moved != instr.inputs[i]) body_.SetInput(&instr, i, moved);
  }

  int Wanted(const Instr& instr) const {
    return instr.device != kAnywhere ? instr.device : placement_.preferred;
  }

  bool IsShapeArithmetic(const Instr& instr) const {
    if (instr.op->def->Has(kReadsShapesOnly)) return device::WorksAnywhere(*instr.op->def);
    const auto is_from_shapes = [&](const Value* input) {
      return input->constant() != nullptr || shape_arithmetic_.contains(input->producer);
    };
    const auto is_small = [](const Value* output) {
      const int64_t size = output->shape().num_elements();
      return Contains(kIndices, output->dtype) || (size >= 0 && size <= kMaxShapeElements);
    };
    return instr.is_pure() && std::ranges::all_of(instr.inputs, is_from_shapes) &&
           std::ranges::any_of(instr.inputs, &Value::producer) &&
           std::ranges::all_of(instr.outputs, is_small);
  }

  // Whether a device would only have to hand it all back.
  bool IsBetterOnHost(const Instr& instr) const {
    if (instr.op->name.starts_with("Logical")) {
      return std::ranges::none_of(instr.inputs, [&](const Value* in) { return Where(in) >= 0; });
    }
    const auto stays_on_host = [&](const Instr* user) {
      return user->routing == Routing::kKernel && !device::WorksAnywhere(*user->op->def) &&
             (Wanted(*user) == kHost || !device::HasDeviceKernel(*user->op));
    };
    return instr.IsAnyOf({"ReadVariableOp", "_Dereference"}) && !instr.output()->is_result &&
           std::ranges::all_of(instr.output()->users, stays_on_host);
  }

  void PlaceKernel(Instr& instr) {
    const bool is_shape_arithmetic = IsShapeArithmetic(instr);
    if (is_shape_arithmetic) shape_arithmetic_.insert(&instr);
    if (SessionTensors::IsMadeBy(instr.op->name)) return NameHandle(instr);
    if (instr.routing == Routing::kView) devices_[instr.output()] = Where(instr.inputs[0]);
    if (device::WorksAnywhere(*instr.op->def)) return;

    int device = is_shape_arithmetic ? kHost : Wanted(instr);
    if (device != kHost && !device::HasDeviceKernel(*instr.op)) {
      if (device::HasFloats(*instr.op)) fallbacks_.insert(instr.op->name);
      device = kHost;
    }
    if (device != kHost && IsBetterOnHost(instr)) device = kHost;
    for (int i = 0; i < std::ssize(instr.inputs); ++i) {
      // A device kernel uploads its own constants, in the form that it wants.
      if (device == kHost ||
          (instr.inputs[i]->constant() == nullptr && device::ReadsOnDevice(*instr.op, i))) {
        MoveInput(instr, i, device);
      }
    }
    for (const Value* output : instr.outputs) devices_[output] = device;
    if (device != kHost) instr.op = device::OnDevice(*instr.op, device);
    if (placement_.logs) Log(instr, device);
  }

  void NameHandle(Instr& instr) const {
    const int device = DeviceOfKeptTensor(placement_, instr.device, instr.inputs[0]->dtype);
    if (device == kHost) return;
    auto named = std::make_shared<TypedOp>(*instr.op);
    named->attrs.Set("_gpu_name", placement_.NameOf(device));
    instr.op = std::move(named);
  }

  void Log(const Instr& instr, int device) const {
    const std::string line =
        Printable(StrCat(instr.name, ": (", instr.op->name, "): ", placement_.NameOf(device)));
    if (!SendToLogListeners(line)) std::fprintf(stderr, "%s\n", line.c_str());
  }

  Body& body_;
  const device::Placement& placement_;
  std::set<std::string>& fallbacks_;
  std::unordered_map<const Value*, int> devices_;
  std::map<std::pair<const Value*, int>, Value*> copies_;
  std::unordered_set<const Instr*> shape_arithmetic_;
};

}  // namespace

bool MayUseGpu(const Module& module, const device::Placement& placement) {
  const auto may_go = [&](const Instr& instr) {
    return (instr.device != kAnywhere ? instr.device : placement.preferred) != kHost;
  };
  return std::ranges::any_of(
      module, [&](const Body& body) { return std::ranges::any_of(body.instrs(), may_go); });
}

int DeviceOfKeptTensor(const device::Placement& placement, int wanted, DType dtype) {
  if (wanted != kAnywhere) return wanted;
  return Contains(device::kDeviceFloats, dtype) ? placement.preferred : kHost;
}

std::set<std::string> Place(Module& module, const device::Placement& placement,
                            std::span<const int> result_devices) {
  for (Body& body : module) AdvanceLoops(body, placement.preferred);
  std::unordered_set<const Body*> conditions;
  for (const Body& body : module) {
    for (const Instr& instr : body.instrs()) {
      if (instr.routing == Routing::kWhile) conditions.insert(instr.bodies[0]);
    }
  }
  std::set<std::string> fallbacks;
  for (Body& body : module) {
    Placer placer(body, placement, fallbacks);
    placer.PlaceInstructions();
    if (conditions.contains(&body)) placer.MoveResult(0, kHost);
    for (int i = 0; &body == &module.front() && i < std::ssize(result_devices); ++i) {
      placer.MoveResult(i, result_devices[i]);
    }
  }
  return fallbacks;
}

}  // namespace tenon
