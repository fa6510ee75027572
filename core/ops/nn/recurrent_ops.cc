// Fused LSTM and GRU cells, and LSTMs over whole sequences.

#include <cstring>

#include "core/cpu/gemm.h"
#include "core/cpu/lstm_cell.h"
#include "core/ops/nn/shape_checks.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

// Multiplies by a part of a weight input. Constant weights are packed once for the session, and
// others once per run if the product is repeated.
class WeightProduct {
 public:
  WeightProduct(const BindContext& c, int input, int64_t offset, const GemmShape& shape,
                bool repeats = false)
      : gemm_(shape, repeats || c.constant(input) != nullptr), input_(input), offset_(offset) {
    const int64_t bytes = CheckedMultiply(gemm_.packed_size(), sizeof(float));
    if (const Tensor* weights = c.constant(input)) {
      const std::string layout = StrCat("recurrent ", offset, ' ', shape.depth, ' ',
                                        shape.b_depth_stride, ' ', shape.columns);
      constant_ = c.Derived<Memory>(*weights, layout, [&] {
        Memory packed(bytes);
        gemm_.Pack(weights->data<float>() + offset, packed.data<float>());
        return packed;
      });
    } else if (repeats) {
      repacked_ = Memory(bytes);
    }
  }

  int64_t scratch_size() const { return gemm_.scratch_size(); }

  // The right operand for Run, which lasts as long as the step.
  const float* Weights(const Step& s) const {
    if (constant_ != nullptr) return constant_->data<float>();
    const float* weights = s.in<float>(input_) + offset_;
    if (repacked_.size() == 0) return weights;
    gemm_.Pack(weights, repacked_.data<float>());
    return repacked_.data<float>();
  }

  void Run(const float* left, const float* weights, const BlockOutput& out, float* scratch) const {
    gemm_.Run(left, weights, out, scratch);
  }

 private:
  Gemm gemm_;
  int input_;
  int64_t offset_;
  std::shared_ptr<const Memory> constant_;
  Memory repacked_;
};

// Ops over sequences take seq_len_max before these, and gradients take the rest after kBias. The
// gradient of a single cell lacks kH.
enum LstmInput : uint8_t { kX, kCsPrev, kHPrev, kWeights, kPeepI, kPeepF, kPeepO, kBias, kRecord };
enum LstmOutput : uint8_t { kI, kCs, kF, kO, kCi, kCo, kH, kNumOutputs };

int FirstInput(const OpContext& c) { return c.op_name().starts_with("Block") ? 1 : 0; }

// Returns the shape of each forward output.
Shape CheckLstmInputs(const ShapeContext& c) {
  const int first = FirstInput(c);
  const bool is_sequence = first == 1;
  Shape shape = c.InputWithRank(first + kX, is_sequence ? 3 : 2);
  const Dim features = shape.dim(-1);
  Dim& cells = shape[shape.rank() - 1];
  if (is_sequence) {
    const Dim sums = c.InputWithRank(first + kBias, 1)[0];
    Require(sums < 0 || sums % 4 == 0, "b must hold 4 values per cell, but holds ", sums);
    cells = sums < 0 ? kUnknownDim : sums / 4;
  } else {
    cells = c.InputWithRank(kCsPrev, 2)[1];
  }
  if (!c.at_run_time()) return shape;
  Require(is_sequence || shape.num_elements() > 0, "the cell's state is empty: its shape is ",
          shape);
  for (const int i : {kCsPrev, kHPrev}) RequireShape(c, first + i, shape.Sub(-2));
  RequireShape(c, first + kWeights, {AddDims(features, cells), MultiplyDims(4, cells)});
  RequireShape(c, first + kBias, {4 * cells});
  for (const int i : {kPeepI, kPeepF, kPeepO}) {
    RequireShape(c, first + i, {c.attrs().Bool("use_peephole") ? cells : kUnknownDim});
  }
  for (int i = first + kRecord; i < c.num_inputs(); ++i) RequireShape(c, i, shape);
  if (is_sequence) {
    c.InputWithRank(0, 0);
    const int64_t steps = c.IntValue(0).value_or(0);
    Require(steps >= 0 && steps <= shape[0], "seq_len_max must be in [0, ", shape[0], "], but is ",
            steps);
  }
  return shape;
}

