#include "core/device/stream.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>

#include "core/device/call_streams.h"
#include "core/device/residence.h"

namespace tenon::device {
namespace {

// These bound the host memory that a stream keeps. None has been tuned on a GPU.
constexpr size_t kMaxBatchCommands = 4096;
constexpr size_t kMaxRemembered = 16;
constexpr size_t kMinStagingBytes = size_t{1} << 20;
constexpr size_t kMaxStagingBytes = size_t{64} << 20;
constexpr int kRunsBeforeRecording = 2;
constexpr size_t kMinRecordedCommands = 3;

struct Device {
  Device(BackEnd& back_end, int number) : back_end(back_end), lasting(back_end, number) {}

  BackEnd& back_end;
  Arena lasting;
  std::mutex mutex;
  std::deque<Stream> streams;
  std::vector<Stream*> idle;  // The most recently used last.
};

Device& DeviceNumbered(int number) {
  static auto* const devices = [] {
    auto* all = new std::deque<Device>;
    const Gpus& gpus = FindGpus();
    for (int i = 0; i < gpus.count; ++i) all->emplace_back(*gpus.back_end, i);
    return all;
  }();
  return devices->at(number);
}

bool DoTheSame(const Command& a, const Command& b) {
  return a.kind == b.kind && a.pointers == b.pointers && a.bytes == b.bytes &&
         a.allows_tf32 == b.allows_tf32 && (a.work == b.work || *a.work == *b.work);
}

Command Transfer(Command::Kind kind, const void* to, const void* from, size_t bytes) {
  return {
      .kind = kind, .bytes = bytes, .pointers = {{const_cast<void*>(to), const_cast<void*>(from)}}};
}

thread_local CallStreams* outermost_call = nullptr;
thread_local VariableAccess::Mode variable_access = VariableAccess::kThroughHost;

}  // namespace

Stream& Stream::Of(int number) {
  if (outermost_call == nullptr) Fail(Code::kInternal, "a device was used outside a call");
  std::vector<Stream*>& held = outermost_call->streams_;
  for (Stream* stream : held) {
    if (stream->device() == number) return *stream;
  }
  held.reserve(held.size() + 1);
  Device& device = DeviceNumbered(number);
  const std::lock_guard lock(device.mutex);
  if (device.idle.empty()) {
    device.idle.reserve(device.streams.size() + 1);
    device.idle.push_back(&device.streams.emplace_back(device.back_end, number));
  }
  held.push_back(device.idle.back());
  device.idle.pop_back();
  return *held.back();
}

Stream::Stream(BackEnd& back_end, int device)
    : back_end_(back_end), queue_(back_end.NewQueue(device)), arena_(back_end, device) {
  is_in_use = true;
}

Tensor Stream::Allocate(DType dtype, const Shape& shape, Lifetime lifetime) {
  const Tensor layout = Tensor::Borrow(dtype, shape, nullptr);
  if (layout.size() == 0) return {dtype, shape};
  Arena& arena = lifetime == Lifetime::kCall ? arena_ : DeviceNumbered(device()).lasting;
  std::shared_ptr<Block> block = arena.Allocate(layout.bytes());
  if (block == nullptr) {
    Trim();
    block = arena.Allocate(layout.bytes());
  }
  if (block == nullptr) {
    Fail(Code::kResourceExhausted, "GPU ", device(), " is out of memory: it has no room for ",
         layout, ", which takes ", layout.bytes(), " bytes");
  }
  return NewView(std::move(block), dtype, shape);
}

void Stream::Trim() {
  Device& owner = DeviceNumbered(device());
  const std::lock_guard lock(owner.mutex);
  for (Stream& stream : owner.streams) {
    const std::lock_guard stream_lock(stream.mutex_);
    if (stream.failure_ == nullptr) stream.FinishLocked();
    stream.arena_.Trim();
  }
  owner.lasting.Trim();
}

Tensor Stream::CopyOf(const Tensor& tensor, Lifetime lifetime) {
  Tensor copy = Allocate(tensor.dtype(), tensor.shape(), lifetime);
  Copy(copy, tensor);
  return copy;
}

void Stream::Copy(const Tensor& to, const Tensor& from) {
  if (from.size() == 0) return;
  const std::shared_ptr<Block> source = FindBlock(from);
  const std::shared_ptr<Block> target = FindBlock(to);
  if (source == nullptr) return Upload(to, from);
  if (source->arena.device() != device()) return Upload(to, MoveTo(kHost, from));
  Enqueue({{Transfer(Command::Kind::kCopy, to.data(), from.data(), from.bytes())}}, {&source, 1},
          {&target, 1});
}

void Stream::Upload(const Tensor& to, const Tensor& from) {
  const std::shared_ptr<Block> target = FindBlock(to);
  const std::lock_guard lock(mutex_);
  for (size_t done = 0; done < from.bytes();) {
    const std::span<std::byte> room = Stage(from.bytes() - done);
    std::memcpy(room.data(), from.data() + done, room.size());
    pending_.commands.push_back(
        Transfer(Command::Kind::kUpload, to.data() + done, room.data(), room.size()));
    Note({}, {&target, 1});
    done += room.size();
  }
  TheCounters().bytes_uploaded += static_cast<int64_t>(from.bytes());
}

Tensor Stream::Download(const Tensor& tensor) {
  const std::shared_ptr<Block> source = FindBlock(tensor);
  AwaitWriters({&source, 1});
  Tensor copy(tensor.dtype(), tensor.shape());
  const std::lock_guard lock(mutex_);
  for (size_t done = 0; done < copy.bytes();) {
    const std::span<std::byte> room = Stage(copy.bytes() - done);
    pending_.commands.push_back(
        Transfer(Command::Kind::kDownload, room.data(), tensor.data() + done, room.size()));
    FinishLocked();
    std::memcpy(copy.data() + done, room.data(), room.size());
    done += room.size();
  }
  TheCounters().bytes_downloaded += static_cast<int64_t>(copy.bytes());
  return copy;
}

// Room for some or all of `bytes`, until the batch is over.
std::span<std::byte> Stream::Stage(size_t bytes) {
  bytes = std::min(bytes, kMaxStagingBytes);
  if (const size_t needed = staged_bytes_ + bytes; needed > staging_.size()) {
    FinishLocked();
    const size_t size = std::clamp(std::bit_ceil(needed), kMinStagingBytes, kMaxStagingBytes);
    void* larger = size > staging_.size() ? back_end_.Allocate(BackEnd::kStaging, size) : nullptr;
    if (larger != nullptr) {
      if (!staging_.empty()) back_end_.Free(BackEnd::kStaging, staging_.data());
      staging_ = {static_cast<std::byte*>(larger), size};
    }
    if (staging_.empty()) Fail(Code::kResourceExhausted, "cannot pin host memory for a GPU copy");
  }
  const std::span<std::byte> room =
      staging_.subspan(staged_bytes_, std::min(bytes, staging_.size()));
  staged_bytes_ += (room.size() + 63) / 64 * 64;
  return room;
}

void Stream::AwaitWriters(Blocks blocks) {
  for (const std::shared_ptr<Block>& block : blocks) {
    Stream* writer = block->writer;
    if (writer != nullptr && writer != this && writer->finished_batches_ <= block->batch) {
      writer->Finish();
    }
  }
}

void Stream::Note(Blocks reads, Blocks writes) {
  for (const Blocks blocks : {reads, writes}) {
    for (const std::shared_ptr<Block>& block : blocks) {
      if (&block->arena != &arena_ && pinned_.insert(block).second) ++block->pins;
    }
  }
  for (const std::shared_ptr<Block>& block : writes) {
    block->batch = finished_batches_.load();
    block->writer = this;
  }
}

void Stream::Enqueue(const Batch& batch, Blocks reads, Blocks writes) {
  AwaitWriters(reads);
  const std::lock_guard lock(mutex_);
  if (pending_.commands.size() >= kMaxBatchCommands) FinishLocked();
  for (const Command& command : batch.commands) {
    if (command.work != nullptr) queue_->Prepare(command);
  }
  Note(reads, writes);
  pending_.work.insert(pending_.work.end(), batch.work.begin(), batch.work.end());
  pending_.commands.insert(pending_.commands.end(), batch.commands.begin(), batch.commands.end());
  TheCounters().kernels += std::ssize(batch.work);
}

// A reader pins a block before it drops its view, so the views are counted first.
bool Stream::MayOverwrite(const std::shared_ptr<Block>& block) {
  if (block->arena.device() != device() || block->views != 1) return false;
  const std::lock_guard lock(mutex_);
  return block->pins == (pinned_.contains(block) ? 1 : 0);
}

void Stream::Finish() {
  const std::lock_guard lock(mutex_);
  FinishLocked();
}

void Stream::FinishLocked() {
  if (failure_ == nullptr && !pending_.commands.empty()) {
    try {
      RunPending();
    } catch (...) {
      failure_ = std::current_exception();
    }
  }
  pending_.commands.clear();
  pending_.work.clear();
  for (const std::shared_ptr<Block>& block : pinned_) --block->pins;
  pinned_.clear();
  staged_bytes_ = 0;
  ++finished_batches_;
  if (failure_ != nullptr) std::rethrow_exception(failure_);
}

void Stream::RunPending() {
  const Recording* recording = nullptr;
  if (pending_.commands.size() >= kMinRecordedCommands) {
    const auto seen = std::ranges::find_if(recent_, [&](const Remembered& earlier) {
      return std::ranges::equal(earlier.batch.commands, pending_.commands, DoTheSame);
    });
    if (seen != recent_.end()) {
      recent_.splice(recent_.begin(), recent_, seen);
    } else {
      if (recent_.size() == kMaxRemembered) recent_.pop_back();
      recent_.push_front({pending_});
    }
    Remembered& current = recent_.front();
    if (current.runs == kRunsBeforeRecording) {
      current.recording = queue_->Record(current.batch.commands);
    }
    current.runs = std::min(current.runs, kRunsBeforeRecording) + 1;
    recording = current.recording.get();
  }
  if (recording != nullptr) {
    queue_->Replay(*recording);
    ++TheCounters().replays;
  } else {
    queue_->Submit(pending_.commands);
  }
  queue_->Wait();
}

CallStreams::CallStreams() : outer_(outermost_call) {
  if (outer_ == nullptr) outermost_call = this;
}

CallStreams::~CallStreams() {
  if (outer_ != nullptr) return;
  outermost_call = nullptr;
  for (Stream* stream : streams_) {
    {
      const std::lock_guard lock(stream->mutex_);
      try {
        stream->FinishLocked();
      } catch (...) {
        stream->failure_ = nullptr;  // The call is already failing.
      }
    }
    Device& device = DeviceNumbered(stream->device());
    const std::lock_guard lock(device.mutex);
    device.idle.push_back(stream);
  }
}

void CallStreams::Finish() {
  for (Stream* stream : outermost_call->streams_) stream->Finish();
}

void WithStreams(FunctionRef<void()> run) {
  CallStreams streams;
  run();
  streams.Finish();
}

int DeviceOf(const Tensor& tensor) {
  const std::shared_ptr<Block> block = FindBlock(tensor);
  return block != nullptr ? block->arena.device() : kHost;
}

Tensor MoveTo(int device, const Tensor& tensor) {
  const int source = DeviceOf(tensor);
  if (source == device || tensor.size() == 0) return tensor;
  const bool is_in_call = outermost_call != nullptr;
  CallStreams streams;
  if (device == kHost) return Stream::Of(source).Download(tensor);
  Tensor copy = Stream::Of(device).CopyOf(tensor);
  if (!is_in_call) streams.Finish();
  return copy;
}

VariableAccess::VariableAccess(Mode mode) : outer_(std::exchange(variable_access, mode)) {}

VariableAccess::~VariableAccess() { variable_access = outer_; }

VariableAccess::Mode VariableAccess::Current() { return variable_access; }

}  // namespace tenon::device
