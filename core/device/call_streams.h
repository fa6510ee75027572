#pragma once

#include "core/base/function_ref.h"

namespace tenon::device {

// Lends the thread streams for the device kernels that `run` runs, and then waits for them.
void WithStreams(FunctionRef<void()> run);

}  // namespace tenon::device
