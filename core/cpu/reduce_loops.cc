#include "core/cpu/reduce_loops.h"

#include <algorithm>
#include <limits>

#define HWY_TARGET_INCLUDE "core/cpu/reduce_loops.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

#include "core/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using namespace vec;  // NOLINT(google-build-using-namespace)

// `Add` takes an element into a total, `Merge` joins two totals and `Fold` joins a total's lanes.
struct Sum {
  static constexpr float kIdentity = 0;
  static HWY_INLINE Floats Add(Floats total, Floats x) { return total + x; }
  static HWY_INLINE Floats Merge(Floats a, Floats b) { return a + b; }
  static HWY_INLINE float Fold(Floats total) { return hn::GetLane(hn::SumOfLanes(Tag(), total)); }
};

struct SumOfSquares : Sum {
  static HWY_INLINE Floats Add(Floats total, Floats x) { return hn::MulAdd(x, x, total); }
};

template <bool kLargest>
struct Extreme {
  static constexpr float kIdentity = kLargest ? -kInfinity : kInfinity;
  static HWY_INLINE Floats Add(Floats total, Floats x) {
    // A lane of all ones is NaN, and OR is quicker than a blend.
    const Floats best = kLargest ? AtLeast(total, x) : AtMost(total, x);
    return hn::Or(best, hn::VecFromMask(Tag(), hn::IsNaN(x)));
  }
  static HWY_INLINE Floats Merge(Floats a, Floats b) { return Add(a, b); }
  static HWY_INLINE float Fold(Floats total) {
    if (!hn::AllTrue(Tag(), total == total)) return std::numeric_limits<float>::quiet_NaN();
    return hn::GetLane(kLargest ? hn::MaxOfLanes(Tag(), total) : hn::MinOfLanes(Tag(), total));
  }
};

// Combines `count` vectors that lie `stride` elements apart.
template <typename Op>
HWY_INLINE Floats ReduceVectors(const float* in, int64_t count, int64_t stride) {
  Floats a = Splat(Op::kIdentity);
  int64_t i = 0;
  if (count >= 4) {
    Floats b = a;
    Floats c = a;
    Floats d = a;
    for (; i + 4 <= count; i += 4) {
      a = Op::Add(a, Load(in + i * stride));
      b = Op::Add(b, Load(in + (i + 1) * stride));
      c = Op::Add(c, Load(in + (i + 2) * stride));
      d = Op::Add(d, Load(in + (i + 3) * stride));
    }
    a = Op::Merge(Op::Merge(a, b), Op::Merge(c, d));
  }
  for (; i < count; ++i) a = Op::Add(a, Load(in + i * stride));
  return a;
}

template <typename Op>
void ReduceRuns(const float* in, float* out, int64_t runs, int64_t length) {
  if (length <= 4) {  // Quicker than folding lanes.
    for (int64_t run = 0; run < runs; ++run) {
      Floats total = Splat(Op::kIdentity);
      for (int64_t i = 0; i < length; ++i) total = Op::Add(total, Splat(*in++));
      out[run] = hn::GetLane(total);
    }
    return;
  }
  const int64_t rest = length % kLanes;
  for (int64_t run = 0; run < runs; ++run, in += length) {
    Floats total = ReduceVectors<Op>(in, length / kLanes, kLanes);
    if (rest != 0) total = Op::Add(total, LoadFirstOr(Op::kIdentity, in + length - rest, rest));
    out[run] = Op::Fold(total);
  }
}

