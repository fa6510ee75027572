// What passes work on: a list of instructions in the order that they will run, with calls inlined.
// Order stands in for control edges, so a pass may move a pure instruction but no other.
#pragma once

#include <deque>
#include <initializer_list>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/device/placement.h"
#include "core/graph/op_def.h"

namespace tenon {

class Body;
struct Instr;

// How the executor treats an instruction.
enum class Routing : uint8_t {
  kKernel,
  kView,
  kUnrunnable,  // An op that we lack, or a placeholder that was not fed.
  // These run their `bodies`. A call is left only where it is recursive.
  kCall,
  kIf,
  kCase,
  kWhile,
  // Version 1 control flow. Each loop's instructions lie between a kLoopBegin and a kLoopEnd.
  kSwitch,
  kMerge,
  kEnter,
  kExit,
  kNextIteration,
  kLoopBegin,
  kLoopEnd,
  kDead,  // A Merge's input that can never be live.
};

// A constant, a parameter or an instruction's output. Its facts hold in every run, so passes may
// rely on them; variables that the program does not write appear as constants.
struct Value {
  const Shape& shape() const { return facts.shape; }
  // Null unless this is a constant.
  const Tensor* constant() const { return facts.value ? &facts.value : nullptr; }
  // The one instruction that reads this, unless there are more or it is a result.
  Instr* sole_user() const;
  bool is_used() const { return is_result || !users.empty(); }
  bool may_be_dead() const;

  DType dtype = DType::kInvalid;
  TensorFacts facts;
  Instr* producer = nullptr;
  std::vector<Instr*> users;  // Once for each use.
  bool is_result = false;
};

// Change `inputs` and `guards` only through Body, which keeps the reverse lists right.
struct Instr {
  bool Is(std::string_view op_name) const { return op->name == op_name; }
  bool IsAnyOf(std::initializer_list<std::string_view> op_names) const;
  bool is_pure() const;
  const Attrs& attrs() const { return op->attrs; }
  Value* output() const { return outputs.front(); }

  std::shared_ptr<const TypedOp> op;
  std::string name;
  Routing routing = Routing::kKernel;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  // For kIf, then and else. For kWhile, the condition and the loop body.
  std::vector<Body*> bodies;
  // The id of the top-level node that lowering made it for, or -1.
  int origin = -1;
  // The one that its node asked for.
  int device = device::kAnywhere;
  // It runs even if its outputs are unused.
  bool pinned = false;
  // It is downstream of a Switch, and is skipped if an input or one of its guards is dead.
  bool may_be_dead = false;
  std::vector<Instr*> guards;
  std::vector<Instr*> guarded;
  std::list<Instr>::iterator position;
};

// The top level of a run, or one function that it enters.
class Body {
 public:
  Body() = default;
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;

  // Inserting while iterating is safe. Nothing leaves the list until RemoveUnused.
  std::list<Instr>& instrs() { return instrs_; }
  const std::list<Instr>& instrs() const { return instrs_; }
  const std::vector<Value*>& params() const { return params_; }
  // In a loop body, null stands for a value that no iteration changes.
  const std::vector<Value*>& results() const { return results_; }

  Value* AddParam(DType dtype, const Shape& shape);
  void AddResult(Value* value);
  void SetResult(int index, Value* value);
  // Equal small tensors give the same Value.
  Value* Constant(Tensor tensor);

  // The device that instructions ask for when they are added.
  int device = device::kAnywhere;

  // Adds an instruction before `before`, or at the end if that is null. Its outputs' facts are left
  // unknown.
  Instr* Add(Instr* before, std::shared_ptr<const TypedOp> op, std::string name,
             std::span<Value* const> inputs, std::span<Instr* const> guards = {});
  // Adds a built-in op that computes part or all of what `model` does, just before it and under its
  // name. Type and count attributes come from the inputs, and shapes are inferred. It is dead
  // whenever the instructions between `inputs` and `model` would have been.
  Instr* Insert(Instr* model, std::string_view op, const std::vector<Value*>& inputs,
                Attrs attrs = {});
  // Insert, and then Redirect from `last` to the new instruction.
  Instr* Replace(Instr* last, std::string_view op, const std::vector<Value*>& inputs,
                 Attrs attrs = {});
  // Moves all uses of `from`'s outputs to those of `to`, as far as `to` has outputs.
  void Redirect(Instr* from, Instr* to);
  void ReplaceUses(Value* from, Value* to);
  void AddInput(Instr* instr, Value* input);
  void SetInput(Instr* instr, int index, Value* input);

  // Removes instructions that nothing needs, and frees constants that nothing reads.
  void RemoveUnused();

 private:
  // `user` is null for the results. TakePlace gives one place where it has `value`, or -1.
  void NotePlace(const Instr* user, const Value* value, int index);
  int TakePlace(const Instr* user, const Value* value);

  std::list<Instr> instrs_;
  std::deque<Value> values_;
  std::vector<Value*> params_;
  std::vector<Value*> results_;
  std::unordered_map<std::string, Value*> constants_;
  // Where values lie far down a list, which would be quadratic to search. Some may have left.
  std::multimap<std::pair<const Instr*, const Value*>, int> far_places_;
};

// All the bodies of one run. The first is the top level.
using Module = std::deque<Body>;

// One line per instruction, for tests and debugging.
void AppendTo(std::string& out, const Body& body);

}  // namespace tenon
