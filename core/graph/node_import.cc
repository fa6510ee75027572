#include "core/graph/node_import.h"

#include <algorithm>

#include "core/graph/function.h"
#include "core/graph/proto_convert.h"
#include "proto/graph.pb.h"

namespace tenon {
namespace {

constexpr int kMaxUnknownOutputs = 1 << 16;

// Each such op belongs to one node, which no other thread can see yet.
TypedOp& UnknownOp(Node& node) { return const_cast<TypedOp&>(*node.op); }

}  // namespace

Attrs AttrsOf(const proto::NodeDef& def) {
  Attrs attrs;
  for (const proto::AttrEntry& entry : def.attr()) {
    try {
      attrs.Set(entry.key(), FromProto(entry.value()));
    } catch (Error& error) {
      error.AddContext(StrCat("node '", def.name(), "', attribute '", entry.key(), "'"));
      throw;
    }
  }
  return attrs;
}

Node* AddImportedNode(Graph& graph, const FunctionLibrary& library, const proto::NodeDef& def,
                      std::string name, Attrs attrs) {
  Require(!def.op().empty(), "node '", def.name(), "' has no op");
  const OpDef* op = def.op().starts_with('_') ? nullptr : graph.ops().Find(def.op());
  if (const auto function = library.find(def.op()); function != library.end()) {
    op = &function->second->signature();
  }
  if (op == nullptr) {
    auto unknown = std::make_shared<TypedOp>(def.op(), nullptr, std::move(attrs));
    unknown->outputs.resize(1);
    return graph.AddNode(std::move(name), std::move(unknown), def.device());
  }
  try {
    return graph.AddNode(std::move(name), MakeTypedOp(*op, std::move(attrs)), def.device());
  } catch (Error& error) {
    error.AddContext(StrCat("node '", def.name(), "' (", def.op(), ")"));
    throw;
  }
}

Output ImportedOutput(Node* node, int index) {
  if (node->op->def == nullptr && index >= node->num_outputs() && index < kMaxUnknownOutputs) {
    UnknownOp(*node).outputs.resize(index + 1);
  }
  Require(index >= 0 && index < node->num_outputs(), "it reads output ", index, " of '", node->name,
          "', which has ", node->num_outputs());
  return {node, index};
}

void ConnectImportedNode(Node* node, std::vector<Output> inputs,
                         std::vector<Node*> control_inputs) {
  if (node->op->def == nullptr) {
    for (const Output& input : inputs) {
      UnknownOp(*node).inputs.push_back(input.node->op->outputs[input.index]);
    }
  }
  std::ranges::sort(control_inputs, {}, &Node::id);
  control_inputs.erase(std::ranges::unique(control_inputs).begin(), control_inputs.end());
  node->graph->Connect(node, std::move(inputs), std::move(control_inputs));
  for (size_t i = 0; i < node->inputs.size(); ++i) {
    const Output& input = node->inputs[i];
    if (input.dtype() == DType::kInvalid) {
      UnknownOp(*input.node).outputs[input.index].dtype = node->op->inputs[i].dtype;
    }
  }
}

void RequireAcyclic(const Graph& graph, int first_id) {
  std::vector<int> waiting(graph.num_nodes() - first_id);
  const auto for_each_successor = [&](const Node* node, const auto& visit) {
    for (const Consumer& consumer : node->consumers) {
      const bool closes_loop = consumer.node->op->name.ends_with("Merge") &&
                               IsBackEdge(consumer.node->inputs[consumer.index]);
      if (!closes_loop) visit(consumer.node);
    }
    for (const Node* consumer : node->control_consumers) visit(consumer);
  };
  for (int id = first_id; id < graph.num_nodes(); ++id) {
    for_each_successor(graph.node(id), [&](const Node* next) { ++waiting[next->id - first_id]; });
  }
  std::vector<const Node*> ready;
  for (int id = first_id; id < graph.num_nodes(); ++id) {
    if (waiting[id - first_id] == 0) ready.push_back(graph.node(id));
  }
  for (size_t i = 0; i < ready.size(); ++i) {
    for_each_successor(ready[i], [&](const Node* next) {
      if (--waiting[next->id - first_id] == 0) ready.push_back(next);
    });
  }
  for (int id = first_id; id < graph.num_nodes(); ++id) {
    Require(waiting[id - first_id] == 0, "node '", graph.node(id)->name,
            "' is in, or depends on, a cycle");
  }
}

}  // namespace tenon
