// The process's GPUs, and the settings that concern them all. Safe to use from many threads.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

namespace tenon::device {

class BackEnd;

// In place of a GPU's number.
inline constexpr int kHost = -1;

// What the environment variable TENON_GPU says.
enum class GpuUse : uint8_t { kOff, kIfPresent, kRequired };
GpuUse WantedGpuUse();

struct Gpus {
  BackEnd* back_end = nullptr;
  int count = 0;
  std::string problem;  // Why there are none.
};

// Loads the back end, the first time that it is called with GPUs turned on.
const Gpus& FindGpus();

void AllowTensorFloat32(bool allows);
bool AllowsTensorFloat32();

// Since the process began.
struct Counters {
  std::atomic<int64_t> kernels = 0;
  std::atomic<int64_t> fallbacks = 0;
  std::atomic<int64_t> replays = 0;
  std::atomic<int64_t> bytes_uploaded = 0;
  std::atomic<int64_t> bytes_downloaded = 0;
  std::atomic<int64_t> bytes_in_use = 0;
};
Counters& TheCounters();

}  // namespace tenon::device
