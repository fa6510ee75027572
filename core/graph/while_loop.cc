#include "core/graph/while_loop.h"

#include <algorithm>

#include "core/graph/build.h"

namespace tenon {
namespace {

class LoopBuilder {
 public:
  LoopBuilder(Graph& graph, const std::string& name) : graph_(graph), scope_(name) {
    for (int i = 1; graph.HasScope(scope_); ++i) scope_ = StrCat(name, "_", i);
  }

  std::vector<Output> Build(std::span<const Output> initial_values, const LoopPart& condition,
                            const LoopPart& body) {
    std::vector<Output> merges;
    for (const Output& value : initial_values) {
      const Output enter = Add("Enter", {value}, {{"frame_name", scope_}});
      merges.push_back(Add("Merge", {enter, enter}));
    }
    const Output predicate = Copy(condition, "cond", merges).front();
    const Output proceeds = Add("LoopCond", {predicate});

    std::vector<Output> current;
    current.reserve(merges.size());
    for (const Output& merge : merges)
      current.push_back({Add("Switch", {merge, proceeds}).node, 1});
    const std::vector<Output> next = Copy(body, "body", current);

    std::vector<Output> results;
    for (size_t i = 0; i < merges.size(); ++i) {
      Require(next[i].dtype() == merges[i].dtype(), "variable ", i, " starts as ",
              merges[i].dtype(), ", but the body gives ", next[i].dtype());
      graph_.SetInput(merges[i].node, 1, Add("NextIteration", {next[i]}));
      results.push_back(Add("Exit", {{current[i].node, 0}}));
    }
    return results;
  }

 private:
  Output Add(const std::string& op, std::vector<Output> inputs, Attrs attrs = {}) {
    const std::string name = graph_.UniqueName(StrCat(scope_, "/", op));
    return {BuildNode(graph_, {op, name, std::move(inputs), std::move(attrs)}), 0};
  }

  std::vector<Output> Copy(const LoopPart& part, const char* part_name,
                           std::span<const Output> values) {
    for (const auto& [name, function] : part.graph.functions()) graph_.AddFunction(function);
    NodeCopier copier(graph_);
    for (size_t i = 0; i < values.size(); ++i) copier.Replace(part.inputs[i], values[i]);
    std::vector<const Node*> nodes;
    for (int id = 0; id < part.graph.num_nodes(); ++id) {
      const Node* node = part.graph.node(id);
      if (std::ranges::count(part.inputs, node, &Output::node) == 0) nodes.push_back(node);
    }
    copier.Copy(nodes, StrCat(scope_, "/", part_name, "/"));

    // A node with no inputs joins the loop by waiting for a node that runs in each iteration. For
    // the body that cannot be a Switch, which also runs when the loop ends.
    Node* pivot = values.front().node;
    for (const Node* node : nodes) {
      Node* copy = copier.Find(node);
      if (!copy->inputs.empty() || !copy->control_inputs.empty()) continue;
      if (pivot->op->name == "Switch") pivot = Add("Identity", {values.front()}).node;
      graph_.AddControlInput(copy, pivot);
    }
    std::vector<Output> outputs;
    for (const Output& output : part.outputs) {
      part.graph.CheckOutput(output);
      outputs.push_back(copier.Find(output));
    }
    return outputs;
  }

  Graph& graph_;
  std::string scope_;
};

}  // namespace

std::vector<Output> BuildWhileLoop(Graph& graph, const std::string& name,
                                   std::span<const Output> initial_values,
                                   const LoopPart& condition, const LoopPart& body) {
  GraphTransaction transaction(graph);
  try {
    std::vector<Output> results = LoopBuilder(graph, name).Build(initial_values, condition, body);
    transaction.Commit();
    return results;
  } catch (Error& error) {
    error.AddContext(StrCat("loop '", name, "'"));
    throw;
  }
}

}  // namespace tenon
