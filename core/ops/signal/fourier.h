#pragma once

#include <complex>
#include <cstdint>
#include <memory>

namespace tenon {

// Discrete Fourier transforms of one length, in O(n log n) whatever its factors. None is scaled.
// Inputs and outputs must not overlap. It keeps work space, so each thread needs its own.
template <typename T>
class Fourier {
 public:
  using Complex = std::complex<T>;

  // `length` must be positive.
  explicit Fourier(int64_t length);
  Fourier(Fourier&& other) noexcept;
  ~Fourier();

  void Transform(const Complex* in, Complex* out, bool inverse);
  // A real signal's spectrum is given by its first length / 2 + 1 bins.
  void FromReal(const T* signal, Complex* spectrum);
  void ToReal(const Complex* spectrum, T* signal);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

extern template class Fourier<float>;
extern template class Fourier<double>;

}  // namespace tenon
