// The table between the core and a library that drives devices. Both come from one build. Failures
// throw Error, and running out of memory is RESOURCE_EXHAUSTED.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "core/base/error.h"
#include "core/device/commands.h"

namespace tenon::device {

// Raise the first number whenever this file or commands.h changes.
inline constexpr int64_t kBackEndVersion = (int64_t{2} << 32) + sizeof(Work) + sizeof(Command);

// Commands that were recorded to be run again.
class Recording {
 public:
  virtual ~Recording() = default;
};

// Runs commands in order. One thread uses it at a time, though not always the same one.
class Queue {
 public:
  virtual ~Queue() = default;

  // Sees each command with work before it is submitted or recorded, and gets the memory for it.
  virtual void Prepare(const Command& command) = 0;
  // Their work stays valid until Wait returns.
  virtual void Submit(std::span<const Command> commands) = 0;
  // Runs nothing. Null if these commands cannot be recorded.
  virtual std::unique_ptr<Recording> Record(std::span<const Command> commands) = 0;
  // The recording may be deleted before it has run.
  virtual void Replay(const Recording& recording) = 0;
  virtual void Wait() = 0;
};

struct Description {
  std::string name;
  int64_t memory_bytes = 0;
  // The most that Recurrence::LocalBytes may be, which is 0 if the device cannot run one.
  int64_t local_bytes = 0;
};

// Safe to use from many threads.
class BackEnd {
 public:
  // Stands for host memory that copies to and from any device may use.
  static constexpr int kStaging = -1;

  virtual ~BackEnd() = default;

  virtual int Count() const = 0;
  virtual Description Describe(int device) const = 0;
  // Aligned to 256 bytes, and at addresses that nothing else in the process has. Null if there is
  // not enough.
  virtual void* Allocate(int device, size_t bytes) = 0;
  virtual void Free(int device, void* memory) noexcept = 0;
  virtual std::unique_ptr<Queue> NewQueue(int device) = 0;
};

}  // namespace tenon::device

// The library's one export. It gives a back end with at least one device, which is never deleted,
// or else null and what is missing.
extern "C" [[gnu::visibility("default")]] tenon::device::BackEnd* TenonOpenBackEnd(
    int64_t version, std::string* problem);
