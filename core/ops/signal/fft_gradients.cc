// The adjoint of a Fourier transform is its inverse, times the number of points.
#include <string>

#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

// The op of the same rank as this one, such as "IFFT2D" for "IFFT".
template <int kRank>
std::string Transform(std::string_view stem) {
  return kRank == 1 ? std::string(stem) : StrCat(stem, kRank, 'D');
}

Value Points(const Value& lengths, DType dtype) { return Op("Prod", {Cast(lengths, dtype), 0}); }

template <int kRank>
void Forward(GradContext& g) {
  g.Set(0, Op(Transform<kRank>("IFFT"), {g.dy()}) * Points(DimsOf(g.x(), -kRank), g.dtype(0)));
}

template <int kRank>
void Inverse(GradContext& g) {
  g.Set(0, Op(Transform<kRank>("FFT"), {g.dy()}) / Points(DimsOf(g.x(), -kRank), g.dtype(0)));
}

// The op crops its input to the lengths, and then drops the negative frequencies.
template <int kRank>
void RealForward(GradContext& g) {
  const Value spectrum = PadTo(g.dy(), Join({DimsOf(g.y(), 0, -kRank), g.x(1)}));
  const Value signal = Cast(Op(Transform<kRank>("IFFT"), {spectrum}), g.dtype(0));
  g.Set(0, PadTo(signal * Points(g.x(1), g.dtype(0)), ShapeOf(g.x())));
}

// Each frequency also stands for its negative, except for zero and half the length.
template <int kRank>
void RealInverse(GradContext& g) {
  const Value spectrum = Op(Transform<kRank>("RFFT"), {g.dy(), g.x(1)}, {{"Tcomplex", g.dtype(0)}});
  const Value twice = Iota(DimOf(spectrum, -1)) * 2;
  const Value counts = 2 - Matches(twice, 0) - Matches(twice, Column(g.x(1), -1));
  const Value weights = Cast(counts, g.dtype(0)) / Points(g.x(1), g.dtype(0));
  g.Set(0, PadTo(spectrum * weights, ShapeOf(g.x())));
}

constexpr GradientRule kRules[] = {
    {"FFT", Forward<1>},
    {"FFT2D", Forward<2>},
    {"FFT3D", Forward<3>},
    {"IFFT", Inverse<1>},
    {"IFFT2D", Inverse<2>},
    {"IFFT3D", Inverse<3>},
    {"RFFT", RealForward<1>, kX1},
    {"RFFT2D", RealForward<2>, kX1},
    {"RFFT3D", RealForward<3>, kX1},
    {"IRFFT", RealInverse<1>, kX1},
    {"IRFFT2D", RealInverse<2>, kX1},
    {"IRFFT3D", RealInverse<3>, kX1},
};

}  // namespace

GradientList FftGradients() { return kRules; }

}  // namespace tenon::autodiff
