#include "core/exec/program.h"

#include <algorithm>
#include <climits>
#include <unordered_map>

#include "core/graph/graph.h"

namespace tenon {
namespace {

constexpr int kAfterAllOps = INT_MAX;

using ProgramMap = std::unordered_map<const Body*, Program*>;

bool ReadsShapesOnly(const Program::Op& op) {
  return op.routing == Routing::kKernel && op.op->def->Has(kReadsShapesOnly);
}

// Its outputs point at its first input's elements.
bool IsAlias(Routing routing) {
  return routing == Routing::kView || routing == Routing::kSwitch || routing == Routing::kEnter;
}

// Its output owns its elements, since it may be carried from one iteration to the next.
bool IsCarrier(Routing routing) {
  return routing == Routing::kMerge || routing == Routing::kExit ||
         routing == Routing::kNextIteration;
}

class ProgramBuilder {
 public:
  ProgramBuilder(const ProgramMap& programs, bool optimize, Program& program)
      : programs_(programs), optimize_(optimize), program_(program) {}

  void Build(const Body& body) {
    for (const Value* param : body.params()) {
      program_.params.push_back(param->is_used() ? AddSlot(param, -1) : Program::kNoSlot);
    }
    // Outputs come first, because a loop's Merge reads one that a later op makes.
    program_.ops.reserve(body.instrs().size());
    for (const Instr& instr : body.instrs()) AddOp(instr);
    for (const Instr& instr : body.instrs()) AddInputs(instr);
    for (const Value* result : body.results()) {
      program_.results.push_back({result != nullptr ? SlotOf(result) : Program::kNoSlot, false});
    }
    if (optimize_) LinkConstants();
    FindLastUses();
    if (optimize_) FindPlannableSlots();
  }

 private:
  int AddSlot(const Value* value, int producer) {
    const int slot = static_cast<int>(program_.slots.size());
    program_.slots.emplace_back();
    producers_.push_back(producer);
    return slots_[value] = slot;
  }

  int SlotOf(const Value* value) {
    if (const auto known = slots_.find(value); known != slots_.end()) return known->second;
    if (value->constant() == nullptr) Fail(Code::kInternal, "a pass left a value with no producer");
    const int slot = AddSlot(value, -1);
    program_.slots[slot].constant = *value->constant();
    program_.slots[slot].is_lasting = true;
    return slot;
  }

  void AddOp(const Instr& instr) {
    const int index = indices_[&instr] = static_cast<int>(program_.ops.size());
    Program::Op& op =
        program_.ops.emplace_back(instr.op, instr.name, instr.routing, instr.may_be_dead, false);
    op.origin = instr.origin;
    op.first_output = static_cast<int>(program_.slots.size());
    for (const Value* output : instr.outputs) AddSlot(output, index);
    for (const Body* body : instr.bodies) op.bodies.push_back(programs_.at(body));
    if (instr.routing == Routing::kEnter && !instr.attrs().Bool("is_constant")) {
      enters_[instr.attrs().String("frame_name")].push_back(index);
    } else if (instr.routing == Routing::kLoopBegin) {
      open_loops_.push_back(index);
      op.first_iteration_enters = std::exchange(enters_[instr.attrs().String("frame_name")], {});
    } else if (instr.routing == Routing::kNextIteration) {
      program_.ops[open_loops_.back()].next_iterations.push_back(index);
    } else if (instr.routing == Routing::kLoopEnd) {
      op.partner = open_loops_.back();
      program_.ops[op.partner].partner = index;
      open_loops_.pop_back();
    }
  }

  void AddInputs(const Instr& instr) {
    const int index = indices_[&instr];
    Program::Op& op = program_.ops[index];
    bool has_only_lasting_inputs = true;
    for (int i = 0; i < instr.inputs.size(); ++i) {
      const int slot = SlotOf(instr.inputs[i]);
      if (producers_[slot] >= index && op.routing != Routing::kMerge) {
        Fail(Code::kInternal, "a pass left '", op.name, "' before its input");
      }
      op.inputs.push_back({slot, false});
      program_.slots[slot].readers.push_back(index);
      if (program_.slots[slot].is_lasting) continue;
      has_only_lasting_inputs = false;
      if (instr.op->inputs[i].by_value) op.changing_value_inputs.push_back(i);
    }
    for (const Instr* guard : instr.guards) op.guards.push_back(indices_.at(guard));
    op.is_settled =
        optimize_ && instr.is_pure() && (has_only_lasting_inputs || ReadsShapesOnly(op));
    for (const Value* output : instr.outputs) {
      program_.slots[slots_[output]].is_lasting = op.is_settled;
    }
  }

  void LinkConstants() {
    for (Program::Op& op : program_.ops) {
      for (const Program::Input& input : op.inputs) {
        const Tensor& constant = program_.slots[input.slot].constant;
        op.constants.push_back(constant ? &constant : nullptr);
      }
    }
  }

