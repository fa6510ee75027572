#include "core/passes/advance_loops.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/device/gpus.h"
#include "core/device_ops/recurrent_loop.h"
#include "core/ops/contraction/fused_tail.h"
#include "core/passes/match.h"

namespace tenon {
namespace {

using device::RecurrentLoop;
using Term = RecurrentLoop::Term;
using Change = RecurrentLoop::Change;

// Describes a While as a RecurrentLoop. Methods give kNone, and clear `fits_`, for what is not.
class LoopReader {
 public:
  LoopReader(const Instr& loop, int preferred)
      : condition_(*loop.bodies[0]),
        body_(*loop.bodies[1]),
        count_(static_cast<int>(loop.inputs.size())),
        preferred_(preferred) {}

  // Null if it is not one.
  std::shared_ptr<RecurrentLoop> Read() {
    const auto is_plain = [](const Instr& instr) {
      return instr.routing == Routing::kKernel && instr.is_pure() && !instr.pinned &&
             !instr.outputs.empty() && !instr.may_be_dead;
    };
    if (!std::ranges::all_of(condition_.instrs(), is_plain) ||
        !std::ranges::all_of(body_.instrs(), is_plain) || std::ssize(body_.results()) != count_) {
      return nullptr;
    }
    for (const Instr& instr : body_.instrs()) {
      if (instr.output()->dtype == DType::kFloat && fits_) ReadTerms(instr);
    }
    for (int i = 0; i < count_ && fits_; ++i) {
      if (body_.results()[i] != nullptr) ReadChange(i);
    }
    ReadBounds(condition_.results()[0]);
    if (!fits_ || devices_.size() != 1 || *devices_.begin() == device::kHost ||
        recurrent_products_ != 1 ||
        std::ranges::count(loop_.terms, Term::Kind::kItem, &Term::kind) == 0) {
      return nullptr;
    }
    loop_.device = *devices_.begin();
    return std::make_shared<RecurrentLoop>(std::move(loop_));
  }

  // The inputs that follow the loop's variables.
  const std::vector<const Tensor*>& constants() const { return constants_; }

 private:
  static constexpr int kNone = -1;

  int Misfit() {
    fits_ = false;
    return kNone;
  }

  int VariableOf(const Value* value) const {
    for (const Body* body : {&body_, &condition_}) {
      const auto found = std::ranges::find(body->params(), value);
      if (found != body->params().end()) return static_cast<int>(found - body->params().begin());
    }
    return kNone;
  }

  bool Changes(int variable) const {
    return variable != kNone && body_.results()[variable] != nullptr;
  }

  bool IsCounter(int variable) const {
    if (!Changes(variable)) return false;
    const Value* param = body_.params()[variable];
    const Instr* sum = MadeBy(body_.results()[variable], {"Add", "AddV2"});
    if (sum == nullptr || param->dtype != DType::kInt32 ||
        std::ranges::count(sum->inputs, param) != 1) {
      return false;
    }
    const Tensor* step = OtherInput(*sum, param)->constant();
    return step != nullptr && step->rank() == 0 && step->ToInt() == 1;
  }

  int Counter(const Value* value) {
    return IsCounter(VariableOf(value)) ? VariableOf(value) : Misfit();
  }

  // The input that gives a value which stays the same.
  int Fixed(const Value* value) {
    if (value->constant() != nullptr) {
      constants_.push_back(value->constant());
      return count_ + static_cast<int>(constants_.size()) - 1;
    }
    const int variable = VariableOf(value);
    return variable != kNone && !Changes(variable) ? variable : Misfit();
  }

  int Add(Term term) {
    loop_.terms.push_back(std::move(term));
    return static_cast<int>(loop_.terms.size()) - 1;
  }

  int Apply(std::string_view function, int x, int y, float alpha = 0, float beta = 0) {
    return Add({Term::Kind::kFunction, x, y, 0, 0, std::string(function), alpha, beta});
  }

  int TermOf(const Value* value) {
    if (const auto known = terms_.find(value); known != terms_.end()) return known->second;
    if (value->dtype != DType::kFloat) return Misfit();
    const int variable = VariableOf(value);
    return terms_[value] = Changes(variable) ? Add({Term::Kind::kState, variable})
                                             : Add({Term::Kind::kInput, Fixed(value)});
  }

  void ReadTerms(const Instr& instr) {
    devices_.insert(instr.device != device::kAnywhere ? instr.device : preferred_);
    const std::vector<Value*>& in = instr.inputs;
    const Attrs& attrs = instr.attrs();
    if (instr.Is("_FusedElementwise")) return ReadChain(instr);
    if (instr.IsAnyOf({"Split", "SplitV"})) return ReadSplit(instr);
    int term = kNone;
    if (instr.Is("TensorListGetItem")) {
      term = Add({Term::Kind::kItem, Fixed(in[0]), Counter(in[1])});
    } else if (instr.IsAnyOf({"MatMul", "_FusedMatMul"})) {
      term = ReadProduct(instr);
    } else if (instr.IsAnyOf({"Add", "AddV2", "Sub", "Mul", "Relu", "Sigmoid", "Tanh"})) {
      term = Apply(instr.op->name, TermOf(in.front()), TermOf(in.back()));
    } else if (instr.Is("_Activation")) {
      term = Apply(attrs.String("activation"), TermOf(in[0]), TermOf(in[0]), attrs.Float("alpha"),
                   attrs.Float("beta"));
    } else {
      Misfit();
    }
    terms_[instr.output()] = term;
  }

