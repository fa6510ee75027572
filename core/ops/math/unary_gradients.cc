// Elementary functions of one input, and their gradient ops.
#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

using Function = Value (*)(const Value&);

// The derivative is `kSlope` of the input.
template <Function kSlope>
void Times(GradContext& g) {
  g.Set(0, g.dy() * kSlope(Conj(g.x())));
}

// The derivative is one over `kRun` of the input.
template <Function kRun>
void Over(GradContext& g) {
  g.Set(0, g.dy() / kRun(Conj(g.x())));
}

Value Itself(const Value& x) { return x; }
Value Twice(const Value& x) { return x * 2; }
Value OnePlus(const Value& x) { return 1 + x; }
Value Sign(const Value& x) { return Op("Sign", {x}); }
Value Exp(const Value& x) { return Op("Exp", {x}); }
Value Cos(const Value& x) { return Op("Cos", {x}); }
Value MinusSin(const Value& x) { return -Op("Sin", {x}); }
Value CosSquared(const Value& x) { return Square(Cos(x)); }
Value Sinh(const Value& x) { return Op("Sinh", {x}); }
Value Cosh(const Value& x) { return Op("Cosh", {x}); }
Value OnePlusSquare(const Value& x) { return 1 + Square(x); }
Value OneMinusSquare(const Value& x) { return 1 - Square(x); }
Value UpperCircle(const Value& x) { return Op("Sqrt", {OneMinusSquare(x)}); }
Value LowerCircle(const Value& x) { return -UpperCircle(x); }

// The op has a gradient op of its own, which takes the output.
void ByGradOp(GradContext& g) { g.Set(0, Op(g.op_name() + "Grad", {g.y(), g.dy()})); }

// Such a gradient op computes x(1) * f(conj(x(0))), and `kSlope` is the derivative of f.
template <Function kSlope>
void OfGradOp(GradContext& g) {
  const Value y = Conj(g.x(0));
  if (g.Needs(0)) g.Set(0, Conj(g.dy()) * g.x(1) * kSlope(y));
  if (g.Needs(1)) g.Set(1, Op(g.op_name(), {y, g.dy()}));
}

// Unlike those, TanhGrad and SigmoidGrad leave the conjugate to their caller.
void ByPlainGradOp(GradContext& g) { g.Set(0, Op(g.op_name() + "Grad", {Conj(g.y()), g.dy()})); }

template <Function kSlope>
void OfPlainGradOp(GradContext& g) {
  if (g.Needs(0)) g.Set(0, g.dy() * Conj(g.x(1) * kSlope(g.x(0))));
  if (g.Needs(1)) g.Set(1, Op(g.op_name(), {Conj(g.x(0)), g.dy()}));
}

Value MinusTwice(const Value& y) { return y * -2; }
Value SigmoidCurvature(const Value& y) { return 1 - y * 2; }
Value SqrtCurvature(const Value& y) { return -0.5 / Square(y); }
Value RsqrtCurvature(const Value& y) { return Square(y) * -1.5; }

void CastBack(GradContext& g) {
  if (!IsDifferentiable(g.dtype(0)) || !IsDifferentiable(g.output_dtype(0))) return;
  g.Set(0, WithValues(g.incoming(), Cast(g.incoming().values, g.dtype(0))));
}

Value ComplexFrom(const GradContext& g, const Value& real, const Value& imaginary) {
  return Op("Complex", {real, imaginary}, {{"Tout", g.dtype(0)}});
}

void Imag(GradContext& g) { g.Set(0, ComplexFrom(g, ScalarLike(0, g.dy()), g.dy())); }

void Angle(GradContext& g) {
  g.Set(0, ComplexFrom(g, ScalarLike(0, g.dy()), g.dy()) / Conj(g.x()));
}

void ComplexAbs(GradContext& g) {
  g.Set(0, Op("DivNoNan", {Cast(g.dy(), g.dtype(0)) * g.x(), Cast(g.y(), g.dtype(0))}));
}

constexpr GradientRule kRules[] = {
    {"Neg", [](GradContext& g) { g.Set(0, -g.dy()); }},
    {"Abs", Times<Sign>, kX0},
    {"Sign", [](GradContext& g) { g.Set(0, ZerosLike(g.x())); }},
    {"Square", Times<Twice>, kX0},
    {"Exp", [](GradContext& g) { g.Set(0, g.dy() * Conj(g.y())); }, kY0},
    {"Expm1", Times<Exp>, kX0},
    {"Log", Over<Itself>, kX0},
    {"Log1p", Over<OnePlus>, kX0},
    {"Sin", Times<Cos>, kX0},
    {"Cos", Times<MinusSin>, kX0},
    {"Tan", Over<CosSquared>, kX0},
    {"Asin", Over<UpperCircle>, kX0},
    {"Acos", Over<LowerCircle>, kX0},
    {"Atan", Over<OnePlusSquare>, kX0},
    {"Sinh", Times<Cosh>, kX0},
    {"Cosh", Times<Sinh>, kX0},
    {"Asinh", [](GradContext& g) { g.Set(0, g.dy() / Cosh(Conj(g.y()))); }, kY0},
    {"Acosh", [](GradContext& g) { g.Set(0, g.dy() / Sinh(Conj(g.y()))); }, kY0},
    {"Atanh", Over<OneMinusSquare>, kX0},
    {"Inv", ByGradOp, kY0},
    {"Reciprocal", ByGradOp, kY0},
    {"Sqrt", ByGradOp, kY0},
    {"Rsqrt", ByGradOp, kY0},
    {"Tanh", ByPlainGradOp, kY0},
    {"Sigmoid", ByPlainGradOp, kY0},
    {"InvGrad", OfGradOp<MinusTwice>, kX0 | kX1},
    {"ReciprocalGrad", OfGradOp<MinusTwice>, kX0 | kX1},
    {"SqrtGrad", OfGradOp<SqrtCurvature>, kX0 | kX1},
    {"RsqrtGrad", OfGradOp<RsqrtCurvature>, kX0 | kX1},
    {"TanhGrad", OfPlainGradOp<MinusTwice>, kX0 | kX1},
    {"SigmoidGrad", OfPlainGradOp<SigmoidCurvature>, kX0 | kX1},
    {"Cast", CastBack},
    {"Real", [](GradContext& g) { g.Set(0, Cast(g.dy(), g.dtype(0))); }},
    {"Imag", Imag},
    {"Conj", [](GradContext& g) { g.Set(0, Conj(g.dy())); }},
    {"Angle", Angle, kX0},
    {"ComplexAbs", ComplexAbs, kX0 | kY0},
};

}  // namespace

GradientList UnaryGradients() { return kRules; }

}  // namespace tenon::autodiff
