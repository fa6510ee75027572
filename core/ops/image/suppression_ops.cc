// Non-maximum suppression: picks boxes by score, and drops those that overlap an earlier pick.

#include <cmath>
#include <cstring>
#include <limits>
#include <tuple>

#include "core/ops/nn/shape_checks.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

struct Box {
  // The corners [y1, x1, y2, x2] may be any diagonal pair.
  explicit Box(const float* corners)
      : top(std::min(corners[0], corners[2])),
        left(std::min(corners[1], corners[3])),
        bottom(std::max(corners[0], corners[2])),
        right(std::max(corners[1], corners[3])),
        area((bottom - top) * (right - left)) {}

  float top;
  float left;
  float bottom;
  float right;
  float area;
};

float IntersectionOverUnion(const Box& a, const Box& b) {
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  // This is max(x, 0) without a branch, which would be unpredictable.
  const auto positive_part = [](float x) { return 0.5f * (x + std::abs(x)); };
  const float shared = positive_part(height) * positive_part(width);
  return a.area <= 0 || b.area <= 0 ? 0 : shared / (a.area + b.area - shared);
}

struct Candidate {
  // The better candidate is the greater: a higher score, or an equal one and a lower index.
  friend bool operator<(const Candidate& a, const Candidate& b) {
    return a.score < b.score || (a.score == b.score && a.index > b.index);
  }

  float score;
  int32_t index;
  int32_t picks_seen;  // Its score already reflects this many of the picks.
};

struct Limits {
  int64_t max_picks;
  float max_overlap;
  float min_score;  // Exclusive.
  // If positive, an overlap lowers a score by a Gaussian of this width, and never drops the box.
  float sigma = 0;
};

// Elements that lie `step` apart.
struct Strided {
  const float* operator[](int64_t i) const { return first + i * step; }

  const float* first;
  int64_t step;
};

// Keeps its buffers between calls.
class Suppressor {
 public:
  std::span<const Candidate> PickBoxes(int64_t count, Strided scores, Strided boxes,
                                       const Limits& limits) {
    boxes_.clear();
    return Pick(count, scores, limits, [&](int32_t index) {
      while (boxes_.size() < picks_.size()) boxes_.emplace_back(boxes[picks_[boxes_.size()].index]);
      return [box = Box(boxes[index]), picked = boxes_.data()](int64_t pick) {
        return IntersectionOverUnion(box, picked[pick]);
      };
    });
  }

  std::span<const Candidate> PickByOverlaps(int64_t count, Strided scores, Strided overlaps,
                                            const Limits& limits) {
    return Pick(count, scores, limits, [&](int32_t index) {
      return [this, row = overlaps[index]](int64_t pick) { return row[picks_[pick].index]; };
    });
  }

 private:
  // `compare(index)` gives a function that compares that box with one of the picks.
  template <typename Compare>
  std::span<const Candidate> Pick(int64_t count, Strided scores, const Limits& limits,
                                  const Compare& compare) {
    Require(count <= INT32_MAX, "there are ", count, " boxes, but int32 must index them");
    heap_.clear();
    picks_.clear();
    for (int32_t i = 0; i < count; ++i) {
      if (*scores[i] > limits.min_score) heap_.push_back({*scores[i], i, 0});
    }
    std::make_heap(heap_.begin(), heap_.end());
    while (std::ssize(picks_) < limits.max_picks && !heap_.empty()) {
      std::pop_heap(heap_.begin(), heap_.end());
      Candidate next = heap_.back();
      heap_.pop_back();
      const auto overlap_with = compare(next.index);
      const float old_score = next.score;
      // Overlapping boxes tend to have like scores, so the latest picks are the likeliest rivals.
      for (int64_t pick = std::ssize(picks_) - 1;
           pick >= next.picks_seen && next.score > limits.min_score; --pick) {
        const float shared = overlap_with(pick);
        if (limits.sigma > 0) {
          next.score *= std::exp(-0.5f / limits.sigma * shared * shared);
        } else if (!(shared <= limits.max_overlap)) {
          next.score = limits.min_score;
        }
      }
      next.picks_seen = static_cast<int32_t>(picks_.size());
      if (next.score == old_score) {
        picks_.push_back(next);
      } else if (next.score > limits.min_score) {
        heap_.push_back(next);
        std::push_heap(heap_.begin(), heap_.end());
      }
    }
    return picks_;
  }

  std::vector<Candidate> heap_;
  std::vector<Candidate> picks_;
  std::vector<Box> boxes_;  // Of the picks.
};

enum Input : uint8_t { kBoxes, kScores, kMaxPicks, kMaxOverlap, kMinScore, kSigma };

bool PadsOutput(const OpContext& c) {
  return c.attrs().Has("pad_to_max_output_size") && c.attrs().Bool("pad_to_max_output_size");
}

bool TakesOverlaps(const OpContext& c) { return c.op_name().ends_with("Overlaps"); }

