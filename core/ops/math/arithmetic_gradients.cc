// Element-wise ops of several inputs.
//
// For a holomorphic op, an input's gradient is the output's times the conjugate of the derivative.
#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

void Add(GradContext& g) {
  g.SetUnbroadcast(0, g.dy());
  g.SetUnbroadcast(1, g.dy());
}

void AddN(GradContext& g) {
  for (int i = 0; i < g.num_inputs(); ++i) g.Set(i, g.incoming());
}

void Sub(GradContext& g) {
  g.SetUnbroadcast(0, g.dy());
  if (g.Needs(1)) g.SetUnbroadcast(1, -g.dy());
}

void Mul(GradContext& g) {
  if (g.Needs(0)) g.SetUnbroadcast(0, g.dy() * Conj(g.x(1)));
  if (g.Needs(1)) g.SetUnbroadcast(1, g.dy() * Conj(g.x(0)));
}

void MulNoNan(GradContext& g) {
  if (g.Needs(0)) g.SetUnbroadcast(0, Op("MulNoNan", {g.dy(), Conj(g.x(1))}));
  if (g.Needs(1)) g.SetUnbroadcast(1, Op("MulNoNan", {Conj(g.x(0)), g.dy()}));
}

// Also DivNoNan, whose gradients are zero where the divisor is.
void Div(GradContext& g) {
  const Value divisor = Conj(g.x(1));
  if (g.Needs(0)) g.SetUnbroadcast(0, Op(g.op_name(), {g.dy(), divisor}));
  if (g.Needs(1)) g.SetUnbroadcast(1, g.dy() * Op(g.op_name(), {-Conj(g.y()), divisor}));
}

void FloorMod(GradContext& g) {
  g.SetUnbroadcast(0, g.dy());
  if (g.Needs(1)) g.SetUnbroadcast(1, g.dy() * -Op("FloorDiv", {g.x(0), g.x(1)}));
}

void Pow(GradContext& g) {
  const Value base = Conj(g.x(0));
  if (g.Needs(0)) {
    const Value exponent = Conj(g.x(1));
    g.SetUnbroadcast(0, g.dy() * exponent * Op("Pow", {base, exponent - 1}));
  }
  if (!g.Needs(1)) return;
  // Where the base has no logarithm, the exponent's gradient is zero.
  const Value has_log =
      Op(Contains(kComplexes, base.dtype()) ? "NotEqual" : "Greater", {base, 0.0});
  const Value log = Op("Log", {Op("SelectV2", {has_log, base, ScalarLike(1, base)})});
  g.SetUnbroadcast(1, g.dy() * Conj(g.y()) * log);
}

void SquaredDifference(GradContext& g) {
  const Value slope = RealPart(g.dy()) * 2 * (g.x(0) - g.x(1));
  g.SetUnbroadcast(0, slope);
  if (g.Needs(1)) g.SetUnbroadcast(1, -slope);
}

// The first input wins a tie.
void Extremum(GradContext& g) {
  const Value first = Op(g.op_name() == "Maximum" ? "GreaterEqual" : "LessEqual", {g.x(0), g.x(1)});
  if (g.Needs(0)) g.SetUnbroadcast(0, Where(first, g.dy()));
  if (g.Needs(1)) g.SetUnbroadcast(1, Unless(first, g.dy()));
}

void ClipByValue(GradContext& g) {
  const Value below = Op("Less", {g.x(0), g.x(1)});
  const Value above = Op("Greater", {g.x(0), g.x(2)});
  if (g.Needs(0)) g.SetUnbroadcast(0, Unless(Op("LogicalOr", {below, above}), g.dy()));
  if (g.Needs(1)) g.SetUnbroadcast(1, Where(below, g.dy()));
  if (g.Needs(2)) g.SetUnbroadcast(2, Where(above, g.dy()));
}

void Select(GradContext& g) {
  const Value zeros = ZerosLike(g.dy());
  if (g.Needs(1)) g.Set(1, Op("Select", {g.x(0), g.dy(), zeros}));
  if (g.Needs(2)) g.Set(2, Op("Select", {g.x(0), zeros, g.dy()}));
}

void SelectV2(GradContext& g) {
  if (g.Needs(1)) g.SetUnbroadcast(1, Where(g.x(0), g.dy()));
  if (g.Needs(2)) g.SetUnbroadcast(2, Unless(g.x(0), g.dy()));
}

void Atan2(GradContext& g) {
  const Value scaled = g.dy() / (Square(g.x(0)) + Square(g.x(1)));
  if (g.Needs(0)) g.SetUnbroadcast(0, g.x(1) * scaled);
  if (g.Needs(1)) g.SetUnbroadcast(1, -g.x(0) * scaled);
}

// Xlogy, Xlog1py and Xdivy are x * f(y), with both gradients zero where x is.
void ScaledFunction(GradContext& g) {
  const Value x = Conj(g.x(0));
  const Value y = Conj(g.x(1));
  if (g.Needs(0)) {
    const Value is_nonzero = Cast(Op("NotEqual", {x, 0.0}), x.dtype());
    g.SetUnbroadcast(0, g.dy() * Op(g.op_name(), {is_nonzero, y}));
  }
  if (!g.Needs(1)) return;
  Value divisor = y;
  if (g.op_name() == "Xlog1py") divisor = y + 1;
  if (g.op_name() == "Xdivy") divisor = -Square(y);
  g.SetUnbroadcast(1, g.dy() * Op("Xdivy", {x, divisor}));
}

void NextAfter(GradContext& g) {
  g.SetUnbroadcast(0, g.dy());
  if (g.Needs(1)) g.Set(1, ZerosLike(g.x(1)));
}

void Cross(GradContext& g) {
  if (g.Needs(0)) g.Set(0, Op("Cross", {g.x(1), g.dy()}));
  if (g.Needs(1)) g.Set(1, Op("Cross", {g.dy(), g.x(0)}));
}

void Complex(GradContext& g) {
  const Attrs real = {{"Tout", g.dtype(0)}};
  if (g.Needs(0)) g.SetUnbroadcast(0, Op("Real", {g.dy()}, real));
  if (g.Needs(1)) g.SetUnbroadcast(1, Op("Imag", {g.dy()}, real));
}

constexpr GradientRule kRules[] = {
    {"Add", Add},
    {"AddV2", Add},
    {"AddN", AddN},
    {"Sub", Sub},
    {"Mul", Mul, kX0 | kX1},
    {"MulNoNan", MulNoNan, kX0 | kX1},
    {"Div", Div, kX1 | kY0},
    {"RealDiv", Div, kX1 | kY0},
    {"DivNoNan", Div, kX1 | kY0},
    {"FloorMod", FloorMod, kX0 | kX1},
    {"Pow", Pow, kX0 | kX1 | kY0},
    {"SquaredDifference", SquaredDifference, kX0 | kX1},
    {"Maximum", Extremum, kX0 | kX1},
    {"Minimum", Extremum, kX0 | kX1},
    {"ClipByValue", ClipByValue, kAllX},
    {"Select", Select, kX0},
    {"SelectV2", SelectV2, kX0},
    {"Atan2", Atan2, kX0 | kX1},
    {"Xlogy", ScaledFunction, kX0 | kX1},
    {"Xlog1py", ScaledFunction, kX0 | kX1},
    {"Xdivy", ScaledFunction, kX0 | kX1},
    {"NextAfter", NextAfter},
    {"Cross", Cross, kX0 | kX1},
    {"Complex", Complex},
};

}  // namespace

GradientList ArithmeticGradients() { return kRules; }

}  // namespace tenon::autodiff
