#include "core/cpu/fourier.h"

#include <catch2/catch.hpp>
#include <numbers>

#include "core/cpu/target.h"
#include "tests/cpu/products.h"

namespace tenon {
namespace {

// Point `k` of the transform of one line, by the definition.
template <typename T>
std::complex<double> PlainPoint(const T* in, int64_t length, FourierKind kind, int64_t k) {
  std::complex<double> sum;
  for (int64_t j = 0; j < length; ++j) {
    std::complex<double> point(in[2 * j], in[2 * j + 1]);
    if (kind.real && !kind.inverse) {
      point = in[j];
    } else if (kind.real && j > length / 2) {
      point = {in[2 * (length - j)], -in[2 * (length - j) + 1]};
    }
    const double angle = 2 * std::numbers::pi * static_cast<double>(j * k % length) / length;
    sum += point * std::polar(1.0, kind.inverse ? angle : -angle);
  }
  return kind.inverse ? sum / static_cast<double>(length) : sum;
}

template <typename T>
double WorstError(int64_t length, FourierKind kind, int64_t lines) {
  const std::vector<float> drawn = Draws().Floats(2 * length * lines);
  const std::vector<T> in(drawn.begin(), drawn.end());
  std::vector<T> out(in.size());
  const Fourier<T> fourier(length, kind);
  std::vector<T> scratch(fourier.ScratchSize(lines), std::numeric_limits<T>::quiet_NaN());
  const auto locate = [&](int64_t line) {
    return typename Fourier<T>::Line{&in[2 * length * line], &out[2 * length * line]};
  };
  fourier.Run(lines, 1, locate, scratch.data());
  double worst = 0;
  for (int64_t k = 0; k < (kind.real && !kind.inverse ? length / 2 + 1 : length); ++k) {
    const auto [from, to] = locate(k % lines);
    const std::complex<double> want = PlainPoint(from, length, kind, k);
    const double error = kind.real && kind.inverse
                             ? std::abs(to[k] - want.real())
                             : std::abs(std::complex<double>(to[2 * k], to[2 * k + 1]) - want);
    if (std::isnan(error)) return error;
    worst = std::max(worst, error);
  }
  return kind.inverse ? worst * std::sqrt(length) : worst / std::sqrt(length);
}

TEMPLATE_TEST_CASE("Fourier transforms match their definition on every target", "", float, double) {
  const ScopedCpuTarget target(GENERATE(from_range(RunnableCpuTargets())));
  for (const int64_t length : {1, 2, 3, 4, 5, 6, 8, 14, 45, 61, 67, 77, 100, 128, 134, 192}) {
    for (const int64_t lines : {1, 3, 5, 27}) {
      for (const FourierKind kind : {FourierKind{}, {false, true}, {true, false}, {true, true}}) {
        CAPTURE(NameOf(CurrentCpuTarget()), length, lines, kind.real, kind.inverse);
        REQUIRE(WorstError<TestType>(length, kind, lines) <
                30 * std::numeric_limits<TestType>::epsilon());
      }
    }
  }
}

}  // namespace
}  // namespace tenon
