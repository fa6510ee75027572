// Device memory. A tensor on a device is an ordinary Tensor that has adopted the address of a
// Block, which the host must not read. An empty tensor is never on a device.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "core/base/tensor.h"

namespace tenon::device {

class Arena;
class BackEnd;
class Stream;

struct Block {
  Block(Arena& arena, std::byte* address, size_t bytes);
  Block(const Block&) = delete;
  ~Block();

  Arena& arena;
  std::byte* const address;
  const size_t bytes;
  // Calls of NewView whose results are alive. Copies of one such tensor count once.
  std::atomic<int> views = 0;
  // Streams, other than its arena's, that have queued commands on it.
  std::atomic<int> pins = 0;
  // The stream that last wrote it, and how often that stream had waited by then.
  std::atomic<Stream*> writer = nullptr;
  std::atomic<uint64_t> waits = 0;
};

// Null for a tensor on the host.
std::shared_ptr<Block> FindBlock(const Tensor& tensor);
Tensor NewView(std::shared_ptr<Block> block, DType dtype, const Shape& shape);

// Carves blocks out of slabs, which it gets from the device on demand. The same requests in the
// same order get the same addresses, which is what lets commands be replayed. It is never
// destroyed. Safe to use from many threads.
class Arena {
 public:
  Arena(BackEnd& back_end, int device) : back_end_(back_end), device_(device) {}

  int device() const { return device_; }
  // Null if the device has no room.
  std::shared_ptr<Block> Allocate(size_t bytes);
  // Gives unused slabs back to the device. No queued command may still refer to them.
  void Trim();

 private:
  friend struct Block;
  using Ranges = std::map<std::byte*, size_t>;

  void Free(std::byte* address, size_t bytes);

  BackEnd& back_end_;
  const int device_;
  std::mutex mutex_;
  Ranges slabs_;
  Ranges free_;  // None spans two slabs.
};

}  // namespace tenon::device
