// Tensor handles.

#include "c_api/eager_handles.h"
#include "c_api/handles.h"
#include "core/base/device_name.h"
#include "core/device/residence.h"
#include "core/device_ops/device_ops.h"
#include "core/graph/variable.h"
#include "tenon/gpu.h"

using namespace tenon;
using namespace tenon::c_api;

struct TFE_TensorDebugInfo {
  Shape shape;
};

namespace {

const Tensor& TensorOf(const TFE_TensorHandle* handle) {
  return NotNull(handle, "the tensor handle")->impl.tensor;
}

// The caller's elements, checked against their shape.
Tensor BorrowChecked(TF_DataType type, const int64_t* dims, int num_dims, const void* data,
                     size_t num_bytes) {
  const DType dtype = ToDType(type);
  Require(IsPlain(dtype) || dtype == DType::kString, "only the library can make a ", dtype);
  Tensor view = Tensor::Borrow(dtype, ToShape(dims, num_dims), data);
  Require(static_cast<bool>(view), "the data is NULL");
  Require(num_bytes == view.bytes(), view, " needs ", view.bytes(), " bytes, but got ", num_bytes);
  return view;
}

// By a full name, or one that leaves out the job, replica and task: "CPU:0".
int FindDevice(const eager::Context& context, const std::string& name) {
  const auto parsed = DeviceName::Parse(name);
  const auto is_named = [&](const char* type, int id) {
    return name == StrCat(type, ":", id) ||
           (parsed && parsed->Admits({"localhost", 0, 0, type, id}));
  };
  for (int id = 0; id < context.options().cpu_devices; ++id) {
    if (is_named("CPU", id)) return device::kHost;
  }
  const std::vector<int>& gpus = context.placement().gpus;
  for (int id = 0; id < std::ssize(gpus); ++id) {
    if (is_named("GPU", id)) return gpus[id];
  }
  const bool lacks_gpus = gpus.empty() && name.find("GPU") != std::string::npos;
  Fail(Code::kInvalidArgument, "there is no device '", name, "'", lacks_gpus ? ". " : "",
       lacks_gpus ? device::FindGpus().problem : "");
}

// For the handle of a variable, that of its value.
int DeviceHolding(const Tensor& tensor) {
  const bool is_handle = tensor.dtype() == DType::kResource && tensor.size() == 1;
  const auto* variable =
      is_handle ? dynamic_cast<const Variable*>(tensor.data<ObjectRef>()->get()) : nullptr;
  int holder = device::DeviceOf(tensor);
  if (variable == nullptr || !variable->is_initialized()) return holder;
  const device::VariableAccess direct(device::VariableAccess::kDirect);
  variable->Inspect([&](const Tensor& value) { holder = device::DeviceOf(value); });
  return holder;
}

// Handles belong to no context, so GPUs go by their places among the process's visible ones.
const char* NameOfDevice(int holder) {
  if (holder == device::kHost) return kDefaultDevice;
  static const auto* const names = [] {
    const device::Placement all{.gpus = device::VisibleGpus()};
    auto* made = new std::vector<std::string>(device::FindGpus().count);
    for (const int gpu : all.gpus) (*made)[gpu] = all.NameOf(gpu);
    return made;
  }();
  return (*names)[holder].c_str();
}

const Tensor& HostCopyOf(const TFE_TensorHandle& handle) {
  const Tensor* known = handle.host_copy;
  if (known != nullptr) return *known;
  auto copy = std::make_unique<const Tensor>(device::OnHost(handle.impl.tensor));
  return handle.host_copy.compare_exchange_strong(known, copy.get()) ? *copy.release() : *known;
}

TN_TensorView ViewOf(const Tensor& tensor, bool gives_data) {
  const bool is_readable = IsPlain(tensor.dtype()) || tensor.dtype() == DType::kString;
  return {Wrap(tensor.dtype()),
          tensor.rank(),
          tensor.shape().begin(),
          tensor.size(),
          is_readable && gives_data ? tensor.data() : nullptr,
          is_readable ? tensor.bytes() : 0};
}

}  // namespace

TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status) {
  return Guard(status, [&] { return NewHandle(NotNull(tensor, "the tensor")->impl); });
}

void TFE_DeleteTensorHandle(TFE_TensorHandle* handle) {
  if (handle == nullptr) return;
  if (handle->references.load(std::memory_order_acquire) == 1 || --handle->references == 0) {
    delete handle;
  }
}

TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle) {
  return Wrap(handle != nullptr ? handle->impl.tensor.dtype() : DType::kInvalid);
}