void LstmShape(ShapeContext& c) {
  const Shape shape = CheckLstmInputs(c);
  for (int i = 0; i < kNumOutputs; ++i) c.SetOutput(i, shape);
}

void SequenceGradShape(ShapeContext& c) {
  if (c.at_run_time()) CheckLstmInputs(c);
  for (int i = kX; i <= kBias; ++i) {
    const int rank = i <= kWeights ? 2 : 1;
    c.SetOutput(i, c.InputWithRank(1 + i, i == kX ? 3 : rank));
  }
}

void CellGradShape(ShapeContext& c) {
  const Shape state = CheckLstmInputs(c);
  c.SetOutput(0, state);
  c.SetOutput(1, {state[0], MultiplyDims(4, state[1])});
  for (int i = 2; i < c.num_outputs(); ++i) c.SetOutput(i, {state[1]});
}

// The sizes and attributes of any of the LSTM ops. Rows are counted across time and the batch.
struct Lstm {
  explicit Lstm(const BindContext& c)
      : first(FirstInput(c)),
        steps(first == 1 ? c.value(0).ToInt() : 1),
        batch(c.shape(first + kCsPrev)[0]),
        features(c.shape(first + kX).dim(-1)),
        cells(c.shape(first + kCsPrev)[1]),
        width(4 * cells),
        forget_bias(c.attrs().Has("forget_bias") ? c.attrs().Float("forget_bias") : 0),
        cell_clip(c.attrs().Has("cell_clip") ? c.attrs().Float("cell_clip") : 0),
        has_peepholes(c.attrs().Bool("use_peephole")),
        forget_gate_second(c.op_name().ends_with("V2")) {}

  int64_t rows() const { return steps * batch; }
  const float* Input(const Step& s, int i) const { return s.in<float>(first + i); }

  LstmCell Cell(const Step& s) const {
    LstmCell cell{cells, forget_bias, cell_clip};
    if (has_peepholes) cell.peepholes = {Input(s, kPeepI), Input(s, kPeepF), Input(s, kPeepO)};
    return cell;
  }

  LstmGates<float> GatesAt(float* sums, int64_t row) const {
    float* i = sums + row * width;
    return {.i = i,
            .f = i + (forget_gate_second ? 1 : 2) * cells,
            .o = i + 3 * cells,
            .ci = i + (forget_gate_second ? 2 : 1) * cells};
  }

  // `array(output)` is where one of the forward outputs starts.
  template <typename Float, typename Array>
  LstmRecord<Float> RecordAt(const Array& array, int64_t row) const {
    const auto at = [&](int output) { return array(output) + row * cells; };
    return {{at(kI), at(kF), at(kO), at(kCi)}, at(kCs), at(kCo)};
  }

  // The state that a row starts from: the initial one, or the result one step earlier.
  const float* Previous(const float* initial, const float* results, int64_t row) const {
    return row < batch ? initial + row * cells : results + (row - batch) * cells;
  }

  // Runs one step backwards. `cs_grad` and `h_grad` have the batch's rows only.
  void Backward(const Step& s, int64_t step, const float* h_grad, float* cs_grad, float* sum_grads,
                const LstmPeepholes<float>& peephole_grads) const {
    const LstmCell cell = Cell(s);
    for (int64_t b = 0; b < batch; ++b) {
      const int64_t row = step * batch + b;
      cell.Backward(RecordAt<const float>([&](int i) { return Input(s, kRecord + i); }, row),
                    Previous(Input(s, kCsPrev), Input(s, int{kRecord} + kCs), row),
                    h_grad + b * cells, cs_grad + b * cells, GatesAt(sum_grads, row),
                    peephole_grads);
    }
  }

  int first;
  int64_t steps;
  int64_t batch;
  int64_t features;
  int64_t cells;
  int64_t width;
  float forget_bias;
  float cell_clip;
  bool has_peepholes;
  bool forget_gate_second;
};

