// Ops on variables. The optimizers' formulas are those of core/ops/state/update_rules.h.
#include <map>
#include <unordered_map>

#include "core/device/functions.h"
#include "core/device_ops/lowerings.h"

namespace tenon::device {
namespace {

using enum Function;

Expr Sqrt(const Expr& x) { return Call(kSqrt, x); }

void Accumulate(Builder& b) {
  Accept(b.shape(0) == b.shape(1));
  const bool adds = b.op_name().starts_with("AssignAdd");
  b.Store(b.In(0), Call(adds ? kAdd : kSub, b.In(0), b.Value(1)));
}

void Scatter(Builder& b) {
  const Array variable = b.In(0);
  Accept(variable.rank() > 0 && variable.size() > 0);
  const std::vector<int64_t> rows = b.Ints(1);
  AcceptBelow(variable.lengths[0], rows);
  const Shape shape = Concat(b.shape(1), variable.lengths.Sub(1));
  Accept(b.shape(2) == shape || b.shape(2).is_scalar());
  Array updates = b.In(2);
  updates.BroadcastTo(shape);
  ScatterRows(b, variable, b.Dense(updates), variable.size() / variable.lengths[0], rows,
              CombinerOf(b.op_name()));
}

// An optimizer op's inputs by name. A rule assigns to those that are variables.
class Terms {
 public:
  explicit Terms(Builder& b) : b_(b) {}

  void Set(const std::string& name, const Expr& value) { values_.insert_or_assign(name, value); }
  Expr& operator[](const std::string& name) { return values_.at(name); }
  Expr Or(const std::string& name, float otherwise) const {
    return Has(name) ? values_.at(name) : Expr(otherwise);
  }
  bool Has(const std::string& name) const { return values_.contains(name); }
  bool Option(std::string_view name) const { return b_.attrs().Has(name) && b_.attrs().Bool(name); }

  // Waits for the scalar if it is on a device. It is 0 if the op lacks it.
  float OnHost(std::string_view name) const {
    if (!Has(std::string(name))) return 0;
    const Tensor scalar = b_.Host(b_.InputRange(name).begin);
    return Load(scalar.dtype(), scalar.data(), 0);
  }
  bool is_sparse() const { return b_.attrs().Has("Tindices"); }

