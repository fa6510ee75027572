// Each composite activation is A(x) + B(x) g, where A and B are polynomials and the gate g is one
// nonlinear op of another polynomial. Expanding to that form makes the order of factors and the
// places of constants irrelevant.
#include "core/passes/recognize_activations.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/cpu/activation.h"
#include "core/passes/match.h"

namespace tenon {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int kMaxDepth = 7;
constexpr int kTerms = 4;
// Authors round constants such as the square root of 2 to as few as six digits.
constexpr double kTolerance = 4e-6;

using Polynomial = std::array<double, kTerms>;

bool IsNear(const Polynomial& a, const Polynomial& b) {
  return std::ranges::equal(
      a, b, [](double x, double y) { return std::abs(x - y) <= kTolerance * std::abs(y); });
}

struct Expression {
  Polynomial plain = {};
  Polynomial gated = {};
};

Expression Sum(Expression a, const Expression& b, double factor) {
  for (int i = 0; i < kTerms; ++i) {
    a.plain[i] += factor * b.plain[i];
    a.gated[i] += factor * b.gated[i];
  }
  return a;
}

std::optional<Expression> Product(const Expression& a, const Expression& b) {
  Expression product;
  for (int i = 0; i < kTerms; ++i) {
    for (int j = 0; j < kTerms; ++j) {
      const double plain = a.plain[i] * b.plain[j];
      const double gated = a.plain[i] * b.gated[j] + a.gated[i] * b.plain[j];
      if (a.gated[i] * b.gated[j] != 0) return {};
      if (plain == 0 && gated == 0) continue;
      if (i + j >= kTerms) return {};
      product.plain[i + j] += plain;
      product.gated[i + j] += gated;
    }
  }
  return product;
}

// A constant that is one number, and whose broadcasting leaves the shape of `x` alone.
std::optional<float> ScalarBeside(const Value* value, const Value* x) {
  return BroadcastsInto(value->shape(), x->shape()) ? FloatScalar(value) : std::nullopt;
}

const Instr* Arithmetic(const Value* value) {
  return MadeBy(value, {"Add", "AddV2", "Sub", "Mul", "RealDiv", "Div", "Neg", "Square", "Pow"});
}

std::optional<Expression> Expand(const Value* value, const Value* x, const Value* gate,
                                 int depth = kMaxDepth) {
  if (value == x) return Expression{.plain = {0, 1}};
  if (value == gate) return Expression{.gated = {1}};
  if (const auto scalar = ScalarBeside(value, x)) return Expression{.plain = {*scalar}};
  const Instr* instr = Arithmetic(value);
  if (instr == nullptr || depth == 0) return {};
  const auto a = Expand(instr->inputs[0], x, gate, depth - 1);
  if (!a) return {};
  if (instr->Is("Neg")) return Sum({}, *a, -1);
  if (instr->Is("Square")) return Product(*a, *a);
  if (instr->IsAnyOf({"RealDiv", "Div", "Pow"})) {
    const auto scalar = ScalarBeside(instr->inputs[1], x);
    if (!scalar || *scalar == 0) return {};
    if (!instr->Is("Pow")) return Sum({}, *a, 1.0 / *scalar);
    const auto square = Product(*a, *a);
    if (square && *scalar == 3) return Product(*square, *a);
    return *scalar == 2 ? square : std::nullopt;
  }
  const auto b = Expand(instr->inputs[1], x, gate, depth - 1);
  if (!b) return {};
  return instr->Is("Mul") ? Product(*a, *b) : Sum(*a, *b, instr->Is("Sub") ? -1 : 1);
}

// One nonlinear op, or a run of ops that together clamp their argument.
struct Gate {
  Instr* instr;
  Value* argument;
  float low = -kInfinity;
  float high = kInfinity;
};

std::optional<Gate> AsClamp(Instr* instr) {
  if (instr == nullptr || !instr->is_pure()) return {};
  if (instr->Is("Relu")) return Gate{instr, instr->inputs[0], 0};
  if (instr->Is("Relu6")) return Gate{instr, instr->inputs[0], 0, 6};
  if (instr->Is("ClipByValue")) {
    const auto low = FloatScalar(instr->inputs[1]);
    const auto high = FloatScalar(instr->inputs[2]);
    const bool are_scalars =
        instr->inputs[1]->shape().is_scalar() && instr->inputs[2]->shape().is_scalar();
    if (low && high && are_scalars && *low <= *high)
      return Gate{instr, instr->inputs[0], *low, *high};
  }
  for (int i = 0; i < 2 && instr->IsAnyOf({"Maximum", "Minimum"}); ++i) {
    Value* argument = instr->inputs[1 - i];
    const auto bound = ScalarBeside(instr->inputs[i], argument);
    if (!bound || std::isnan(*bound)) continue;
    return instr->Is("Maximum") ? Gate{instr, argument, *bound}
                                : Gate{instr, argument, -kInfinity, *bound};
  }
  return {};
}

std::optional<Gate> AsGate(Instr* instr) {
  if (instr->IsAnyOf({"Erf", "Erfc", "Tanh", "Sigmoid"})) return Gate{instr, instr->inputs[0]};
  auto gate = AsClamp(instr);
  if (!gate || AsClamp(instr->output()->sole_user())) return {};
  while (gate->argument->sole_user() != nullptr) {
    const auto inner = AsClamp(gate->argument->producer);
    if (!inner) break;
    gate = Gate{instr, inner->argument, std::clamp(inner->low, gate->low, gate->high),
                std::clamp(inner->high, gate->low, gate->high)};
  }
  return gate;
}

std::optional<Activation> Identify(const Gate& gate, const Polynomial& argument,
                                   const Expression& whole) {
  constexpr double kRootHalf = 0.7071067811865476;
  constexpr double kRootTwoOverPi = 0.7978845608028654;
  constexpr Polynomial kHalfX = {0, 0.5};
  const auto is = [&](const Polynomial& inside, const Polynomial& plain, const Polynomial& gated) {
    return IsNear(argument, inside) && IsNear(whole.plain, plain) && IsNear(whole.gated, gated);
  };
  const Instr& op = *gate.instr;
  if ((op.Is("Erf") && is({0, kRootHalf}, kHalfX, kHalfX)) ||
      (op.Is("Erfc") && is({0, -kRootHalf}, {}, kHalfX))) {
    return Activation{ActivationKind::kGelu};
  }
  if (op.Is("Tanh") && is({0, kRootTwoOverPi, 0, kRootTwoOverPi * 0.044715}, kHalfX, kHalfX)) {
    return Activation{ActivationKind::kGeluTanh};
  }
  if (op.Is("Sigmoid") && is({0, argument[1]}, {}, {0, 1})) {
    return Activation{ActivationKind::kSwish, static_cast<float>(argument[1])};
  }
  if (gate.low != 0 || gate.high <= 0 || gate.high == kInfinity) return {};
  const Polynomial line = {argument[0], argument[1]};
  const auto alpha = static_cast<float>(line[1] / gate.high);
  const auto beta = static_cast<float>(line[0] / gate.high);
  if (is(line, {}, {1.0 / gate.high})) return Activation{ActivationKind::kHardSigmoid, alpha, beta};
  if (is(line, {}, {0, 1.0 / gate.high}))
    return Activation{ActivationKind::kHardSwish, alpha, beta};
  return {};
}

struct Match {
  Value* x = nullptr;
  Instr* last = nullptr;
  Activation activation;
  int length = -1;  // The instructions after the gate.
};

// Tries each value on the way to the gate as x. The match that covers the most wins.
Match BestMatch(const Gate& gate) {
  Match best;
  Value* x = gate.argument;
  for (int depth = 0; x != nullptr && depth < kMaxDepth; ++depth) {
    const auto argument = Expand(gate.argument, x, nullptr);
    Instr* last = gate.instr;
    for (int length = 0; argument && last != nullptr && last->is_pure(); ++length) {
      const auto whole = Expand(last->output(), x, gate.instr->output());
      if (!whole) break;
      const auto activation = Identify(gate, argument->plain, *whole);
      if (activation && length >= best.length) best = {x, last, *activation, length};
      last = last->output()->sole_user();
    }
    // Every path from the argument that is not constant leads to the true x.
    const Instr* producer = Arithmetic(x);
    x = producer == nullptr
            ? nullptr
            : (producer->inputs[0]->constant() == nullptr ? producer->inputs.front()
                                                          : producer->inputs.back());
  }
  return best;
}

}  // namespace

void RecognizeActivations(Body& body) {
  for (Instr& instr : body.instrs()) {
    if (!instr.is_pure() || instr.outputs.size() != 1 || instr.output()->dtype != DType::kFloat) {
      continue;
    }
    const auto gate = AsGate(&instr);
    if (!gate) continue;
    Match match = BestMatch(*gate);
    const bool is_clamp = gate->low != -kInfinity || gate->high != kInfinity;
    const bool is_composite =
        instr.Is("ClipByValue") || std::ranges::count(instr.inputs, gate->argument) == 0;
    if (match.x == nullptr && is_clamp && is_composite) {
      match = {gate->argument, &instr, {ActivationKind::kClamp, gate->low, gate->high}};
    }
    if (match.x == nullptr) continue;
    body.Replace(match.last, "_Activation", {match.x},
                 {{"activation", std::string(NameOf(match.activation.kind))},
                  {"alpha", match.activation.alpha},
                  {"beta", match.activation.beta}});
  }
}

}  // namespace tenon
