#include "core/train/update_plan.h"

#include <cmath>

#include "core/ops/op.h"

namespace tenon::train {
namespace {

using Kind = OptimizerConfig::Kind;
using Names = std::vector<const char*>;

constexpr std::pair<std::string_view, double OptimizerConfig::*> kScalars[] = {
    {"learning_rate", &OptimizerConfig::learning_rate},
    {"weight_decay", &OptimizerConfig::weight_decay},
    {"momentum", &OptimizerConfig::momentum},
    {"epsilon", &OptimizerConfig::epsilon},
    {"initial_accumulator", &OptimizerConfig::initial_accumulator},
    {"rho", &OptimizerConfig::rho},
    {"beta1", &OptimizerConfig::beta1},
    {"beta2", &OptimizerConfig::beta2},
    {"learning_rate_power", &OptimizerConfig::learning_rate_power},
    {"l1", &OptimizerConfig::l1},
    {"l2", &OptimizerConfig::l2},
    {"l2_shrinkage", &OptimizerConfig::l2_shrinkage},
    {"beta", &OptimizerConfig::beta},
};

// A fused op of the Apply family. Its inputs are the variable, the slots, `before`, the gradient,
// the indices if it is sparse, and `after`.
struct Rule {
  std::string name;
  std::vector<UpdatePlan::Slot> slots;
  Names before;
  Names after = {};
  const char* true_attr = nullptr;
  // Whether a sparse gradient leaves the other rows, and their slots, as they are.
  bool is_lazy = true;
};

Rule RuleOf(const OptimizerConfig& c) {
  switch (c.kind) {
    case Kind::kSgd:
      return {"GradientDescent", {}, {"learning_rate"}};
    case Kind::kMomentum:
      return {c.v1 ? "Momentum" : "KerasMomentum",
              {{"velocity", 0}},
              {"learning_rate"},
              {"momentum"},
              c.nesterov ? "use_nesterov" : nullptr,
              c.v1};
    case Kind::kAdagrad:
      // Keras adds epsilon under the root, which comes to the same as starting that much higher.
      return {"Adagrad",
              {{"accumulator", c.initial_accumulator + (c.v1 ? 0 : c.epsilon)}},
              {"learning_rate"}};
    case Kind::kRmsProp: {
      Rule rule{.name = c.centered ? "CenteredRMSProp" : "RMSProp",
                .slots = {{"rms", c.v1 ? 1.0 : 0.0}, {"velocity", 0}},
                .before = {"learning_rate", "rho", "momentum", "epsilon"},
                .is_lazy = c.v1};
      if (c.centered) rule.slots.insert(rule.slots.begin(), {"mg", 0});
      return rule;
    }
    case Kind::kFtrl:
      return {.name = "FtrlV2",
              .slots = {{"accum", c.initial_accumulator}, {"linear", 0}},
              .after = {"learning_rate", "l1", "full_l2", "l2_shrinkage", "learning_rate_power"},
              .is_lazy = c.v1};
    case Kind::kAdam:
    case Kind::kAdamW: {
      Rule rule{
          .name = c.amsgrad ? "AdamWithAmsgrad" : "Adam",
          .slots = {{"m", 0}, {"v", 0}},
          .before = {"beta1_power", "beta2_power", "learning_rate", "beta1", "beta2", "epsilon"},
          .is_lazy = false};
      if (c.amsgrad) rule.slots.push_back({"vhat", 0});
      return rule;
    }
  }
  Fail(Code::kInvalidArgument, static_cast<int>(c.kind), " is not a kind of optimizer");
}

UpdatePlan::Step FusedStep(std::string op, const Rule& rule, bool sparse) {
  UpdatePlan::Step step{.op = std::move(op), .inputs = {"var"}, .true_attr = rule.true_attr};
  for (const UpdatePlan::Slot& slot : rule.slots) step.inputs.push_back(slot.name);
  step.inputs.insert(step.inputs.end(), rule.before.begin(), rule.before.end());
  step.inputs.push_back("grad");
  if (sparse) step.inputs.push_back("indices");
  step.inputs.insert(step.inputs.end(), rule.after.begin(), rule.after.end());
  return step;
}

void SumRepeatedRows(std::vector<UpdatePlan::Step>& steps) {
  steps.push_back({"Unique", {"indices"}, {"indices", "positions"}});
  steps.push_back({"Size", {"indices"}, {"count"}});
  steps.push_back({"UnsortedSegmentSum", {"grad", "positions", "count"}, {"grad"}});
}

// These ops sum repeated rows themselves, and change no others.
void UpdateTable(const OptimizerConfig& config, Rule rule, std::vector<UpdatePlan::Step>& steps) {
  const bool decays = config.weight_decay != 0;
  if (rule.name == "AdamWithAmsgrad" || (decays && rule.name != "Adam")) {
    Fail(Code::kUnimplemented, "embedding tables cannot be trained with ", rule.name,
         decays ? " and weight decay" : "");
  }
  if (config.kind == Kind::kFtrl) {
    rule.name = "FtrlV3";
  } else {
    rule.before.insert(rule.before.end(), rule.after.begin(), rule.after.end());
    rule.after.clear();
  }
  rule.after.push_back("global_step");
  if (decays) {
    steps.push_back({"Mul", {"weight_decay", "learning_rate"}, {"decay_rate"}});
    rule.name = "AdamW";
    rule.after.push_back("decay_rate");
  }
  steps.push_back(FusedStep("KvResourceSparseApply" + rule.name, rule, /*sparse=*/true));
}

}  // namespace

OptimizerConfig OptimizerConfig::Default(Kind kind) {
  OptimizerConfig config{.kind = kind};
  if (kind == Kind::kSgd || kind == Kind::kMomentum) config.learning_rate = 0.01;
  if (kind == Kind::kMomentum) config.momentum = 0.9;
  if (kind == Kind::kAdamW) config.weight_decay = 0.004;
  return config;
}

void OptimizerConfig::Validate() const {
  RuleOf(*this);
  for (const auto& [name, field] : kScalars) {
    const double value = this->*field;
    const bool is_power = name == "learning_rate_power";
    Require(std::isfinite(value) && (is_power ? value <= 0 : value >= 0), name,
            " must be finite and not ", is_power ? "positive" : "negative", ", but is ", value);
  }
  Require(momentum <= 1 && rho <= 1, "momentum and rho must be at most 1, but are ", momentum,
          " and ", rho);
  Require(beta1 < 1 && beta2 < 1, "beta1 and beta2 must be below 1, but are ", beta1, " and ",
          beta2);
  Require(kind != Kind::kFtrl || learning_rate > 0, "FTRL needs a positive learning_rate");
}

bool OptimizerConfig::Varies(std::string_view name) {
  return name == "learning_rate" || name == "beta1_power" || name == "beta2_power";
}

std::optional<Tensor> OptimizerConfig::Scalar(std::string_view name, DType dtype,
                                              int64_t step) const {
  if (name == "global_step") return Tensor::Scalar(step - 1);
  if (name == "beta1_power" || name == "beta2_power") {
    double base = name == "beta1_power" ? beta1 : beta2;
    // The kernel's 1 - beta has this rounding too, and the two must cancel.
    if (dtype != DType::kDouble) base = static_cast<float>(base);
    return Filled(dtype, {}, std::pow(base, static_cast<double>(step)));
  }
  for (const auto& [known, field] : kScalars) {
    if (name == known) return Filled(dtype, {}, this->*field);
  }
  return std::nullopt;
}

Attrs UpdatePlan::Step::AttrsFor(DType dtype) const {
  Attrs attrs;
  if (true_attr != nullptr) attrs.Set(true_attr, true);
  if (type_attr != nullptr) attrs.Set(type_attr, dtype);
  return attrs;
}

UpdatePlan PlanUpdate(const OptimizerConfig& config, UpdateTarget target, bool sparse) {
  Rule rule = RuleOf(config);
  UpdatePlan plan{.slots = rule.slots};
  std::vector<UpdatePlan::Step>& steps = plan.steps;
  if (config.kind == Kind::kFtrl) {
    steps.push_back({"AddV2", {"learning_rate", "learning_rate"}, {"twice_rate"}});
    steps.push_back({"DivNoNan", {"beta", "twice_rate"}, {"beta_term"}});
    steps.push_back({"AddV2", {"l2", "beta_term"}, {"full_l2"}});
  }
  if (target == UpdateTarget::kEmbeddingTable) {
    Require(sparse, "an embedding table takes only sparse gradients");
    UpdateTable(config, rule, steps);
    return plan;
  }

  const bool is_resource = target == UpdateTarget::kResource;
  const char* family = is_resource ? "Resource" : "";
  if (!is_resource && rule.name == "KerasMomentum") rule.name = "Momentum";
  if (!is_resource && rule.name == "AdamWithAmsgrad") {
    Fail(Code::kUnimplemented, "amsgrad needs resource variables");
  }
  if (sparse && !rule.is_lazy) {
    steps.push_back({"UnsortedSegmentSum", {"grad", "indices", "rows"}, {"grad"}});
    sparse = false;
  } else if (sparse && config.kind != Kind::kSgd) {
    SumRepeatedRows(steps);
  }
  if (config.weight_decay != 0) {
    steps.push_back({"Mul", {"weight_decay", "learning_rate"}, {"decay_rate"}});
    if (is_resource) steps.push_back({"ReadVariableOp", {"var"}, {"value"}, nullptr, "dtype"});
    steps.push_back({StrCat(family, "ApplyGradientDescent"),
                     {"var", "decay_rate", is_resource ? "value" : "var"}});
  }
  if (sparse && config.kind == Kind::kSgd) {
    steps.push_back({"Mul", {"grad", "learning_rate"}, {"change"}});
    steps.push_back({StrCat(family, "ScatterSub"), {"var", "indices", "change"}});
  } else {
    steps.push_back(
        FusedStep(StrCat(family, sparse ? "Sparse" : "", "Apply", rule.name), rule, sparse));
  }
  return plan;
}

Tensor Filled(DType dtype, const Shape& shape, double value) {
  Require(Contains(kFloats | kHalves | kComplexes, dtype), dtype, " variables cannot be trained");
  Tensor tensor(dtype, shape);
  Dispatch<kFloats | kHalves | kComplexes>(dtype, [&]<typename T>() {
    if constexpr (std::is_same_v<T, double> || std::is_same_v<T, Complex128>) {
      std::ranges::fill(tensor.values<T>(), T(value));
    } else {
      std::ranges::fill(tensor.values<T>(), T(static_cast<float>(value)));
    }
  });
  return tensor;
}

}  // namespace tenon::train
