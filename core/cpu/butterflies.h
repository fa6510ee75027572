// The vector steps of Fourier transforms. Each reads one array and writes another.
#pragma once

#include <complex>
#include <cstdint>

namespace tenon {

// Complex numbers, with their parts in separate arrays.
template <typename T>
struct Planes {
  T* real;
  T* imag;
};

// One pass of Stockham's algorithm, from [radix, count, width] to [count, radix, width].
template <typename T>
struct FourierPass {
  static constexpr int64_t kMaxRadix = 61;

  int64_t radix;  // Two, four, eight, or odd.
  int64_t count;
  int64_t width;
  // `roots[k * root_step]` is exp(-2 pi i k / (radix * count)).
  const std::complex<T>* roots;
  int64_t root_step;
};

// A factor for each row of an array [rows, width].
template <typename T>
struct RowFactors {
  const std::complex<T>* factors;
  int64_t rows;
  int64_t width;
};

// A complex number is two values. The output may be the input.
template <typename T>
struct FourierLine {
  const T* in;
  T* out;
};

// Lines that stand side by side in an array [points, width]. In each, points lie `step` apart.
template <typename T>
struct LineGroup {
  const FourierLine<T>* lines;
  int64_t width;
  int64_t points;
  int64_t step;
};

template <typename T>
struct Butterflies {
  static void Read(const LineGroup<T>& group, Planes<T> out);
  static void Write(const LineGroup<T>& group, Planes<T> in, T scale);
  static void RunPass(const FourierPass<T>& pass, Planes<T> in, Planes<T> out);
  static void Multiply(const RowFactors<T>& by, Planes<T> in, Planes<T> out);
  // Row k becomes (a + b) + factor * (a - b), where a is row k and b is the conjugate of row
  // `rows - 1 - k`. This leads from a real signal's spectrum to that of its pairs, and back.
  static void Fold(const RowFactors<T>& by, Planes<T> in, Planes<T> out);
};

extern template struct Butterflies<float>;
extern template struct Butterflies<double>;

}  // namespace tenon
