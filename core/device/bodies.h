// The kernels, as functions of an index that compile for the host and for CUDA. Each primitive has
// `Count(work)` independent tasks, and `Run(work, pointers, task, team)` does one of them.
//
// A team is the threads that share a task. It has `lane()`, `size()`, and `Join(value, combine)`,
// which gives every lane the combination of all their values.
#pragma once

#include "core/device/functions.h"

namespace tenon::device {

struct Alone {
  TENON_PORTABLE int lane() const { return 0; }
  TENON_PORTABLE int size() const { return 1; }
  template <typename T, typename Combine>
  TENON_PORTABLE T Join(T value, Combine /*combine*/) const {
    return value;
  }
};

struct Plus {
  template <typename T>
  TENON_PORTABLE T operator()(T x, T y) const {
    return x + y;
  }
};

// Takes the last digit off `index`. Dividing in 32 bits is several times quicker on a GPU.
TENON_PORTABLE int64_t Peel(int64_t& index, int64_t length) {
  const int64_t whole = index;
  index = (whole | length) >> 32 == 0
              ? int64_t{static_cast<uint32_t>(whole) / static_cast<uint32_t>(length)}
              : whole / length;
  return whole - index * length;
}

struct Position {
  TENON_PORTABLE Position(const Map& map, int64_t index) : map(map) {
    for (int axis = map.rank - 1; axis > 0; --axis) along[axis] = Peel(index, map.lengths[axis]);
    along[0] = index;
  }

  TENON_PORTABLE int64_t OffsetOf(int operand) const {
    int64_t offset = 0;
    for (int axis = 0; axis < map.rank; ++axis) {
      offset += along[axis] * map.operands[operand].strides[axis];
    }
    return offset;
  }

  const Map& map;
  int64_t along[kMaxAxes];
};

// One position of a Map, with the values of all its instructions.
struct Evaluation : Position {
  TENON_PORTABLE Evaluation(const Map& map, const Pointers& p, int64_t index)
      : Position(map, index) {
    for (int i = 0; i < map.num_instructions; ++i) {
      const Instruction& instruction = map.instructions[i];
      const uint8_t* from = instruction.arguments;
      if (instruction.function == Function::kLoad) {
        values[i] = Load(map.operands[from[0]].dtype, p.at[from[0]], OffsetOf(from[0]));
      } else if (instruction.function == Function::kConstant) {
        values[i] = instruction.alpha;
      } else if (instruction.function == Function::kPosition) {
        values[i] = static_cast<float>(OffsetOf(from[0]));
      } else {
        values[i] = Compute(instruction, values[from[0]], values[from[1]], values[from[2]]);
      }
    }
  }

  float values[kMaxInstructions];
};

inline int64_t Count(const Map& map) { return map.count; }

TENON_PORTABLE void Run(const Map& map, const Pointers& p, int64_t task, Alone /*team*/) {
  const Evaluation at(map, p, task);
  for (int i = 0; i < map.num_results; ++i) {
    Store(map.operands[i].dtype, p.at[i], at.OffsetOf(i), at.values[map.operands[i].source]);
  }
}

// The combination of some terms. `index` is that of one of them, or -1 if there are none.
struct Partial {
  double value;
  int64_t index;
};

struct CombinePartials {
  TENON_PORTABLE Partial operator()(Partial a, Partial b) const {
    if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
    switch (combiner) {
      case Combiner::kSum:
        return {a.value + b.value, a.index};
      case Combiner::kSubtract:
        return {a.value - b.value, a.index};
      case Combiner::kProduct:
        return {a.value * b.value, a.index};
      case Combiner::kMax:
        return a.value > b.value || a.value != a.value ? a : b;
      case Combiner::kMin:
        return a.value < b.value || a.value != a.value ? a : b;
      case Combiner::kArgMax:
      case Combiner::kArgMin:
        if (a.value == b.value) return a.index < b.index ? a : b;
        return (a.value > b.value) == (combiner == Combiner::kArgMax) ? a : b;
      default:
        return b;
    }
  }

