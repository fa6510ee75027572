#include "core/passes/shrink_pool_gradients.h"

#include "core/passes/match.h"

namespace tenon {
namespace {

// The MaxPoolGrad that makes `value`, if its second input really is its first one, pooled.
Instr* MatchPoolGradient(const Value* value) {
  Instr* gradient = MadeBy(value, {"MaxPoolGrad"});
  if (gradient == nullptr || value->dtype != DType::kFloat || gradient->may_be_dead) return nullptr;
  const Instr* pool = MadeBy(gradient->inputs[1], {"MaxPool"});
  if (pool == nullptr || pool->inputs[0] != gradient->inputs[0]) return nullptr;
  for (const char* name : {"ksize", "strides", "padding", "explicit_paddings", "data_format"}) {
    if (pool->attrs().Get(name) != gradient->attrs().Get(name)) return nullptr;
  }
  return gradient;
}

// Only a window's maximum has a gradient, and it is positive exactly when the pooled value is.
void MoveReluGradient(Body& body, Instr* relu) {
  const Instr* gradient = MatchPoolGradient(relu->inputs[0]);
  if (gradient == nullptr || gradient->output()->sole_user() != relu ||
      gradient->inputs[0] != relu->inputs[1]) {
    return;
  }
  std::vector<Value*> inputs = gradient->inputs;
  inputs[2] = body.Insert(relu, "ReluGrad", {inputs[2], inputs[1]})->output();
  body.Replace(relu, "MaxPoolGrad", inputs, gradient->attrs());
}

// Pooling moves gradients only within their channels.
void MoveChannelSum(Body& body, Instr* sum) {
  const Instr* gradient = MatchPoolGradient(sum->inputs[0]);
  if (gradient == nullptr || gradient->attrs().String("data_format") != "NHWC") return;
  const bool keeps_channels = sum->Is("Sum")
                                  ? ConstantInts(sum->inputs[1]) == std::vector<int64_t>{0, 1, 2}
                                  : sum->attrs().String("data_format") == "NHWC";
  if (keeps_channels) body.SetInput(sum, 0, gradient->inputs[2]);
}

}  // namespace

void ShrinkPoolGradients(Body& body) {
  for (Instr& instr : body.instrs()) {
    if (!instr.is_pure() || instr.may_be_dead) continue;
    if (instr.Is("ReluGrad")) MoveReluGradient(body, &instr);
    if (instr.IsAnyOf({"Sum", "BiasAddGrad"})) MoveChannelSum(body, &instr);
  }
}

}  // namespace tenon
