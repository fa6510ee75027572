#include "core/autodiff/tape_stack.h"

#include <algorithm>
#include <utility>

#include "core/autodiff/tape_calls.h"
#include "core/eager/recorder.h"

namespace tenon::autodiff {
namespace {

class TapeStack final : public eager::Recorder {
 public:
  ~TapeStack() override {
    eager::SetThreadRecorder(nullptr);
    for (const auto& tape : tapes_) tape->is_recording = false;
  }

  void Push(std::shared_ptr<SharedTape> tape) {
    tapes_.push_back(std::move(tape));
    Install();
  }

  bool Contains(const SharedTape& tape) const { return Find(tape) != tapes_.end(); }

  void Remove(const SharedTape& tape) {
    // Freeing a tape runs users' code, so the list must be in order by then.
    const auto found = Find(tape);
    const std::shared_ptr<SharedTape> removed = std::move(tapes_[found - tapes_.begin()]);
    tapes_.erase(found);
    removed->is_recording = false;
    Install();
  }

  bool SetPaused(bool paused) {
    std::swap(is_paused_, paused);
    Install();
    return paused;
  }

  Tapes Recording() {
    for (size_t i = 0; i < tapes_.size(); ++i) {
      if (tapes_[i]->is_abandoned.load(std::memory_order_relaxed)) {
        Remove(*tapes_[i]);
        return Recording();
      }
    }
    return is_paused_ ? Tapes() : tapes_;
  }

  void RecordOp(eager::Context& /*context*/, const std::shared_ptr<const TypedOp>& op,
                eager::Inputs inputs, std::span<const eager::Handle> outputs) override {
    for (const auto& tape : Recording()) tape->RecordOp(op, inputs, outputs);
  }

  bool RecordCall(const std::shared_ptr<eager::Callable>& callable, eager::Inputs inputs,
                  std::span<eager::Handle> outputs, const RunOptions& options) override {
    std::vector<std::shared_ptr<Tape>> interested;
    for (const auto& tape : Recording()) {
      if (tape->TracksAny(inputs)) interested.push_back(tape);
    }
    return !interested.empty() && RunRecorded(interested, *callable, inputs, outputs, options);
  }

 private:
  std::vector<std::shared_ptr<SharedTape>>::const_iterator Find(const SharedTape& tape) const {
    return std::ranges::find(tapes_, &tape, &std::shared_ptr<SharedTape>::get);
  }

  void Install() { eager::SetThreadRecorder(tapes_.empty() || is_paused_ ? nullptr : this); }

  std::vector<std::shared_ptr<SharedTape>> tapes_;
  bool is_paused_ = false;
};

TapeStack& ThisThread() {
  thread_local TapeStack stack;
  return stack;
}

}  // namespace

void BeginRecording(const std::shared_ptr<SharedTape>& tape) {
  if (tape->is_recording) Fail(Code::kFailedPrecondition, "the tape is already recording");
  ThisThread().Push(tape);
  tape->is_recording = true;
}

void EndRecording(SharedTape& tape) {
  if (!IsRecordingHere(tape)) {
    Fail(Code::kFailedPrecondition, "the tape is not recording on this thread");
  }
  ThisThread().Remove(tape);
}

bool IsRecordingHere(const SharedTape& tape) {
  return tape.is_recording && ThisThread().Contains(tape);
}

bool SetRecordingPaused(bool paused) { return ThisThread().SetPaused(paused); }

Tapes RecordingTapes() {
  return eager::ThreadRecorder() == nullptr ? Tapes() : ThisThread().Recording();
}

}  // namespace tenon::autodiff
