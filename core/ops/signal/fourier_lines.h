#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "core/base/parallel.h"
#include "core/ops/signal/fourier.h"

namespace tenon {

// Shares many transforms of one length among threads, and keeps their plans between runs.
template <typename T>
class FourierLines {
 public:
  struct Worker {
    explicit Worker(int64_t length) : fourier(length), reals(length), in(length), out(length) {}

    Fourier<T> fourier;
    // Room for one line, for callers that must gather or scatter it.
    std::vector<T> reals;
    std::vector<std::complex<T>> in, out;
  };

  explicit FourierLines(int64_t length) : length_(length) {}

  int64_t length() const { return length_; }

  void ForEach(int64_t lines, FunctionRef<void(int64_t line, Worker&)> body) {
    constexpr int64_t kPointsPerTask = 4096;
    const int64_t share = kPointsPerTask / length_ + 1;
    if (std::ssize(workers_) < ThreadLimit()) workers_.resize(ThreadLimit());
    ParallelTasks((lines + share - 1) / share, [&](int64_t task, int worker) {
      if (!workers_[worker]) workers_[worker].emplace(length_);
      for (int64_t line = task * share; line < std::min(lines, (task + 1) * share); ++line) {
        body(line, *workers_[worker]);
      }
    });
  }

 private:
  int64_t length_;
  std::vector<std::optional<Worker>> workers_;
};

}  // namespace tenon
