#include "core/session/frame_pool.h"

#include <algorithm>

namespace tenon {
namespace {

// Past either, a new shape takes over an idle frame, which costs only binding again.
constexpr size_t kMaxIdleFrames = 16;
constexpr size_t kMaxIdleBytes = size_t{32} << 20;

bool IsBoundTo(const Frame& frame, Feeds feeds) {
  for (int i = 0; i < feeds.size(); ++i) {
    if (!frame.LastSaw(i, feeds[i]->shape())) return false;
  }
  return true;
}

}  // namespace

std::unique_ptr<CallFrame> FramePool::Take(Feeds feeds) {
  for (int i = 0, own = ThisThreadsShard(); i < kNumShards; ++i) {
    Shard& shard = shards_[(own + i) % kNumShards];
    const std::lock_guard lock(shard.mutex);
    for (auto at = shard.idle.end(); at != shard.idle.begin();) {
      if (!IsBoundTo((*--at)->frame, feeds)) continue;
      std::unique_ptr<CallFrame> frame = std::move(*at);
      shard.idle.erase(at);
      return frame;
    }
  }
  return Recycle();
}

std::unique_ptr<CallFrame> FramePool::Recycle() {
  size_t frames = 0;
  size_t bytes = 0;
  for (int i = 0, own = ThisThreadsShard(); i < kNumShards; ++i) {
    Shard& shard = shards_[(own + i) % kNumShards];
    const std::lock_guard lock(shard.mutex);
    frames += shard.idle.size();
    for (size_t j = 0; j < shard.idle.size() && frames < kMaxIdleFrames; ++j) {
      bytes += shard.idle[j]->frame.ArenaBytes() + shard.idle[j]->workspace.scratch.size();
    }
    if (frames < kMaxIdleFrames && bytes < kMaxIdleBytes) continue;
    std::unique_ptr<CallFrame> frame = std::move(shard.idle.front());
    shard.idle.erase(shard.idle.begin());
    return frame;
  }
  return nullptr;
}

void FramePool::Put(std::unique_ptr<CallFrame> frame) {
  if (frame->compiled->is_retired()) return;
  Shard& shard = shards_[ThisThreadsShard()];
  const std::lock_guard lock(shard.mutex);
  shard.idle.push_back(std::move(frame));
}

void FramePool::Clear() {
  for (Shard& shard : shards_) {
    const std::lock_guard lock(shard.mutex);
    shard.idle.clear();
  }
}

}  // namespace tenon
