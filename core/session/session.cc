#include "core/session/session.h"
#include "core/graph/variable.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "core/base/fork.h"
#include "core/base/memory_budget.h"
#include "core/base/memory_use.h"
#include "core/base/parallel.h"
#include "core/base/thread_grant.h"
#include "core/graph/fed_paths.h"
#include "core/graph/messages.h"
#include "core/ops/state/session_tensors.h"
#include "core/session/partial_run.h"
#include "core/session/runner.h"
#include "proto/config.pb.h"

namespace tenon {
namespace {

constexpr int64_t kMaxTimeoutMs = int64_t{1} << 40;
constexpr int kMaxCpuDevices = 1024;
// Requests in flight should finish, but an endless loop must not keep a session from closing.
constexpr auto kClosingPatience = std::chrono::seconds(1);

// Finding a runner takes no lock, since the table only grows until it is cleared.
class RunnerTable {
 public:
  ~RunnerTable() { Clear(); }

  template <typename... Args>
  Runner& FindOrAdd(const RunRequest& request, Args&... args) {
    std::atomic<Entry*>& bucket = buckets_[HashOf(request) >> (64 - kBucketBits)];
    if (Runner* runner = Find(bucket, request)) return *runner;
    const std::lock_guard lock(mutex_);
    if (Runner* runner = Find(bucket, request)) return *runner;
    bucket = new Entry{Runner(args...), bucket.load()};
    return bucket.load()->runner;
  }

  // No call may be running.
  void Clear() {
    for (std::atomic<Entry*>& bucket : buckets_) {
      for (Entry* entry = bucket.exchange(nullptr); entry != nullptr;) {
        delete std::exchange(entry, entry->next);
      }
    }
  }

 private:
  static constexpr int kBucketBits = 7;

  struct Entry {
    Runner runner;
    Entry* next;
  };

  static uint64_t HashOf(const RunRequest& request) {
    uint64_t hash = request.feeds.size();
    const auto mix = [&](const Node* node) {
      hash = (hash ^ reinterpret_cast<uintptr_t>(node)) * 0x9e3779b97f4a7c15;
    };
    for (const Output& fetch : request.fetches) mix(fetch.node);
    for (const Node* target : request.targets) mix(target);
    return hash;
  }

  static Runner* Find(const std::atomic<Entry*>& bucket, const RunRequest& request) {
    for (Entry* entry = bucket.load(); entry != nullptr; entry = entry->next) {
      if (entry->runner.Serves(request)) return &entry->runner;
    }
    return nullptr;
  }

  std::array<std::atomic<Entry*>, 1 << kBucketBits> buckets_ = {};
  std::mutex mutex_;
};

struct alignas(64) CallCount {
  std::atomic<int> running = 0;
  int forks = 0;  // A forked child starts counting afresh.
};

class Running {
 public:
  explicit Running(CallCount& count) : count_(count), forks_(count.forks) { ++count_.running; }
  ~Running() {
    if (count_.forks == forks_) count_.running.fetch_sub(1, std::memory_order_release);
  }

 private:
  CallCount& count_;
  int forks_;
};

// What TF_Reset and the handles of partial runs reach without being given a session.
struct OpenSessions {
  // Never destroyed: sessions may outlive static destructors.
  static OpenSessions& Get() {
    static auto* const instance = [] {
      pthread_atfork(nullptr, nullptr, [] { Get().ForgetCalls(); });
      return new OpenSessions;
    }();
    return *instance;
  }

  // Closing a session in a forked child must not wait for threads that the child does not have.
  void ForgetCalls() {
    for (const auto& [state, session] : sessions) {
      for (CallCount& count : session.calls) {
        count.running = 0;
        ++count.forks;
      }
    }
  }

  struct Open {
    std::function<void()> close;
    std::span<CallCount> calls;
  };

  struct Partial {
    const void* owner;
    std::shared_ptr<PartialRun> run;
  };

