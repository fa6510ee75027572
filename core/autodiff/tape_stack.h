// The tapes that are recording on the calling thread.
#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "core/autodiff/tape.h"

namespace tenon::autodiff {

// A tape, with what threads must agree on about it.
struct SharedTape : Tape {
  using Tape::Tape;

  std::atomic<bool> is_recording = false;
  // Its owner is gone. The thread on which it records drops it at the next chance.
  std::atomic<bool> is_abandoned = false;
};

using Tapes = std::span<const std::shared_ptr<SharedTape>>;

// These throw FAILED_PRECONDITION if the tape is recording, or is not recording on this thread.
void BeginRecording(const std::shared_ptr<SharedTape>& tape);
void EndRecording(SharedTape& tape);
bool IsRecordingHere(const SharedTape& tape);

// Returns the earlier setting.
bool SetRecordingPaused(bool paused);
// None while paused. Valid until a tape begins or ends on this thread.
Tapes RecordingTapes();

}  // namespace tenon::autodiff
