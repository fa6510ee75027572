// Biases, activations and losses, and their gradient ops.
#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

void BiasAdd(GradContext& g) {
  g.Set(0, g.dy());
  if (!g.Needs(1)) return;
  const bool has_format = g.attrs().Has("data_format");
  g.Set(1, Op("BiasAddGrad", {g.dy()}, has_format ? g.Pick({"data_format"}) : Attrs{}));
}

void BiasAddGrad(GradContext& g) {
  g.Set(0, Op("BiasAdd", {ZerosLike(g.x()), g.dy()}, g.Pick({"data_format"})));
}

void FromOutput(GradContext& g) { g.Set(0, Op(g.op_name() + "Grad", {g.dy(), g.y()})); }

void FromInput(GradContext& g) { g.Set(0, Op(g.op_name() + "Grad", {g.dy(), g.x()})); }

void LeakyRelu(GradContext& g) {
  g.Set(0, Op("LeakyReluGrad", {g.dy(), g.x()}, g.Pick({"alpha"})));
}

// An activation's gradient op computes x(0) * f(x(1)). `kSlope` gives the derivative of f, and is
// null if f is piecewise constant.
template <Value (*kSlope)(const Value&)>
void OfGradOp(GradContext& g) {
  if (g.Needs(0)) {
    const bool has_alpha = g.attrs().Has("alpha");
    g.Set(0, Op(g.op_name(), {g.dy(), g.x(1)}, has_alpha ? g.Pick({"alpha"}) : Attrs{}));
  }
  if (!g.Needs(1)) return;
  if constexpr (kSlope == nullptr) {
    g.Set(1, ZerosLike(g.x(1)));
  } else {
    g.Set(1, g.dy() * g.x(0) * kSlope(g.x(1)));
  }
}

Value EluCurvature(const Value& y) { return Cast(Op("Less", {y, 0.0}), y.dtype()); }

Value SoftplusCurvature(const Value& x) { return Op("Sigmoid", {x}) * Op("Sigmoid", {-x}); }

Value SoftsignCurvature(const Value& x) {
  const Value divisor = 1 + Op("Abs", {x});
  return Op("Sign", {x}) * -2 / (Square(divisor) * divisor);
}

Value ThroughSoftmax(const Value& dy, const Value& softmax) {
  return (dy - Sum(dy * softmax, -1, /*keep_dims=*/true)) * softmax;
}

void LogSoftmax(GradContext& g) {
  g.Set(0, g.dy() - Sum(g.dy(), -1, /*keep_dims=*/true) * Op("Exp", {g.y()}));
}

// The second output, softmax less labels, has a gradient only at higher orders.
Value LogitsGradient(GradContext& g) {
  Value total;
  if (g.HasDy(0)) total = ExpandDims(g.dy(0), -1) * g.y(1);
  if (!g.HasDy(1)) return total;
  const Value curvature = ThroughSoftmax(g.dy(1), Op("Softmax", {BroadcastLike(g.x(0), g.y(1))}));
  return total ? total + curvature : curvature;
}

void CrossEntropy(GradContext& g) {
  if (g.Needs(0)) g.SetUnbroadcast(0, LogitsGradient(g));
  if (!g.Needs(1)) return;
  const Value log_softmax = Op("LogSoftmax", {BroadcastLike(g.x(0), g.y(1))});
  const Value direct = ExpandDims(g.dy(0), -1) * -log_softmax;
  g.SetUnbroadcast(1, g.HasDy(1) ? direct - g.dy(1) : direct);
}

constexpr GradientRule kRules[] = {
    {"BiasAdd", BiasAdd},
    {"BiasAddV1", BiasAdd},
    {"BiasAddGrad", BiasAddGrad},
    {"Relu", FromOutput, kY0},
    {"Relu6", FromOutput, kY0},
    {"Elu", FromOutput, kY0},
    {"Selu", FromOutput, kY0},
    {"Softplus", FromInput, kX0},
    {"Softsign", FromInput, kX0},
    {"LeakyRelu", LeakyRelu, kX0},
    {"ReluGrad", OfGradOp<nullptr>, kX1},
    {"Relu6Grad", OfGradOp<nullptr>, kX1},
    {"LeakyReluGrad", OfGradOp<nullptr>, kX1},
    {"EluGrad", OfGradOp<EluCurvature>, kX0 | kX1},
    {"SeluGrad", OfGradOp<EluCurvature>, kX0 | kX1},
    {"SoftplusGrad", OfGradOp<SoftplusCurvature>, kX0 | kX1},
    {"SoftsignGrad", OfGradOp<SoftsignCurvature>, kX0 | kX1},
    {"Softmax", [](GradContext& g) { g.Set(0, ThroughSoftmax(g.dy(), g.y())); }, kY0},
    {"LogSoftmax", LogSoftmax, kY0},
    {"SoftmaxCrossEntropyWithLogits", CrossEntropy, kX0 | kY1},
    {"SparseSoftmaxCrossEntropyWithLogits", [](GradContext& g) { g.Set(0, LogitsGradient(g)); },
     kX0 | kY1},
    {"L2Loss", [](GradContext& g) { g.Set(0, g.x() * g.dy()); }, kX0},
};

}  // namespace

GradientList ActivationGradients() { return kRules; }

}  // namespace tenon::autodiff