  std::mutex mutex;
  std::map<const void*, Open> sessions;
  std::map<std::string, Partial, std::less<>> partial_runs;
  int64_t next_partial_run = 0;
};

const SessionHandle* AsSessionHandle(const Tensor* value) {
  if (value == nullptr || value->dtype() != DType::kResource || value->size() != 1) return nullptr;
  return dynamic_cast<const SessionHandle*>(value->data<ObjectRef>()->get());
}

// Calls `run` with each handle among `values` replaced by its tensor, which a run may then share.
template <typename Run>
void WithHandlesResolved(const SessionTensors& store, Feeds values, Run run) {
  if (std::ranges::none_of(values, AsSessionHandle)) return run(values, false);
  std::vector<Tensor> tensors(values.size());
  std::vector<const Tensor*> resolved(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == nullptr) continue;
    const SessionHandle* handle = AsSessionHandle(values[i]);
    tensors[i] = handle != nullptr ? store.Get(handle->name()) : values[i]->View();
    resolved[i] = &tensors[i];
  }
  run(resolved, true);
}

// The caller may write to what it gets.
void MakeExclusive(std::span<Tensor> results) {
  for (Tensor& result : results) {
    if (!result.is_exclusive()) result = result.Clone();
    if (MemoryBudget::AnyExists()) MemoryCharge::HandOver(result);
  }
}

void CheckCounts(const RunRequest& request, Feeds values, std::span<Tensor> results) {
  Require(values.size() == request.feeds.size() && results.size() == request.fetches.size(),
          "a run needs one tensor for each feed and each fetch");
}

}  // namespace

void SessionOptions::ApplyConfigProto(std::string_view bytes) {
  const auto config = ParseMessage<proto::ConfigProto>(bytes, "ConfigProto");
  // Ops never run side by side, so the inter-op count has nothing to limit.
  threads = std::max(config.intra_op_parallelism_threads(), 0);
  timeout_ms = config.operation_timeout_in_ms();
  allows_soft_placement = config.allow_soft_placement();
  logs_placement = config.log_device_placement();
  cpu_devices = 1;
  gpus = {.visible_list = config.gpu_options().visible_device_list()};
  for (const auto& count : config.device_count()) {
    if (count.key() == "CPU") cpu_devices = std::clamp(count.value(), 1, kMaxCpuDevices);
    if (count.key() == "GPU") gpus.max_count = count.value();
  }
}

bool SessionOptions::ShouldOptimize() const {
  const char* setting = std::getenv("TENON_OPTIMIZE");
  return optimize && (setting == nullptr || std::string_view(setting) != "0");
}

device::Placement SessionOptions::FindDevices() const {
  return device::Placement::Of(gpus, allows_soft_placement, logs_placement);
}

void RunOptions::ApplyProto(std::string_view bytes) {
  timeout_ms = ParseMessage<proto::RunOptions>(bytes, "RunOptions").timeout_in_ms();
}

Call RunOptions::StartCall(int64_t default_timeout_ms) const {
  Call call;
  call.cancelled = cancelled;
  call.profile = profile;
  call.poll = ThreadInterruptPoll();
  const int64_t limit_ms = timeout_ms > 0 ? timeout_ms : default_timeout_ms;
  if (limit_ms > 0 && limit_ms < kMaxTimeoutMs) {
    call.deadline = Call::Clock::now() + std::chrono::milliseconds(limit_ms);
  }
  // Even a run that has no steps fails if it was cancelled beforehand.
  if (cancelled != nullptr) call.CheckInterrupts();
  return call;
}

struct Session::State {
  Call StartCall(const RunOptions& run_options) const {
    Call call = run_options.StartCall(options.timeout_ms);
    call.abandoned = &abandoned;
    return call;
  }
  const device::Placement* PlacementIfActive() const {
    return placement.is_active ? &placement : nullptr;
  }
  void Close();

  SessionOptions options;
  std::optional<ThreadGrant> grant;
  device::Placement placement;
  std::shared_ptr<MemoryBudget> budget;
  std::atomic<bool> closed = false;
  std::atomic<bool> abandoned = false;
  std::mutex close_mutex;
  std::unique_ptr<Resources> resources = std::make_unique<Resources>();
  SessionTensors& tensors = SessionTensors::Install(*resources);
  RunnerTable runners;
  std::array<CallCount, kNumShards> calls;
};

void Session::State::Close() {
  closed = true;
  const auto patience_ends = Call::Clock::now() + kClosingPatience;
  for (const CallCount& count : calls) {
    while (count.running != 0) {
      const ForkWindow window;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      if (Call::Clock::now() > patience_ends) abandoned = true;
    }
  }
  const ForkShield shield;
  const MemoryReturn memory;
  const std::lock_guard lock(close_mutex);
  std::vector<std::shared_ptr<PartialRun>> unfinished;
  {
    OpenSessions& open = OpenSessions::Get();
    const std::lock_guard open_lock(open.mutex);
    open.sessions.erase(this);
    std::erase_if(open.partial_runs, [&](const auto& entry) {
      if (entry.second.owner == this) unfinished.push_back(entry.second.run);
      return entry.second.owner == this;
    });
  }
  unfinished.clear();
  runners.Clear();
  resources.reset();
  grant.reset();
}

