// Where a tensor's elements are, for code that is not otherwise concerned with devices.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/base/tensor.h"
#include "core/device/gpus.h"

namespace tenon::device {

inline std::atomic<bool> is_in_use = false;

// False until some call has used a device. It is all that the CPU path pays.
inline bool IsInUse() { return is_in_use.load(std::memory_order_relaxed); }

// A GPU's number, or kHost.
int DeviceOf(const Tensor& tensor);
inline bool IsOnDevice(const Tensor& tensor) { return IsInUse() && DeviceOf(tensor) != kHost; }

// A copy there, or the tensor itself if it is there already. The host's is ready to read.
Tensor MoveTo(int device, const Tensor& tensor);

// How Variable's methods treat a value that is on a device, on this thread while the scope lasts.
class VariableAccess {
 public:
  enum Mode : uint8_t {
    kThroughHost,  // Readers get a copy on the host, and an update moves the value there.
    kDirect,       // Callers get the value as it is, as those that want only its shape should.
                   // Update does not make it exclusive.
    kMoving,       // The same, for an Update that changes only where the value is.
  };

  explicit VariableAccess(Mode mode);
  VariableAccess(const VariableAccess&) = delete;
  ~VariableAccess();

  static Mode Current();

 private:
  const Mode outer_;
};

}  // namespace tenon::device
