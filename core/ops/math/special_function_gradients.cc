// As in TensorFlow, the orders of Polygamma and Zeta and the parameters of Betainc get no gradient.
#include <numbers>

#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

Value Exp(const Value& x) { return Op("Exp", {x}); }
Value Lgamma(const Value& x) { return Op("Lgamma", {x}); }

template <int kSign>
void Erf(GradContext& g) {
  g.Set(0, g.dy() * (kSign * 2 * inv_sqrtpi) * Exp(-Square(g.x())));
}

void Erfinv(GradContext& g) { g.Set(0, g.dy() * (0.5 / inv_sqrtpi) * Exp(Square(g.y()))); }

void Ndtri(GradContext& g) { g.Set(0, g.dy() * (sqrt2 / inv_sqrtpi) * Exp(Square(g.y()) * 0.5)); }

// Polygamma has no kernel for halves.
void Digamma(GradContext& g) {
  const Value x = Contains(kHalves, g.dtype(0)) ? Cast(g.x(), DType::kFloat) : g.x();
  g.Set(0, g.dy() * Cast(Op("Polygamma", {1.0, x}), g.dtype(0)));
}

void Polygamma(GradContext& g) {
  if (g.Needs(1)) g.SetUnbroadcast(1, g.dy() * Op("Polygamma", {g.x(0) + 1, g.x(1)}));
}

void Zeta(GradContext& g) {
  if (g.Needs(1)) g.SetUnbroadcast(1, g.dy() * -g.x(0) * Op("Zeta", {g.x(0) + 1, g.x(1)}));
}

void Igamma(GradContext& g) {
  const Value& a = g.x(0);
  const Value& x = g.x(1);
  const Value dy = g.op_name() == "Igamma" ? g.dy() : -g.dy();
  if (g.Needs(0)) {
    const DType wide = Contains(kHalves, a.dtype()) ? DType::kFloat : a.dtype();
    g.SetUnbroadcast(0, dy * Cast(Op("IgammaGradA", {Cast(a, wide), Cast(x, wide)}), a.dtype()));
  }
  if (g.Needs(1)) g.SetUnbroadcast(1, dy * Exp((a - 1) * Op("Log", {x}) - x - Lgamma(a)));
}

void Betainc(GradContext& g) {
  if (!g.Needs(2)) return;
  const Value& a = g.x(0);
  const Value& b = g.x(1);
  const Value log_beta = Lgamma(a) + Lgamma(b) - Lgamma(a + b);
  const Value log_powers = Op("Xlogy", {a - 1, g.x(2)}) + Op("Xlog1py", {b - 1, -g.x(2)});
  g.SetUnbroadcast(2, g.dy() * Exp(log_powers - log_beta));
}

void BesselI0e(GradContext& g) {
  g.Set(0, g.dy() * (Op("BesselI1e", {g.x()}) - Op("Sign", {g.x()}) * g.y()));
}

// I1' = I0 - I1 / x, which tends to a half at zero. Scaling by exp(-|x|) adds a term.
void BesselI1(GradContext& g) {
  const bool is_scaled = g.op_name() == "BesselI1e";
  const Value is_zero = Op("Equal", {g.x(), 0.0});
  const Value divisor = Op("SelectV2", {is_zero, ScalarLike(1, g.x()), g.x()});
  Value slope = Op(is_scaled ? "BesselI0e" : "BesselI0", {g.x()}) - g.y() / divisor;
  if (is_scaled) slope = slope - Op("Sign", {g.x()}) * g.y();
  g.Set(0, g.dy() * Op("SelectV2", {is_zero, ScalarLike(0.5, slope), slope}));
}

constexpr GradientRule kRules[] = {
    {"Erf", Erf<1>, kX0},
    {"Erfc", Erf<-1>, kX0},
    {"Erfinv", Erfinv, kY0},
    {"Ndtri", Ndtri, kY0},
    {"Lgamma", [](GradContext& g) { g.Set(0, g.dy() * Op("Digamma", {g.x()})); }, kX0},
    {"Digamma", Digamma, kX0},
    {"Polygamma", Polygamma, kAllX},
    {"Zeta", Zeta, kAllX},
    {"Igamma", Igamma, kAllX},
    {"Igammac", Igamma, kAllX},
    {"Betainc", Betainc, kAllX},
    {"BesselI0", [](GradContext& g) { g.Set(0, g.dy() * Op("BesselI1", {g.x()})); }, kX0},
    {"BesselI0e", BesselI0e, kX0 | kY0},
    {"BesselI1", BesselI1, kX0 | kY0},
    {"BesselI1e", BesselI1, kX0 | kY0},
};

}  // namespace

GradientList SpecialFunctionGradients() { return kRules; }

}  // namespace tenon::autodiff
