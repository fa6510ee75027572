#include "core/eager/kernel_state.h"

#include <algorithm>

#include "core/base/parallel.h"

namespace tenon::eager {
namespace {

// At about 300 bytes each, and twice as many kept.
constexpr size_t kMaxRecentOps = 1 << 14;
constexpr size_t kMaxIdleScratchBytes = size_t{256} << 20;

}  // namespace

void KernelState::RestartStreams() {
  const std::lock_guard lock(mutex_);
  resources_.ForgetNodeStates("");
  recent_ops_.clear();
  older_ops_.clear();
  scratch_.clear();
  ++generation_;
}

void KernelState::NoteStatefulOp(const std::string& node_name) {
  const std::lock_guard lock(mutex_);
  recent_ops_.insert(node_name);
  if (recent_ops_.size() < kMaxRecentOps) return;
  for (const std::string& name : older_ops_) {
    if (!recent_ops_.contains(name)) resources_.ForgetNodeStates(name);
  }
  older_ops_ = std::exchange(recent_ops_, {});
  ++generation_;  // So that the ops still in use say so.
}

std::string KernelState::ClaimScope(std::string_view function_name) {
  const std::lock_guard lock(mutex_);
  std::string scope(function_name);
  for (int suffix = 1; !scopes_.insert(scope).second; ++suffix) {
    scope = StrCat(function_name, "#", suffix);
  }
  return scope;
}

void KernelState::ReleaseScope(const std::string& scope) {
  const std::lock_guard lock(mutex_);
  resources_.ForgetNodeStates(scope + "/");
  scopes_.erase(scope);
}

Memory KernelState::TakeScratch() {
  const std::lock_guard lock(mutex_);
  if (scratch_.empty()) return {};
  std::swap(*std::ranges::max_element(scratch_, {}, &Memory::size), scratch_.back());
  Memory scratch = std::move(scratch_.back());
  scratch_.pop_back();
  return scratch;
}

void KernelState::ReturnScratch(Memory scratch) {
  if (scratch.size() == 0 || scratch.size() > kMaxIdleScratchBytes) return;
  const std::lock_guard lock(mutex_);
  // A block that was not taken from here replaces a smaller one, so that they do not pile up.
  if (scratch_.size() >= static_cast<size_t>(UsableCores())) {
    Memory& smallest = *std::ranges::min_element(scratch_, {}, &Memory::size);
    if (smallest.size() < scratch.size()) std::swap(smallest, scratch);
    return;
  }
  scratch_.push_back(std::move(scratch));
}

}  // namespace tenon::eager
