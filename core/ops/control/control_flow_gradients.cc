// Version 1 control flow. core/autodiff differentiates the ops that call functions.
#include "core/ops/control/gradient_form.h"

namespace tenon::autodiff {
namespace {

// Output `branch` of a Switch of each part of the gradient.
Gradient Gate(const Gradient& gradient, const Value& predicate, int branch) {
  Gradient gated = gradient;
  for (Value* part : {&gated.values, &gated.indices, &gated.dense_shape}) {
    if (*part) *part = OpN("Switch", {*part, predicate})[branch];
  }
  return gated;
}

void SwitchGradient(GradContext& g) {
  const GradientForm form =
      GradientForm::Join(GradientForm::Of(g.incoming(0)), GradientForm::Of(g.incoming(1)));
  const Value blueprint = g.HasDy(0) && g.HasDy(1) ? Value() : Blueprint(g.x(0), form);
  Values parts[2];
  for (int branch = 0; branch < 2; ++branch) {
    // A gradient that is made of constants is live even when its branch is not, unless gated.
    Flatten(Gate(Conform(g.incoming(branch), form, blueprint), g.x(1), branch), parts[branch]);
  }
  Values merged;
  for (size_t i = 0; i < parts[0].size(); ++i) {
    merged.push_back(Op("Merge", {parts[0][i], parts[1][i]}));
  }
  g.Set(0, Unflatten({&form, 1}, merged).front());
}

void MergeGradient(GradContext& g) {
  for (int i = 0; i < g.num_inputs(); ++i) {
    if (g.Needs(i) && g.HasDy(0)) g.Set(i, Gate(g.incoming(), Op("Equal", {g.y(1), i}), 1));
  }
}

void LoopGradient(GradContext& /*g*/) {
  Fail(Code::kUnimplemented, "the gradient of a version 1 while loop is not supported; ",
       "use the While op");
}

constexpr GradientRule kRules[] = {
    {"Switch", SwitchGradient, kX1}, {"RefSwitch", SwitchGradient, kX1},
    {"Merge", MergeGradient, kY1},   {"RefMerge", MergeGradient, kY1},
    {"Enter", LoopGradient},         {"RefEnter", LoopGradient},
    {"Exit", LoopGradient},          {"RefExit", LoopGradient},
    {"NextIteration", LoopGradient}, {"RefNextIteration", LoopGradient},
};

}  // namespace

GradientList ControlFlowGradients() { return kRules; }

}  // namespace tenon::autodiff
