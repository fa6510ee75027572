#include "core/ops/array/rows.h"

#include <bit>
#include <type_traits>

#include "core/base/dispatch.h"
#include "core/base/parallel.h"
#include "core/ops/array/run_copier.h"

namespace tenon {
namespace {

// Eight adjacent rows go to one thread, so that threads seldom share a cache line.
constexpr int kRowGroupShift = 3;

template <auto kCopy>
void GatherRuns(DType dtype, std::byte* to, const std::byte* from, std::span<const int64_t> rows,
                int64_t bytes) {
  const auto count = static_cast<int64_t>(rows.size());
  int64_t i = 0;
  // With shorter rows the processor already overlaps enough loads by itself.
  if (bytes > 16) {
    for (; i + kPrefetchRowsAhead < count; ++i) {
      PrefetchRow(from + (rows[i + kPrefetchRowsAhead] * bytes), bytes);
      kCopy(dtype, to + (i * bytes), from + (rows[i] * bytes), bytes);
    }
  }
  for (; i < count; ++i) kCopy(dtype, to + (i * bytes), from + (rows[i] * bytes), bytes);
}

template <typename F>
void ForEachRow(const RowUpdate& update, int64_t bytes, int64_t mask, int64_t share,
                const F& combine) {
  const RowUpdate u = update;  // A local copy cannot alias the rows being written.
  for (int64_t i = 0; i < std::ssize(u.to_rows); ++i) {
    const int64_t row = u.to_rows[i];
    if (row < 0 || ((row >> kRowGroupShift) & mask) != share) continue;
    combine(u.to + (row * bytes), u.from + ((u.from_rows != nullptr ? u.from_rows[i] : i) * bytes));
  }
}

void AssignRows(const RowUpdate& update, DType dtype, int64_t mask, int64_t share) {
  const int64_t bytes = update.width * static_cast<int64_t>(SizeOf(dtype));
  WithRunCopier(dtype, bytes, [&]<auto kCopy>() {
    ForEachRow(update, bytes, mask, share,
               [=](std::byte* to, const std::byte* from) { kCopy(dtype, to, from, bytes); });
  });
}

template <Combiner kCombiner, typename T>
T Combine(const T& a, const T& b) {
  if constexpr (std::is_same_v<T, TString>) {
    return TString(StrCat(a, b));  // Strings only add.
  } else if constexpr (kCombiner == Combiner::kAdd) {
    return static_cast<T>(a + b);
  } else if constexpr (kCombiner == Combiner::kSub) {
    return static_cast<T>(a - b);
  } else if constexpr (kCombiner == Combiner::kMul) {
    return static_cast<T>(a * b);
  } else if constexpr (kCombiner == Combiner::kMin) {
    return b < a ? b : a;
  } else if constexpr (kCombiner == Combiner::kMax) {
    return a < b ? b : a;
  } else if constexpr (kCombiner == Combiner::kNewMin) {
    return a < b ? a : b;
  } else if constexpr (kCombiner == Combiner::kNewMax) {
    return b < a ? a : b;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    return static_cast<T>(b == -1 ? -a : a / b);  // The lowest value over -1 would trap.
  } else {
    return static_cast<T>(a / b);
  }
}

template <Combiner kCombiner, typename T>
void CombineRow(T* __restrict to, const T* __restrict from, int64_t width) {
  int64_t i = 0;
  if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, int32_t>) {
    // The compiler vectorises only loops of a fixed length.
    constexpr int kLanes = 32 / sizeof(T);
    for (; i + kLanes <= width; i += kLanes, to += kLanes, from += kLanes) {
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane) to[lane] = Combine<kCombiner>(to[lane], from[lane]);
    }
  }
  for (; i < width; ++i, ++to, ++from) *to = Combine<kCombiner>(*to, *from);
}

template <Combiner kCombiner, typename T>
void CombineRows(const RowUpdate& update, DType /*dtype*/, int64_t mask, int64_t share) {
  const int64_t width = update.width;
  ForEachRow(update, width * sizeof(T), mask, share, [=](void* to, const void* from) {
    CombineRow<kCombiner>(static_cast<T*>(to), static_cast<const T*>(from), width);
  });
}

template <Combiner kCombiner, TypeSet kTypes>
RowCombiner::Loop LoopFor(DType dtype) {
  return Dispatch<kTypes>(dtype, []<typename T>() { return &CombineRows<kCombiner, T>; });
}

RowCombiner::Loop LoopFor(Combiner combiner, DType dtype) {
  constexpr TypeSet kSummable = kNumeric | Types(DType::kBool);
  constexpr TypeSet kHasNan = kFloats | kHalves;
  switch (combiner) {
    case Combiner::kAdd:
      return LoopFor < Combiner::kAdd, kSummable | Types(DType::kString) > (dtype);
    case Combiner::kSub:
      return LoopFor<Combiner::kSub, kSummable>(dtype);
    case Combiner::kMul:
      return LoopFor<Combiner::kMul, kNumeric>(dtype);
    case Combiner::kDiv:
      return LoopFor<Combiner::kDiv, kNumeric>(dtype);
    case Combiner::kNewMin:
      if (Contains(kHasNan, dtype)) return LoopFor<Combiner::kNewMin, kHasNan>(dtype);
      [[fallthrough]];
    case Combiner::kMin:
      return LoopFor<Combiner::kMin, kReals>(dtype);
    case Combiner::kNewMax:
      if (Contains(kHasNan, dtype)) return LoopFor<Combiner::kNewMax, kHasNan>(dtype);
      [[fallthrough]];
    case Combiner::kMax:
      return LoopFor<Combiner::kMax, kReals>(dtype);
    default:
      return AssignRows;
  }
}

}  // namespace

void GatherRows(DType dtype, std::byte* to, const std::byte* from, std::span<const int64_t> rows,
                int64_t width) {
  const int64_t bytes = width * static_cast<int64_t>(SizeOf(dtype));
  WithRunCopier(dtype, bytes, []<auto kCopy>() { return &GatherRuns<kCopy>; })(dtype, to, from,
                                                                               rows, bytes);
}

RowCombiner::RowCombiner(Combiner combiner, DType dtype)
    : dtype_(dtype), loop_(LoopFor(combiner, dtype)) {}

void RowCombiner::Run(const RowUpdate& update) const {
  // Every thread reads all the indices and takes its own target rows, which keeps each row's
  // updates in order. That pays only if rows are long enough.
  const bool is_large = update.width >= 32 && std::ssize(update.to_rows) * update.width >= 1 << 16;
  const int64_t shares = is_large ? std::bit_floor(static_cast<uint32_t>(ThreadLimit())) : 1;
  if (shares == 1) {
    loop_(update, dtype_, 0, 0);
  } else {
    ParallelTasks(shares, [&](int64_t share, int) { loop_(update, dtype_, shares - 1, share); });
  }
}

}  // namespace tenon
