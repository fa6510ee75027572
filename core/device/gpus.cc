#include "core/device/gpus.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

#include "core/device/back_end.h"

namespace tenon::device {
namespace {

std::string_view Setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// The one that was named, or the one beside this library, or the one that the loader finds.
std::string LibraryPath() {
  constexpr const char* kName = "libtenon_cuda.so";
  if (const std::string_view named = Setting("TENON_GPU_LIBRARY"); !named.empty()) {
    return std::string(named);
  }
  Dl_info own = {};
  if (dladdr(reinterpret_cast<void*>(&LibraryPath), &own) == 0) return kName;
  const std::string_view path = own.dli_fname;
  const std::string beside = StrCat(path.substr(0, path.rfind('/') + 1), kName);
  return access(beside.c_str(), F_OK) == 0 ? beside : kName;
}

Gpus Load() {
  Gpus gpus;
  const std::string path = LibraryPath();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* open = library != nullptr ? dlsym(library, "TenonOpenBackEnd") : nullptr;
  if (open == nullptr) {
    gpus.problem = StrCat("the GPU library, which `./dev build --cuda` makes, did not load: ",
                          static_cast<const char*>(dlerror()));
    return gpus;
  }
  gpus.back_end =
      reinterpret_cast<decltype(&TenonOpenBackEnd)>(open)(kBackEndVersion, &gpus.problem);
  if (gpus.back_end != nullptr) gpus.count = gpus.back_end->Count();
  return gpus;
}

std::atomic<bool>& TensorFloat32() {
  static std::atomic<bool> allows = Setting("TENON_GPU_TF32") == "1";
  return allows;
}

}  // namespace

GpuUse WantedGpuUse() {
  const std::string_view setting = Setting("TENON_GPU");
  if (setting.empty() || setting == "0") return GpuUse::kOff;
  Require(setting == "1" || setting == "require", "TENON_GPU must be 0, 1 or require, but is '",
          setting, "'");
  return setting == "1" ? GpuUse::kIfPresent : GpuUse::kRequired;
}

// Never destroyed, since tensors may outlive static destructors.
const Gpus& FindGpus() {
  if (WantedGpuUse() == GpuUse::kOff) {
    static const auto* const kNone =
        new Gpus{.problem = "GPUs are off; the environment variable TENON_GPU=1 turns them on"};
    return *kNone;
  }
  static const auto* const kFound = new Gpus(Load());
  return *kFound;
}

void AllowTensorFloat32(bool allows) { TensorFloat32() = allows; }

bool AllowsTensorFloat32() { return TensorFloat32().load(std::memory_order_relaxed); }

Counters& TheCounters() {
  static Counters counters;
  return counters;
}

}  // namespace tenon::device
