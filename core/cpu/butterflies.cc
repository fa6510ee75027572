#include "core/cpu/butterflies.h"

#include <algorithm>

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
    P odd{};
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
      const P even_sum = get(0) + get(2);
      const P even_difference = get(0) - get(2);
      const P odd_sum = get(1) + get(3);
      const P odd_difference = get(1) - get(3);
      put(0, even_sum + odd_sum);
      put(1, even_difference.MinusI(odd_difference));
      put(2, even_sum - odd_sum);
      put(3, even_difference.PlusI(odd_difference));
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

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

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
