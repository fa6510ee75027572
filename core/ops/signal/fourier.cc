#include "core/ops/signal/fourier.h"

#include <algorithm>
#include <bit>
#include <eigen3/unsupported/Eigen/FFT>
#include <numbers>
#include <vector>

#include "core/base/error.h"

namespace tenon {
namespace {

// Eigen counts in int, and padding can nearly quadruple a length.
constexpr int64_t kMaxLength = int64_t{1} << 28;

// Eigen takes time in proportion to each prime factor, and cannot transform a single point.
bool SuitsEigen(int64_t length) {
  if (length == 1) return false;
  for (const int factor : {2, 3, 5, 7, 11, 13, 17, 19, 23}) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

}  // namespace

template <typename T>
struct Fourier<T>::State {
  using Library = Eigen::FFT<T>;

  explicit State(int64_t length) : length(length), is_direct(SuitsEigen(length)) {
    eigen.SetFlag(Library::Unscaled);
    eigen.SetFlag(Library::HalfSpectrum);
    if (is_direct) return;
    const int64_t padded = std::bit_ceil<uint64_t>(2 * length);
    chirp.resize(length);
    for (auto* buffer : {&filter, &signal, &spectrum}) buffer->resize(padded);
    for (int64_t i = 0; i < length; ++i) {
      const double half_turns = static_cast<double>(i * i % (2 * length)) / length;
      chirp[i] = Complex(std::polar(1.0, -std::numbers::pi * half_turns));
      signal[i] = signal[(padded - i) % padded] = std::conj(chirp[i]) / static_cast<T>(padded);
    }
    eigen.fwd(filter.data(), signal.data(), padded);
  }

  // Bluestein's algorithm: the forward transform of `signal`'s first `length` values, in place, as
  // a convolution whose length is a power of two.
  void Convolve() {
    for (int64_t i = 0; i < length; ++i) signal[i] *= chirp[i];
    std::fill(signal.begin() + length, signal.end(), 0);
    eigen.fwd(spectrum.data(), signal.data(), signal.size());
    for (size_t i = 0; i < spectrum.size(); ++i) spectrum[i] *= filter[i];
    eigen.inv(signal.data(), spectrum.data(), signal.size());
    for (int64_t i = 0; i < length; ++i) signal[i] *= chirp[i];
  }

  const int64_t length;
  const bool is_direct;
  Library eigen;
  std::vector<Complex> chirp, filter, signal, spectrum;
};

template <typename T>
Fourier<T>::Fourier(int64_t length) {
  if (length > kMaxLength) {
    Fail(Code::kUnimplemented, "a transform's length must be at most ", kMaxLength, ", but is ",
         length);
  }
  state_ = std::make_unique<State>(length);
}

template <typename T>
Fourier<T>::Fourier(Fourier&& other) noexcept = default;

template <typename T>
Fourier<T>::~Fourier() = default;

template <typename T>
void Fourier<T>::Transform(const Complex* in, Complex* out, bool inverse) {
  State& s = *state_;
  if (s.is_direct) return inverse ? s.eigen.inv(out, in, s.length) : s.eigen.fwd(out, in, s.length);
  std::copy_n(in, s.length, s.signal.begin());
  s.Convolve();
  std::copy_n(s.signal.begin(), s.length, out);
  // The inverse is the forward transform at negated frequencies.
  if (inverse) std::reverse(out + 1, out + s.length);
}

template <typename T>
void Fourier<T>::FromReal(const T* signal, Complex* spectrum) {
  State& s = *state_;
  if (s.is_direct) return s.eigen.fwd(spectrum, signal, s.length);
  std::copy_n(signal, s.length, s.signal.begin());
  s.Convolve();
  std::copy_n(s.signal.begin(), s.length / 2 + 1, spectrum);
}

template <typename T>
void Fourier<T>::ToReal(const Complex* spectrum, T* signal) {
  State& s = *state_;
  if (s.is_direct) return s.eigen.inv(signal, spectrum, s.length);
  for (int64_t i = 0; i < s.length; ++i) {
    s.signal[i] = i <= s.length / 2 ? std::conj(spectrum[i]) : spectrum[s.length - i];
  }
  s.Convolve();
  for (int64_t i = 0; i < s.length; ++i) signal[i] = s.signal[i].real();
}

template class Fourier<float>;
template class Fourier<double>;

}  // namespace tenon
