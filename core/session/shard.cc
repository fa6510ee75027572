#include "core/session/shard.h"

#include <atomic>

namespace tenon {

int ThisThreadsShard() {
  static std::atomic<unsigned> next = 0;
  thread_local const int shard = static_cast<int>(next++ % kNumShards);
  return shard;
}

}  // namespace tenon