// The outputs are the indices, then the scores if there are three, and last the count if there
// are two or more.
void SuppressionShape(ShapeContext& c) {
  const Dim count = c.InputWithRank(kScores, 1)[0];
  RequireShape(c, kBoxes, {count, TakesOverlaps(c) ? count : 4});
  RequireScalarsFrom(c, kMaxPicks);
  Dim length = kUnknownDim;
  if (const auto max_picks = c.IntValue(kMaxPicks);
      max_picks && (PadsOutput(c) || c.at_run_time())) {
    Require(*max_picks >= 0, "max_output_size must not be negative, but is ", *max_picks);
    if (PadsOutput(c)) length = *max_picks;
  }
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, {length});
  if (c.num_outputs() > 1) c.SetOutput(c.num_outputs() - 1, {});
}

void RequireFraction(float iou_threshold) {
  Require(iou_threshold >= 0 && iou_threshold <= 1, "iou_threshold must be in [0, 1], but is ",
          iou_threshold);
}

void WritePicks(std::span<const Candidate> picks, bool padded, Step& s) {
  const bool has_scores = s.num_outputs() == 3;
  for (int i = 0; i < (has_scores ? 2 : 1); ++i) {
    if (padded) {
      std::memset(s.out(i), 0, s.output(i).bytes());
    } else {
      s.Allocate(i, {std::ssize(picks)});
    }
  }
  for (size_t i = 0; i < picks.size(); ++i) {
    s.out<int32_t>(0)[i] = picks[i].index;
    if (has_scores) s.out<float>(1)[i] = picks[i].score;
  }
  if (s.num_outputs() > 1)
    *s.out<int32_t>(s.num_outputs() - 1) = static_cast<int32_t>(picks.size());
}

Kernel SuppressionCpu(const BindContext& c) {
  const float attr_overlap = c.attrs().Has("iou_threshold") ? c.attrs().Float("iou_threshold") : 0;
  return [attr_overlap, padded = PadsOutput(c), takes_overlaps = TakesOverlaps(c),
          suppressor = Suppressor()](Step& s) mutable {
    const auto input_or = [&](int i, float absent) {
      return i < s.num_inputs() ? *s.in<float>(i) : absent;
    };
    const Limits limits{*s.in<int32_t>(kMaxPicks), input_or(kMaxOverlap, attr_overlap),
                        input_or(kMinScore, std::numeric_limits<float>::lowest()),
                        input_or(kSigma, 0)};
    if (!takes_overlaps) RequireFraction(limits.max_overlap);
    Require(limits.sigma >= 0, "soft_nms_sigma must not be negative, but is ", limits.sigma);
    const int64_t count = s.input(kScores).size();
    const Strided scores{s.in<float>(kScores), 1};
    const Strided rows{s.in<float>(kBoxes), s.input(kBoxes).dim(1)};
    WritePicks(takes_overlaps ? suppressor.PickByOverlaps(count, scores, rows, limits)
                              : suppressor.PickBoxes(count, scores, rows, limits),
               padded, s);
  };
}

enum CombinedInput : uint8_t { kMaxPerClass = 2, kMaxTotal, kCombinedOverlap, kCombinedScore };

void CombinedShape(ShapeContext& c) {
  const Shape scores = c.InputWithRank(kScores, 3);
  RequireShape(c, kBoxes, {scores[0], scores[1], kUnknownDim, 4});
  RequireScalarsFrom(c, kMaxPerClass);
  const Dim box_sets = c.Input(kBoxes).dim(2);
  Require(box_sets < 0 || scores[2] < 0 || box_sets == 1 || box_sets == scores[2],
          "boxes must hold one set, or one for each of the ", scores[2], " classes, but hold ",
          box_sets);
  const auto per_class = c.IntValue(kMaxPerClass);
  const auto total = c.IntValue(kMaxTotal);
  Require(total.value_or(1) > 0, "max_total_size must be positive, but is ", total.value_or(1));
  const bool pads_per_class = c.attrs().Bool("pad_per_class");
  Require(per_class.value_or(1) > 0 || !(pads_per_class || c.at_run_time()),
          "max_output_size_per_class must be positive, but is ", per_class.value_or(1));
  Dim length = total.value_or(kUnknownDim);
  if (pads_per_class)
    length = std::min(length, MultiplyDims(per_class.value_or(kUnknownDim), scores[2]));
  const Dim batch = c.Input(kBoxes).dim(0);
  c.SetOutput(0, {batch, length, 4});
  c.SetOutput(1, {batch, length});
  c.SetOutput(2, {batch, length});
  c.SetOutput(3, {batch});
}

struct Detection {
  float score;
  int64_t label;
  const float* corners;
};

