#include <random>

#include "c_api/session_handles.h"
#include "core/base/device_name.h"
#include "core/device/back_end.h"
#include "tenon/gpu.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_DeviceList {
  struct Device {
    std::string name;
    const char* type;
    int64_t memory_bytes;
  };

  std::vector<Device> devices;
};

namespace {

// What TensorFlow reports for any CPU. Neither library holds the device to it.
constexpr int64_t kNominalCpuBytes = int64_t{256} << 20;

const TF_DeviceList::Device& DeviceAt(const TF_DeviceList* list, int index) {
  const auto* device = ItemAt(NotNull(list, "the device list")->devices, index);
  Require(device != nullptr, "there is no device ", index, " in a list of ", list->devices.size());
  return *device;
}

}  // namespace

TF_DeviceList* tenon::c_api::NewDeviceList(const SessionOptions& options,
                                           const device::Placement& placement) {
  auto list = std::make_unique<TF_DeviceList>();
  for (int id = 0; id < options.cpu_devices; ++id) {
    list->devices.push_back({DeviceName::Cpu(id).ToString(), "CPU", kNominalCpuBytes});
  }
  for (const int gpu : placement.gpus) {
    list->devices.push_back(
        {placement.NameOf(gpu), "GPU", device::FindGpus().back_end->Describe(gpu).memory_bytes});
  }
  return list.release();
}

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status) {
  return Guard(status, [&] {
    const Session& impl = *NotNull(session, "the session")->impl;
    return NewDeviceList(impl.options(), impl.placement());
  });
}

void TF_DeleteDeviceList(TF_DeviceList* list) { delete list; }

int TF_DeviceListCount(const TF_DeviceList* list) {
  return list != nullptr ? static_cast<int>(list->devices.size()) : 0;
}

const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return DeviceAt(list, index).name.c_str(); });
}

const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return DeviceAt(list, index).type; });
}

int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status) {
  const auto bytes = [&] { return DeviceAt(list, index).memory_bytes; };
  return Guard(status, bytes, -1);
}

// It tells a device from the one of the same name in an earlier process, and is never 0.
uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] {
    DeviceAt(list, index);
    static const uint64_t kProcess = uint64_t{std::random_device()()} << 32;
    return kProcess + index + 1;
  });
}

int TN_GpuCount(TF_Status* status) {
  return Guard(status, [] { return device::FindGpus().count; });
}

const char* TN_GpuProblem(TF_Status* status) {
  return Guard(status, [] { return device::FindGpus().problem.c_str(); }, "");
}

TN_Strings* TN_GpuNames(TF_Status* status) {
  return Guard(status, [] {
    const device::Gpus& gpus = device::FindGpus();
    std::vector<std::string> names(gpus.count);
    for (int i = 0; i < gpus.count; ++i) names[i] = gpus.back_end->Describe(i).name;
    return new TN_Strings{std::move(names)};
  });
}

void TN_SetVisibleGpus(const int* gpus, int num_gpus, TF_Status* status) {
  Guard(status, [&] { device::SetVisibleGpus(Array(gpus, num_gpus, "GPUs")); });
}

int TN_VisibleGpus(int* gpus, int max_gpus, TF_Status* status) {
  return Guard(status, [&] {
    const std::span<int> room = Array(gpus, max_gpus, "GPUs");
    const std::vector<int> visible = device::VisibleGpus();
    std::copy_n(visible.begin(), std::min(visible.size(), room.size()), room.begin());
    return static_cast<int>(visible.size());
  });
}

void TN_SetTensorFloat32(bool allows) { device::AllowTensorFloat32(allows); }

bool TN_TensorFloat32() { return device::AllowsTensorFloat32(); }

void TN_SetThreadDevice(const char* name, TF_Status* status) {
  Guard(status, [&] {
    const std::string_view text = name != nullptr ? name : "";
    Require(text.empty() || DeviceName::Parse(text).has_value(), "'", text,
            "' is not a device name such as '/device:GPU:0'");
    device::ThreadDevice() = text;
  });
}

TN_GpuStatistics TN_GetGpuStatistics() {
  const device::Counters& counters = device::TheCounters();
  return {counters.kernels,        counters.fallbacks,        counters.replays,
          counters.bytes_uploaded, counters.bytes_downloaded, counters.bytes_in_use};
}
