#include "core/cpu/butterflies.h"

#include <algorithm>
#include <numbers>

// clang-format off
#define HWY_TARGET_INCLUDE "core/cpu/butterflies.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "core/cpu/widest-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A vector of complex numbers.
template <typename D>
struct Points {
  using T = hn::TFromD<D>;

  // Braces would not do: they leave a NEON vector uninitialised.
  static HWY_INLINE Points Zero() { return {hn::Zero(D()), hn::Zero(D())}; }
  static HWY_INLINE Points Load(Planes<T> from, int64_t at) {
    return {hn::LoadU(D(), from.real + at), hn::LoadU(D(), from.imag + at)};
  }
  HWY_INLINE void Store(Planes<T> to, int64_t at) const {
    hn::StoreU(real, D(), to.real + at);
    hn::StoreU(imag, D(), to.imag + at);
  }

  HWY_INLINE Points operator+(const Points& b) const { return {real + b.real, imag + b.imag}; }
  HWY_INLINE Points operator-(const Points& b) const { return {real - b.real, imag - b.imag}; }
  HWY_INLINE Points operator*(const std::complex<T>& factor) const {
    const auto x = hn::Set(D(), factor.real());
    const auto y = hn::Set(D(), factor.imag());
    return {hn::NegMulAdd(imag, y, real * x), hn::MulAdd(real, y, imag * x)};
  }
  HWY_INLINE Points PlusI(const Points& b) const { return {real - b.imag, imag + b.real}; }
  HWY_INLINE Points MinusI(const Points& b) const { return {real + b.imag, imag - b.real}; }
  HWY_INLINE Points PlusScaled(const Points& b, T scale) const {
    const auto x = hn::Set(D(), scale);
    return {hn::MulAdd(b.real, x, real), hn::MulAdd(b.imag, x, imag)};
  }

  hn::Vec<D> real;
  hn::Vec<D> imag;
};

// Calls `visit(tag, row, column)` for vectors that cover an array. A row's last may overlap.
template <typename T, typename Visit>
HWY_INLINE void ForEachVector(int64_t rows, int64_t width, const Visit& visit) {
  WithWidestVectors<T>(width, [&](auto d) HWY_ATTR {
    constexpr int64_t kLanes = hn::MaxLanes(decltype(d)());
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < width; i += kLanes) visit(d, row, std::min(i, width - kLanes));
    }
  });
}

template <typename Get, typename Put>
HWY_INLINE void ButterflyOfFour(const Get& get, const Put& put) {
  const auto even_sum = get(0) + get(2);
  const auto even_difference = get(0) - get(2);
  const auto odd_sum = get(1) + get(3);
  const auto odd_difference = get(1) - get(3);
  put(0, even_sum + odd_sum);
  put(1, even_difference.MinusI(odd_difference));
  put(2, even_sum - odd_sum);
  put(3, even_difference.PlusI(odd_difference));
}

template <typename T, typename Get, typename Put>
HWY_INLINE void ButterflyOfEight(const Get& get, const Put& put) {
  using P = decltype(get(0));
  constexpr T kRootOfHalf = std::numbers::sqrt2_v<T> / 2;
  P odd[4];
  ButterflyOfFour([&](int64_t k) HWY_ATTR { return get(2 * k + 1); },
                  [&](int64_t j, P value) HWY_ATTR { odd[j] = value; });
  ButterflyOfFour([&](int64_t k) HWY_ATTR { return get(2 * k); },
                  [&](int64_t j, P even) HWY_ATTR {
                    if (j % 2 == 0) {
                      put(j, j == 0 ? even + odd[j] : even.MinusI(odd[j]));
                      put(j + 4, j == 0 ? even - odd[j] : even.PlusI(odd[j]));
                      return;
                    }
                    const P turned = j == 1 ? odd[j].MinusI(odd[j]) : odd[j].PlusI(odd[j]);
                    const T scale = j == 1 ? kRootOfHalf : -kRootOfHalf;
                    put(j, even.PlusScaled(turned, scale));
                    put(j + 4, even.PlusScaled(turned, -scale));
                  });
}

// Points k and radix - k meet conjugate roots, so their sum and difference halve the products.
template <int64_t kMaxRadix, typename T, typename Get, typename Put>
HWY_INLINE void OddButterfly(int64_t radix, const std::complex<T>* roots, const Get& get,
                             const Put& put) {
  using P = decltype(get(0));
  P sums[kMaxRadix / 2 + 1];
  P differences[kMaxRadix / 2 + 1];
  const P first = get(0);
  P total = first;
#pragma GCC unroll 2
  for (int64_t k = 1; k <= radix / 2; ++k) {
    sums[k] = get(k) + get(radix - k);
    differences[k] = get(k) - get(radix - k);
    total = total + sums[k];
  }
  put(0, total);
#pragma GCC unroll 2
  for (int64_t j = 1; j <= radix / 2; ++j) {
    P even = first;
    P odd = P::Zero();
    int64_t turn = 0;
#pragma GCC unroll 2
    for (int64_t k = 1; k <= radix / 2; ++k) {
      turn += turn + j < radix ? j : j - radix;
      even = even.PlusScaled(sums[k], roots[turn].real());
      odd = odd.PlusScaled(differences[k], roots[turn].imag());
    }
    put(j, even.PlusI(odd));
    put(radix - j, even.MinusI(odd));
  }
}

