#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/graph/function.h"
#include "core/ops/gradient.h"

namespace tenon::autodiff {

// Appends a rule's ops to a graph, whose lock the caller holds if others can see it.
class GraphBuilder : public Builder {
 public:
  // Nodes are named "`scope`/Op", or "Op" if it is empty.
  explicit GraphBuilder(Graph& graph, std::string scope = "")
      : graph_(graph),
        walk_name_(StrCat(scope, "_", graph.num_nodes())),
        scope_(std::move(scope)) {}

  Graph& graph() const { return graph_; }
  const std::string& scope() const { return scope_; }
  void set_scope(std::string scope) { scope_ = std::move(scope); }

  Value Wrap(const Output& output);
  Values WrapOutputs(Node* node);
  // What a value stands for, in whichever graph.
  static const Output& OutputOf(const Value& value);
  static const TensorFacts& FactsOf(const Value& value);
  // A tensor of this builder's graph that has the value.
  virtual Output Use(const Value& value) { return OutputOf(value); }

  Node* AddNode(std::string_view op, std::span<const Value> inputs, Attrs attrs);
  // A placeholder that will be a function's argument.
  Value AddArgument(std::string_view name, DType dtype, const TensorFacts& facts = {});
  // Adds the function to the graph, and a PartitionedCall or StatefulPartitionedCall of it.
  Node* AddCall(const std::shared_ptr<const Function>& function, std::span<const Value> inputs);

  Values Apply(std::string_view op, std::span<const Value> inputs, Attrs attrs) override;
  Value Constant(Tensor value) override;
  Value DynamicShape(const Value& x, DType dtype) override;
  VariableType TypeOfVariable(const Value& handle) override;
  std::string WalkName() const override { return walk_name_; }

 private:
  Graph& graph_;
  std::string walk_name_;
  std::string scope_;
};

// What Identity nodes pass on as `output`.
Output SourceOf(Output output);

std::vector<DType> DTypesOf(std::span<const Port> ports);

}  // namespace tenon::autodiff