// Writes the best of one image's detections, over zeros.
void WriteDetections(std::vector<Detection>& found, int64_t image, bool clip, Step& s) {
  std::ranges::sort(found, {},
                    [](const Detection& d) { return std::tuple(-d.score, d.label, d.corners); });
  const int64_t length = s.output(1).dim(1);
  const int64_t count = std::min(length, std::ssize(found));
  s.out<int32_t>(3)[image] = static_cast<int32_t>(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t place = image * length + i;
    for (int k = 0; k < 4; ++k) {
      const float corner = found[i].corners[k];
      s.out<float>(0)[4 * place + k] = clip ? std::clamp(corner, 0.0f, 1.0f) : corner;
    }
    s.out<float>(1)[place] = found[i].score;
    s.out<float>(2)[place] = static_cast<float>(found[i].label);
  }
}

Kernel CombinedCpu(const BindContext& c) {
  return [clip = c.attrs().Bool("clip_boxes")](Step& s) {
    const Limits limits{*s.in<int32_t>(kMaxPerClass), *s.in<float>(kCombinedOverlap),
                        *s.in<float>(kCombinedScore)};
    RequireFraction(limits.max_overlap);
    for (int i = 0; i < s.num_outputs(); ++i) std::memset(s.out(i), 0, s.output(i).bytes());
    if (s.input(kScores).size() == 0) return;
    const int64_t count = s.input(kScores).dim(1);
    const int64_t classes = s.input(kScores).dim(2);
    const int64_t box_sets = s.input(kBoxes).dim(2);
    std::vector<std::vector<Detection>> found(s.input(kScores).dim(0) * classes);
    ParallelFor(
        std::ssize(found), 10 * static_cast<double>(count), [&](int64_t begin, int64_t end) {
          Suppressor suppressor;
          for (int64_t job = begin; job < end; ++job) {
            const int64_t first = job / classes * count;
            const int64_t label = job % classes;
            const Strided scores{s.in<float>(kScores) + first * classes + label, classes};
            const Strided boxes{s.in<float>(kBoxes) + 4 * (first * box_sets + label % box_sets),
                                4 * box_sets};
            for (const Candidate& pick : suppressor.PickBoxes(count, scores, boxes, limits)) {
              found[job].push_back({pick.score, label, boxes[pick.index]});
            }
          }
        });
    for (int64_t job = 0; job < std::ssize(found); job += classes) {
      for (int64_t other = job + 1; other < job + classes; ++other) {
        found[job].insert(found[job].end(), found[other].begin(), found[other].end());
      }
      WriteDetections(found[job], job / classes, clip, s);
    }
  };
}

#define SCORE_TYPE "T: {float16, float32} = float32"
#define THRESHOLD_TYPE "; T_threshold: {float16, float32} = float32"
#define PADDING "; pad_to_max_output_size: bool = false"

constexpr OpSpec Suppression(const char* signature, const char* attrs) {
  return {.signature = signature,
          .attrs = attrs,
          .shape = SuppressionShape,
          .cpu = SuppressionCpu,
          .value_inputs = "max_output_size",
          .flags = kHalvesAsFloat};
}

constexpr OpSpec kOps[] = {
    Suppression("NonMaxSuppression(boxes: float32, scores: float32, max_output_size: int32) -> "
                "(selected_indices: int32)",
                "iou_threshold: float = 0.5"),
    Suppression("NonMaxSuppressionV2(boxes: T, scores: T, max_output_size: int32, iou_threshold: "
                "T_threshold) -> (selected_indices: int32)",
                SCORE_TYPE THRESHOLD_TYPE),
    Suppression("NonMaxSuppressionV3(boxes: T, scores: T, max_output_size: int32, iou_threshold: "
                "T_threshold, score_threshold: T_threshold) -> (selected_indices: int32)",
                SCORE_TYPE THRESHOLD_TYPE),
    Suppression("NonMaxSuppressionV4(boxes: T, scores: T, max_output_size: int32, iou_threshold: "
                "T_threshold, score_threshold: T_threshold) -> (selected_indices: int32, "
                "valid_outputs: int32)",
                SCORE_TYPE THRESHOLD_TYPE PADDING),
    Suppression("NonMaxSuppressionV5(boxes: T, scores: T, max_output_size: int32, iou_threshold: "
                "T, score_threshold: T, soft_nms_sigma: T) -> (selected_indices: int32, "
                "selected_scores: T, valid_outputs: int32)",
                SCORE_TYPE PADDING),
    Suppression(
        "NonMaxSuppressionWithOverlaps(overlaps: float32, scores: float32, max_output_size: int32, "
        "overlap_threshold: float32, score_threshold: float32) -> (selected_indices: int32)",
        ""),
    {.signature = "CombinedNonMaxSuppression(boxes: float32, scores: float32, "
                  "max_output_size_per_class: int32, max_total_size: int32, iou_threshold: "
                  "float32, score_threshold: float32) -> (nmsed_boxes: float32, nmsed_scores: "
                  "float32, nmsed_classes: float32, valid_detections: int32)",
     .attrs = "pad_per_class: bool = false; clip_boxes: bool = true",
     .shape = CombinedShape,
     .cpu = CombinedCpu,
     .value_inputs = "max_output_size_per_class, max_total_size"},
};

}  // namespace

OpList SuppressionOps() { return kOps; }

}  // namespace tenon