// A `kRadix` of zero stands for any odd one.
template <int64_t kRadix, typename T>
HWY_NOINLINE HWY_FLATTEN void PassOfRadix(FourierPass<T> pass, Planes<T> in, Planes<T> out) {
  constexpr int64_t kMaxRadix = kRadix > 0 ? kRadix : FourierPass<T>::kMaxRadix;
  const int64_t radix = kRadix > 0 ? kRadix : pass.radix;
  std::complex<T> roots[kMaxRadix];
  for (int64_t k = 0; k < radix; ++k) roots[k] = pass.roots[k * pass.count * pass.root_step];
  ForEachVector<T>(pass.count, pass.width, [&](auto d, int64_t row, int64_t column) HWY_ATTR {
    using P = Points<decltype(d)>;
    const auto get = [&](int64_t k) HWY_ATTR {
      return P::Load(in, (k * pass.count + row) * pass.width + column);
    };
    const auto put = [&](int64_t j, P value) HWY_ATTR {
      if (j > 0 && row > 0) value = value * pass.roots[j * row * pass.root_step];
      value.Store(out, (row * radix + j) * pass.width + column);
    };
    if constexpr (kRadix == 2) {
      const P a = get(0);
      const P b = get(1);
      put(0, a + b);
      put(1, a - b);
    } else if constexpr (kRadix == 4) {
      ButterflyOfFour(get, put);
    } else if constexpr (kRadix == 8) {
      ButterflyOfEight<T>(get, put);
    } else {
      OddButterfly<kMaxRadix>(radix, roots, get, put);
    }
  });
}

template <typename T>
void RunPass(const FourierPass<T>& pass, Planes<T> in, Planes<T> out) {
  if (pass.radix == 2) return PassOfRadix<2>(pass, in, out);
  if (pass.radix == 3) return PassOfRadix<3>(pass, in, out);
  if (pass.radix == 4) return PassOfRadix<4>(pass, in, out);
  if (pass.radix == 5) return PassOfRadix<5>(pass, in, out);
  if (pass.radix == 8) return PassOfRadix<8>(pass, in, out);
  PassOfRadix<0>(pass, in, out);
}

template <typename T>
HWY_FLATTEN void Multiply(RowFactors<T> by, Planes<T> in, Planes<T> out) {
  ForEachVector<T>(by.rows, by.width, [&](auto d, int64_t row, int64_t column) HWY_ATTR {
    const int64_t at = row * by.width + column;
    (Points<decltype(d)>::Load(in, at) * by.factors[row]).Store(out, at);
  });
}

template <typename T>
HWY_FLATTEN void Fold(RowFactors<T> by, Planes<T> in, Planes<T> out) {
  ForEachVector<T>(by.rows, by.width, [&](auto d, int64_t row, int64_t column) HWY_ATTR {
    using P = Points<decltype(d)>;
    const P a = P::Load(in, row * by.width + column);
    P b = P::Load(in, (by.rows - 1 - row) * by.width + column);
    b.imag = hn::Neg(b.imag);
    (a + b + (a - b) * by.factors[row]).Store(out, row * by.width + column);
  });
}

// Calls `visit(tag, offset in the first line, offset in the planes)` for vectors of points that are
// neighbours both in the lines and in the planes. Returns false if there are none.
template <typename T, typename Visit>
HWY_INLINE bool ForEachStretch(const LineGroup<T>& group, const Visit& visit) {
  const bool is_one_line = group.width == 1 && group.step == 1;
  for (int64_t i = 1; i < group.width; ++i) {
    const FourierLine<T>& first = group.lines[0];
    if (group.lines[i].in - first.in != 2 * i || group.lines[i].out - first.out != 2 * i) {
      return false;
    }
  }
  const int64_t width = is_one_line ? group.points : group.width;
  ForEachVector<T>(is_one_line ? 1 : group.points, width,
                   [&](auto d, int64_t row, int64_t column) HWY_ATTR {
                     visit(d, 2 * (row * group.step + column), row * width + column);
                   });
  return true;
}

// The values of a square are transposed in registers: each vector holds part of one line on one
// side, and the same part of several lines on the other.
template <typename T>
using SquareTag = hn::CappedTag<T, 16 / sizeof(T)>;

template <typename V, size_t kSide>
HWY_INLINE void Transpose([[maybe_unused]] V (&rows)[kSide]) {
#if HWY_TARGET != HWY_SCALAR
  const hn::DFromV<V> d;
#pragma GCC unroll 2
  for (size_t round = 1; round < kSide; round *= 2) {
    V mixed[kSide];
#pragma GCC unroll 2
    for (size_t i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kSide / 2]);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
#endif
}

