#include "core/ops/gradient.h"

namespace tenon::autodiff {
namespace {

void AddGradient(GradContext& g) {
  g.SetUnbroadcast(0, g.dy());
  g.SetUnbroadcast(1, g.dy());
}

void MulGradient(GradContext& g) {
  if (g.Needs(0)) g.SetUnbroadcast(0, g.dy() * Conj(g.x(1)));
  if (g.Needs(1)) g.SetUnbroadcast(1, g.dy() * Conj(g.x(0)));
}

constexpr GradientRule kRules[] = {
    {"AddV2", AddGradient},
    {"Mul", MulGradient, kX0 | kX1},
    {"Neg", [](GradContext& g) { g.Set(0, -g.dy()); }},
    NotDifferentiable("FloorDiv"),
};

}  // namespace

GradientList ArithmeticGradients() { return kRules; }

}  // namespace tenon::autodiff
