#include "core/base/parallel.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "core/base/memory_budget.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tenon {
namespace {

constexpr int kMaxThreadsPerJob = 64;
// Below this, handing work to another core costs about as much as it saves.
constexpr double kMinParallelNanos = 10'000;
// Long enough to bridge the serial steps between two parallel ones.
constexpr auto kSpinTime = std::chrono::microseconds(100);

thread_local int thread_limit = 0;  // 0 outside any call.

#if defined(__x86_64__)
constexpr uint64_t kFlushDenormals = 0x8040;
uint64_t FloatMode() { return _mm_getcsr(); }
void SetFloatMode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
void Pause() { _mm_pause(); }
#else
constexpr uint64_t kFlushDenormals = 1 << 24;
uint64_t FloatMode() {
  uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void SetFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void Pause() { asm volatile("yield"); }
#endif

// Kernels size their scratch memory by these, so they never change. Fewer cores later on only mean
// that a job gets fewer helpers.
struct ThreadCounts {
  static const ThreadCounts& Get() {
    static const ThreadCounts counts;
    return counts;
  }

  ThreadCounts() {
    const char* setting = std::getenv("TF_NUM_INTRAOP_THREADS");
    const int64_t wanted = setting != nullptr ? std::strtol(setting, nullptr, 10) : 0;
    if (wanted > 0 && wanted < most) by_default = static_cast<int>(wanted);
  }

  int most = std::min(UsableCores(), kMaxThreadsPerJob);
  int by_default = most;
};

// Guards a few instructions at a time; a mutex would put waiters to sleep for far longer.
class SpinLock {
 public:
  void lock() {
    for (int tries = 0; held_.exchange(true, std::memory_order_acquire); ++tries) {
      tries < 256 ? Pause() : std::this_thread::yield();
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

class Job {
 public:
  Job(int64_t count, int threads, FunctionRef<void(int64_t, int)> task)
      : threads_(threads), task_(task) {
    const int64_t each = count / threads;
    const int64_t extra = count % threads;
    for (int64_t i = 0, begin = 0; i < threads; ++i) {
      shares_[i].next = begin;
      shares_[i].end = begin += each + (i < extra ? 1 : 0);
    }
  }

  void Work(int worker) noexcept {
    MemoryScope* own_scope = MemoryScope::Enter(memory_scope_);
    try {
      for (int i = 0; i < threads_; ++i) {
        Share& share = shares_[(worker + i) % threads_];
        const std::atomic_ref<int64_t> next(share.next);
        for (int64_t index; (index = next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
          if (failed_.load(std::memory_order_relaxed)) break;
          task_(index, worker);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
    MemoryScope::Enter(own_scope);
  }

  // Join and full are called under the pool's lock.
  int Join() {
    helpers_.fetch_add(1, std::memory_order_relaxed);
    return joined_++;
  }
  bool full() const { return joined_ == threads_; }
  void Leave() { helpers_.fetch_sub(1, std::memory_order_release); }

  // Waits only for helpers that joined, so a sleeping worker delays nobody.
  void Finish() {
    for (int tries = 0; helpers_.load(std::memory_order_acquire) != 0; ++tries) {
      tries < 4096 ? Pause() : std::this_thread::yield();
    }
    if (error_) std::rethrow_exception(error_);
  }

 private:
  struct alignas(64) Share {
    int64_t next;
    int64_t end;
  };

  std::array<Share, kMaxThreadsPerJob> shares_;
  const int threads_;
  int joined_ = 1;
  FunctionRef<void(int64_t, int)> task_;
  MemoryScope* const memory_scope_ = MemoryScope::Current();
  std::atomic<int> helpers_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

class Pool {
 public:
  // Never destroyed: workers may outlive static destructors. A forked child has none of the
  // parent's threads, so it abandons the pool for a new one.
  static Pool& Get() {
    static Pool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
      return new Pool;
    }();
    return *pool;
  }

  void AddCallers(int change) { callers_.fetch_add(change, std::memory_order_relaxed); }
  int FreeCores(int cores) const { return cores - callers_.load(std::memory_order_relaxed); }

  void Run(Job& job, int helpers) {
    {
      const std::lock_guard lock(jobs_lock_);
      jobs_.push_back(&job);
      open_jobs_.fetch_add(1);
    }
    if (started_.load() - sleepers_.load() < helpers) Wake(helpers);
    job.Work(0);
    {
      const std::lock_guard lock(jobs_lock_);
      if (std::erase(jobs_, &job) != 0) open_jobs_.fetch_sub(1);
    }
    job.Finish();
  }

 private:
  void Wake(int helpers) noexcept {
    const std::lock_guard lock(sleep_mutex_);
    while (started_ < helpers && StartWorker()) ++started_;
    for (int i = 0; i < helpers; ++i) wake_.notify_one();
  }

  bool StartWorker() noexcept {
    // Signals belong to the host's threads; the new thread inherits this mask.
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    bool started = true;
    try {
      std::thread([this] { Serve(); }).detach();
    } catch (const std::exception&) {
      started = false;  // The caller does the work itself.
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return started;
  }

  void Serve() {
    pthread_setname_np(pthread_self(), "tenon-worker");
    SetFloatMode(FloatMode() | kFlushDenormals);
    while (true) {
      AwaitJob();
      std::unique_lock lock(jobs_lock_);
      if (jobs_.empty()) continue;
      Job* job = jobs_.front();
      const int worker = job->Join();
      if (job->full()) {
        jobs_.erase(jobs_.begin());
        open_jobs_.fetch_sub(1);
      }
      lock.unlock();
      job->Work(worker);
      job->Leave();
    }
  }

  void AwaitJob() {
    const int cores = ThreadCounts::Get().most;
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    do {
      for (int i = 0; i < 32; ++i, Pause()) {
        if (open_jobs_.load(std::memory_order_relaxed) != 0) return;
      }
    } while (FreeCores(cores) > 0 && std::chrono::steady_clock::now() < deadline);
    std::unique_lock lock(sleep_mutex_);
    ++sleepers_;
    // Any wake-up returns to spinning: the job that caused it may be over, but more will follow.
    if (open_jobs_.load() == 0) wake_.wait(lock);
    --sleepers_;
  }

  alignas(64) std::atomic<int> callers_ = 0;
  alignas(64) std::atomic<int> open_jobs_ = 0;
  SpinLock jobs_lock_;
  std::vector<Job*> jobs_;
  alignas(64) std::atomic<int> started_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::mutex sleep_mutex_;
  std::condition_variable wake_;
};

}  // namespace

CallScope::CallScope(int max_threads) : outer_limit_(thread_limit), outer_float_mode_(FloatMode()) {
  if (outer_limit_ != 0) return;
  const ThreadCounts& counts = ThreadCounts::Get();
  thread_limit = max_threads > 0 ? std::min(max_threads, counts.most) : counts.by_default;
  SetFloatMode(outer_float_mode_ | kFlushDenormals);
  // Single-threaded calls skip the shared counter, which tiny models would contend for.
  if (thread_limit > 1) Pool::Get().AddCallers(1);
}

CallScope::~CallScope() {
  if (outer_limit_ != 0) return;
  if (thread_limit > 1) Pool::Get().AddCallers(-1);
  SetFloatMode(outer_float_mode_);
  thread_limit = 0;
}

int ThreadLimit() { return std::max(thread_limit, 1); }

void ParallelTasks(int64_t count, FunctionRef<void(int64_t, int)> task) {
  struct Serial {
    int outer = std::exchange(thread_limit, 1);
    ~Serial() { thread_limit = outer; }
  };
  int64_t threads = std::min<int64_t>(ThreadLimit(), count);
  if (threads > 1) threads = std::min<int64_t>(threads, Pool::Get().FreeCores(UsableCores()) + 1);
  const Serial nested_loops;
  if (threads <= 1) {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  Job job(count, static_cast<int>(threads), task);
  Pool::Get().Run(job, static_cast<int>(threads) - 1);
}

void ParallelFor(int64_t count, double nanos_per_item, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  const double nanos = static_cast<double>(count) * nanos_per_item;
  if (nanos < kMinParallelNanos || count == 1 || ThreadLimit() == 1) return body(0, count);
  const auto ranges =
      static_cast<int64_t>(std::min(4.0 * ThreadLimit(), 2 * nanos / kMinParallelNanos));
  const int64_t length = (count + ranges - 1) / ranges;
  ParallelTasks((count + length - 1) / length, [&](int64_t index, int) {
    body(index * length, std::min(count, (index + 1) * length));
  });
}

}  // namespace tenon