  int ReadProduct(const Instr& instr) {
    const Attrs& attrs = instr.attrs();
    const int x = TermOf(instr.inputs[0]);
    if (!fits_ || attrs.Bool("transpose_a") || attrs.Bool("transpose_b") ||
        attrs.Has(kBiasAddAttr)) {
      return Misfit();
    }
    const Term::Kind kind = loop_.terms[x].kind;
    if (kind != Term::Kind::kState && kind != Term::Kind::kItem) return Misfit();
    if (kind == Term::Kind::kState) ++recurrent_products_;
    int term = Add({Term::Kind::kProduct, x, Fixed(instr.inputs[1])});
    if (instr.Is("MatMul")) return term;
    for (size_t i = 2; i < instr.inputs.size(); ++i) {
      term =
          Apply(i == 2 && attrs.Bool("has_scale") ? "Mul" : "Add", term, TermOf(instr.inputs[i]));
    }
    return Apply(attrs.String("activation"), term, term, attrs.Float("alpha"), attrs.Float("beta"));
  }

  // core/ops/math/fused_elementwise_ops.cc explains the attributes.
  void ReadChain(const Instr& instr) {
    const Attrs& attrs = instr.attrs();
    std::vector<int> values;
    const std::span<const int64_t> operands = attrs.Ints("operands");
    for (size_t i = 0; i < operands.size(); i += 4) {
      const int whole = TermOf(instr.inputs[operands[i]]);
      values.push_back(operands[i + 1] == 0 ? whole
                       : operands[i + 1] == -1
                           ? Add({Term::Kind::kSlice, whole, 0, operands[i + 2], operands[i + 3]})
                           : Misfit());
    }
    const std::span<const std::string> functions = attrs.Strings("functions");
    const std::span<const int64_t> arguments = attrs.Ints("arguments");
    const std::span<const float> parameters = attrs.Floats("parameters");
    for (size_t i = 0; i < functions.size(); ++i) {
      values.push_back(Apply(functions[i], values[arguments[2 * i]], values[arguments[2 * i + 1]],
                             parameters[2 * i], parameters[2 * i + 1]));
    }
    for (size_t i = 0; i < instr.outputs.size(); ++i) {
      terms_[instr.outputs[i]] = values[attrs.Ints("results")[i]];
    }
  }

  void ReadSplit(const Instr& instr) {
    const bool is_even = instr.Is("Split");
    const Value* whole = instr.inputs[is_even ? 1 : 0];
    const Tensor* axis = instr.inputs[is_even ? 0 : 2]->constant();
    const int source = TermOf(whole);
    int64_t begin = 0;
    for (const Value* piece : instr.outputs) {
      const bool is_known = axis != nullptr && whole->shape().rank() == 2 &&
                            whole->shape()[1] >= 0 && piece->shape().rank() == 2 &&
                            piece->shape()[1] >= 0;
      if (!is_known || (axis->ToInt() != 1 && axis->ToInt() != -1)) return void(Misfit());
      terms_[piece] = Add({Term::Kind::kSlice, source, 0, begin, piece->shape()[1]});
      begin += piece->shape()[1];
    }
  }

  void ReadChange(int variable) {
    const Value* result = body_.results()[variable];
    const Instr* write = MadeBy(result, {"TensorListSetItem"});
    if (IsCounter(variable)) {
      loop_.changes.push_back({Change::Kind::kCount, variable});
    } else if (write != nullptr && write->inputs[0] == body_.params()[variable]) {
      const Value* index = write->inputs[1];
      loop_.changes.push_back({Change::Kind::kSetItem, variable, TermOf(write->inputs[2]),
                               Changes(VariableOf(index)) ? Counter(index) : Fixed(index)});
    } else {
      loop_.changes.push_back({Change::Kind::kAssign, variable, TermOf(result)});
    }
  }

  void ReadBounds(const Value* holds) {
    if (const Instr* both = MadeBy(holds, {"LogicalAnd"})) {
      for (const Value* part : both->inputs) ReadBounds(part);
    } else if (const Instr* less = MadeBy(holds, {"Less"})) {
      loop_.bounds.push_back({Counter(less->inputs[0]), Fixed(less->inputs[1])});
    } else {
      Misfit();
    }
  }

  const Body& condition_;
  const Body& body_;
  const int count_;
  const int preferred_;
  bool fits_ = true;
  int recurrent_products_ = 0;
  RecurrentLoop loop_;
  std::set<int> devices_;
  std::vector<const Tensor*> constants_;
  std::map<const Value*, int> terms_;
};

}  // namespace

void AdvanceLoops(Body& body, int preferred) {
  for (Instr& instr : body.instrs()) {
    if (instr.routing != Routing::kWhile || instr.may_be_dead) continue;
    LoopReader reader(instr, preferred);
    const std::shared_ptr<RecurrentLoop> loop = reader.Read();
    if (loop == nullptr) continue;
    std::vector<Value*> inputs = instr.inputs;
    for (const Tensor* constant : reader.constants()) inputs.push_back(body.Constant(*constant));
    std::vector<DType> dtypes;
    for (const Value* input : inputs) dtypes.push_back(input->dtype);
    inputs.push_back(body.Constant(Tensor::Holding(DType::kVariant, loop)));
    const Instr* advance =
        body.Add(&instr, device::AdvanceLoopOp(*loop, dtypes), instr.name, inputs);
    for (size_t i = 0; i < loop->changes.size(); ++i) {
      const int variable = loop->changes[i].variable;
      advance->outputs[i]->facts.shape = inputs[variable]->shape();
      body.SetInput(&instr, variable, advance->outputs[i]);
    }
  }
}

}  // namespace tenon
