#include "core/graph/graph.h"

#include <algorithm>
#include <charconv>

namespace tenon {
namespace {

void CheckEdge(const Node& node, int i, const Output& source) {
  const Port& expected = node.op->inputs[i];
  const Port& found = source.node->op->outputs[source.index];
  if (source.node->op->def == nullptr) return;
  if (found.dtype != expected.dtype) {
    Fail(Code::kInvalidArgument, "input '", OpContext(*node.op).InputName(i), "' must be ",
         expected.dtype, ", but ", source, " is ", found.dtype);
  }
  if (expected.is_ref && !found.is_ref) {
    Fail(Code::kInvalidArgument, "input '", OpContext(*node.op).InputName(i),
         "' must be a reference, but ", source, " is a value");
  }
}

}  // namespace

void AppendTo(std::string& out, const Output& output) {
  out += StrCat(output.node->name, ":", output.index);
}

bool IsBackEdge(const Output& input) {
  const std::string& op = input.node->op->name;
  return op == "NextIteration" || op == "RefNextIteration";
}

std::string Describe(std::string_view node_name, const TypedOp& op) {
  return StrCat("node '", node_name, "' (", op.name, ")");
}

TensorName ParseTensorName(std::string_view name) {
  if (name.starts_with('^')) return {name.substr(1), TensorName::kControl};
  const size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return {name, 0};
  int index = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + colon + 1, end, index);
  if (error != std::errc() || stop != end || index < 0) return {name, 0};
  return {name.substr(0, colon), index};
}

Graph::Graph(const OpTable& ops) : ops_(ops) {}
Graph::~Graph() = default;

Node* Graph::FindNode(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

Output Graph::FindOutput(std::string_view name) const {
  const TensorName parsed = ParseTensorName(name);
  const Output output{FindNode(parsed.node), parsed.index};
  if (output.node == nullptr) Fail(Code::kNotFound, "the graph has no node '", parsed.node, "'");
  CheckOutput(output);
  return output;
}

void Graph::CheckOutput(const Output& output) const {
  Require(output.node != nullptr, "the operation is null");
  const Node& node = *output.node;
  Require(node.graph == this, "node '", node.name, "' belongs to another graph");
  if (output.index >= 0 && output.index < node.num_outputs()) return;
  if (node.op->def == nullptr) {
    Fail(Code::kUnimplemented, Describe(node.name, *node.op), ": Tenon does not implement this op");
  }
  Fail(Code::kOutOfRange, Describe(node.name, *node.op), " has ", node.num_outputs(),
       " outputs, so there is no output ", output.index);
}

Node* Graph::AddNode(std::string name, std::shared_ptr<const TypedOp> op, std::string device) {
  Require(!by_name_.contains(name), "the graph already has a node named '", name, "'");
  Node* node = nodes_.emplace_back(std::make_unique<Node>()).get();
  node->graph = this;
  node->id = num_nodes() - 1;
  node->name = std::move(name);
  node->device = std::move(device);
  node->op = std::move(op);
  by_name_.emplace(node->name, node);
  return node;
}

void Graph::Connect(Node* node, std::vector<Output> inputs, std::vector<Node*> control_inputs) {
  Require(inputs.size() == node->op->inputs.size(), "expected ", node->op->inputs.size(),
          " inputs, but got ", inputs.size());
  for (int i = 0; i < inputs.size(); ++i) {
    CheckOutput(inputs[i]);
    if (node->op->def != nullptr) CheckEdge(*node, i, inputs[i]);
  }
  node->inputs = std::move(inputs);
  node->control_inputs = std::move(control_inputs);
  for (int i = 0; i < node->inputs.size(); ++i)
    node->inputs[i].node->consumers.push_back({node, i});
  for (Node* source : node->control_inputs) source->control_consumers.push_back(node);
}

void Graph::RemoveNodesFrom(int first_id) {
  for (int id = 0; id < first_id; ++id) {
    std::erase_if(node(id)->consumers, [&](const Consumer& c) { return c.node->id >= first_id; });
    std::erase_if(node(id)->control_consumers, [&](const Node* n) { return n->id >= first_id; });
  }
  for (; num_nodes() > first_id; nodes_.pop_back()) {
    by_name_.erase(nodes_.back()->name);
    facts_.erase(nodes_.back().get());
  }
}

}  // namespace tenon
