#include "core/eager/recorder.h"

#include <utility>

namespace tenon::eager {
namespace {

thread_local Recorder* thread_recorder = nullptr;

}  // namespace

Recorder* ThreadRecorder() { return thread_recorder; }

Recorder* SetThreadRecorder(Recorder* recorder) { return std::exchange(thread_recorder, recorder); }

}  // namespace tenon::eager
