#include "core/ops/nn/ctc.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <utility>

namespace tenon {
namespace {

constexpr double kLogZero = -std::numeric_limits<double>::infinity();

double LogAdd(double a, double b) {
  if (a == kLogZero) return b;
  if (b == kLogZero) return a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

// What to subtract from the logits to get log probabilities. Fills `probabilities` on the way.
double Softmax(const double* logits, int64_t classes, double* probabilities) {
  const double peak = *std::max_element(logits, logits + classes);
  double sum = 0;
  for (int64_t k = 0; k < classes; ++k) {
    probabilities[k] = std::exp(logits[k] - peak);
    sum += probabilities[k];
  }
  for (int64_t k = 0; k < classes; ++k) probabilities[k] /= sum;
  return peak + std::log(sum);
}

// An alignment's states are the labels with a blank before, between and after them.
struct Alignment {
  int64_t states() const { return 2 * std::ssize(labels) + 1; }
  int64_t ClassOf(int64_t state) const { return state % 2 == 0 ? blank : labels[state / 2]; }

  // Sums `scores` over the states that neighbour `state` in time: earlier if `direction` is -1,
  // later if it is 1.
  double SumNeighbours(const double* scores, int64_t state, int direction) const {
    const auto exists = [&](int64_t other) { return other >= 0 && other < states(); };
    const bool is_blank = state % 2 == 0;
    const int64_t next = state + direction;
    const int64_t beyond = next + direction;
    double sum = merge_repeated || is_blank ? scores[state] : kLogZero;
    if (exists(next)) sum = LogAdd(sum, scores[next]);
    if (exists(beyond) && !is_blank && !(merge_repeated && ClassOf(beyond) == ClassOf(state))) {
      sum = LogAdd(sum, scores[beyond]);
    }
    return sum;
  }

  std::span<const int32_t> labels;
  int64_t blank;
  bool merge_repeated;
};

// The log probabilities of a prefix so far: in all, ending in a blank, and ending in its last
// label.
struct PrefixScore {
  double total = kLogZero;
  double blank = kLogZero;
  double label = kLogZero;
};

struct Prefix {
  bool in_beam() const { return now.total != kLogZero; }
  // What a path through this prefix brings to its extension by `next`. A repeat needs a blank.
  double ScoreBefore(int64_t next) const { return next == label ? before.blank : before.total; }

  Prefix* parent = nullptr;
  int64_t label = -1;
  std::vector<Prefix*> children;  // Those that have ever entered the beam.
  PrefixScore before;
  PrefixScore now;
};

// NaN counts as the worst score, to keep the order strict.
bool IsBetter(const Prefix* a, const Prefix* b) {
  return a->now.total > b->now.total || (std::isnan(b->now.total) && !std::isnan(a->now.total));
}

class Beam {
 public:
  Beam(int64_t width, int64_t classes) : width_(width), child_of_(classes) {
    prefixes_.emplace_back().now = {.total = 0, .blank = 0};
    heap_.push_back(&prefixes_.back());
  }

  void Advance(std::span<const double> log_probabilities) {
    const std::vector<Prefix*> sorted = Sorted();
    for (Prefix* prefix : sorted) prefix->before = prefix->now;
    for (Prefix* prefix : sorted) Rescore(*prefix, log_probabilities);
    std::make_heap(heap_.begin(), heap_.end(), IsBetter);
    for (Prefix* prefix : sorted) {
      if (Admits(prefix->before.total)) Extend(*prefix, log_probabilities);
    }
  }

  std::vector<Prefix*> Sorted() const {
    std::vector<Prefix*> sorted = heap_;
    std::sort_heap(sorted.begin(), sorted.end(), IsBetter);
    return sorted;
  }

 private:
  bool is_full() const { return std::ssize(heap_) == width_; }
  bool Admits(double total) const {
    return total > kLogZero && (!is_full() || total > heap_.front()->now.total);
  }

  static void Rescore(Prefix& prefix, std::span<const double> log_probabilities) {
    PrefixScore& now = prefix.now;
    if (prefix.parent != nullptr) {
      if (prefix.parent->in_beam())
        now.label = LogAdd(now.label, prefix.parent->ScoreBefore(prefix.label));
      now.label += log_probabilities[prefix.label];
    }
    now.blank = prefix.before.total + log_probabilities.back();
    now.total = LogAdd(now.blank, now.label);
  }

  void Extend(Prefix& prefix, std::span<const double> log_probabilities) {
    for (Prefix* child : prefix.children) child_of_[child->label] = child;
    for (int64_t label = 0; label + 1 < std::ssize(log_probabilities); ++label) {
      Prefix* child = std::exchange(child_of_[label], nullptr);
      if (child != nullptr && child->in_beam()) continue;
      const double score = log_probabilities[label] + prefix.ScoreBefore(label);
      if (!Admits(score)) {
        if (child != nullptr) child->before = {};
        continue;
      }
      if (child == nullptr) {
        child = &prefixes_.emplace_back();
        child->parent = &prefix;
        child->label = label;
        prefix.children.push_back(child);
      }
      if (is_full()) DropWorst();
      child->now = {.total = score, .label = score};
      heap_.push_back(child);
      std::push_heap(heap_.begin(), heap_.end(), IsBetter);
    }
  }

  void DropWorst() {
    std::pop_heap(heap_.begin(), heap_.end(), IsBetter);
    heap_.back()->now = {};
    heap_.pop_back();
  }

  int64_t width_;
  std::deque<Prefix> prefixes_;
  std::vector<Prefix*> heap_;      // The worst comes first.
  std::vector<Prefix*> child_of_;  // By label. All null between extensions.
};

}  // namespace

double CtcLoss(const CtcLogits& logits, std::span<const int32_t> labels, bool merge_repeated,
               double* gradient) {
  const Alignment alignment{labels, logits.classes - 1, merge_repeated};
  const int64_t states = alignment.states();
  std::vector<double> norms(logits.times);
  const auto emission = [&](int64_t time, int64_t state) {
    return logits.at(time)[alignment.ClassOf(state)] - norms[time];
  };

  std::vector<double> forward(logits.times * states);
  for (int64_t t = 0; t < logits.times; ++t) {
    norms[t] = Softmax(logits.at(t), logits.classes, gradient + t * logits.time_step);
    for (int64_t u = 0; u < states; ++u) {
      const double start = u < 2 ? 0 : kLogZero;
      forward[t * states + u] =
          emission(t, u) +
          (t == 0 ? start : alignment.SumNeighbours(&forward[(t - 1) * states], u, -1));
    }
  }
  const double likelihood = states > 1 ? LogAdd(forward.back(), forward.end()[-2]) : forward.back();
  if (likelihood == kLogZero) return -likelihood;

  std::vector<double> later(states);
  std::vector<double> current(states);
  for (int64_t t = logits.times - 1; t >= 0; --t) {
    for (int64_t u = 0; u < states; ++u) {
      const double finish = u >= states - 2 ? 0 : kLogZero;
      const double rest =
          t == logits.times - 1 ? finish : alignment.SumNeighbours(later.data(), u, 1);
      gradient[t * logits.time_step + alignment.ClassOf(u)] -=
          std::exp(forward[t * states + u] + rest - likelihood);
      current[u] = rest + emission(t, u);
    }
    std::swap(later, current);
  }
  return -likelihood;
}

std::vector<CtcPath> CtcBeamSearch(const CtcLogits& logits, int64_t beam_width, int64_t count) {
  Beam beam(beam_width, logits.classes);
  std::vector<double> scores(logits.classes);
  for (int64_t t = 0; t < logits.times; ++t) {
    const double norm = Softmax(logits.at(t), logits.classes, scores.data());
    for (int64_t k = 0; k < logits.classes; ++k) scores[k] = logits.at(t)[k] - norm;
    beam.Advance(scores);
  }
  std::vector<CtcPath> paths;
  for (const Prefix* prefix : beam.Sorted()) {
    if (std::ssize(paths) == count) break;
    CtcPath& path = paths.emplace_back();
    path.log_probability = prefix->now.total;
    for (; prefix->parent != nullptr; prefix = prefix->parent) path.labels.push_back(prefix->label);
    std::ranges::reverse(path.labels);
  }
  return paths;
}

}  // namespace tenon