 private:
  Builder& b_;
  std::map<std::string, Expr> values_;
};

void GradientDescent(Terms& t) { t["var"] = t["var"] - t["delta"] * t["alpha"]; }

void Momentum(Terms& t) {
  const Expr accum = t["accum"] = t["accum"] * t["momentum"] + t["grad"];
  const Expr lr = t["lr"];
  t["var"] = t["var"] -
             (t.Option("use_nesterov") ? t["grad"] * lr + accum * t["momentum"] * lr : accum * lr);
}

void KerasMomentum(Terms& t) {
  const Expr step = t["grad"] * t["lr"];
  const Expr accum = t["accum"] = t["accum"] * t["momentum"] - step;
  t["var"] = t["var"] + (t.Option("use_nesterov") ? accum * t["momentum"] - step : accum);
}

void Adagrad(Terms& t) {
  const Expr grad = t["grad"];
  if (t.Option("update_slots")) t["accum"] = t["accum"] + grad * grad;
  t["var"] = t["var"] - grad * t["lr"] / (Sqrt(t["accum"]) + t.Or("epsilon", 0));
}

void Adadelta(Terms& t) {
  const Expr grad = t["grad"];
  const Expr rho = t["rho"];
  const Expr accum = t["accum"] = t["accum"] * rho + grad * grad * (1 - rho);
  const Expr update = Sqrt(t["accum_update"] + t["epsilon"]) / Sqrt(accum + t["epsilon"]) * grad;
  t["var"] = t["var"] - update * t["lr"];
  t["accum_update"] = t["accum_update"] * rho + update * update * (1 - rho);
}

void RmsProp(Terms& t) {
  const Expr grad = t["grad"];
  const Expr share = 1 - t["rho"];
  Expr variance = t["ms"] = t["ms"] + (grad * grad - t["ms"]) * share;
  if (t.Has("mg")) {
    t["mg"] = t["mg"] + (grad - t["mg"]) * share;
    variance = variance - t["mg"] * t["mg"];
  }
  t["mom"] = t["mom"] * t["momentum"] + grad * t["lr"] / Sqrt(variance + t["epsilon"]);
  t["var"] = t["var"] - t["mom"];
}

void Adam(Terms& t) {
  const Expr grad = t["grad"];
  const Expr share = 1 - t["beta1"];
  const Expr rate = t["lr"] * Sqrt(1 - t["beta2_power"]) / (1 - t["beta1_power"]);
  Expr m = t["m"] = t["m"] + (grad - t["m"]) * share;
  Expr v = t["v"] = t["v"] + (grad * grad - t["v"]) * (1 - t["beta2"]);
  if (t.Has("vhat")) v = t["vhat"] = Select(t["vhat"] < v, v, t["vhat"]);
  if (t.Option("use_nesterov")) m = grad * share + t["beta1"] * m;
  t["var"] = t["var"] - m * rate / (Sqrt(v) + t["epsilon"]);
}

void AdaMax(Terms& t) {
  t["m"] = t["m"] + (t["grad"] - t["m"]) * (1 - t["beta1"]);
  t["v"] = Call(kMaximum, t["beta2"] * t["v"], Call(kAbs, t["grad"]));
  t["var"] = t["var"] - t["lr"] / (1 - t["beta1_power"]) * (t["m"] / (t["v"] + t["epsilon"]));
}

void ProximalAdagrad(Terms& t) {
  Accept(t.OnHost("lr") > 0 && t.OnHost("l1") >= 0 && t.OnHost("l2") >= 0);
  t["accum"] = t["accum"] + t["grad"] * t["grad"];
  const Expr step = t["lr"] / Sqrt(t["accum"]);
  const Expr moved = t["var"] - t["grad"] * step;
  const Expr shrunk = Call(kMaximum, Call(kAbs, moved) - step * t["l1"], 0);
  t["var"] = Call(kCopySign, shrunk, moved) / (1 + t["l2"] * step);
}

void Ftrl(Terms& t) {
  Accept(!t.is_sparse() || (t.OnHost("lr") > 0 && t.OnHost("l1") >= 0 && t.OnHost("l2") >= 0 &&
                            t.OnHost("l2_shrinkage") >= 0 && t.OnHost("lr_power") <= 0));
  const bool is_scaled = t.Option("multiply_linear_by_lr");
  const Expr scale = is_scaled ? t["lr"] : Expr(1);
  const Expr divisor = is_scaled ? Expr(1) : t["lr"];
  const Expr power = Call(kNeg, t["lr_power"]);
  const Expr before = Call(kPow, t["accum"], power);
  t["accum"] = t["accum"] + t["grad"] * t["grad"];
  const Expr after = Call(kPow, t["accum"], power);
  const Expr linear = t["linear"] =
      t["linear"] + ((t["grad"] + 2 * t.Or("l2_shrinkage", 0) * t["var"]) * scale -
                     (after - before) / divisor * t["var"]);
  const Expr threshold = t["l1"] * scale;
  const Expr solved =
      (Call(kCopySign, 1, linear) * threshold - linear) / (after / divisor + 2 * t["l2"] * scale);
  t["var"] = Select(Call(kAbs, linear) > threshold, solved, 0);
}

using Rule = void (*)(Terms&);

void ApplyRule(Builder& b, Rule rule, const std::vector<Array>& variables, int grad_input,
               const Array& grad) {
  Terms terms(b);
  for (int i = 0; i < b.num_inputs(); ++i) {
    if (i < std::ssize(variables) || i == grad_input) {
      terms.Set(b.InputName(i), i == grad_input ? grad : variables[i]);
    } else if (b.InputName(i) != "indices") {
      terms.Set(b.InputName(i), b.Value(i));
    }
  }
  rule(terms);
  std::vector<Builder::Assignment> assignments;
  for (int i = 0; i < std::ssize(variables); ++i) {
    assignments.emplace_back(variables[i], terms[b.InputName(i)]);
  }
  b.StoreTogether(assignments);
}

void Optimize(Builder& b, Rule rule) {
  int grad_input = 0;
  while (b.InputName(grad_input) != "grad" && b.InputName(grad_input) != "delta") ++grad_input;
  const Shape& shape = b.shape(0);
  std::vector<Array> variables;
  for (int i = 0; b.is_variable(i); ++i) {
    Accept(b.shape(i) == shape);
    variables.push_back(b.In(i));
  }
  const Array grad = b.In(grad_input);
  if (!b.attrs().Has("Tindices")) {
    Accept(grad.lengths == shape);
    return ApplyRule(b, rule, variables, grad_input, grad);
  }

  Accept(shape.rank() == grad.rank() && shape.Sub(1) == grad.lengths.Sub(1) && grad.size() > 0);
  // Repeats of a row are applied in order, so the n-th of each goes in the n-th round.
  struct Round {
    std::vector<int64_t> rows;
    std::vector<int64_t> positions;
  };
  std::vector<Round> rounds;
  std::unordered_map<int64_t, size_t> repeats;
  int64_t position = 0;
  for (const int64_t row : b.Ints(grad_input + 1)) {
    const size_t round = repeats[row]++;
    if (round == rounds.size()) rounds.emplace_back();
    rounds[round].rows.push_back(row);
    rounds[round].positions.push_back(position++);
  }
  for (const Round& round : rounds) {
    const auto picked = [&](const Array& from, const std::vector<int64_t>& rows) {
      Array copy = b.Temporary(from.dtype, Concat({std::ssize(rows)}, shape.Sub(1)));
      GatherRows(b, copy, from, from.lengths.SplitAt(0), rows);
      return copy;
    };
    std::vector<Array> copies;
    for (const Array& variable : variables) copies.push_back(picked(variable, round.rows));
    ApplyRule(b, rule, copies, grad_input, picked(grad, round.positions));
    for (size_t i = 0; i < copies.size(); ++i) {
      ScatterRows(b, variables[i], copies[i], shape.SplitAt(0).inner, round.rows,
                  Combiner::kReplace);
    }
  }
}

template <Rule kRule>
constexpr Lowering Optimizer(std::string_view ops) {
  return {ops, [](Builder& b) { Optimize(b, kRule); }, Variables::kUpdate};
}

constexpr Lowering kLowerings[] = {
    {"ReadVariableOp _Dereference", nullptr, Variables::kSnapshot},
    {"Assign AssignVariableOp", nullptr, Variables::kAssign},
    {"AssignAdd AssignAddVariableOp AssignSub AssignSubVariableOp", Accumulate, Variables::kUpdate},
    {"ResourceScatterAdd ResourceScatterMax ResourceScatterMin ResourceScatterMul "
     "ResourceScatterSub ResourceScatterUpdate ScatterAdd ScatterMax ScatterMin ScatterMul "
     "ScatterSub ScatterUpdate",
     Scatter, Variables::kUpdate},
    Optimizer<GradientDescent>("ApplyGradientDescent ResourceApplyGradientDescent"),
    Optimizer<Momentum>(
        "ApplyMomentum ResourceApplyMomentum ResourceSparseApplyMomentum SparseApplyMomentum"),
    Optimizer<KerasMomentum>("ResourceApplyKerasMomentum ResourceSparseApplyKerasMomentum"),
    Optimizer<Adagrad>("ApplyAdagrad ApplyAdagradV2 ResourceApplyAdagrad ResourceApplyAdagradV2 "
                       "ResourceSparseApplyAdagrad ResourceSparseApplyAdagradV2 SparseApplyAdagrad "
                       "SparseApplyAdagradV2"),
    Optimizer<Adadelta>(
        "ApplyAdadelta ResourceApplyAdadelta ResourceSparseApplyAdadelta SparseApplyAdadelta"),
    Optimizer<RmsProp>("ApplyCenteredRMSProp ApplyRMSProp ResourceApplyCenteredRMSProp "
                       "ResourceApplyRMSProp ResourceSparseApplyCenteredRMSProp "
                       "ResourceSparseApplyRMSProp SparseApplyCenteredRMSProp SparseApplyRMSProp"),
    Optimizer<Adam>("ApplyAdam ResourceApplyAdam ResourceApplyAdamWithAmsgrad"),
    Optimizer<AdaMax>("ApplyAdaMax ResourceApplyAdaMax"),
    Optimizer<ProximalAdagrad>("ApplyProximalAdagrad ResourceApplyProximalAdagrad "
                               "ResourceSparseApplyProximalAdagrad SparseApplyProximalAdagrad"),
    Optimizer<Ftrl>("ApplyFtrl ApplyFtrlV2 ResourceApplyFtrl ResourceApplyFtrlV2 "
                    "ResourceSparseApplyFtrl ResourceSparseApplyFtrlV2 SparseApplyFtrl "
                    "SparseApplyFtrlV2"),
};

}  // namespace

Lowerings UpdateLowerings() { return kLowerings; }

}  // namespace tenon::device
