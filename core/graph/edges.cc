// Connecting a graph's nodes, and changing them afterwards.
#include <algorithm>
#include <unordered_set>

#include "core/graph/graph.h"

namespace tenon {
namespace {

bool ClosesLoop(const Output& source, const Node& node) {
  return IsBackEdge(source) && node.op->name.ends_with("Merge");
}

}  // namespace

void Graph::CheckEdge(const TypedOp& op, int index, const Output& source) const {
  CheckOutput(source);
  if (op.def == nullptr || source.node->op->def == nullptr) return;
  const Port& expected = op.inputs[index];
  const Port& found = source.node->op->outputs[source.index];
  if (found.dtype != expected.dtype) {
    Fail(Code::kInvalidArgument, "input '", OpContext(op).InputName(index), "' must be ",
         expected.dtype, ", but ", source, " is ", found.dtype);
  }
  if (expected.is_ref && !found.is_ref) {
    Fail(Code::kInvalidArgument, "input '", OpContext(op).InputName(index),
         "' must be a reference, but ", source, " is a value");
  }
}

// Throws if `source` depends on `node`.
void Graph::RequireNoCycle(const Node* source, const Node* node) const {
  if (edges_lead_forward_ && source->id < node->id) return;
  std::unordered_set<const Node*> seen = {node};
  for (std::vector<const Node*> pending = {node}; !pending.empty();) {
    const Node* current = pending.back();
    pending.pop_back();
    Require(current != source, "an edge from '", source->name, "' to '", node->name,
            "' would close a cycle");
    for (const auto& [next, index] : current->consumers) {
      if (!ClosesLoop(next->inputs[index], *next) && seen.insert(next).second)
        pending.push_back(next);
    }
    for (const Node* next : current->control_consumers) {
      if (seen.insert(next).second) pending.push_back(next);
    }
  }
}

void Graph::Link(Node* node) {
  for (int i = 0; i < node->inputs.size(); ++i) {
    const Output& source = node->inputs[i];
    source.node->consumers.push_back({node, i});
    edges_lead_forward_ &= source.node->id < node->id || ClosesLoop(source, *node);
  }
  for (Node* source : node->control_inputs) {
    source->control_consumers.push_back(node);
    edges_lead_forward_ &= source->id < node->id;
  }
}

void Graph::Unlink(Node* node) {
  for (const Output& source : node->inputs) {
    std::erase_if(source.node->consumers, [&](const Consumer& c) { return c.node == node; });
  }
  for (Node* source : node->control_inputs) std::erase(source->control_consumers, node);
}

void Graph::Connect(Node* node, std::vector<Output> inputs, std::vector<Node*> control_inputs) {
  Require(inputs.size() == node->op->inputs.size(), "expected ", node->op->inputs.size(),
          " inputs, but got ", inputs.size());
  for (int i = 0; i < inputs.size(); ++i) CheckEdge(*node->op, i, inputs[i]);
  for (const Node* source : control_inputs) CheckNode(source);
  node->inputs = std::move(inputs);
  node->control_inputs = std::move(control_inputs);
  Link(node);
}

// Swaps the node's state with `state`.
void Graph::Restore(Snapshot& state) {
  Node* node = state.node;
  const bool moves_edges =
      node->inputs != state.inputs || node->control_inputs != state.control_inputs;
  if (moves_edges) {
    Unlink(node);
    node->inputs.swap(state.inputs);
    node->control_inputs.swap(state.control_inputs);
  }
  if (node->op != state.op) {
    replaced_ops_.push_back(node->op);
    node->op.swap(state.op);
  }
  if (node->device != state.device) node->device.swap(state.device);
  if (moves_edges) Link(node);
  if (node->id < observed_nodes_) ++version_;
}

void Graph::Change(Snapshot next) {
  Restore(next);
  if (open_transactions_ > 0) undo_log_.push_back(std::move(next));
}

uint64_t Graph::Observe() const {
  observed_nodes_ = num_nodes();
  return version();
}

void Graph::SetInput(Node* node, int index, const Output& source) {
  CheckNode(node);
  if (index < 0 || index >= node->inputs.size()) {
    Fail(Code::kOutOfRange, Describe(node->name, *node->op), " has ", node->inputs.size(),
         " inputs, so there is no input ", index);
  }
  CheckEdge(*node->op, index, source);
  const bool closes_loop = ClosesLoop(source, *node);
  if (!closes_loop) RequireNoCycle(source.node, node);
  std::vector<Output> inputs = node->inputs;
  inputs[index] = source;
  Change({node, node->op, std::move(inputs), node->control_inputs, node->device});
  // A loop keeps the shapes that it was built with.
  if (!closes_loop) RefreshFacts(node);
}

void Graph::AddControlInput(Node* node, Node* source) {
  CheckNode(node);
  CheckNode(source);
  if (std::ranges::count(node->control_inputs, source) > 0) return;
  RequireNoCycle(source, node);
  std::vector<Node*> control_inputs = node->control_inputs;
  control_inputs.push_back(source);
  Change({node, node->op, node->inputs, std::move(control_inputs), node->device});
}

void Graph::ClearControlInputs(Node* node) {
  CheckNode(node);
  Change({node, node->op, node->inputs, {}, node->device});
}

void Graph::SetDevice(Node* node, std::string device) {
  CheckNode(node);
  Change({node, node->op, node->inputs, node->control_inputs, std::move(device)});
}

void Graph::SetOp(Node* node, std::shared_ptr<const TypedOp> op,
                  std::span<const Output> more_inputs) {
  CheckNode(node);
  std::vector<Output> inputs = node->inputs;
  inputs.insert(inputs.end(), more_inputs.begin(), more_inputs.end());
  Require(inputs.size() == op->inputs.size(), "it would take ", op->inputs.size(),
          " inputs, but has ", inputs.size());
  for (int i = 0; i < inputs.size(); ++i) CheckEdge(*op, i, inputs[i]);
  for (const Output& source : more_inputs) RequireNoCycle(source.node, node);
  Require(IsBackEdge({node, 0}) == op->name.ends_with("NextIteration") &&
              node->op->name.ends_with("Merge") == op->name.ends_with("Merge"),
          "the op of a loop's Merge or NextIteration cannot change");
  Require(op->outputs.size() >= node->num_outputs(), "it has ", node->num_outputs(),
          " outputs, and cannot go down to ", op->outputs.size());
  for (int i = 0; i < node->num_outputs(); ++i) {
    const Port& was = node->op->outputs[i];
    Require(op->outputs[i].dtype == was.dtype && op->outputs[i].is_ref == was.is_ref, "output ", i,
            " is ", was.dtype, ", and cannot become ", op->outputs[i].dtype);
  }
  Change({node, std::move(op), std::move(inputs), node->control_inputs, node->device});
  RefreshFacts(node);
}

}  // namespace tenon