Session::Session(std::shared_ptr<Graph> graph, const SessionOptions& options,
                 std::shared_ptr<MemoryBudget> budget)
    : graph_(std::move(graph)), state_(std::make_shared<State>()) {
  state_->options = options;
  state_->options.optimize = options.ShouldOptimize();
  state_->placement = options.FindDevices();
  state_->budget = budget != nullptr ? std::move(budget) : MemoryBudget::Of(options.memory_limit);
  state_->grant.emplace(options.threads);
  OpenSessions& open = OpenSessions::Get();
  const std::lock_guard lock(open.mutex);
  open.sessions[state_.get()] = {[state = state_] { state->Close(); }, state_->calls};
}

Session::~Session() { Close(); }

const SessionOptions& Session::options() const { return state_->options; }

const device::Placement& Session::placement() const { return state_->placement; }

void Session::RequireOpen() const {
  if (state_->closed) Fail(Code::kCancelled, "the session has been closed");
}

void Session::Run(const RunRequest& request, std::span<const Tensor* const> values,
                  std::span<Tensor> results, const RunOptions& options) {
  State& state = *state_;
  const Running running(state.calls[ThisThreadsShard()]);
  RequireOpen();
  CheckCounts(request, values, results);
  const Call call = state.StartCall(options);
  const CallScope scope(state.options.threads);
  const MemoryScope memory(state.budget);
  WithHandlesResolved(state.tensors, values, [&](Feeds feeds, bool shares_feeds) {
    const FedPaths fed(feeds);
    const Runner::Options how{.optimize = state.options.optimize && !options.once,
                              .placement = state.PlacementIfActive()};
    if (options.once) {
      return Runner(*graph_, *state.resources, request, how)
          .Run(feeds, shares_feeds, results, call);
    }
    state.runners.FindOrAdd(request, *graph_, *state.resources, request, how)
        .Run(feeds, shares_feeds, results, call);
  });
  MakeExclusive(results);
}

Tensor Session::HandleOf(const Node& variable) {
  const Running running(state_->calls[ThisThreadsShard()]);
  RequireOpen();
  const std::shared_lock lock(graph_->mutex());
  const Attrs& attrs = variable.op->attrs;
  const auto make = [&](const std::string& name) {
    return ObjectRef(std::make_shared<Variable>(name, attrs.Type("dtype")));
  };
  return Tensor::Holding(DType::kResource,
                         state_->resources->Shared(Variable::kKind, attrs, variable.name, make));
}

std::string Session::BeginPartialRun(const RunRequest& request) {
  const Running running(state_->calls[ThisThreadsShard()]);
  RequireOpen();
  auto run = std::make_shared<PartialRun>(*graph_, *state_->resources, request,
                                          state_->PlacementIfActive());
  OpenSessions& open = OpenSessions::Get();
  const std::lock_guard lock(open.mutex);
  std::string handle = StrCat("partial run;", open.next_partial_run++);
  open.partial_runs[handle] = {state_.get(), std::move(run)};
  return handle;
}

void Session::ContinuePartialRun(std::string_view handle, const RunRequest& request,
                                 std::span<const Tensor* const> values, std::span<Tensor> results) {
  State& state = *state_;
  const Running running(state.calls[ThisThreadsShard()]);
  RequireOpen();
  CheckCounts(request, values, results);
  std::shared_ptr<PartialRun> run;
  {
    OpenSessions& open = OpenSessions::Get();
    const std::lock_guard lock(open.mutex);
    const auto found = open.partial_runs.find(handle);
    Require(found != open.partial_runs.end() && found->second.owner == &state,
            "the session has no partial run '", handle, "': it was never set up, or is over");
    run = found->second.run;
  }
  const CallScope scope(state.options.threads);
  const MemoryScope memory(state.budget);
  try {
    WithHandlesResolved(state.tensors, values, [&](Feeds feeds, bool) {
      run->Continue(request, feeds, results, state.StartCall({}));
    });
  } catch (...) {
    if (run->is_over()) EndPartialRun(handle);
    throw;
  }
  if (run->is_over()) EndPartialRun(handle);
  MakeExclusive(results);
}

void Session::EndPartialRun(std::string_view handle) {
  std::shared_ptr<PartialRun> run;  // Freed outside the lock.
  OpenSessions& open = OpenSessions::Get();
  const std::lock_guard lock(open.mutex);
  const auto found = open.partial_runs.find(handle);
  if (found == open.partial_runs.end()) return;
  run = std::move(found->second.run);
  open.partial_runs.erase(found);
}

void Session::Close() { state_->Close(); }

void Session::CloseAll() {
  OpenSessions& open = OpenSessions::Get();
  std::unique_lock lock(open.mutex);
  const auto sessions = open.sessions;
  lock.unlock();
  for (const auto& [state, session] : sessions) session.close();
}

}  // namespace tenon
