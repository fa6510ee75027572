// What the opaque types of the eager API are.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "core/eager/context.h"
#include "core/eager/handle.h"
#include "tenon/eager.h"

struct TFE_TensorHandle {
  TFE_TensorHandle() = default;
  explicit TFE_TensorHandle(tenon::eager::Handle&& handle) : impl(std::move(handle)) {}
  explicit TFE_TensorHandle(const tenon::eager::Handle& handle) : impl(handle) {}
  ~TFE_TensorHandle() { delete host_copy.load(std::memory_order_relaxed); }

  tenon::eager::Handle impl;
  std::atomic<int> references = 1;  // TFE_DeleteTensorHandle drops one.
  // Of a tensor on a GPU, once it has been viewed.
  mutable std::atomic<const tenon::Tensor*> host_copy = nullptr;
};

struct TFE_Context {
  // Callers can set these and read them back. Since ops finish at once and copy their inputs as
  // needed, they change nothing else.
  struct Settings {
    TFE_ContextDevicePlacementPolicy policy = TFE_DEVICE_PLACEMENT_SILENT;
    bool is_async = false;
  };

  std::shared_ptr<tenon::eager::Context> impl;
  Settings defaults = {};
  std::mutex mutex = {};
  std::map<std::thread::id, Settings> by_thread = {};
};

namespace tenon::c_api {

inline TFE_TensorHandle* NewHandle(Tensor tensor) {
  return new TFE_TensorHandle(eager::Handle(std::move(tensor)));
}

}  // namespace tenon::c_api
