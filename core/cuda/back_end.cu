// Devices, memory, streams and graphs. The CUDA runtime is linked in, and itself loads the driver.
#include <atomic>
#include <string>
#include <vector>

#include "core/cuda/graph.h"
#include "core/cuda/libraries.h"
#include "core/cuda/tuning.h"
#include "core/device/back_end.h"

namespace tenon::device::cuda {
namespace {

constexpr int kOldestArchitecture = 8;
// Handing over to the copy engine and back takes longer than a small copy does.
constexpr size_t kMaxKernelCopyBytes = size_t{1} << 20;

// The current device belongs to the thread, and so to the program that called us.
class OnDevice {
 public:
  explicit OnDevice(int device) : device_(device) {
    Check(cudaGetDevice(&outer_), "cudaGetDevice");
    Check(cudaSetDevice(device), "cudaSetDevice");
  }
  OnDevice(const OnDevice&) = delete;
  ~OnDevice() {
    if (outer_ != device_) cudaSetDevice(outer_);
  }

 private:
  const int device_;
  int outer_ = 0;
};

struct Gpu {
  int ordinal;
  Description description;
  bool overlaps_launches;
};

cudaStream_t NewStream() {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  return stream;
}

class CudaQueue final : public Queue {
 public:
  // The device must be current.
  explicit CudaQueue(const Gpu& gpu)
      : device_(gpu.ordinal),
        target_{NewStream(), gpu.overlaps_launches, static_cast<int>(gpu.description.local_bytes)},
        libraries_(device_, target_) {}
  ~CudaQueue() override { cudaStreamDestroy(target_.stream); }

  void Prepare(const Command& command) override {
    if (libraries_.IsReadyFor(*command.work)) return;
    const OnDevice current(device_);
    libraries_.Prepare(*command.work);
  }

  void Submit(std::span<const Command> commands) override {
    const OnDevice current(device_);
    try {
      for (const Command& command : commands) Issue(command);
    } catch (...) {
      cudaStreamSynchronize(target_.stream);  // The caller is about to reuse their memory.
      throw;
    }
  }

  // Whatever goes wrong here, the commands can still be submitted.
  std::unique_ptr<Recording> Record(std::span<const Command> commands) override {
    const OnDevice current(device_);
    return Graph::Capture(target_.stream, [&] {
      for (const Command& command : commands) Issue(command);
    });
  }

  void Replay(const Recording& recording) override {
    const OnDevice current(device_);
    static_cast<const Graph&>(recording).Launch(target_.stream);
  }

  void Wait() override {
    const OnDevice current(device_);
    Check(cudaStreamSynchronize(target_.stream), "running the GPU's kernels");
  }

 private:
  void Issue(const Command& command) {
    if (command.kind == Command::Kind::kWork) {
      if (!libraries_.Run(command)) LaunchKernel(*command.work, command.pointers, target_);
      return;
    }
    if (command.bytes <= kMaxKernelCopyBytes) {
      return LaunchCopy(command.pointers.at[0], command.pointers.at[1], command.bytes, target_);
    }
    const cudaMemcpyKind kind = command.kind == Command::Kind::kUpload ? cudaMemcpyHostToDevice
                                : command.kind == Command::Kind::kCopy ? cudaMemcpyDeviceToDevice
                                                                       : cudaMemcpyDeviceToHost;
    Check(cudaMemcpyAsync(command.pointers.at[0], command.pointers.at[1], command.bytes, kind,
                          target_.stream),
          "cudaMemcpyAsync");
  }

  const int device_;
  const Target target_;
  Libraries libraries_;
};

class CudaBackEnd final : public BackEnd {
 public:
  explicit CudaBackEnd(std::vector<Gpu> gpus) : gpus_(std::move(gpus)) {}

  int Count() const override { return static_cast<int>(gpus_.size()); }
  Description Describe(int device) const override { return gpus_.at(device).description; }

  void* Allocate(int device, size_t bytes) override {
    const OnDevice current(OrdinalOf(device));
    void* memory = nullptr;
    const cudaError_t result =
        device == kStaging
            ? cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped)
            : cudaMalloc(&memory, bytes);
    if (result == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    Check(result, "allocating memory with CUDA");
    last_ordinal_ = OrdinalOf(device);
    return memory;
  }

  // An address is enough to tell CUDA its device.
  void Free(int device, void* memory) noexcept override {
    device == kStaging ? cudaFreeHost(memory) : cudaFree(memory);
  }

  std::unique_ptr<Queue> NewQueue(int device) override {
    const OnDevice current(last_ordinal_ = OrdinalOf(device));
    return std::make_unique<CudaQueue>(gpus_.at(device));
  }

 private:
  // Staging memory needs some context, and one that is in use already costs nothing.
  int OrdinalOf(int device) const {
    return device == kStaging ? last_ordinal_.load() : gpus_.at(device).ordinal;
  }

  const std::vector<Gpu> gpus_;
  std::atomic<int> last_ordinal_ = 0;
};

// Returns what is missing, or "".
std::string FindGpus(std::vector<Gpu>& gpus) {
  const auto dotted = [](int version) {
    return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
  };
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return "there is no NVIDIA driver (libcuda.so.1)";
  }
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaErrorInsufficientDriver) {
    return "the NVIDIA driver runs CUDA " + dotted(driver) + ", but " + dotted(CUDART_VERSION) +
           " is needed";
  }
  if (result != cudaSuccess) {
    return std::string("CUDA found no device: ") + cudaGetErrorString(result);
  }
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cudaDeviceProp properties = {};
    if (cudaGetDeviceProperties(&properties, ordinal) != cudaSuccess) continue;
    if (properties.major < kOldestArchitecture) continue;
    const size_t local_bytes =
        properties.clusterLaunch != 0 ? properties.sharedMemPerBlockOptin : 0;
    gpus.push_back({ordinal,
                    {properties.name, static_cast<int64_t>(properties.totalGlobalMem),
                     static_cast<int64_t>(local_bytes)},
                    properties.major >= 9});
  }
  return gpus.empty() ? "no device has compute capability 8.0 or later" : "";
}

}  // namespace
}  // namespace tenon::device::cuda

tenon::device::BackEnd* TenonOpenBackEnd(int64_t version, std::string* problem) {
  using namespace tenon::device;
  if (version != kBackEndVersion) {
    *problem = "libtenon_cuda.so is from another version of Tenon";
    return nullptr;
  }
  std::vector<cuda::Gpu> gpus;
  *problem = cuda::FindGpus(gpus);
  for (const std::string& further : {cuda::LoadLibraries(), cuda::ReadFixedWay()}) {
    *problem += (problem->empty() || further.empty() ? "" : "; ") + further;
  }
  return problem->empty() ? new cuda::CudaBackEnd(std::move(gpus)) : nullptr;
}