  void FindLastUses() {
    last_uses_.resize(program_.slots.size());
    for (size_t slot = 0; slot < last_uses_.size(); ++slot) {
      last_uses_[slot] = std::max(producers_[slot], 0);
    }
    for (int index = 0; index < program_.ops.size(); ++index) {
      const Program::Op& op = program_.ops[index];
      if (op.routing == Routing::kLoopBegin) open_loops_.push_back(index);
      if (op.routing == Routing::kLoopEnd) open_loops_.pop_back();
      if (ReadsShapesOnly(op)) continue;
      for (const Program::Input& input : op.inputs) NoteUse(input.slot, index);
    }
    for (auto result = program_.results.rbegin(); result != program_.results.rend(); ++result) {
      if (result->slot == Program::kNoSlot || program_.slots[result->slot].is_lasting) continue;
      result->is_last_use = std::exchange(last_uses_[result->slot], kAfterAllOps) != kAfterAllOps;
    }

    for (int slot = 0; slot < last_uses_.size(); ++slot) {
      if (program_.slots[slot].is_lasting || last_uses_[slot] >= std::ssize(program_.ops)) continue;
      // The next iteration takes these, and the loop's end drops any that are left.
      if (IsCarriedBack(slot)) continue;
      program_.ops[last_uses_[slot]].releases.push_back(slot);
    }
    std::vector<int> reads(last_uses_.size());
    for (int index = 0; index < program_.ops.size(); ++index) {
      std::vector<Program::Input>& inputs = program_.ops[index].inputs;
      for (const Program::Input& input : inputs) ++reads[input.slot];
      for (Program::Input& input : inputs) {
        const Program::SlotInfo& info = program_.slots[input.slot];
        input.is_last_use =
            IsCarriedBack(input.slot)
                ? info.readers.size() == 1
                : !info.is_lasting && reads[input.slot] == 1 && last_uses_[input.slot] == index;
      }
      for (const Program::Input& input : inputs) reads[input.slot] = 0;
    }
  }

  bool IsCarriedBack(int slot) const {
    return producers_[slot] >= 0 &&
           program_.ops[producers_[slot]].routing == Routing::kNextIteration;
  }

  // A value from outside a loop is needed until that loop ends.
  void NoteUse(int slot, int index) {
    const auto entered = std::ranges::upper_bound(open_loops_, producers_[slot]);
    const int until = entered != open_loops_.end() ? program_.ops[*entered].partner : index;
    last_uses_[slot] = std::max(last_uses_[slot], until);
  }

  // Aliases pass their lifetime, and any need for an owner, back to the slot that has the elements.
  void FindPlannableSlots() {
    std::vector<bool> needs_owner(last_uses_.size());
    for (size_t slot = 0; slot < last_uses_.size(); ++slot) {
      program_.slots[slot].live_until = last_uses_[slot];
      needs_owner[slot] = last_uses_[slot] == kAfterAllOps || program_.slots[slot].is_lasting;
    }
    for (auto op = program_.ops.rbegin(); op != program_.ops.rend(); ++op) {
      for (size_t i = 0; i < op->inputs.size(); ++i) {
        if (IsCarrier(op->routing) || op->op->inputs[i].kept)
          needs_owner[op->inputs[i].slot] = true;
      }
      for (int i = 0; i < op->op->outputs.size(); ++i) {
        const int slot = op->first_output + i;
        if (IsAlias(op->routing)) {
          const int source = op->inputs[0].slot;
          int& live_until = program_.slots[source].live_until;
          live_until = std::max(live_until, program_.slots[slot].live_until);
          if (needs_owner[slot]) needs_owner[source] = true;
        } else if (op->routing == Routing::kKernel) {
          program_.slots[slot].is_plannable =
              !needs_owner[slot] && IsPlain(op->op->outputs[i].carried());
        }
      }
    }
  }

  const ProgramMap& programs_;
  const bool optimize_;
  Program& program_;
  std::unordered_map<const Value*, int> slots_;
  std::unordered_map<const Instr*, int> indices_;
  std::vector<int> producers_;  // Per slot; -1 for parameters and constants.
  std::vector<int> last_uses_;
  std::vector<int> open_loops_;
  std::unordered_map<std::string_view, std::vector<int>> enters_;  // Of loops not yet begun.
};

}  // namespace

void Program::KeepAllValues() {
  for (Op& op : ops) {
    op.releases.clear();
    for (Input& input : op.inputs) input.is_last_use = false;
  }
  for (Input& result : results) result.is_last_use = false;
}

std::deque<Program> BuildPrograms(const Module& module, bool optimize) {
  // Failing now spares the caller a run that does half of its writes.
  for (const Instr& instr : module.front().instrs()) {
    if (instr.routing != Routing::kUnrunnable || instr.may_be_dead) continue;
    try {
      FailUnrunnable(*instr.op);
    } catch (Error& error) {
      error.AddContext(Describe(instr.name, *instr.op));
      throw;
    }
  }
  std::deque<Program> programs;
  ProgramMap by_body;
  for (const Body& body : module) by_body[&body] = &programs.emplace_back();
  for (const Body& body : module) ProgramBuilder(by_body, optimize, *by_body[&body]).Build(body);
  return programs;
}

void FailUnrunnable(const TypedOp& op) {
  if (op.def == nullptr) Fail(Code::kUnimplemented, "Tenon does not implement the op ", op.name);
  Fail(Code::kInvalidArgument, "the run needs this placeholder; feed it a value of dtype ",
       op.outputs[0].dtype, " and shape ", op.attrs.GetShape("shape"));
}

}  // namespace tenon
