#include "core/base/fork.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <new>
#include <thread>

namespace tenon {

// One for each thread that has called. They are reused and never freed, so the list needs no lock.
struct alignas(64) ForkState {
  std::atomic<int> shields = 0;  // Only its own thread writes it.
  std::atomic<bool> is_taken = true;
  ForkState* next = nullptr;
};

namespace {

using Clock = std::chrono::steady_clock;

// Neither side waits for ever, since either may hold a lock of the host's that the other needs.
constexpr auto kForkPatience = std::chrono::seconds(5);
constexpr auto kCallPatience = std::chrono::seconds(1);  // Counted from when the fork goes ahead.
constexpr auto kPause = std::chrono::microseconds(100);

constinit ForkState shared_state;  // For threads that find no memory for their own.
constinit std::atomic<ForkState*> all_states = nullptr;
constinit thread_local ForkState* own_state = nullptr;
pthread_key_t thread_exit;

constinit std::mutex one_fork;
alignas(64) constinit std::atomic<ForkState*> forker = nullptr;
constinit std::atomic<Clock::time_point> calls_resume = Clock::time_point();

void InstallHandlers();

[[gnu::cold, gnu::noinline]] ForkState* TakeState() {
  InstallHandlers();
  ForkState* state = all_states.load();
  while (state != nullptr && state->is_taken.exchange(true)) state = state->next;
  if (state == nullptr) {
    state = new (std::nothrow) ForkState;
    if (state == nullptr) return &shared_state;
    state->next = all_states.load();
    while (!all_states.compare_exchange_weak(state->next, state)) {
    }
  }
  pthread_setspecific(thread_exit, state);
  return own_state = state;
}

ForkState& OwnState() {
  ForkState* state = own_state;
  return state != nullptr ? *state : *TakeState();
}

// A call writes `shields` and then reads `forker`, and a fork does the reverse. That needs a fence
// on both sides. Calls are many and short, so the fork has the kernel run theirs.
void FenceOtherThreads() {
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) != 0 ||
      syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) {
    std::this_thread::sleep_for(kPause);  // Far longer than a CPU holds a store back.
  }
}

bool TryEnter(ForkState& state) {
  state.shields.store(1, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return forker.load(std::memory_order_acquire) == nullptr;
}

[[gnu::cold, gnu::noinline]] void EnterAfterFork(ForkState& state) {
  while (forker.load() != &state && Clock::now() < calls_resume.load()) {
    state.shields.store(0, std::memory_order_release);
    std::this_thread::sleep_for(kPause);
    if (TryEnter(state)) return;
  }
}

void Enter(ForkState& state) {
  if (!TryEnter(state)) EnterAfterFork(state);
}

void BeforeFork() {
  ForkState& own = OwnState();
  one_fork.lock();
  const Clock::time_point deadline = Clock::now() + kForkPatience;
  calls_resume = deadline + kCallPatience;
  forker = &own;
  bool is_fenced = false;
  for (const ForkState* state = all_states.load(); state != nullptr; state = state->next) {
    if (state == &own || !state->is_taken) continue;
    if (!is_fenced) FenceOtherThreads();
    is_fenced = true;
    while (state->shields != 0 && Clock::now() < deadline) std::this_thread::sleep_for(kPause);
  }
  calls_resume = Clock::now() + kCallPatience;
}

void AfterFork() {
  forker = nullptr;
  one_fork.unlock();
}

void InChild() {
  for (ForkState* state = all_states.load(); state != nullptr; state = state->next) {
    if (state == own_state) continue;
    state->shields = 0;
    state->is_taken = false;
  }
  AfterFork();
}

void InstallHandlers() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    pthread_key_create(&thread_exit, [](void* ended) {
      auto* state = static_cast<ForkState*>(ended);
      own_state = nullptr;
      state->shields = 0;
      state->is_taken = false;
    });
    pthread_atfork(BeforeFork, AfterFork, InChild);
  });
}

// Handlers run in the reverse of their order here. Coming early, ours lets the host first take its
// own locks, which its threads may hold while they call us.
[[gnu::constructor]] void InstallEarly() { InstallHandlers(); }

}  // namespace

ForkShield::ForkShield() noexcept : state_(OwnState()) {
  const int outer = state_.shields.load(std::memory_order_relaxed);
  outer == 0 ? Enter(state_) : state_.shields.store(outer + 1, std::memory_order_relaxed);
}

ForkShield::~ForkShield() {
  state_.shields.store(state_.shields.load(std::memory_order_relaxed) - 1,
                       std::memory_order_release);
}

ForkWindow::ForkWindow() noexcept
    : state_(OwnState()), is_open_(state_.shields.load(std::memory_order_relaxed) == 1) {
  if (is_open_) state_.shields.store(0, std::memory_order_release);
}

ForkWindow::~ForkWindow() {
  if (is_open_) Enter(state_);
}

void LetForkPass() noexcept {
  if (forker.load(std::memory_order_relaxed) == nullptr) return;
  const ForkWindow window;
}

}  // namespace tenon
