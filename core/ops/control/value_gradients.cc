// Ops that hand a value on.
#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

void IdentityN(GradContext& g) {
  for (int i = 0; i < g.num_inputs(); ++i) g.Set(i, g.incoming(i));
}

void CheckNumerics(GradContext& g) {
  const std::string message = "the gradient is not finite. " + g.attrs().String("message");
  g.Set(0, Op(g.op_name(), {g.dy()}, {{"message", message}}));
}

void PreventGradient(GradContext& g) {
  Fail(Code::kNotFound, "PreventGradient forbids a gradient here: ", g.attrs().String("message"));
}

constexpr GradientRule kRules[] = {
    {"Identity", PassThrough},
    {"RefIdentity", PassThrough},
    {"Snapshot", PassThrough},
    {"EnsureShape", PassThrough},
    {"PlaceholderWithDefault", PassThrough},
    {"Print", PassThrough},
    {"ReadVariableOp", PassThrough},
    {"IdentityN", IdentityN},
    {"CheckNumerics", CheckNumerics},
    {"CheckNumericsV2", CheckNumerics},
    {"PreventGradient", PreventGradient},
};

}  // namespace

GradientList ValueGradients() { return kRules; }

}  // namespace tenon::autodiff
