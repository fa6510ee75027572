#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "core/passes/ir.h"

namespace tenon {

// A body with its values numbered and their lifetimes worked out. It is immutable, and independent
// of the shapes of any one call.
struct Program {
  struct Input {
    int slot;
    bool is_last_use;
  };

  struct Op {
    std::shared_ptr<const TypedOp> op;
    std::string name;
    Routing routing;
    bool may_be_dead;
    // Its outputs follow from constants and shapes alone, so they are kept from call to call.
    bool is_settled;
    std::vector<Input> inputs = {};
    int first_output = 0;
    int origin = -1;                            // See Instr.
    std::vector<const Tensor*> constants = {};  // Per input; empty if not optimising.
    std::vector<int> changing_value_inputs = {};
    std::vector<int> guards = {};
    std::vector<int> releases = {};  // Slots that nothing needs afterwards.
    std::vector<const Program*> bodies = {};
    int partner = 0;  // Links a loop's two markers.
    // On a loop's first marker: the ops that feed the next iteration, and those that fed the first.
    std::vector<int> next_iterations = {};
    std::vector<int> first_iteration_enters = {};
  };

  struct SlotInfo {
    Tensor constant;
    std::vector<int> readers;
    // It outlives the call: it is a constant or a settled op's output.
    bool is_lasting = false;
    // It may live in the arena, from its producer until op `live_until`.
    bool is_plannable = false;
    int live_until = 0;
  };

  static constexpr int kNoSlot = -1;

  // Lets no value go before the frame does, so that steps may run in any order that has their
  // inputs ready.
  void KeepAllValues();

  std::vector<Op> ops;
  std::vector<SlotInfo> slots;
  std::vector<int> params;     // kNoSlot for those that nothing reads.
  std::vector<Input> results;  // kNoSlot where the body has no result.
};

// One program for each body, in the same order. Unless `optimize` is set, they use no arena and
// keep nothing between calls. Throws if the top level has an op that would surely fail to run.
std::deque<Program> BuildPrograms(const Module& module, bool optimize);

// The error of an op that is Routing::kUnrunnable.
[[noreturn]] void FailUnrunnable(const TypedOp& op);

}  // namespace tenon
