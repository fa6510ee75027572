// Recognises the cells of LSTM, GRU and simple layers in a Recurrence's program. It needs no CUDA.
#pragma once

#include <algorithm>
#include <optional>

#include "core/device/commands.h"

namespace tenon::device::cuda {

// With sums a, b, c and d, `s` for the gating and `t` for the activation:
//   kSimple: h = t(a)
//   kGru:    h = s(a) h + (1 - s(a)) t(s(b) c + d), where h is also the carry
//   kLstm:   carry = s(a) carry + s(b) t(c), and h = s(d) t(carry)
struct CellForm {
  enum class Kind : uint8_t { kSimple, kGru, kLstm };

  static constexpr int kNone = -1;
  static constexpr int kMaxResults = 4;

  // Any of its terms may be missing. `sequence` and `biases` are operands of the cell.
  struct Sum {
    int gate = kNone;
    int sequence = kNone;
    int biases[2] = {kNone, kNone};
    float constant = 0;
  };

  static constexpr int GatesOf(Kind kind) {
    return kind == Kind::kLstm ? 4 : kind == Kind::kGru ? 3 : 1;
  }

  Kind kind = Kind::kSimple;
  Instruction gating = {Function::kSigmoid};
  Instruction activation = {Function::kTanh};
  Sum sums[4];                      // Each has a gate, except a GRU's d.
  int carry = kNone;                // The operand whose first step is the initial carry.
  bool is_carry[kMaxResults] = {};  // The other results are h.
};

class CellReader {
 public:
  explicit CellReader(const Recurrence& work) : work_(work) {
    // Equal values get one number, however often the program computes them.
    for (int i = 0; i < work.cell.num_instructions; ++i) {
      Instruction& own = program_[i] = work.cell.instructions[i];
      if (own.function != Function::kLoad) {
        for (uint8_t& argument : own.arguments) argument = numbers_[argument];
      }
      numbers_[i] = own.function == Function::kIdentity
                        ? own.arguments[0]
                        : static_cast<uint8_t>(std::ranges::find(program_, own) - program_);
    }
  }

  std::optional<CellForm> Read() {
    const int h = Result(work_.multiplied);
    if (work_.cell.num_results > CellForm::kMaxResults ||
        !(ReadLstm(h) || ReadGru(h) || ReadSimple(h))) {
      return {};
    }
    for (int i = 0; i < work_.cell.num_results; ++i) {
      form_.is_carry[i] = Result(i) != h;
      if (form_.is_carry[i] && Result(i) != carry_) return {};
    }
    return form_;
  }

 private:
  using Source = Recurrence::Source;
  static constexpr int kNone = CellForm::kNone;

  struct Activated {
    Instruction function;
    int argument;
  };

  int Result(int i) const { return numbers_[work_.cell.operands[i].source]; }

  // Whether `value` is that function of two values that `accept` takes, in either order.
  template <typename Accept>
  bool IsPair(Function function, int value, Accept accept) const {
    const uint8_t* from = program_[value].arguments;
    return program_[value].function == function &&
           (accept(from[0], from[1]) || accept(from[1], from[0]));
  }

  // Any value is the identity of itself.
  Activated AsActivated(int value) const {
    // Those that Activate computes.
    constexpr Function kActivations[] = {
        Function::kClamp,     Function::kLeakyRelu, Function::kElu,  Function::kSigmoid,
        Function::kTanh,      Function::kSwish,     Function::kGelu, Function::kHardSigmoid,
        Function::kHardSwish, Function::kGeluTanh};
    const Instruction& own = program_[value];
    if (std::ranges::count(kActivations, own.function) == 0) return {{Function::kIdentity}, value};
    return {{own.function, {}, own.alpha, own.beta}, own.arguments[0]};
  }