void ZeroOutputsFrom(Step& s, int64_t element) {
  for (int i = 0; i < s.num_outputs(); ++i)
    std::fill(s.out<float>(i) + element, s.out<float>(i) + s.output(i).size(), 0.0f);
}

// All the steps' inputs go through one product, which leaves a smaller one for each step.
Kernel LstmCpu(const BindContext& c) {
  const Lstm lstm(c);
  const int weights = lstm.first + kWeights;
  return [lstm, from_x = WeightProduct(c, weights, 0, {lstm.rows(), lstm.width, lstm.features}),
          from_h = WeightProduct(c, weights, lstm.features * lstm.width,
                                 {lstm.batch, lstm.width, lstm.cells}, lstm.steps > 1)](Step& s) {
    const int64_t scratch_size = std::max(from_x.scratch_size(), from_h.scratch_size());
    auto* scratch = s.Scratch<float>(scratch_size + lstm.rows() * lstm.width);
    float* sums = scratch + scratch_size;
    from_x.Run(lstm.Input(s, kX), from_x.Weights(s), {sums, {.bias = lstm.Input(s, kBias)}},
               scratch);
    const float* h_weights = from_h.Weights(s);
    const LstmCell cell = lstm.Cell(s);
    for (int64_t top = 0; top < lstm.rows(); top += lstm.batch) {
      from_h.Run(lstm.Previous(lstm.Input(s, kHPrev), s.out<float>(kH), top), h_weights,
                 {.data = sums + top * lstm.width, .accumulate = true}, scratch);
      ParallelFor(lstm.batch, 3 * static_cast<double>(lstm.cells), [&](int64_t begin, int64_t end) {
        for (int64_t row = top + begin; row < top + end; ++row) {
          cell.Forward(lstm.GatesAt(sums, row),
                       lstm.Previous(lstm.Input(s, kCsPrev), s.out<float>(kCs), row),
                       lstm.RecordAt<float>([&](int i) { return s.out<float>(i); }, row),
                       s.out<float>(kH) + row * lstm.cells);
        }
      });
    }
    ZeroOutputsFrom(s, lstm.rows() * lstm.cells);
  };
}

Kernel CellGradCpu(const BindContext& c) {
  return [lstm = Lstm(c)](Step& s) {
    ZeroOutputsFrom(s, 0);
    const Tensor& cs_grad = s.input(s.num_inputs() - 2);
    std::memcpy(s.out(0), cs_grad.data(), cs_grad.bytes());
    lstm.Backward(s, 0, s.in<float>(s.num_inputs() - 1), s.out<float>(0), s.out<float>(1),
                  {s.out<float>(2), s.out<float>(3), s.out<float>(4)});
  };
}

void AddTo(float* sum, const float* term, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sum[i] += term[i];
}

// Its outputs are the gradients of the inputs kX to kBias.
class SequenceGrad {
 public:
  explicit SequenceGrad(const BindContext& c)
      : lstm_(c),
        to_x_(c, 1 + kWeights, 0, ByTransposedWeights(lstm_.rows(), lstm_.features)),
        to_h_(c, 1 + kWeights, lstm_.features * lstm_.width,
              ByTransposedWeights(lstm_.batch, lstm_.cells), lstm_.steps > 1),
        to_weights_({.rows = lstm_.features + lstm_.cells,
                     .columns = lstm_.width,
                     .depth = lstm_.rows(),
                     .a_row_stride = 1,
                     .a_depth_stride = lstm_.features + lstm_.cells},
                    false) {}

  void operator()(Step& s) const {
    ZeroOutputsFrom(s, 0);
    const int64_t rows = lstm_.rows();
    if (rows == 0 || lstm_.cells == 0) return;
    const int64_t scratch_size =
        std::max({to_x_.scratch_size(), to_h_.scratch_size(), to_weights_.scratch_size()});
    auto* scratch =
        s.Scratch<float>(scratch_size + rows * (lstm_.width + lstm_.features + lstm_.cells));
    float* sum_grads = scratch + scratch_size;
    WalkBack(s, sum_grads, scratch);
    to_x_.Run(sum_grads, to_x_.Weights(s), {s.out<float>(kX)}, scratch);

    float* const operands = sum_grads + rows * lstm_.width;
    float* next = operands;
    for (int64_t row = 0; row < rows; ++row) {
      next = std::copy_n(lstm_.Input(s, kX) + row * lstm_.features, lstm_.features, next);
      next = std::copy_n(
          lstm_.Previous(lstm_.Input(s, kHPrev), lstm_.Input(s, int{kRecord} + kH), row),
          lstm_.cells, next);
      AddTo(s.out<float>(kBias), sum_grads + row * lstm_.width, lstm_.width);
    }
    to_weights_.Run(operands, sum_grads, {s.out<float>(kWeights)}, scratch);
  }

