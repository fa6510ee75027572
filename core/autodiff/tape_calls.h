// Function calls under tapes.
#pragma once

#include <memory>
#include <span>

#include "core/autodiff/tape.h"
#include "core/eager/callable.h"

namespace tenon::autodiff {

// Runs the function's forward variant, and records it on tapes that each track some input. Returns
// false, having done nothing, if no output can have a gradient. If the function cannot be
// differentiated it still runs, and the tapes report why when they are asked to.
bool RunRecorded(std::span<const std::shared_ptr<Tape>> tapes, eager::Callable& callable,
                 eager::Inputs inputs, std::span<eager::Handle> outputs, const RunOptions& options);

}  // namespace tenon::autodiff
