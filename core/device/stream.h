#pragma once

#include <exception>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include "core/device/arena.h"
#include "core/device/back_end.h"

namespace tenon::device {

// Commands, with owners of their work.
struct Batch {
  std::vector<Command> commands;
  std::vector<std::shared_ptr<const Work>> work;
};

// Small arrays of the host's, such as indices, that some commands read. A batch uploads all of its
// parcels with one copy.
struct Parcel {
  static constexpr size_t kMaxBytes = size_t{256} << 10;

  struct Use {
    int command;
    int pointer;
    size_t offset;
  };

  // Returns the array's offset, or nothing if there is no room.
  std::optional<size_t> Add(const Tensor& tensor);

  std::vector<std::byte> bytes;
  std::vector<Use> uses;
};

// One call's queue and arena on one device. Commands go to the device in batches, so that it works
// while the host goes on, and the host waits only when it needs a result. A batch that keeps
// recurring, with the same work at the same addresses, is recorded and replayed.
//
// The arena's blocks can be reused as soon as they are freed, because commands run in order. Blocks
// of other arenas are pinned until the next wait. Any thread may call Finish; all else is for the
// call that holds the stream. Streams are never destroyed.
class Stream {
 public:
  enum class Lifetime : uint8_t {
    kCall,
    kLasting,  // Weights and variables, which would otherwise fragment the call's arena.
  };
  using Blocks = std::span<const std::shared_ptr<Block>>;

  // The current call's. There must be a CallStreams on this thread.
  static Stream& Of(int device);

  Stream(BackEnd& back_end, int device);

  int device() const { return arena_.device(); }
  // Throws RESOURCE_EXHAUSTED, after trying to free what other calls have cached.
  Tensor Allocate(DType dtype, const Shape& shape, Lifetime lifetime = Lifetime::kCall,
                  std::shared_ptr<Block>* its_block = nullptr);
  // Of a tensor on the host or on any device.
  Tensor CopyOf(const Tensor& tensor, Lifetime lifetime = Lifetime::kCall);
  void Copy(const Tensor& to, const Tensor& from);
  Tensor Download(const Tensor& tensor);

  // Queues all the commands or, if it throws, none.
  void Enqueue(const Batch& batch, Blocks reads, Blocks writes, const Parcel& parcel = {});
  // Whether this stream may change a block that has just one view.
  bool MayOverwrite(const std::shared_ptr<Block>& block);
  // Returns once all that was queued has run.
  void Finish();

 private:
  friend class CallStreams;

  struct Remembered {
    Batch batch;
    int runs = 0;
    std::unique_ptr<Recording> recording;
  };

  void AwaitWriters(Blocks blocks);
  void Note(Blocks reads, Blocks writes);
  void Upload(const Tensor& to, const Tensor& from);
  std::span<std::byte> Stage(size_t bytes);
  void MakeRoomForParcels();
  void FinishLocked();
  void StartPending();
  const Recording* RecordingOfPending();
  void Trim();

  BackEnd& back_end_;
  const std::unique_ptr<Queue> queue_;
  Arena arena_;

  std::mutex mutex_;
  Batch pending_;
  // Since the last wait.
  size_t started_commands_ = 0;
  std::vector<std::shared_ptr<const Work>> started_work_;
  std::unordered_set<std::shared_ptr<Block>> pinned_;
  std::atomic<uint64_t> waits_ = 0;
  std::exception_ptr failure_;  // Of a batch of the current call, whichever thread finished it.
  std::span<std::byte> staging_;
  size_t staged_bytes_ = 0;
  // Parcels lie at the same offsets in both. The pending batch's are between the two offsets.
  std::byte* parcels_on_host_ = nullptr;
  std::byte* parcels_on_device_ = nullptr;
  size_t parcels_begin_ = 0;
  size_t parcels_end_ = 0;
  std::list<Remembered> recent_;  // The most recent first.
};

// Lends this thread a stream on each device that it uses. Scopes nest, and share the streams.
class CallStreams {
 public:
  CallStreams();
  CallStreams(const CallStreams&) = delete;
  // What a failed call had queued still runs, as its earlier steps would have on the CPU.
  ~CallStreams();

  void Finish();

 private:
  friend class Stream;

  CallStreams* const outer_;
  std::vector<Stream*> streams_;
};

}  // namespace tenon::device
