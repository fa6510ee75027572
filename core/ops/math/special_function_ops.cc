// Gamma, Bessel and related functions. Eigen computes them, in double precision for every dtype.
#include <cmath>
#include <limits>
#include <numbers>

#include <eigen3/unsupported/Eigen/SpecialFunctions>

#include "core/ops/math/elementwise.h"

namespace tenon {
namespace {

namespace eigen = Eigen::numext;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

double Lgamma(double x) { return eigen::lgamma(x); }
double Digamma(double x) { return eigen::digamma(x); }
double Ndtri(double p) { return p < 0 || p > 1 ? kNan : eigen::ndtri(p); }
double Erfinv(double x) {
  // Near zero, forming (1 + x) / 2 would round x away; the series is exact there.
  constexpr double kSlope = 0.5 / std::numbers::inv_sqrtpi;
  if (std::abs(x) < 1e-4) return kSlope * x * (1 + std::numbers::pi / 12 * x * x);
  return std::copysign(Ndtri((1 - std::abs(x)) / 2), x) / std::numbers::sqrt2;
}
double BesselI0(double x) { return eigen::bessel_i0(x); }
double BesselI1(double x) { return eigen::bessel_i1(x); }
double BesselI0e(double x) { return eigen::bessel_i0e(x); }
double BesselI1e(double x) { return eigen::bessel_i1e(x); }
double Igamma(double a, double x) { return eigen::igamma(a, x); }
double Igammac(double a, double x) { return eigen::igammac(a, x); }
double IgammaGradA(double a, double x) { return eigen::igamma_der_a(a, x); }
double Zeta(double x, double q) { return eigen::zeta(x, q); }
double Polygamma(double n, double x) { return n < 0 ? kNan : eigen::polygamma(n, x); }
double Betainc(double a, double b, double x) { return eigen::betainc(a, b, x); }

template <auto kFunction>
constexpr auto kInDouble = []<typename T, typename... Rest>(T first, Rest... rest) -> T
  requires std::is_invocable_v<decltype(kFunction), T, Rest...>
{ return static_cast<T>(kFunction(first, rest...)); };

template <auto kFunction>
Kernel SpecialCpu(const BindContext& c) {
  return Elementwise<kFloats, kInDouble<kFunction>, Cost::kDear>(c);
}

// The arguments are scalars, or share one shape.
void BetaincShape(ShapeContext& c) {
  Shape shape = Shape::UnknownRank();
  int scalars = 0;
  for (int i = 0; i < 3; ++i) {
    if (c.Input(i).is_scalar()) {
      ++scalars;
    } else {
      shape = c.Merge(shape, c.Input(i), "the shapes of a, b and x");
    }
  }
  c.SetOutput(0, scalars == 3 ? Shape{} : shape);
}

constexpr char kWideFloatAttr[] = "T: {float32, float64}";

constexpr OpSpec kOps[] = {
    UnaryOp("Lgamma(x: T) -> (y: T)", kFloatAttr, SpecialCpu<Lgamma>),
    UnaryOp("Digamma(x: T) -> (y: T)", kFloatAttr, SpecialCpu<Digamma>),
    UnaryOp("Ndtri(x: T) -> (y: T)", kFloatAttr, SpecialCpu<Ndtri>),
    UnaryOp("Erfinv(x: T) -> (y: T)", kFloatAttr, SpecialCpu<Erfinv>),
    UnaryOp("BesselI0(x: T) -> (y: T)", kFloatAttr, SpecialCpu<BesselI0>),
    UnaryOp("BesselI1(x: T) -> (y: T)", kFloatAttr, SpecialCpu<BesselI1>),
    UnaryOp("BesselI0e(x: T) -> (y: T)", kFloatAttr, SpecialCpu<BesselI0e>),
    UnaryOp("BesselI1e(x: T) -> (y: T)", kFloatAttr, SpecialCpu<BesselI1e>),
    BinaryOp("Igamma(a: T, x: T) -> (z: T)", kFloatAttr, SpecialCpu<Igamma>),
    BinaryOp("Igammac(a: T, x: T) -> (z: T)", kFloatAttr, SpecialCpu<Igammac>),
    BinaryOp("IgammaGradA(a: T, x: T) -> (z: T)", kWideFloatAttr, SpecialCpu<IgammaGradA>),
    BinaryOp("Zeta(x: T, q: T) -> (z: T)", kWideFloatAttr, SpecialCpu<Zeta>),
    BinaryOp("Polygamma(a: T, x: T) -> (z: T)", kWideFloatAttr, SpecialCpu<Polygamma>),
    {.signature = "Betainc(a: T, b: T, x: T) -> (z: T)",
     .attrs = kWideFloatAttr,
     .shape = BetaincShape,
     .cpu = SpecialCpu<Betainc>},
};

}  // namespace

OpList SpecialFunctionOps() { return kOps; }

}  // namespace tenon
