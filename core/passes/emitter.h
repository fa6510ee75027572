#pragma once

#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/passes/frozen_variables.h"
#include "core/passes/ir.h"

namespace tenon {

using Guards = std::vector<Instr*>;

// What became of one output of the graph.
struct Edge {
  Value* value = nullptr;  // Null if it is dead in every run.
  // It is also dead when one of these is. Its readers inherit them, which lets a constant inside a
  // branch stay a constant.
  Guards guards = {};
  // For a reference, the dtype of the variable that `value` holds.
  DType referent = DType::kInvalid;
};

// Appends instructions to a body. When optimising, it infers their facts, folds constants, reads
// frozen variables and reuses equal instructions as it goes.
class Emitter {
 public:
  // `frozen` is null when not optimising.
  Emitter(Body& body, Resources& resources, FrozenVariables* frozen)
      : body_(body), resources_(resources), frozen_(frozen) {}

  Body& body() const { return body_; }

  // For an op that has a kernel or is a view.
  std::vector<Edge> Apply(const std::shared_ptr<const TypedOp>& op, std::string name,
                          std::span<const Edge> inputs, Guards guards, bool pinned);
  // Adds the instruction as it is.
  Instr* Append(const std::shared_ptr<const TypedOp>& op, std::string name, Routing routing,
                std::span<const Edge> inputs, Guards guards);

  // The variable's current value if `edge` is a reference, and otherwise `edge`.
  Edge Dereference(const Edge& edge, const std::string& name, const Guards& guards = {});
  // A value that is dead exactly when `edge` is.
  Value* Materialize(const Edge& edge, const std::string& name);
  // Adds to `guards` those of `more` that it lacks. Many give way to one that stands for them all.
  void Unite(Guards& guards, std::span<Instr* const> more);
  // Instructions of which one is dead exactly when one of `edges` is.
  Guards DeadnessOf(std::span<const Edge> edges);

 private:
  std::vector<TensorFacts> Infer(const TypedOp& op, const std::string& name,
                                 std::span<const Edge> inputs);
  void NoteWrites(std::span<const Edge> inputs);

  Body& body_;
  Resources& resources_;
  FrozenVariables* frozen_;
  std::unordered_multimap<size_t, Instr*> pure_instrs_;
};

}  // namespace tenon
