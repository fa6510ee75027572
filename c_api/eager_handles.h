// What the opaque types of the eager API are.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "core/eager/context.h"
#include "core/eager/handle.h"
#include "tenon/eager.h"

struct TFE_TensorHandle {
  explicit TFE_TensorHandle(tenon::eager::Handle handle) : impl(std::move(handle)) {}

  tenon::eager::Handle impl;
  std::atomic<int> references = 1;  // TFE_DeleteTensorHandle drops one.
};

struct TFE_Context {
  std::shared_ptr<tenon::eager::Context> impl;
};
