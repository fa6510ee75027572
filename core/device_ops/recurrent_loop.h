// Runs all the iterations of a recurrent layer's loop as one command.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/base/tensor.h"
#include "core/graph/typed_op.h"

namespace tenon::device {

// A While whose iterations take items from lists, multiply by weights, and apply elementwise
// functions. It names the inputs of _AdvanceLoop by number: the loop's variables, then constants.
struct RecurrentLoop final : Object {
  static constexpr std::string_view kKind = "recurrent loop";

  // A float32 value of an iteration.
  struct Term {
    enum class Kind : uint8_t {
      kInput,     // Input `x`, which no iteration changes.
      kState,     // Input `x`, as the iteration before left it.
      kItem,      // Of list `x`, at counter `y`.
      kProduct,   // Term `x` times input `y`.
      kSlice,     // Of the last axis of term `x`.
      kFunction,  // Of terms `x` and `y`.
    };

    Kind kind;
    int x;
    int y = 0;
    int64_t begin = 0;
    int64_t length = 0;
    std::string function = {};
    float alpha = 0;
    float beta = 0;
  };

  // What an iteration does to one of the variables.
  struct Change {
    enum class Kind : uint8_t { kCount, kAssign, kSetItem };

    Kind kind;
    int variable;
    int term = 0;
    int index = 0;  // Of an item: a counter, or an input that stays the same.
  };

  // The loop goes on while every counter is less than its limit, which is an input.
  struct Bound {
    int counter;
    int limit;
  };

  std::string_view kind() const override { return kKind; }

  int device = 0;
  std::vector<Term> terms;  // Each comes after those that it uses.
  std::vector<Change> changes;
  std::vector<Bound> bounds;
};

// _AdvanceLoop goes just before the While, and gives each changed variable as it is after the last
// iteration. Where the values or the device do not suit, it gives them unchanged, and the While
// does the work. Its last input, after those of these dtypes, holds the RecurrentLoop.
std::shared_ptr<const TypedOp> AdvanceLoopOp(const RecurrentLoop& loop, std::vector<DType> inputs);

}  // namespace tenon::device
