#include "core/passes/fuse_attention.h"

#include <algorithm>
#include <cmath>

#include "core/passes/match.h"

namespace tenon {
namespace {

// A float product of two tensors that are not weights, as an Einsum's equation.
std::optional<std::string> EquationOf(const Instr* product) {
  const auto is_activation = [](const Value* input) {
    return input->dtype == DType::kFloat && input->constant() == nullptr;
  };
  if (product == nullptr || !product->is_pure() || product->inputs.size() != 2 ||
      product->output()->dtype != DType::kFloat ||
      !std::ranges::all_of(product->inputs, is_activation)) {
    return std::nullopt;
  }
  const Attrs& attrs = product->attrs();
  if (product->Is("Einsum")) return attrs.String("equation");
  return StrCat(attrs.Bool("adj_x") ? "...km," : "...mk,", attrs.Bool("adj_y") ? "...nk" : "...kn",
                "->...mn");
}

// The instruction that makes `value`, if it is one of `ops` and can vanish into its one reader.
Instr* PrivatelyMadeBy(const Value* value, OpNames ops) {
  Instr* maker = MadeBy(value, ops);
  return maker != nullptr && value->sole_user() != nullptr && !maker->pinned &&
                 maker->guarded.empty()
             ? maker
             : nullptr;
}

struct Scores {
  Instr* product;
  std::string equation;
  float scale;
};

std::optional<Scores> MatchScores(const Value* value) {
  float scale = 1;
  while (const Instr* step = PrivatelyMadeBy(value, {"Mul", "RealDiv"})) {
    const int side = step->Is("Mul") && step->inputs[0]->constant() != nullptr ? 0 : 1;
    const std::optional<float> factor = FloatScalar(step->inputs[side]);
    if (!factor || step->inputs[side]->shape().rank() > 2) return std::nullopt;
    scale = step->Is("Mul") ? scale * *factor : scale / *factor;
    value = step->inputs[1 - side];
  }
  Instr* product = PrivatelyMadeBy(value, {"Einsum", "BatchMatMulV2", "BatchMatMulV3"});
  std::optional<std::string> equation = EquationOf(product);
  if (!equation || !std::isnormal(scale) || value->shape().rank() < 2) return std::nullopt;
  return Scores{product, std::move(*equation), scale};
}

void Fuse(Body& body, Instr& mix) {
  const std::optional<std::string> mix_equation = EquationOf(&mix);
  if (!mix_equation) return;
  const Instr* softmax = PrivatelyMadeBy(mix.inputs[0], {"Softmax"});
  // Decoding one position at a time has too few scores to gain anything.
  if (softmax == nullptr || softmax->output()->shape().rank() < 2 ||
      softmax->output()->shape().dim(-2) == 1) {
    return;
  }
  std::optional<Scores> scores = MatchScores(softmax->inputs[0]);
  Value* mask = nullptr;
  if (const Instr* sum = PrivatelyMadeBy(softmax->inputs[0], {"Add", "AddV2"})) {
    for (int side = 0; side < 2 && !scores; ++side) {
      scores = MatchScores(sum->inputs[side]);
      mask = sum->inputs[1 - side];
    }
  }
  if (!scores) return;
  std::vector<Value*> inputs = scores->product->inputs;
  inputs.push_back(mix.inputs[1]);
  if (mask != nullptr) inputs.push_back(mask);
  body.Replace(&mix, "_Attention", inputs,
               {{"score_equation", scores->equation},
                {"mix_equation", *mix_equation},
                {"scale", scores->scale}});
}

}  // namespace

void FuseAttention(Body& body) {
  for (Instr& instr : body.instrs()) {
    if (instr.IsAnyOf({"Einsum", "BatchMatMulV2", "BatchMatMulV3"})) Fuse(body, instr);
  }
}

}  // namespace tenon
