#include "core/base/memory_budget.h"

#include <pthread.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>

#include "core/base/memory_use.h"
#include "core/base/tensor.h"

namespace tenon {
namespace {

// Filling a block of this size takes several times as long as recording it.
constexpr size_t kLargeBytes = size_t{16} << 10;
// About what a small block costs beyond its elements.
constexpr int64_t kOverheadBytes = 128;
// Every machine has this much, so smaller processes never look up how much it has.
constexpr int64_t kCertainBytes = int64_t{64} << 20;
constexpr int64_t kMaxBytes = int64_t{1} << 60;

thread_local MemoryScope* current_scope = nullptr;

// The large blocks that budgets are charged for, by address.
struct Ledger {
  // Never destroyed: tensors may outlive static destructors. A forked child that inherits the lock
  // from a thread that it does not have starts a new ledger.
  static Ledger& Get() {
    static Ledger* ledger = [] {
      pthread_atfork(nullptr, nullptr, [] {
        if (ledger != nullptr && !std::unique_lock(ledger->mutex, std::try_to_lock)) {
          ledger = new Ledger;
        }
      });
      return new Ledger;
    }();
    return *ledger;
  }

  struct Entry {
    std::shared_ptr<MemoryBudget> budget;
    int64_t bytes;
  };

  // Refunds the block that holds `address`, if there is one.
  void Strike(const void* address) {
    const auto place = reinterpret_cast<uintptr_t>(address);
    const std::lock_guard lock(mutex);
    auto found = entries.upper_bound(place);
    if (found == entries.begin()) return;
    const auto& [start, entry] = *--found;
    if (std::cmp_greater_equal(place - start, entry.bytes)) return;
    entry.budget->Give(entry.bytes);
    entries.erase(found);
  }

  std::mutex mutex;
  std::map<uintptr_t, Entry> entries;
};

// Handlers run in the reverse of their order here. A fork must take this lock only after it has
// waited for other threads' calls (core/base/fork.h), since they need it to finish.
[[gnu::constructor(101)]] void InstallLedgerFirst() { Ledger::Get(); }

// Its memory, or else its container's, and its swap space.
int64_t ReadMachineBytes() {
  struct sysinfo info = {};
  if (sysinfo(&info) != 0) return kMaxBytes;
  auto memory = static_cast<int64_t>(info.totalram * info.mem_unit);
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(path) >> limit) memory = std::min(memory, limit);
  }
  return memory + static_cast<int64_t>(info.totalswap * info.mem_unit);
}

// Linux would grant the memory, and kill the process once it is filled.
void RequireRoomInMachine(int64_t bytes) {
  const int64_t held = BytesInUse();
  if (held + bytes <= kCertainBytes) return;
  static std::atomic<int64_t> known = 0;
  int64_t total = known.load(std::memory_order_relaxed);
  // It is read again before a refusal, since a container can be given more.
  if (held + bytes > total) known = total = ReadMachineBytes();
  if (held + bytes <= total) return;
  Fail(Code::kResourceExhausted, "cannot allocate ", bytes, " bytes: the machine has ", total >> 20,
       " MB of memory, and Tenon holds ", held >> 20, " MB");
}

}  // namespace

std::shared_ptr<MemoryBudget> MemoryBudget::Of(int64_t limit_bytes) {
  const char* setting = limit_bytes > 0 ? nullptr : std::getenv("TENON_MEMORY_LIMIT_MB");
  if (const std::string_view text = setting != nullptr ? setting : ""; !text.empty()) {
    uint32_t megabytes = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), megabytes);
    Require(error == std::errc() && end == text.data() + text.size(),
            "TENON_MEMORY_LIMIT_MB must be a whole number, but is '", text, "'");
    limit_bytes = int64_t{megabytes} << 20;
  }
  return limit_bytes > 0 ? std::make_shared<MemoryBudget>(limit_bytes) : nullptr;
}

void MemoryBudget::RequireRoom(int64_t bytes, int64_t besides) const {
  if (used_.load(std::memory_order_relaxed) + bytes + besides > limit_) FailFull(bytes);
}

void MemoryBudget::Take(int64_t bytes, int64_t besides) {
  for (int64_t used = used_.load();;) {
    if (used + bytes + besides > limit_) FailFull(bytes);
    if (used_.compare_exchange_weak(used, used + bytes)) return;
  }
}

void MemoryBudget::FailFull(int64_t bytes) const {
  Fail(Code::kResourceExhausted, "cannot allocate ", bytes, " bytes within the session's limit of ",
       static_cast<double>(limit_) / (1 << 20),
       " MB; raise it with the memory limit option or TENON_MEMORY_LIMIT_MB");
}

MemoryScope* MemoryScope::Current() { return current_scope; }

MemoryScope* MemoryScope::Enter(MemoryScope* scope) { return std::exchange(current_scope, scope); }

void MemoryCharge::RequireRoom(size_t bytes) {
  const auto amount = static_cast<int64_t>(std::min<size_t>(bytes, kMaxBytes));
  MemoryScope* scope = current_scope;
  if (scope != nullptr) {
    const int64_t small = scope->small_bytes().load(std::memory_order_relaxed);
    scope->budget()->RequireRoom(amount, small);
  }
  if (bytes >= kMinBytesToAskMachine) RequireRoomInMachine(amount);
}

void MemoryCharge::Reserve(size_t bytes) {
  RequireRoom(bytes);
  MemoryScope* scope = current_scope;
  if (scope == nullptr) return;
  const auto amount = static_cast<int64_t>(bytes);
  if (bytes < kLargeBytes) {
    scope->small_bytes().fetch_add(amount + kOverheadBytes, std::memory_order_relaxed);
    return;
  }
  scope->budget()->Take(amount, scope->small_bytes().load(std::memory_order_relaxed));
  reserved_ = amount;
}

void MemoryCharge::Cancel() const noexcept { current_scope->budget()->Give(reserved_); }

void MemoryCharge::Record(const void* block) noexcept try {
  Ledger& ledger = Ledger::Get();
  ledger.Strike(block);  // A C caller may have freed a string that was here.
  const std::lock_guard lock(ledger.mutex);
  ledger.entries[reinterpret_cast<uintptr_t>(block)] = {current_scope->budget(), reserved_};
  reserved_ = 0;
} catch (const std::exception&) {
  return;  // The block goes uncounted.
}

void MemoryCharge::Release(const void* block, size_t bytes) noexcept {
  if (bytes >= kLargeBytes) return Ledger::Get().Strike(block);
  MemoryScope* scope = current_scope;
  if (scope == nullptr) return;
  // The block may be older than the scope.
  const int64_t held = scope->small_bytes().load(std::memory_order_relaxed);
  const int64_t refund = std::min(static_cast<int64_t>(bytes) + kOverheadBytes, held);
  if (refund > 0) scope->small_bytes().fetch_sub(refund, std::memory_order_relaxed);
}

void MemoryCharge::HandOver(const Tensor& result) noexcept {
  if (!result.is_exclusive()) return;
  if (result.bytes() >= kLargeBytes) Ledger::Get().Strike(result.data());
  if (result.dtype() != DType::kString) return;
  for (const TString& text : result.values<TString>()) {
    if ((text.size() | 15) >= kLargeBytes) Ledger::Get().Strike(text.data());
  }
}

}  // namespace tenon
