#pragma once

#include <complex>
#include <cstdint>
#include <vector>

#include "core/base/function_ref.h"
#include "core/cpu/butterflies.h"

namespace tenon {

struct FourierKind {
  // A real signal's spectrum is given by its first length / 2 + 1 bins.
  bool real = false;
  // The inverse transform divides by the length.
  bool inverse = false;
};

// Discrete Fourier transforms of one length, in O(n log n) whatever its factors. Several lines are
// transformed at once, side by side in the lanes of vectors.
template <typename T>
class Fourier {
 public:
  using Line = FourierLine<T>;

  // `length` must be positive.
  Fourier(int64_t length, FourierKind kind);

  // In values. Enough for the threads at hand.
  int64_t ScratchSize(int64_t lines) const;
  // A line's points lie `step` apart, which must be one for a real transform.
  void Run(int64_t lines, int64_t step, FunctionRef<Line(int64_t)> locate, T* scratch) const;

 private:
  using Complex = std::complex<T>;
  class Group;

  int64_t GroupWidth(int64_t lines) const;
  int64_t GroupSize(int64_t lines) const;
  void PlanConvolution();
  void RunPasses(Group& group) const;
  void Transform(Group& group) const;
  void RunGroup(Group& group, const Line* lines, int64_t step) const;

  int64_t length_;
  FourierKind kind_;
  // A real signal of even length is transformed as half as many complex points.
  int64_t points_;
  std::vector<Complex> fold_factors_;
  // What the passes transform: `points_`, unless that has a large prime factor.
  int64_t padded_;
  std::vector<int64_t> radices_;
  std::vector<Complex> roots_;
  // Of Bluestein's algorithm, which turns a transform into a convolution of any larger length.
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

extern template class Fourier<float>;
extern template class Fourier<double>;

}  // namespace tenon
