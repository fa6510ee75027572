#include <charconv>
#include <cmath>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "core/cuda/graph.h"
#include "core/cuda/tuning.h"

namespace tenon::device::cuda {
namespace {

// A shorter run would mostly time its launch, so it is repeated in a graph.
constexpr float kLongMilliseconds = 0.1f;
constexpr int kRepeats = 8;
constexpr size_t kMaxChoices = 1 << 16;

std::optional<int> fixed_way;

class Stopwatch {
 public:
  explicit Stopwatch(cudaStream_t stream) : stream_(stream) {}

  template <typename Enqueue>
  float Milliseconds(Enqueue enqueue) const {
    Check(cudaEventRecord(start_.get(), stream_), "cudaEventRecord");
    enqueue();
    Check(cudaEventRecord(end_.get(), stream_), "cudaEventRecord");
    Check(cudaEventSynchronize(end_.get()), "running the GPU's kernels");
    float elapsed = 0;
    Check(cudaEventElapsedTime(&elapsed, start_.get(), end_.get()), "cudaEventElapsedTime");
    return elapsed;
  }

 private:
  static std::shared_ptr<CUevent_st> NewEvent() {
    cudaEvent_t event = nullptr;
    Check(cudaEventCreate(&event), "cudaEventCreate");
    return {event, cudaEventDestroy};
  }

  const cudaStream_t stream_;
  const std::shared_ptr<CUevent_st> start_ = NewEvent();
  const std::shared_ptr<CUevent_st> end_ = NewEvent();
};

float MillisecondsOf(const Way& way, const Pointers& pointers, cudaStream_t stream) {
  const Stopwatch watch(stream);
  try {
    way(pointers);  // Loads its code.
    const float once = watch.Milliseconds([&] { way(pointers); });
    if (once > kLongMilliseconds)
      return std::fmin(once, watch.Milliseconds([&] { way(pointers); }));
    const auto graph = Graph::Capture(stream, [&] {
      for (int i = 0; i < kRepeats; ++i) way(pointers);
    });
    if (graph == nullptr) return once;
    graph->Launch(stream);
    return watch.Milliseconds([&] { graph->Launch(stream); }) / kRepeats;
  } catch (const NotSupported&) {
    return INFINITY;
  }
}

int Fastest(const std::vector<Way>& ways, const Pointers& pointers, cudaStream_t stream) {
  int best = 0;
  float least = INFINITY;
  for (int i = 0; i < std::ssize(ways); ++i) {
    const float time = MillisecondsOf(ways[i], pointers, stream);
    if (time >= least) continue;
    least = time;
    best = i;
  }
  return best;
}

}  // namespace

Way ChooseWay(const std::string& problem, const std::vector<Way>& ways, const Pointers& pointers,
              cudaStream_t stream) {
  const auto count = static_cast<int>(ways.size());
  if (count == 0) return nullptr;
  if (fixed_way || count == 1) return ways[(fixed_way.value_or(0) % count + count) % count];
  static std::mutex mutex;
  static auto* const choices = new std::unordered_map<std::string, int>;
  // Two threads that timed at once would disturb each other.
  const std::lock_guard lock(mutex);
  auto known = choices->find(problem);
  if (known == choices->end()) {
    if (choices->size() == kMaxChoices) choices->clear();
    known = choices->emplace(problem, Fastest(ways, pointers, stream)).first;
  }
  return ways[known->second % count];
}

std::string ReadFixedWay() {
  const char* setting = std::getenv("TENON_GPU_WAY");
  const std::string text = setting != nullptr ? setting : "";
  if (text.empty()) return "";
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, fixed_way.emplace());
  if (stop == end && error == std::errc()) return "";
  return "TENON_GPU_WAY must be an integer, but is '" + text + "'";
}

}  // namespace tenon::device::cuda