 private:
  GemmShape ByTransposedWeights(int64_t rows, int64_t columns) const {
    return {.rows = rows,
            .columns = columns,
            .depth = lstm_.width,
            .b_depth_stride = 1,
            .b_column_stride = lstm_.width};
  }

  void WalkBack(Step& s, float* sum_grads, float* scratch) const {
    const int64_t state_size = lstm_.batch * lstm_.cells;
    const float* h_weights = to_h_.Weights(s);
    auto* cs_grad = s.out<float>(kCsPrev);
    auto* h_grad = s.out<float>(kHPrev);
    for (int64_t step = lstm_.steps - 1; step >= 0; --step) {
      AddTo(cs_grad, s.in<float>(s.num_inputs() - 2) + step * state_size, state_size);
      AddTo(h_grad, s.in<float>(s.num_inputs() - 1) + step * state_size, state_size);
      lstm_.Backward(s, step, h_grad, cs_grad, sum_grads,
                     {s.out<float>(kPeepI), s.out<float>(kPeepF), s.out<float>(kPeepO)});
      to_h_.Run(sum_grads + step * lstm_.batch * lstm_.width, h_weights, {h_grad}, scratch);
    }
  }

  Lstm lstm_;
  WeightProduct to_x_;
  WeightProduct to_h_;
  Gemm to_weights_;
};

Kernel SequenceGradCpu(const BindContext& c) { return SequenceGrad(c); }

enum GruInput : uint8_t {
  kGruX,
  kGruHPrev,
  kGateWeights,
  kCandidateWeights,
  kGateBias,
  kCandidateBias
};
enum GruOutput : uint8_t { kReset, kUpdate, kCandidate, kGruH };

void GruShape(ShapeContext& c) {
  const Shape x = c.InputWithRank(kGruX, 2);
  const Dim cells = c.InputWithRank(kGruHPrev, 2)[1];
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, {x[0], cells});
  if (!c.at_run_time()) return;
  RequireShape(c, kGruHPrev, {x[0], cells});
  RequireShape(c, kGateWeights, {AddDims(x[1], cells), MultiplyDims(2, cells)});
  RequireShape(c, kCandidateWeights, {x[1] + cells, cells});
  RequireShape(c, kGateBias, {2 * cells});
  RequireShape(c, kCandidateBias, {cells});
}

Kernel GruCpu(const BindContext& c) {
  const int64_t batch = c.shape(kGruX)[0];
  const int64_t features = c.shape(kGruX)[1];
  const int64_t cells = c.shape(kGruHPrev)[1];
  const int64_t depth = features + cells;
  return [=, to_gates = WeightProduct(c, kGateWeights, 0, {batch, 2 * cells, depth}),
          to_candidate = WeightProduct(c, kCandidateWeights, 0, {batch, cells, depth})](Step& s) {
    const int64_t scratch_size = std::max(to_gates.scratch_size(), to_candidate.scratch_size());
    auto* scratch = s.Scratch<float>(scratch_size + batch * (depth + 2 * cells));
    float* joined = scratch + scratch_size;  // x beside the state.
    float* gates = joined + batch * depth;
    const float* h_prev = s.in<float>(kGruHPrev);
    for (int64_t b = 0; b < batch; ++b) {
      std::copy_n(h_prev + b * cells, cells,
                  std::copy_n(s.in<float>(kGruX) + b * features, features, joined + b * depth));
    }
    to_gates.Run(
        joined, to_gates.Weights(s),
        {gates, {.bias = s.in<float>(kGateBias), .activation = {ActivationKind::kSigmoid}}},
        scratch);
    auto* update = s.out<float>(kUpdate);
    for (int64_t b = 0; b < batch; ++b) {
      const float* reset = gates + 2 * b * cells;
      std::copy_n(reset, cells, s.out<float>(kReset) + b * cells);
      std::copy_n(reset + cells, cells, update + b * cells);
      for (int64_t i = 0; i < cells; ++i) joined[b * depth + features + i] *= reset[i];
    }
    auto* candidate = s.out<float>(kCandidate);
    to_candidate.Run(
        joined, to_candidate.Weights(s),
        {candidate, {.bias = s.in<float>(kCandidateBias), .activation = {ActivationKind::kTanh}}},
        scratch);
    auto* h = s.out<float>(kGruH);
    for (int64_t i = 0; i < batch * cells; ++i)
      h[i] = update[i] * (h_prev[i] - candidate[i]) + candidate[i];
  };
}

