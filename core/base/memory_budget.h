// Limits on the memory in tensors, strings and Memory: a session's own, and the machine's.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace tenon {

class Tensor;

// The bytes that one session may hold. Safe to use from many threads.
class MemoryBudget {
 public:
  // If `limit_bytes` is 0, TENON_MEMORY_LIMIT_MB gives the limit. Null if there is none.
  static std::shared_ptr<MemoryBudget> Of(int64_t limit_bytes);
  // Until one does, allocating and freeing skip all the accounting.
  static bool AnyExists() { return count_.load(std::memory_order_relaxed) != 0; }

  explicit MemoryBudget(int64_t limit_bytes) : limit_(limit_bytes) { ++count_; }
  MemoryBudget(const MemoryBudget&) = delete;
  MemoryBudget& operator=(const MemoryBudget&) = delete;
  ~MemoryBudget() { --count_; }

  // Throws RESOURCE_EXHAUSTED unless there is room for `bytes` as well as `besides`.
  void RequireRoom(int64_t bytes, int64_t besides) const;
  void Take(int64_t bytes, int64_t besides);
  void Give(int64_t bytes) { used_ -= bytes; }

 private:
  [[noreturn]] void FailFull(int64_t bytes) const;

  static inline std::atomic<int> count_ = 0;
  const int64_t limit_;
  std::atomic<int64_t> used_ = 0;
};

// Charges what this thread allocates to a budget. A large block counts until it is freed. Small
// ones count only while the scope lasts, which spares keeping a record of each.
class MemoryScope {
 public:
  // Does nothing if `budget` is null. The pointer must outlive the scope.
  explicit MemoryScope(const std::shared_ptr<MemoryBudget>& budget) : budget_(budget) {
    if (budget != nullptr) outer_ = Enter(this);
  }
  MemoryScope(const MemoryScope&) = delete;
  MemoryScope& operator=(const MemoryScope&) = delete;
  ~MemoryScope() {
    if (budget_ != nullptr) Enter(outer_);
  }

  // For a thread that helps another. Enter returns the scope that it replaces. Both may be null.
  static MemoryScope* Current();
  static MemoryScope* Enter(MemoryScope* scope);

  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }
  std::atomic<int64_t>& small_bytes() { return small_bytes_; }

 private:
  const std::shared_ptr<MemoryBudget>& budget_;
  MemoryScope* outer_ = nullptr;
  mutable std::atomic<int64_t> small_bytes_ = 0;
};

// Make one before allocating, and give it the block afterwards.
class MemoryCharge {
 public:
  // Throws RESOURCE_EXHAUSTED if the thread's budget, or the machine, lacks the room.
  explicit MemoryCharge(size_t bytes) {
    if (bytes >= kMinBytesToAskMachine || MemoryBudget::AnyExists()) [[unlikely]] {
      Reserve(bytes);
    }
  }
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge() {
    if (reserved_ != 0) Cancel();
  }

  void Attach(const void* block) noexcept {
    if (reserved_ != 0) Record(block);
  }
  // Only checks, for memory that is held briefly and by other means.
  static void RequireRoom(size_t bytes);
  // Call it before freeing any block.
  static void Refund(const void* block, size_t bytes) noexcept {
    if (MemoryBudget::AnyExists()) [[unlikely]] {
      Release(block, bytes);
    }
  }
  // Stops counting a result that is now the caller's.
  static void HandOver(const Tensor& result) noexcept;

 private:
  static constexpr size_t kMinBytesToAskMachine = size_t{1} << 20;

  void Reserve(size_t bytes);
  void Cancel() const noexcept;
  void Record(const void* block) noexcept;
  static void Release(const void* block, size_t bytes) noexcept;

  int64_t reserved_ = 0;
};

}  // namespace tenon