// For fewer columns than lanes.
template <typename Op>
void ReduceNarrow(const float* in, float* out, int64_t length, int64_t columns, int64_t stride) {
  Floats total = Splat(Op::kIdentity);
  int64_t row = 0;
  if (stride == columns && length >= 4 * kLanes) {
    // Each kLanes rows are `columns` whole vectors, whose lanes keep to their columns.
    float partial[kLanes * (kLanes + 1)];
    for (int64_t c = 0; c < columns; ++c) {
      Store(ReduceVectors<Op>(in + c * kLanes, length / kLanes, columns * kLanes),
            partial + c * kLanes);
    }
    Store(total, partial + columns * kLanes);
    for (int64_t i = 0; i < kLanes; ++i) total = Op::Merge(total, Load(partial + i * columns));
    row = length / kLanes * kLanes;
  }
  for (; row < length; ++row) total = Op::Add(total, LoadFirst(in + row * stride, columns));
  StoreFirst(total, out, columns);
}

template <typename Op>
void ReduceWide(const float* in, float* out, int64_t length, int64_t columns, int64_t stride) {
  // A few rows at a time, so that memory is read as a few streams and not column by column.
  constexpr int64_t kBand = 8;
  const int64_t last = columns - kLanes;
  Floats last_total = Splat(Op::kIdentity);  // Apart, since it may overlap the vector before it.
  for (int64_t row = 0; row == 0 || row < length; row += kBand, in += kBand * stride) {
    const int64_t rows = std::min(kBand, length - row);
    for (int64_t c = 0; c < last; c += kLanes) {
      const Floats band = ReduceVectors<Op>(in + c, rows, stride);
      Store(row == 0 ? band : Op::Merge(Load(out + c), band), out + c);
    }
    last_total = Op::Merge(last_total, ReduceVectors<Op>(in + last, rows, stride));
  }
  Store(last_total, out + last);
}

template <typename Op>
void Reduce(const ReduceBlock& block) {
  const auto* in = static_cast<const float*>(block.in);
  auto* out = static_cast<float*>(block.out);
  if (block.stride == 1) return ReduceRuns<Op>(in, out, block.outer, block.length);
  const auto reduce = block.columns < kLanes ? ReduceNarrow<Op> : ReduceWide<Op>;
  for (int64_t o = 0; o < block.outer; ++o) {
    reduce(in + o * block.length * block.stride, out + o * block.columns, block.length,
           block.columns, block.stride);
  }
}

constexpr ReduceLoop kSum = Reduce<Sum>;
constexpr ReduceLoop kSumOfSquares = Reduce<SumOfSquares>;
constexpr ReduceLoop kMax = Reduce<Extreme<true>>;
constexpr ReduceLoop kMin = Reduce<Extreme<false>>;

int64_t PositionOfExtreme(const float* in, int64_t count, bool largest) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const float sign = largest ? 1 : -1;
  const int64_t whole = count / kLanes * kLanes;
  const Floats tail = LoadFirstOr(kLowest * sign, in + whole, count - whole) * Splat(sign);
  Floats best = AtLeast(Splat(kLowest), tail);
  for (int64_t i = 0; i < whole; i += kLanes) best = AtLeast(best, Load(in + i) * Splat(sign));
  best = hn::MaxOfLanes(Tag(), best);
  if (hn::GetLane(best) == kLowest) return 0;
  for (int64_t i = 0; i < whole; i += kLanes) {
    const int64_t lane = hn::FindFirstTrue(Tag(), Load(in + i) * Splat(sign) == best);
    if (lane >= 0) return i + lane;
  }
  return whole + hn::FindFirstTrue(Tag(), tail == best);
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

void SumFloats(const ReduceBlock& block) { (*TENON_DISPATCH(kSum))(block); }
void SumSquaredFloats(const ReduceBlock& block) { (*TENON_DISPATCH(kSumOfSquares))(block); }
void MaxFloats(const ReduceBlock& block) { (*TENON_DISPATCH(kMax))(block); }
void MinFloats(const ReduceBlock& block) { (*TENON_DISPATCH(kMin))(block); }

int64_t PositionOfExtreme(const float* in, int64_t count, bool largest) {
  return TENON_DISPATCH(PositionOfExtreme)(in, count, largest);
}

}  // namespace tenon
#endif