// Covers the lines with `square(point, line)` where squares fit, or else with `single`. A few
// points of each line take turns, so that both sides stay in cache.
template <typename T, typename Square, typename Single>
HWY_INLINE void CoverLines(const LineGroup<T>& group, const Square& square, const Single& single) {
  constexpr int64_t kSide = hn::MaxLanes(SquareTag<T>());
  constexpr int64_t kRun = 32;
  for (int64_t first = 0; first < group.points; first += kRun) {
    const int64_t end = std::min(first + kRun, group.points);
    int64_t done = first;
    if (kSide > 1 && group.step == 1 && group.width >= kSide) {
      done += (end - first) / 2 * 2;
      for (int64_t line = 0; line < group.width; line += kSide) {
        const int64_t overlapped = std::min(line, group.width - kSide);
        for (int64_t i = first; i < done; i += kSide / 2) square(i, overlapped);
      }
    }
    for (int64_t i = done; i < end; ++i) {
      for (int64_t line = 0; line < group.width; ++line) single(i, line);
    }
  }
}

template <typename T>
HWY_FLATTEN void Read(LineGroup<T> group, Planes<T> out) {
  const auto stretch = [&](auto d, int64_t from, int64_t to) HWY_ATTR {
    Points<decltype(d)> points;
    hn::LoadInterleaved2(d, group.lines[0].in + from, points.real, points.imag);
    points.Store(out, to);
  };
  if (ForEachStretch(group, stretch)) return;
  const auto square = [&](int64_t i, int64_t line) HWY_ATTR {
    constexpr SquareTag<T> kTag;
    constexpr int64_t kSide = hn::MaxLanes(kTag);
    hn::Vec<SquareTag<T>> rows[kSide];
#pragma GCC unroll 4
    for (int64_t k = 0; k < kSide; ++k) rows[k] = hn::LoadU(kTag, group.lines[line + k].in + 2 * i);
    Transpose(rows);
#pragma GCC unroll 4
    for (int64_t k = 0; k < kSide; ++k) {
      hn::StoreU(rows[k], kTag,
                 (k % 2 == 0 ? out.real : out.imag) + (i + k / 2) * group.width + line);
    }
  };
  CoverLines(group, square, [&](int64_t i, int64_t line) {
    out.real[i * group.width + line] = group.lines[line].in[2 * i * group.step];
    out.imag[i * group.width + line] = group.lines[line].in[2 * i * group.step + 1];
  });
}

template <typename T>
HWY_FLATTEN void Write(LineGroup<T> group, Planes<T> in, T scale) {
  const auto stretch = [&](auto d, int64_t to, int64_t from) HWY_ATTR {
    const auto points = Points<decltype(d)>::Load(in, from);
    hn::StoreInterleaved2(points.real * hn::Set(d, scale), points.imag * hn::Set(d, scale), d,
                          group.lines[0].out + to);
  };
  if (ForEachStretch(group, stretch)) return;
  const auto square = [&](int64_t i, int64_t line) HWY_ATTR {
    constexpr SquareTag<T> kTag;
    constexpr int64_t kSide = hn::MaxLanes(kTag);
    hn::Vec<SquareTag<T>> rows[kSide];
#pragma GCC unroll 4
    for (int64_t k = 0; k < kSide; ++k) {
      rows[k] =
          hn::LoadU(kTag, (k % 2 == 0 ? in.real : in.imag) + (i + k / 2) * group.width + line);
    }
    Transpose(rows);
#pragma GCC unroll 4
    for (int64_t k = 0; k < kSide; ++k) {
      hn::StoreU(rows[k] * hn::Set(kTag, scale), kTag, group.lines[line + k].out + 2 * i);
    }
  };
  CoverLines(group, square, [&](int64_t i, int64_t line) {
    group.lines[line].out[2 * i * group.step] = in.real[i * group.width + line] * scale;
    group.lines[line].out[2 * i * group.step + 1] = in.imag[i * group.width + line] * scale;
  });
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

template <typename T>
void Butterflies<T>::Read(const LineGroup<T>& group, Planes<T> out) {
  TENON_DISPATCH(Read<T>)(group, out);
}

template <typename T>
void Butterflies<T>::Write(const LineGroup<T>& group, Planes<T> in, T scale) {
  TENON_DISPATCH(Write<T>)(group, in, scale);
}

template <typename T>
void Butterflies<T>::RunPass(const FourierPass<T>& pass, Planes<T> in, Planes<T> out) {
  TENON_DISPATCH(RunPass<T>)(pass, in, out);
}

template <typename T>
void Butterflies<T>::Multiply(const RowFactors<T>& by, Planes<T> in, Planes<T> out) {
  TENON_DISPATCH(Multiply<T>)(by, in, out);
}

template <typename T>
void Butterflies<T>::Fold(const RowFactors<T>& by, Planes<T> in, Planes<T> out) {
  TENON_DISPATCH(Fold<T>)(by, in, out);
}

template struct Butterflies<float>;
template struct Butterflies<double>;

}  // namespace tenon
#endif
