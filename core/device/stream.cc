#include "core/device/stream.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>

#include "core/base/memory.h"
#include "core/base/parallel.h"
#include "core/device/call_streams.h"
#include "core/device/residence.h"

namespace tenon::device {
namespace {

// A call's first batch is short, so that the device starts soon.
constexpr size_t kFirstBatchCommands = 12;
constexpr size_t kBatchCommands = 32;
// Each piece of a larger upload travels while the next is staged.
constexpr size_t kUploadPieceBytes = size_t{8} << 20;
constexpr size_t kParcelAlignment = 256;

// These bound the host memory that a stream keeps.
constexpr size_t kMaxStartedCommands = 4096;
constexpr size_t kMaxRemembered = 256;
constexpr size_t kParcelsBytes = 4 * Parcel::kMaxBytes;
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

// One core copies several times more slowly than the bus to the device.
void CopyOnHost(std::byte* to, const std::byte* from, size_t bytes) {
  ParallelFor(static_cast<int64_t>(bytes), 0.1, [&](int64_t begin, int64_t end) {
    std::memcpy(to + begin, from + begin, end - begin);
  });
}

thread_local CallStreams* outermost_call = nullptr;
thread_local VariableAccess::Mode variable_access = VariableAccess::kThroughHost;

}  // namespace

std::optional<size_t> Parcel::Add(const Tensor& tensor) {
  const size_t offset = AlignUp(bytes.size(), kParcelAlignment);
  if (offset + tensor.bytes() > kMaxBytes) return {};
  bytes.resize(offset);
  bytes.insert(bytes.end(), tensor.data(), tensor.data() + tensor.bytes());
  return offset;
}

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

Tensor Stream::Allocate(DType dtype, const Shape& shape, Lifetime lifetime,
                        std::shared_ptr<Block>* its_block) {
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
  if (its_block != nullptr) *its_block = block;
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
    const std::span<std::byte> room = Stage(std::min(from.bytes() - done, kUploadPieceBytes));
    CopyOnHost(room.data(), from.data() + done, room.size());
    pending_.commands.push_back(
        Transfer(Command::Kind::kUpload, to.data() + done, room.data(), room.size()));
    Note({}, {&target, 1});
    if (from.bytes() > kUploadPieceBytes) StartPending();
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
    CopyOnHost(copy.data() + done, room.data(), room.size());
    done += room.size();
  }
  TheCounters().bytes_downloaded += static_cast<int64_t>(copy.bytes());
  return copy;
}

// Room for some or all of `bytes`, until the next wait.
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
    if (writer != nullptr && writer != this && writer->waits_ <= block->waits) {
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
    block->waits = waits_.load();
    block->writer = this;
  }
}

void Stream::MakeRoomForParcels() {
  const auto allocate = [&](std::byte*& memory, int where) {
    if (memory != nullptr) return;
    memory = static_cast<std::byte*>(back_end_.Allocate(where, kParcelsBytes));
    if (memory != nullptr) return;
    Trim();
    memory = static_cast<std::byte*>(back_end_.Allocate(where, kParcelsBytes));
    if (memory != nullptr) return;
    Fail(Code::kResourceExhausted, "GPU ", device(), " is out of memory for small uploads");
  };
  allocate(parcels_on_host_, BackEnd::kStaging);
  allocate(parcels_on_device_, device());
}

void Stream::Enqueue(const Batch& batch, Blocks reads, Blocks writes, const Parcel& parcel) {
  AwaitWriters(reads);
  if (!parcel.uses.empty()) MakeRoomForParcels();
  const std::lock_guard lock(mutex_);
  if (started_commands_ >= kMaxStartedCommands ||
      parcels_end_ + parcel.bytes.size() > kParcelsBytes) {
    FinishLocked();
  }
  if (pending_.commands.size() >= (started_commands_ == 0 ? kFirstBatchCommands : kBatchCommands)) {
    StartPending();
  }
  for (const Command& command : batch.commands) {
    if (command.work != nullptr) queue_->Prepare(command);
  }
  Note(reads, writes);
  pending_.work.insert(pending_.work.end(), batch.work.begin(), batch.work.end());
  const auto added = pending_.commands.insert(pending_.commands.end(), batch.commands.begin(),
                                              batch.commands.end());
  if (!parcel.uses.empty()) {
    for (const Parcel::Use& use : parcel.uses) {
      added[use.command].pointers.at[use.pointer] = parcels_on_device_ + parcels_end_ + use.offset;
    }
    std::ranges::copy(parcel.bytes, parcels_on_host_ + parcels_end_);
    parcels_end_ += AlignUp(parcel.bytes.size(), kParcelAlignment);
    TheCounters().bytes_uploaded += std::ssize(parcel.bytes);
  }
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
  StartPending();
  try {
    if (std::exchange(started_commands_, 0) > 0) queue_->Wait();
  } catch (...) {
    if (failure_ == nullptr) failure_ = std::current_exception();
  }
  started_work_.clear();
  for (const std::shared_ptr<Block>& block : pinned_) --block->pins;
  pinned_.clear();
  staged_bytes_ = parcels_begin_ = parcels_end_ = 0;
  ++waits_;
  if (failure_ != nullptr) std::rethrow_exception(failure_);
}

// A failure is kept for the next wait.
void Stream::StartPending() {
  std::vector<Command>& commands = pending_.commands;
  try {
    if (failure_ == nullptr && !commands.empty()) {
      if (parcels_end_ > parcels_begin_) {
        commands.insert(commands.begin(),
                        Transfer(Command::Kind::kUpload, parcels_on_device_ + parcels_begin_,
                                 parcels_on_host_ + parcels_begin_, parcels_end_ - parcels_begin_));
      }
      const Recording* recording = RecordingOfPending();
      std::ranges::move(pending_.work, std::back_inserter(started_work_));
      started_commands_ += commands.size();
      recording != nullptr ? queue_->Replay(*recording) : queue_->Submit(commands);
      if (recording != nullptr) ++TheCounters().replays;
    }
  } catch (...) {
    failure_ = std::current_exception();
  }
  commands.clear();
  pending_.work.clear();
  parcels_begin_ = parcels_end_;
}

const Recording* Stream::RecordingOfPending() {
  if (pending_.commands.size() < kMinRecordedCommands) return nullptr;
  const auto seen = std::ranges::find_if(recent_, [&](const Remembered& earlier) {
    return std::ranges::equal(earlier.batch.commands, pending_.commands, DoTheSame);
  });
  if (seen != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, seen);
  } else {
    if (recent_.size() == kMaxRemembered) {
      const auto& work = recent_.back().batch.work;  // A replay of it may not be over.
      started_work_.insert(started_work_.end(), work.begin(), work.end());
      recent_.pop_back();
    }
    recent_.push_front({pending_});
  }
  Remembered& current = recent_.front();
  if (current.runs == kRunsBeforeRecording) {
    current.recording = queue_->Record(current.batch.commands);
  }
  current.runs = std::min(current.runs, kRunsBeforeRecording) + 1;
  return current.recording.get();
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
