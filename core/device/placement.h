#pragma once

#include <climits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/device/gpus.h"

namespace tenon::device {

// In place of a GPU's number: no device was asked for, or it is not known.
inline constexpr int kAnywhere = -2;

// From a ConfigProto.
struct GpuOptions {
  int max_count = INT_MAX;
  std::string visible_list;  // "1,0" makes the process's second visible GPU the first.
};

// Hides the other GPUs from the whole process. Throws once some placement has used the old list.
void SetVisibleGpus(std::span<const int> gpus);
std::vector<int> VisibleGpus();

// The devices of one session or eager context.
struct Placement {
  // Throws if the options or TENON_GPU demand a GPU that is not there.
  static Placement Of(const GpuOptions& options, bool is_soft, bool logs);

  // A GPU's number, kHost, or kAnywhere if the name has no device type. Without GPUs all names mean
  // the host. With them, naming one that is absent throws, unless placement is soft.
  int Resolve(std::string_view name) const;
  std::string NameOf(int device) const;

  // False if no tensor that it meets can be on a device.
  bool is_active = false;
  std::vector<int> gpus = {};  // The numbers of GPU:0, GPU:1, and so on.
  int preferred = kHost;       // For what asks for no device.
  bool is_soft = false;
  bool logs = false;
};

// The device that this thread's eager ops ask for, or "".
std::string& ThreadDevice();

}  // namespace tenon::device
