// Recurrent cells and CTC.
#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

Value Beside(const Values& matrices) { return Op("ConcatV2", {matrices, 1}); }

// An output's own gradient, if it has one, plus what reaches it through later outputs.
Value WithOwn(GradContext& g, int output, const Value& through) {
  return g.HasDy(output) ? through + g.dy(output) : through;
}

// The gradients of gates = [x state] * weights + bias. Sets the last two and returns the first two.
Values ThroughGates(GradContext& g, const Value& state, int weights, int bias, const Value& gates) {
  if (g.Needs(weights)) g.Set(weights, MatMul(Beside({g.x(0), state}), gates, Adjoin::kFirst));
  if (g.Needs(bias)) g.Set(bias, Sum(gates, 0));
  return OpN(
      "SplitV",
      {MatMul(gates, g.x(weights), Adjoin::kSecond), Join({DimOf(g.x(0), 1), DimOf(state, 1)}), 1},
      {{"num_split", 2}});
}

void LstmCell(GradContext& g) {
  enum Input : uint8_t {
    kX,
    kOldCell,
    kOldH,
    kWeights,
    kInputPeep,
    kForgetPeep,
    kOutputPeep,
    kBias
  };
  enum Output : uint8_t { kIn, kCell, kForget, kOut, kCandidate, kSquashed, kH };
  const bool peeps = g.attrs().Bool("use_peephole");
  const auto through = [&](std::string_view activation, int output, const Value& gradient) {
    return Op(activation, {g.y(output), WithOwn(g, output, gradient)});
  };
  const Value out = through("SigmoidGrad", kOut, g.dy(kH) * g.y(kSquashed));
  Value cell = WithOwn(g, kCell, through("TanhGrad", kSquashed, g.dy(kH) * g.y(kOut)));
  if (peeps) cell = cell + out * g.x(kOutputPeep);
  if (const double limit = g.attrs().Float("cell_clip"); limit > 0) {
    cell = Where(Op("Less", {Op("Abs", {g.y(kCell)}), limit}), cell);
  }
  const Value in = through("SigmoidGrad", kIn, cell * g.y(kCandidate));
  const Value forget = through("SigmoidGrad", kForget, cell * g.x(kOldCell));
  const Value candidate = through("TanhGrad", kCandidate, cell * g.y(kIn));
  const Values joined =
      ThroughGates(g, g.x(kOldH), kWeights, kBias, Beside({in, candidate, forget, out}));
  g.Set(kX, joined[0]);
  g.Set(kOldH, joined[1]);
  const Value carried = cell * g.y(kForget);
  g.Set(kOldCell, peeps ? carried + in * g.x(kInputPeep) + forget * g.x(kForgetPeep) : carried);
  const auto set_peephole = [&](int input, const Value& gate, const Value& seen) {
    if (g.Needs(input)) g.Set(input, peeps ? Sum(gate * seen, 0) : ZerosLike(g.x(input)));
  };
  set_peephole(kInputPeep, in, g.x(kOldCell));
  set_peephole(kForgetPeep, forget, g.x(kOldCell));
  set_peephole(kOutputPeep, out, g.y(kCell));
}

void GruCell(GradContext& g) {
  enum Input : uint8_t { kX, kOldH, kGateWeights, kWeights, kGateBias, kBias };
  enum Output : uint8_t { kReset, kUpdate, kCandidate, kH };
  const Value& old = g.x(kOldH);
  const Value candidate =
      Op("TanhGrad", {g.y(kCandidate), WithOwn(g, kCandidate, g.dy(kH) * (1 - g.y(kUpdate)))});
  const Values late = ThroughGates(g, old * g.y(kReset), kWeights, kBias, candidate);
  const Value reset = Op("SigmoidGrad", {g.y(kReset), WithOwn(g, kReset, late[1] * old)});
  const Value update =
      Op("SigmoidGrad", {g.y(kUpdate), WithOwn(g, kUpdate, g.dy(kH) * (old - g.y(kCandidate)))});
  const Values early = ThroughGates(g, old, kGateWeights, kGateBias, Beside({reset, update}));
  g.Set(kX, early[0] + late[0]);
  g.Set(kOldH, early[1] + late[1] * g.y(kReset) + g.dy(kH) * g.y(kUpdate));
}

// As in TensorFlow, gradients flow only from the cell states and from h.
void LstmSequence(GradContext& g) {
  Values record;
  for (int i = 0; i < g.num_inputs(); ++i) record.push_back(g.x(i));
  for (int i = 0; i < g.num_outputs(); ++i) record.push_back(g.y(i));
  const Values gradients = OpN(g.op_name() == "BlockLSTM" ? "BlockLSTMGrad" : "BlockLSTMGradV2",
                               {record, g.dy(1), g.dy(6)}, g.Pick({"use_peephole"}));
  for (int i = 1; i < g.num_inputs(); ++i) g.Set(i, gradients[i - 1]);
}

void CtcLoss(GradContext& g) {
  const Value slopes =
      Op("PreventGradient", {g.y(1)}, {{"message", "CTCLoss has no second derivative"}});
  g.Set(0, ExpandDims(g.dy(), -1) * slopes);
}

constexpr GradientRule kRules[] = {
    {"LSTMBlockCell", LstmCell, kAllX | kAllY},
    {"GRUBlockCell", GruCell, kAllX | kY0 | kY1 | kY2},
    {"BlockLSTM", LstmSequence, kAllX | kAllY},
    {"BlockLSTMV2", LstmSequence, kAllX | kAllY},
    {"CTCLoss", CtcLoss, kY1},
};

}  // namespace

GradientList SequenceGradients() { return kRules; }

}  // namespace tenon::autodiff