  Combiner combiner;
};

inline int64_t Count(const Reduce& reduce) {
  return reduce.program.count / reduce.length * reduce.pieces;
}

// Whether the terms of each result are evenly spaced elements of one float32 array.
TENON_PORTABLE bool IsPlainRun(const Reduce& reduce) {
  const Map& map = reduce.program;
  return map.num_instructions == 1 && map.instructions[0].function == Function::kLoad &&
         map.operands[1].dtype == DType::kFloat && map.rank > 0 &&
         map.lengths[map.rank - 1] % reduce.length == 0;
}

template <typename Team>
TENON_PORTABLE void Run(const Reduce& reduce, const Pointers& p, int64_t task, Team team) {
  const Map& map = reduce.program;
  const bool finds_index =
      reduce.combiner == Combiner::kArgMax || reduce.combiner == Combiner::kArgMin;
  const CombinePartials combine{reduce.combiner};
  int64_t piece = task;
  const int64_t run = Peel(piece, map.count / reduce.length);
  const int64_t share = (reduce.length + reduce.pieces - 1) / reduce.pieces;
  const int64_t end = (piece + 1) * share < reduce.length ? (piece + 1) * share : reduce.length;
  Partial total = {0, -1};
  const auto add = [&](float term, int64_t i) {
    // As on the CPU, NaN is never the extreme whose index is wanted.
    if (!finds_index || term == term) total = combine(total, {term, i});
  };
  int64_t i = piece * share + team.lane();
  if (IsPlainRun(reduce)) {
    // Loading several terms before the first is used hides the memory's latency.
    constexpr int kAtOnce = 8;
    const int64_t stride = map.operands[1].strides[map.rank - 1];
    const float* terms =
        static_cast<const float*>(p.at[1]) + Position(map, run * reduce.length).OffsetOf(1);
    for (; i < end; i += kAtOnce * team.size()) {
      float loaded[kAtOnce];
      for (int j = 0; j < kAtOnce; ++j) {
        const int64_t at = i + j * team.size();
        loaded[j] = at < end ? terms[at * stride] : 0;
      }
      for (int j = 0; j < kAtOnce; ++j) {
        if (const int64_t at = i + j * team.size(); at < end) add(loaded[j], at);
      }
    }
  }
  for (; i < end; i += team.size()) {
    add(Evaluation(map, p, run * reduce.length + i).values[map.num_instructions - 1], i);
  }
  total = team.Join(total, combine);
  if (team.lane() != 0) return;
  const DType dtype = map.operands[0].dtype;
  const int64_t at = run * reduce.pieces + piece;
  const int64_t index = total.index < 0 ? 0 : total.index;
  if (!finds_index) {
    Store(dtype, p.at[0], at, static_cast<float>(total.value / reduce.divisor));
  } else if (dtype == DType::kInt64) {
    static_cast<int64_t*>(p.at[0])[at] = index;
  } else {
    static_cast<int32_t*>(p.at[0])[at] = static_cast<int32_t>(index);
  }
}

inline int64_t Count(const Rows& rows) { return rows.count; }

struct KeepLarger {
  TENON_PORTABLE float operator()(float x, float y) const { return Larger(x, y); }
};

template <typename Team>
TENON_PORTABLE void Run(const Rows& rows, const Pointers& p, int64_t task, Team team) {
  const int64_t first = task * rows.length;
  const int64_t length = rows.length;
  const auto in = [&](int64_t i) {
    const float x = Load(rows.dtype, p.at[1], first + i);
    return p.at[2] != nullptr ? x + Load(rows.dtype, p.at[2], first + i) : x;
  };
  if (rows.kind == Rows::Kind::kSoftmax || rows.kind == Rows::Kind::kLogSoftmax) {
    float max = -INFINITY;
    for (int64_t i = team.lane(); i < length; i += team.size()) max = Larger(max, in(i));
    max = team.Join(max, KeepLarger());
    double sum = 0;
    for (int64_t i = team.lane(); i < length; i += team.size()) sum += expf(in(i)-max);
    const auto total = static_cast<float>(team.Join(sum, Plus()));
    for (int64_t i = team.lane(); i < length; i += team.size()) {
      const float x = in(i)-max;
      Store(rows.dtype, p.at[0], first + i,
            rows.kind == Rows::Kind::kSoftmax ? expf(x) / total : x - logf(total));
    }
    return;
  }
  float mean = 0;
  if (rows.kind == Rows::Kind::kLayerNorm) {
    double sum = 0;
    for (int64_t i = team.lane(); i < length; i += team.size()) sum += in(i);
    mean = static_cast<float>(team.Join(sum, Plus()) / static_cast<double>(length));
  }
  double squares = 0;
  for (int64_t i = team.lane(); i < length; i += team.size()) {
    const float x = in(i)-mean;
    squares += x * x;
  }
  const auto variance =
      static_cast<float>(team.Join(squares, Plus()) / static_cast<double>(length));
  const float inverse = 1 / sqrtf(variance + rows.epsilon);
  for (int64_t i = team.lane(); i < length; i += team.size()) {
    Store(rows.dtype, p.at[0], first + i,
          (in(i)-mean) * inverse * Load(rows.dtype, p.at[3], i) + Load(rows.dtype, p.at[4], i));
  }
}

inline int64_t Count(const Segments& work) { return work.outer * work.count * work.inner; }

TENON_PORTABLE void Run(const Segments& work, const Pointers& p, int64_t task, Alone /*team*/) {
  const auto* starts = static_cast<const int64_t*>(p.at[3]);
  const auto* targets = static_cast<const int64_t*>(p.at[4]);
  int64_t table = task;
  const int64_t column = Peel(table, work.inner);
  const int64_t segment = Peel(table, work.count);
  const int64_t begin = starts != nullptr ? starts[segment] : segment;
  const int64_t end = starts != nullptr ? starts[segment + 1] : segment + 1;
  const int64_t at = targets != nullptr ? targets[segment] * work.inner + column : task;
  Partial total = {work.empty, -1};
  if (targets != nullptr) total = {Load(work.dtype, p.at[0], at), 0};
  const CombinePartials combine{work.combiner};
  for (int64_t i = begin; i < end; ++i) {
    const int64_t pick = work.pick_dtype == DType::kInt64 ? static_cast<const int64_t*>(p.at[2])[i]
                                                          : static_cast<const int32_t*>(p.at[2])[i];
    const int64_t from = (table * work.rows + pick) * work.inner + column;
    const float x = Load(work.dtype, p.at[1], from);
    const bool is_max = work.combiner == Combiner::kMax;
    if (total.index < 0 || (!is_max && work.combiner != Combiner::kMin)) {
      total = combine(total, {x, i});
    } else if (is_max ? x > total.value : x < total.value) {
      total.value = x;
    } else if (work.takes_later_nan && (x != x || total.value != total.value)) {
      total.value = x;
    }
  }
  if (work.scale != Segments::Scale::kNone && end > begin) {
    const auto count = static_cast<double>(end - begin);
    total.value /= work.scale == Segments::Scale::kMean ? count : sqrt(count);
  }
  Store(work.dtype, p.at[0], at, static_cast<float>(total.value));
}

}  // namespace tenon::device