  bool AddTerms(int value, CellForm::Sum& sum) const {
    const Instruction& own = program_[value];
    const auto fill = [](int& place, int with) {
      return place == kNone && (place = with) != kNone;
    };
    if (own.function == Function::kAdd) {
      return AddTerms(own.arguments[0], sum) && AddTerms(own.arguments[1], sum);
    }
    if (own.function == Function::kConstant) {
      return sum.constant == 0 && (sum.constant = own.alpha) != 0;
    }
    if (own.function != Function::kLoad) return false;
    const int operand = own.arguments[0];
    const Source source = work_.sources[operand];
    if (source.kind == Source::kResult) return false;
    if (source.kind == Source::kGate) return fill(sum.gate, source.index);
    if (work_.cell.operands[operand].strides[0] != 0) return fill(sum.sequence, operand);
    return fill(sum.biases[0], operand) || fill(sum.biases[1], operand);
  }

  bool ReadSum(int value, int number, bool has_gate = true) {
    CellForm::Sum& sum = form_.sums[number] = {};
    return AddTerms(value, sum) && (sum.gate != kNone) == has_gate;
  }

  bool ReadGate(int value, const Instruction& function, int number) {
    const Activated gate = AsActivated(value);
    return gate.function == function && ReadSum(gate.argument, number);
  }

  // Whether `value` is what the carry was at the step before.
  bool ReadCarry(int value) {
    if (program_[value].function != Function::kLoad) return false;
    form_.carry = program_[value].arguments[0];
    const Source source = work_.sources[form_.carry];
    return source.kind == Source::kResult && Result(source.index) == carry_;
  }

  bool ReadLstm(int h) {
    const auto is_kept = [&](int gate, int old) {
      return ReadGate(gate, form_.gating, 0) && ReadCarry(old);
    };
    const auto is_added = [&](int gate, int fresh) {
      return ReadGate(gate, form_.gating, 1) && ReadGate(fresh, form_.activation, 2);
    };
    return IsPair(Function::kMul, h, [&](int gate, int shown) {
      form_ = {CellForm::Kind::kLstm, AsActivated(gate).function, AsActivated(shown).function};
      carry_ = AsActivated(shown).argument;
      return ReadGate(gate, form_.gating, 3) && IsPair(Function::kAdd, carry_, [&](int x, int y) {
               return IsPair(Function::kMul, x, is_kept) && IsPair(Function::kMul, y, is_added);
             });
    });
  }

  bool ReadGru(int h) {
    carry_ = h;
    int update = kNone;
    const auto is_kept = [&](int gate, int old) {
      form_ = {CellForm::Kind::kGru, AsActivated(gate).function};
      update = gate;
      return ReadGate(gate, form_.gating, 0) && ReadCarry(old);
    };
    const auto is_reset = [&](int gate, int inner) {
      return ReadGate(gate, form_.gating, 1) && ReadSum(inner, 2);
    };
    const auto is_added = [&](int rest, int fresh) {
      const uint8_t* from = program_[rest].arguments;
      form_.activation = AsActivated(fresh).function;
      return program_[rest].function == Function::kSub && from[1] == update &&
             program_[from[0]].function == Function::kConstant && program_[from[0]].alpha == 1 &&
             IsPair(Function::kAdd, AsActivated(fresh).argument, [&](int x, int y) {
               return IsPair(Function::kMul, x, is_reset) && ReadSum(y, 3, false);
             });
    };
    return IsPair(Function::kAdd, h, [&](int x, int y) {
      return IsPair(Function::kMul, x, is_kept) && IsPair(Function::kMul, y, is_added);
    });
  }

  bool ReadSimple(int h) {
    form_ = {.activation = AsActivated(h).function};
    carry_ = kNone;
    return ReadGate(h, form_.activation, 0);
  }

  const Recurrence& work_;
  Instruction program_[kMaxInstructions];
  uint8_t numbers_[kMaxInstructions] = {};
  CellForm form_;
  int carry_ = kNone;  // Its new value.
};

}  // namespace tenon::device::cuda