int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status) {
  return Guard(status, [&] { return TensorOf(handle).rank(); }, -1);
}

int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status) {
  return Guard(status, [&] { return TensorOf(handle).size(); }, -1);
}

int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int dim_index, TF_Status* status) {
  const auto dim = [&] {
    const Tensor& tensor = TensorOf(handle);
    Require(dim_index >= 0 && dim_index < tensor.rank(), tensor, " has no dimension ", dim_index);
    return tensor.shape()[dim_index];
  };
  return Guard(status, dim, -1);
}

const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* handle, TF_Status* status) {
  return Guard(status, [&] { return NameOfDevice(DeviceHolding(TensorOf(handle))); });
}

const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* handle, TF_Status* status) {
  return TFE_TensorHandleDeviceName(handle, status);
}

TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* handle, TF_Status* status) {
  return Guard(status, [&] {
    ++NotNull(handle, "the tensor handle")->references;
    return handle;
  });
}

TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status) {
  return Guard(status, [&] { return new TF_Tensor(device::OnHost(TensorOf(handle))); });
}

TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* handle, TFE_Context* context,
                                               const char* device_name, TF_Status* status) {
  return Guard(status, [&] {
    const int target =
        FindDevice(*NotNull(context, "the context")->impl, NotNull(device_name, "the device"));
    return NewHandle(device::CopyTo(target, TensorOf(handle)));
  });
}

TFE_TensorDebugInfo* TFE_TensorHandleTensorDebugInfo(TFE_TensorHandle* handle, TF_Status* status) {
  return Guard(status, [&] { return new TFE_TensorDebugInfo{TensorOf(handle).shape()}; });
}

void TFE_DeleteTensorDebugInfo(TFE_TensorDebugInfo* info) { delete info; }

int TFE_TensorDebugInfoOnDeviceNumDims(TFE_TensorDebugInfo* info) {
  return info != nullptr ? info->shape.rank() : -1;
}

int64_t TFE_TensorDebugInfoOnDeviceDim(TFE_TensorDebugInfo* info, int dim_index) {
  const bool exists = dim_index >= 0 && dim_index < TFE_TensorDebugInfoOnDeviceNumDims(info);
  return exists ? info->shape[dim_index] : -1;
}

TN_TensorView TN_TensorHandleView(const TFE_TensorHandle* handle) {
  if (handle == nullptr) return {};
  const Tensor& tensor = handle->impl.tensor;
  if (device::IsOnDevice(tensor)) [[unlikely]] {
    return Guard(nullptr, [&] { return ViewOf(HostCopyOf(*handle), true); });
  }
  return ViewOf(tensor, true);
}

TN_TensorView TN_TensorHandleLayout(const TFE_TensorHandle* handle) {
  return handle != nullptr ? ViewOf(handle->impl.tensor, false) : TN_TensorView{};
}

uint64_t TN_TensorHandleId(const TFE_TensorHandle* handle) {
  return handle != nullptr ? handle->impl.id : 0;
}

TFE_TensorHandle* TN_TensorHandleDetach(const TFE_TensorHandle* handle, TF_Status* status) {
  return Guard(status, [&] { return NewHandle(TensorOf(handle)); });
}

TFE_TensorHandle* TN_NewTensorHandleCopy(TF_DataType type, const int64_t* dims, int num_dims,
                                         const void* data, size_t num_bytes, TF_Status* status) {
  return Guard(status, [&] {
    return NewHandle(BorrowChecked(type, dims, num_dims, data, num_bytes).Clone());
  });
}

TFE_TensorHandle* TN_NewTensorHandleOver(TF_DataType type, const int64_t* dims, int num_dims,
                                         const void* data, size_t num_bytes,
                                         void (*release)(void*, size_t, void*), void* arg,
                                         TF_Status* status) {
  return Guard(status, [&] {
    const Tensor view = BorrowChecked(type, dims, num_dims, data, num_bytes);
    const DType dtype = view.dtype();
    Require(IsPlain(dtype), "strings must be copied");
    const size_t alignment = SizeOf(dtype) / (Contains(kComplexes, dtype) ? 2 : 1);
    Require(reinterpret_cast<uintptr_t>(data) % alignment == 0, "the data of a ", dtype,
            " tensor must be aligned to ", alignment, " bytes");
    // Adopting comes last, since `release` must not be called after a failure.
    auto handle = std::make_unique<TFE_TensorHandle>(eager::Handle(Tensor()));
    handle->impl.tensor =
        Tensor::Adopt(dtype, view.shape(), const_cast<void*>(data), num_bytes, release, arg);
    return handle.release();
  });
}
