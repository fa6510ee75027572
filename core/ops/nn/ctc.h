// Connectionist temporal classification (Graves et al., 2006) of one sequence at a time. The last
// class is the blank.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tenon {

// One sequence's part of a [time, batch, classes] array.
struct CtcLogits {
  const double* at(int64_t time) const { return first + time * time_step; }

  const double* first;
  int64_t time_step;
  int64_t times;
  int64_t classes;
};

// Returns the labels' negative log likelihood, and writes its gradient in the logits' layout.
// There must be at least one time, and each label must be a class other than the blank.
double CtcLoss(const CtcLogits& logits, std::span<const int32_t> labels, bool merge_repeated,
               double* gradient);

struct CtcPath {
  std::vector<int64_t> labels;
  double log_probability;
};

// The likeliest `count` label sequences, best first, or fewer if the beam holds no more.
std::vector<CtcPath> CtcBeamSearch(const CtcLogits& logits, int64_t beam_width, int64_t count);

}  // namespace tenon
