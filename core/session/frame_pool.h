#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "core/exec/frame.h"
#include "core/session/compiled.h"
#include "core/session/shard.h"

namespace tenon {

// All that one call needs to itself.
struct CallFrame {
  CallFrame(std::shared_ptr<Compiled> compiled, Resources& resources)
      : compiled(std::move(compiled)),
        workspace(resources),
        frame(this->compiled->program(), workspace) {}

  std::shared_ptr<Compiled> compiled;
  Workspace workspace;
  Frame frame;
};

// Idle frames. Their number follows the concurrent callers and the shapes in regular use, not the
// threads that have ever called. Safe to use from many threads.
class FramePool {
 public:
  // A frame that is bound to these shapes; or, if the pool is full, the one least recently used.
  // Null if a new frame is called for.
  std::unique_ptr<CallFrame> Take(Feeds feeds);
  void Put(std::unique_ptr<CallFrame> frame);
  void Clear();

 private:
  struct alignas(64) Shard {
    std::mutex mutex;
    std::vector<std::unique_ptr<CallFrame>> idle;  // The most recently used last.
  };

  std::unique_ptr<CallFrame> Recycle();

  std::array<Shard, kNumShards> shards_;
};

}  // namespace tenon
