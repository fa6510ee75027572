#include <random>

#include "c_api/session_handles.h"
#include "core/base/device_name.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_DeviceList {
  std::vector<std::string> names;
};

namespace {

// What TensorFlow reports for any CPU. Neither library holds the device to it.
constexpr int64_t kNominalCpuBytes = int64_t{256} << 20;

const std::string& NameAt(const TF_DeviceList* list, int index) {
  const std::string* name = ItemAt(NotNull(list, "the device list")->names, index);
  Require(name != nullptr, "there is no device ", index, " in a list of ", list->names.size());
  return *name;
}

}  // namespace

TF_DeviceList* tenon::c_api::NewDeviceList(const SessionOptions& options) {
  std::vector<std::string> names(options.cpu_devices);
  for (int id = 0; id < options.cpu_devices; ++id) names[id] = DeviceName::Cpu(id).ToString();
  return new TF_DeviceList{std::move(names)};
}

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status) {
  return Guard(status,
               [&] { return NewDeviceList(NotNull(session, "the session")->impl->options()); });
}

void TF_DeleteDeviceList(TF_DeviceList* list) { delete list; }

int TF_DeviceListCount(const TF_DeviceList* list) {
  return list != nullptr ? static_cast<int>(list->names.size()) : 0;
}

const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return NameAt(list, index).c_str(); });
}

const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] {
    NameAt(list, index);
    return "CPU";
  });
}

int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status) {
  const auto bytes = [&] {
    NameAt(list, index);
    return kNominalCpuBytes;
  };
  return Guard(status, bytes, -1);
}

// It tells a device from the one of the same name in an earlier process, and is never 0.
uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] {
    NameAt(list, index);
    static const uint64_t kProcess = uint64_t{std::random_device()()} << 32;
    return kProcess + index + 1;
  });
}
