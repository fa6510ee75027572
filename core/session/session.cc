#include "core/session/session.h"

#include <array>
#include <climits>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "core/base/parallel.h"
#include "core/session/runner.h"
#include "proto/config.pb.h"

namespace tenon {
namespace {

constexpr int64_t kMaxTimeoutMs = int64_t{1} << 40;

template <typename Message>
Message Parse(std::string_view bytes, const char* name) {
  Message message;
  Require(bytes.size() <= INT_MAX &&
              message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
          "the ", bytes.size(), " bytes given are not a serialised ", name);
  return message;
}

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
};

class Running {
 public:
  explicit Running(CallCount& count) : count_(count) { ++count_.running; }
  ~Running() { count_.running.fetch_sub(1, std::memory_order_release); }

 private:
  CallCount& count_;
};

}  // namespace

void SessionOptions::ApplyConfigProto(std::string_view bytes) {
  const auto config = Parse<proto::ConfigProto>(bytes, "ConfigProto");
  // Ops never run side by side, so the inter-op count has nothing to limit.
  threads = std::max(config.intra_op_parallelism_threads(), 0);
  timeout_ms = config.operation_timeout_in_ms();
}

void RunOptions::ApplyProto(std::string_view bytes) {
  timeout_ms = Parse<proto::RunOptions>(bytes, "RunOptions").timeout_in_ms();
}

struct Session::State {
  SessionOptions options;
  std::atomic<bool> closed = false;
  std::mutex close_mutex;
  std::unique_ptr<Resources> resources = std::make_unique<Resources>();
  RunnerTable runners;
  std::array<CallCount, kNumShards> calls;
};

Session::Session(std::shared_ptr<Graph> graph, const SessionOptions& options)
    : graph_(std::move(graph)), state_(std::make_unique<State>()) {
  state_->options = options;
  const char* optimize = std::getenv("TENON_OPTIMIZE");
  if (optimize != nullptr && std::string_view(optimize) == "0") state_->options.optimize = false;
}

Session::~Session() { Close(); }

void Session::Run(const RunRequest& request, std::span<const Tensor* const> values,
                  std::span<Tensor> results, const RunOptions& options) {
  State& state = *state_;
  const Running running(state.calls[ThisThreadsShard()]);
  if (state.closed) Fail(Code::kCancelled, "the session has been closed");
  Require(values.size() == request.feeds.size() && results.size() == request.fetches.size(),
          "a run needs one tensor for each feed and each fetch");

  Call call;
  call.cancelled = options.cancelled;
  call.profile = options.profile;
  const int64_t timeout_ms = options.timeout_ms > 0 ? options.timeout_ms : state.options.timeout_ms;
  if (timeout_ms > 0 && timeout_ms < kMaxTimeoutMs) {
    call.deadline = Call::Clock::now() + std::chrono::milliseconds(timeout_ms);
  }
  const CallScope scope(state.options.threads);
  if (options.once)
    return Runner(*graph_, *state.resources, request, false).Run(values, results, call);
  state.runners.FindOrAdd(request, *graph_, *state.resources, request, state.options.optimize)
      .Run(values, results, call);
}

void Session::Close() {
  const std::lock_guard lock(state_->close_mutex);
  state_->closed = true;
  for (const CallCount& count : state_->calls) {
    while (count.running != 0) std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  state_->runners.Clear();
  state_->resources.reset();
}

}  // namespace tenon