#define LSTM_INPUTS "x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T"
#define LSTM_RECORD "i: T, cs: T, f: T, o: T, ci: T, co: T"
#define SEQUENCE "(seq_len_max: int64, " LSTM_INPUTS ") -> (" LSTM_RECORD ", h: T)"
#define SEQUENCE_GRAD                                                                          \
  "(seq_len_max: int64, " LSTM_INPUTS ", " LSTM_RECORD                                         \
  ", h: T, cs_grad: T, h_grad: T) -> (x_grad: T, cs_prev_grad: T, h_prev_grad: T, w_grad: T, " \
  "wci_grad: T, wcf_grad: T, wco_grad: T, b_grad: T)"

constexpr const char* kLstmAttrs =
    "forget_bias: float = 1; cell_clip: float = 3; use_peephole: bool = false; T: {float16, "
    "float32}";
constexpr const char* kGradAttrs = "use_peephole: bool; T: {float16, float32}";

constexpr OpSpec kOps[] = {
    {.signature = "LSTMBlockCell(" LSTM_INPUTS ") -> (" LSTM_RECORD ", h: T)",
     .attrs = kLstmAttrs,
     .shape = LstmShape,
     .cpu = LstmCpu,
     .flags = kHalvesAsFloat},
    {.signature = "LSTMBlockCellGrad(" LSTM_INPUTS ", " LSTM_RECORD
                  ", cs_grad: T, h_grad: T) -> (cs_prev_grad: T, dicfo: T, wci_grad: T, wcf_grad: "
                  "T, wco_grad: T)",
     .attrs = kGradAttrs,
     .shape = CellGradShape,
     .cpu = CellGradCpu,
     .flags = kHalvesAsFloat},
    {.signature = "BlockLSTM" SEQUENCE,
     .attrs = kLstmAttrs,
     .shape = LstmShape,
     .cpu = LstmCpu,
     .value_inputs = "seq_len_max",
     .flags = kHalvesAsFloat},
    {.signature = "BlockLSTMV2" SEQUENCE,
     .attrs = "cell_clip: float = 0; use_peephole: bool = false; T: {float16, float32}",
     .shape = LstmShape,
     .cpu = LstmCpu,
     .value_inputs = "seq_len_max",
     .flags = kHalvesAsFloat},
    {.signature = "BlockLSTMGrad" SEQUENCE_GRAD,
     .attrs = kGradAttrs,
     .shape = SequenceGradShape,
     .cpu = SequenceGradCpu,
     .value_inputs = "seq_len_max",
     .flags = kHalvesAsFloat},
    {.signature = "BlockLSTMGradV2" SEQUENCE_GRAD,
     .attrs = kGradAttrs,
     .shape = SequenceGradShape,
     .cpu = SequenceGradCpu,
     .value_inputs = "seq_len_max",
     .flags = kHalvesAsFloat},
    {.signature = "GRUBlockCell(x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T) -> (r: T, u: T, "
                  "c: T, h: T)",
     .attrs = "T: {float32}",
     .shape = GruShape,
     .cpu = GruCpu},
};

}  // namespace

OpList RecurrentOps() { return kOps; }

}  // namespace tenon
