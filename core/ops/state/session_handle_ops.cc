// Handles to the tensors that a session keeps between runs.
#include "core/base/device_name.h"
#include "core/ops/op.h"
#include "core/ops/state/session_tensors.h"

namespace tenon {
namespace {

// Lowering records the node's device in one attribute, and placement a GPU in another. Any other
// device becomes the first CPU.
std::string DeviceOf(const Attrs& attrs) {
  if (attrs.Has("_gpu_name")) return attrs.String("_gpu_name");
  const auto name = DeviceName::Parse(attrs.Has("_device") ? attrs.String("_device") : "");
  return DeviceName::Cpu(name && name->type == "CPU" ? std::max(name->id, 0) : 0).ToString();
}

Kernel NewHandleCpu(const BindContext& c) {
  return [&store = SessionTensors::Of(c.resources()), node = c.node_name(),
          device = DeviceOf(c.attrs())](Step& s) {
    std::string name = StrCat(node, ";", store.NextId(), ";", device);
    if (s.output(0).dtype() == DType::kString) {
      *s.out<TString>(0) = name;
    } else {
      *s.out<ObjectRef>(0) = std::make_shared<SessionHandle>(std::move(name));
    }
  };
}

void HandleInputShape(ShapeContext& c) {
  c.InputWithRank(0, 0);
  if (c.num_outputs() > 0) c.SetOutput(0, Shape::UnknownRank());
}

Kernel GetTensorCpu(const BindContext& c) {
  return [&store = SessionTensors::Of(c.resources()), dtype = c.output_dtype(0)](Step& s) {
    const std::string_view handle = *s.in<TString>(0);
    Tensor value = store.Get(handle);
    if (value.dtype() != dtype) {
      Fail(Code::kInternal, "the handle '", handle, "' holds ", value, ", but dtype is ", dtype);
    }
    s.SetOutput(0, std::move(value));
  };
}

Kernel DeleteTensorCpu(const BindContext& c) {
  return [&store = SessionTensors::Of(c.resources())](Step& s) { store.Delete(*s.in<TString>(0)); };
}

constexpr OpSpec kOps[] = {
    {.signature = "GetSessionHandle(value: T) -> (handle: string)",
     .attrs = "T: type",
     .shape = ScalarOutputs,
     .cpu = NewHandleCpu,
     .effect = Effect::kOther},
    {.signature = "GetSessionHandleV2(value: T) -> (handle: resource)",
     .attrs = "T: type",
     .shape = ScalarOutputs,
     .cpu = NewHandleCpu,
     .effect = Effect::kOther},
    {.signature = "GetSessionTensor(handle: string) -> (value: dtype)",
     .attrs = "dtype: type",
     .shape = HandleInputShape,
     .cpu = GetTensorCpu,
     .effect = Effect::kReadsState},
    {.signature = "DeleteSessionTensor(handle: string) -> ()",
     .shape = HandleInputShape,
     .cpu = DeleteTensorCpu,
     .effect = Effect::kOther},
};

}  // namespace

OpList SessionHandleOps() { return kOps; }

}  // namespace tenon
