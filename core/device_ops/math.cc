// Elementwise ops and reductions.
#include <algorithm>
#include <bit>
#include <cmath>

#include "core/device_ops/lowerings.h"

namespace tenon::device {
namespace {

using enum Function;

struct Named {
  std::string_view name;
  Function function;
};

// clang-format off
constexpr Named kFunctions[] = {
    {"Add", kAdd}, {"AddV2", kAdd}, {"Sub", kSub}, {"Mul", kMul}, {"Div", kDiv}, {"RealDiv", kDiv},
    {"DivNoNan", kDivNoNan}, {"MulNoNan", kMulNoNan}, {"Maximum", kMaximum}, {"Minimum", kMinimum},
    {"SquaredDifference", kSquaredDifference}, {"Pow", kPow}, {"Atan2", kAtan2}, {"Equal", kEqual},
    {"NotEqual", kNotEqual}, {"Less", kLess}, {"LessEqual", kLessEqual}, {"Greater", kGreater},
    {"GreaterEqual", kGreaterEqual}, {"LogicalAnd", kAnd}, {"LogicalOr", kOr}, {"LogicalNot", kNot},
    {"Abs", kAbs}, {"Neg", kNeg}, {"Sign", kSign}, {"Square", kSquare}, {"Sqrt", kSqrt},
    {"Rsqrt", kRsqrt}, {"Reciprocal", kReciprocal}, {"Inv", kReciprocal}, {"Floor", kFloor},
    {"Ceil", kCeil}, {"Round", kRound}, {"Rint", kRound}, {"Exp", kExp}, {"Expm1", kExpm1},
    {"Log", kLog}, {"Log1p", kLog1p}, {"Erf", kErf}, {"Erfc", kErfc}, {"Sin", kSin}, {"Cos", kCos},
    {"Atan", kAtan}, {"IsNan", kIsNan}, {"IsInf", kIsInf}, {"IsFinite", kIsFinite},
    {"LeakyRelu", kLeakyRelu}, {"Elu", kElu}, {"Selu", kSelu}, {"Softplus", kSoftplus},
    {"Softsign", kSoftsign}, {"Sigmoid", kSigmoid}, {"Tanh", kTanh},
    {"clamp", kClamp}, {"leaky_relu", kLeakyRelu}, {"elu", kElu}, {"sigmoid", kSigmoid},
    {"tanh", kTanh}, {"swish", kSwish}, {"hard_sigmoid", kHardSigmoid}, {"hard_swish", kHardSwish},
    {"gelu", kGelu}, {"gelu_tanh", kGeluTanh},
};
// clang-format on

float OptionalFloat(const Attrs& attrs, std::string_view name) {
  return attrs.Has(name) ? attrs.Float(name) : 0;
}

void Elementwise(Builder& b) {
  const Attrs& attrs = b.attrs();
  // Equal and NotEqual may give a scalar for shapes that do not broadcast.
  Accept(b.output_shape(0).has_rank() && (b.num_inputs() == 1 || b.output_shape(0).rank() > 0 ||
                                          (b.shape(0).is_scalar() && b.shape(1).is_scalar())));
  const Expr x = b.Value(0);
  b.Store(b.Out(0), Applied(b.op_name() == "_Activation" ? attrs.String("activation") : b.op_name(),
                            x, b.num_inputs() > 1 ? b.Value(1) : x, OptionalFloat(attrs, "alpha"),
                            OptionalFloat(attrs, "beta")));
}

// core/ops/math/fused_elementwise_ops.cc explains the attributes. Results of one shape share a
// command. A value that depends on too much for one is stored on the way.
void FusedElementwise(Builder& b) {
  struct Value {
    Expr expr;
    Shape shape;
    uint64_t loads;  // A bit for each operand and function that it needs.
    uint64_t steps;
  };
  constexpr int kMaxLoads = (kMaxPointers - 1) / 2;
  constexpr int kMaxSteps = (kMaxInstructions - kMaxPointers - 1) / 2;
  int num_loads = 0;
  // Past 64 the bits run out. If that makes a command too large, it is declined.
  const auto loaded = [&](const Expr& expr, const Shape& shape) {
    return Value{expr, shape, num_loads < 64 ? uint64_t{1} << num_loads++ : 0, 0};
  };
  std::vector<Value> values;
  const std::span<const int64_t> operands = b.attrs().Ints("operands");
  for (size_t i = 0; i < operands.size(); i += 4) {
    const int input = static_cast<int>(operands[i]);
    if (operands[i + 1] == 0) {
      values.push_back(loaded(b.Value(input), b.shape(input)));
      continue;
    }
    const Array piece = b.In(input).Narrowed(NormalizeAxis(operands[i + 1], b.shape(input).rank()),
                                             operands[i + 2], operands[i + 3]);
    values.push_back(loaded(piece, piece.lengths));
  }
  const std::span<const std::string> functions = b.attrs().Strings("functions");
  const std::span<const int64_t> arguments = b.attrs().Ints("arguments");
  const std::span<const float> parameters = b.attrs().Floats("parameters");
  for (size_t i = 0; i < functions.size(); ++i) {
    const Value& x = values[arguments[2 * i]];
    const Value& y = values[arguments[2 * i + 1]];
    Value value = {Applied(functions[i], x.expr, y.expr, parameters[2 * i], parameters[2 * i + 1]),
                   BroadcastShapes(x.shape, y.shape), x.loads | y.loads,
                   x.steps | y.steps | uint64_t{1} << i};
    if (std::popcount(value.loads) > kMaxLoads || std::popcount(value.steps) > kMaxSteps) {
      const Array stored = b.Temporary(DType::kFloat, value.shape);
      b.Store(stored, value.expr);
      value = loaded(stored, stored.lengths);
    }
    values.push_back(std::move(value));
  }

  std::vector<Builder::Assignment> together;
  uint64_t loads = 0;
  uint64_t steps = 0;
  const std::span<const int64_t> results = b.attrs().Ints("results");
  for (int i = 0; i < b.num_outputs(); ++i) {
    const Value& value = values[results[i]];
    const int num_operands = std::popcount(loads | value.loads);
    if (!together.empty() &&
        (together[0].first.lengths != value.shape ||
         num_operands + together.size() >= kMaxPointers ||
         num_operands + std::popcount(steps | value.steps) > kMaxInstructions)) {
      b.StoreTogether(std::exchange(together, {}));
      loads = steps = 0;
    }
    together.emplace_back(b.Out(i), value.expr);
    loads |= value.loads;
    steps |= value.steps;
  }
  b.StoreTogether(together);
}

void Cast(Builder& b) {
  Accept(!b.attrs().Bool("Truncate"));
  b.Store(b.Out(0), b.In(0));
}

void SelectOp(Builder& b) {
  Array condition = b.In(0);
  // The first version lines a vector up with the first axis.
  if (b.op_name() == "Select" && condition.rank() == 1) {
    condition = condition.Reshaped(Concat(b.shape(0), Shape::Filled(b.shape(1).rank() - 1, 1)));
  }
  b.Store(b.Out(0), Select(condition, b.Value(1), b.Value(2)));
}

void Clip(Builder& b) {
  b.Store(b.Out(0), Call(kMaximum, Call(kMinimum, b.Value(0), b.Value(2)), b.Value(1)));
}

void AddN(Builder& b) {
  Expr sum = b.In(0);
  for (int i = 1; i < b.num_inputs(); ++i) {
    if (i % (kMaxPointers - 2) == 0) {
      const Array so_far = b.Temporary(DType::kFloat, b.shape(0));
      b.Store(so_far, sum);
      sum = so_far;
    }
    sum = sum + b.In(i);
  }
  b.Store(b.Out(0), sum);
}

int BiasAxis(const Builder& b) {
  const bool is_first = b.attrs().Has("data_format") && b.attrs().String("data_format") == "NCHW";
  return is_first ? 1 : b.shape(0).rank() - 1;
}

void BiasAdd(Builder& b) {
  const Shape spread = Concat(b.shape(1), Shape::Filled(b.shape(0).rank() - 1 - BiasAxis(b), 1));
  b.Store(b.Out(0), b.In(0) + b.In(1).Reshaped(spread));
}

void BiasAddGrad(Builder& b) {
  std::vector<bool> axes(b.shape(0).rank(), true);
  axes[BiasAxis(b)] = false;
  b.Combine(b.Out(0), Combiner::kSum, b.In(0), b.shape(0), axes);
}

void Reduction(Builder& b) {
  const std::string& op = b.op_name();
  const Shape& shape = b.shape(0);
  std::vector<bool> axes(shape.rank());
  for (const int64_t axis : b.Ints(1)) {
    Accept(axis >= -shape.rank() && axis < shape.rank());
    Accept(!axes[NormalizeAxis(axis, shape.rank())]);
    axes[NormalizeAxis(axis, shape.rank())] = true;
  }
  const Array out = b.Out(0);
  const Combiner combiner = op == "ArgMax"   ? Combiner::kArgMax
                            : op == "ArgMin" ? Combiner::kArgMin
                                             : CombinerOf(op);
  const int64_t count = shape.num_elements() / out.size();
  b.Combine(out, combiner, b.In(0), shape, axes, op == "Mean" ? static_cast<float>(count) : 1);
}

void L2Loss(Builder& b) {
  b.Combine(b.Out(0), Combiner::kSum, Call(kSquare, b.In(0)), b.shape(0),
            std::vector(b.shape(0).rank(), true), 2);
}

constexpr Lowering kLowerings[] = {
    {"Abs Add AddV2 Atan Atan2 Ceil Cos Div DivNoNan Elu EluGrad Equal Erf Erfc Exp Expm1 Floor "
     "Greater GreaterEqual Inv InvGrad IsFinite IsInf IsNan LeakyRelu LeakyReluGrad Less LessEqual "
     "Log Log1p LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul MulNoNan Neg NotEqual Pow "
     "RealDiv Reciprocal ReciprocalGrad Relu Relu6 Relu6Grad ReluGrad Rint Round Rsqrt RsqrtGrad "
     "Selu SeluGrad Sigmoid SigmoidGrad Sign Sin Softplus SoftplusGrad Softsign SoftsignGrad Sqrt "
     "SqrtGrad Square SquaredDifference Sub Tanh TanhGrad _Activation",
     Elementwise},
    {"_FusedElementwise", FusedElementwise},
    {"Cast", Cast},
    {"Select SelectV2", SelectOp},
    {"ClipByValue", Clip},
    {"AddN", AddN},
    {"BiasAdd BiasAddV1", BiasAdd},
    {"BiasAddGrad", BiasAddGrad},
    {"ArgMax ArgMin Max Mean Min Prod Sum", Reduction},
    {"L2Loss", L2Loss},
};

}  // namespace

Lowerings MathLowerings() { return kLowerings; }

Expr Applied(std::string_view name, const Expr& x, const Expr& y, float alpha, float beta) {
  if (name == "none") return x;
  if (name == "Relu") return {kClamp, {x}, 0, INFINITY};
  if (name == "Relu6") return {kClamp, {x}, 0, 6};
  // These take the gradient first.
  if (name == "ReluGrad") return x * (y > 0);
  if (name == "Relu6Grad") return x * Call(kAnd, y > 0, y < 6);
  if (name == "LeakyReluGrad") return Select(y > 0, x, x * alpha);
  if (name == "EluGrad") return Select(y < 0, (y + 1) * x, x);
  if (name == "SeluGrad") return x * Select(y < 0, y + 1.75809934f, 1.05070099f);
  if (name == "SoftplusGrad") return x * Call(kSigmoid, y);
  if (name == "SoftsignGrad") return x / Call(kSquare, Call(kAbs, y) + 1);
  // These take the forward op's result first.
  if (name == "SigmoidGrad") return y * x * (1 - x);
  if (name == "TanhGrad") return y * (1 - x * x);
  if (name == "SqrtGrad") return Select(y, 0.5f * y / x, 0);
  if (name == "RsqrtGrad") return Select(y, -0.5f * (y * x) * (x * x), 0);
  if (name == "ReciprocalGrad" || name == "InvGrad") return Select(y, -1 * y * x * x, 0);
  const auto* found = std::ranges::find(kFunctions, name, &Named::name);
  Accept(found != std::end(kFunctions));
  return {found->function, {x, y}, alpha, beta};
}

Expr Activated(std::string_view name, const Expr& x, float alpha, float beta) {
  return Applied(name, x, x, alpha, beta);
}

Combiner CombinerOf(std::string_view op) {
  if (op.ends_with("Max")) return Combiner::kMax;
  if (op.ends_with("Min")) return Combiner::kMin;
  if (op.ends_with("Sub")) return Combiner::kSubtract;
  if (op.ends_with("Update")) return Combiner::kReplace;
  return op.ends_with("Prod") || op.ends_with("Mul") ? Combiner::kProduct : Combiner::kSum;
}

}  // namespace tenon::device
