#include "core/cpu/normalize.h"

#include <algorithm>
#include <cmath>

#define HWY_TARGET_INCLUDE "core/cpu/normalize.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

#include "core/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using namespace vec;  // NOLINT(google-build-using-namespace)

// Every lane becomes the sum of `term(i)` over the multiples of kLanes below `whole`, and `tail`.
template <typename Term>
HWY_INLINE Floats SumTerms(int64_t whole, Floats tail, const Term& term) {
  constexpr int64_t kPiece = 256 * kLanes;  // Summing in pieces keeps long rows accurate.
  for (int64_t i = 0; i < whole;) {
    const int64_t end = std::min(whole, i + kPiece);
    Floats a = Splat(0);
    Floats b = a;
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      a += term(i);
      b += term(i + kLanes);
    }
    for (; i < end; i += kLanes) a += term(i);
    tail += a + b;
  }
  return hn::SumOfLanes(Tag(), tail);
}

// Whether it notices NaN does not matter: that will reach the whole row through the sum.
HWY_INLINE Floats RowMax(const float* in, int64_t whole, Floats tail) {
  Floats other = tail;
  int64_t i = 0;
  for (; i + 2 * kLanes <= whole; i += 2 * kLanes) {
    tail = hn::Max(tail, Load(in + i));
    other = hn::Max(other, Load(in + i + kLanes));
  }
  if (i < whole) tail = hn::Max(tail, Load(in + i));
  return hn::MaxOfLanes(Tag(), hn::Max(tail, other));
}

constexpr int64_t kShortRow = 7;

// Short rows would leave most lanes idle, so each lane takes a row of its own.
template <bool kLog>
void SoftmaxOfShortRows(const float* in, float* out, int64_t rows, int64_t length) {
  constexpr int64_t kBatch = 64;
  float columns[kShortRow][kBatch];
  for (; rows > 0; rows -= kBatch, in += kBatch * length, out += kBatch * length) {
    const int64_t batch = std::min(rows, kBatch);
    for (int64_t c = 0; c < length; ++c) {
      Store(Splat(0), columns[c] + (batch - 1) / kLanes * kLanes);
      for (int64_t row = 0; row < batch; ++row) columns[c][row] = in[row * length + c];
    }
    for (int64_t row = 0; row < batch; row += kLanes) {
      Floats max = Splat(-kInfinity);
      for (int64_t c = 0; c < length; ++c) max = hn::Max(max, Load(columns[c] + row));
      Floats sum = Splat(0);
      for (int64_t c = 0; c < length; ++c) {
        const Floats shifted = Load(columns[c] + row) - max;
        const Floats exp = ExpWithoutOverflow(shifted);
        Store(kLog ? shifted : exp, columns[c] + row);
        sum += exp;
      }
      const Floats by = kLog ? Log(sum) : Splat(1) / sum;
      for (int64_t c = 0; c < length; ++c) {
        const Floats term = Load(columns[c] + row);
        Store(kLog ? term - by : term * by, columns[c] + row);
      }
    }
    for (int64_t c = 0; c < length; ++c) {
      for (int64_t row = 0; row < batch; ++row) out[row * length + c] = columns[c][row];
    }
  }
}

template <bool kLog>
void Softmax(const float* in, float* out, int64_t rows, int64_t length) {
  if (length <= kShortRow) return SoftmaxOfShortRows<kLog>(in, out, rows, length);
  const int64_t rest = length % kLanes;
  const int64_t whole = length - rest;
  for (int64_t row = 0; row < rows; ++row, in += length, out += length) {
    const Floats tail = rest != 0 ? LoadFirstOr(-kInfinity, in + whole, rest) : Splat(-kInfinity);
    const Floats max = RowMax(in, whole, tail);
    const Floats tail_exp = rest != 0 ? ExpWithoutOverflow(tail - max) : Splat(0);
    const Floats sum = SumTerms(whole, tail_exp, [&](int64_t i) HWY_ATTR {
      const Floats exp = ExpWithoutOverflow(Load(in + i) - max);
      if (!kLog) Store(exp, out + i);
      return exp;
    });
    const Floats by = kLog ? Log(sum) : Splat(1) / sum;
    for (int64_t i = 0; i < whole; i += kLanes) {
      Store(kLog ? Load(in + i) - max - by : Load(out + i) * by, out + i);
    }
    if (rest != 0) StoreFirst(kLog ? tail - max - by : tail_exp * by, out + whole, rest);
  }
}

void NormalizeRows(const LayerNorm& norm, const float* in, const float* residual, float* out,
                   int64_t rows) {
  const auto [length, epsilon, centered, scale, offset] = norm;
  const int64_t rest = length % kLanes;
  const int64_t whole = length - rest;
  const Floats count = Splat(static_cast<float>(length));
  for (int64_t row = 0; row < rows; ++row, in += length, out += length) {
    const float* x = in;
    Floats tail = rest != 0 ? LoadFirst(in + whole, rest) : Splat(0);
    Floats sum = Splat(0);
    if (residual != nullptr) {
      if (rest != 0) tail += LoadFirst(residual + whole, rest);
      sum = SumTerms(whole, tail, [&](int64_t i) HWY_ATTR {
        const Floats both = Load(in + i) + Load(residual + i);
        Store(both, out + i);
        return both;
      });
      residual += length;
      x = out;
    } else if (centered) {
      sum = SumTerms(whole, tail, [&](int64_t i) HWY_ATTR { return Load(x + i); });
    }
    const Floats mean = centered ? sum / count : Splat(0);
    tail = hn::IfThenElseZero(hn::FirstN(Tag(), rest), tail - mean);
    const Floats squares = SumTerms(whole, tail * tail, [&](int64_t i) HWY_ATTR {
      const Floats deviation = Load(x + i) - mean;
      return deviation * deviation;
    });
    const Floats inverse = Splat(1) / hn::Sqrt(squares / count + Splat(epsilon));
    for (int64_t i = 0; i < whole; i += kLanes) {
      Store(hn::MulAdd((Load(x + i) - mean) * inverse, Load(scale + i), Load(offset + i)), out + i);
    }
    if (rest == 0) continue;
    StoreFirst(
        hn::MulAdd(tail * inverse, LoadFirst(scale + whole, rest), LoadFirst(offset + whole, rest)),
        out + whole, rest);
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

void SoftmaxRows(const float* in, float* out, int64_t rows, int64_t length) {
  TENON_DISPATCH(Softmax<false>)(in, out, rows, length);
}

void LogSoftmaxRows(const float* in, float* out, int64_t rows, int64_t length) {
  TENON_DISPATCH(Softmax<true>)(in, out, rows, length);
}

void NormalizeRows(const LayerNorm& norm, const float* in, const float* residual, float* out,
                   int64_t rows) {
  TENON_DISPATCH(NormalizeRows)(norm, in, residual, out, rows);
}

}  // namespace tenon
#endif
