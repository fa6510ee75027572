#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "core/base/memory.h"
#include "core/graph/resources.h"

namespace tenon::eager {

// What the kernels of one context share. They find their random streams by node name, so this also
// looks after the names. Safe to use from many threads.
class KernelState {
 public:
  Resources& resources() { return resources_; }

  // A kernel that was bound in an earlier generation must be bound again.
  uint64_t generation() const { return generation_.load(std::memory_order_acquire); }
  void RestartStreams();

  // Call it whenever a stateful op is bound. The state of those that have long gone unused is
  // dropped: with a global seed, each call of a random op has attributes of its own.
  void NoteStatefulOp(const std::string& node_name);

  // A name for a function's nodes that no other living function has. Releasing it drops their
  // state.
  std::string ClaimScope(std::string_view function_name);
  void ReleaseScope(const std::string& scope);

  // At most one idle block is kept for each core, however many threads and kernels there are.
  Memory TakeScratch();
  void ReturnScratch(Memory scratch);

 private:
  Resources resources_;
  std::atomic<uint64_t> generation_ = 0;
  std::mutex mutex_;
  std::unordered_set<std::string> recent_ops_;
  std::unordered_set<std::string> older_ops_;
  std::unordered_set<std::string> scopes_;
  std::vector<Memory> scratch_;
};

}  // namespace tenon::eager
