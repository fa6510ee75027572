#pragma once

#include <atomic>

namespace tenon {

// State that every call writes is split in this many parts, on cache lines of their own: for small
// models, one contended line would cost as much as the model does.
inline constexpr int kNumShards = 8;

inline int ThisThreadsShard() {
  static std::atomic<unsigned> next = 0;
  thread_local const int shard = static_cast<int>(next++ % kNumShards);
  return shard;
}

}  // namespace tenon
