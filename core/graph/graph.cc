#include "core/graph/graph.h"

#include <algorithm>
#include <charconv>
#include <unordered_set>

#include "core/graph/function.h"

namespace tenon {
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

bool IsValidNodeName(std::string_view name) {
  const auto is_alphanumeric = [](char c) {
    return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  };
  const auto is_allowed = [&](char c) {
    return is_alphanumeric(c) || std::string_view("_./->").find(c) != std::string_view::npos;
  };
  return !name.empty() && (is_alphanumeric(name[0]) || name[0] == '.' || name[0] == '_') &&
         std::ranges::all_of(name, is_allowed);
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

void Graph::CheckNode(const Node* node) const {
  Require(node != nullptr, "the operation is null");
  Require(node->graph == this, "node '", node->name, "' belongs to another graph");
}

void Graph::CheckOutput(const Output& output) const {
  CheckNode(output.node);
  const Node& node = *output.node;
  if (output.index >= 0 && output.index < node.num_outputs()) return;
  if (node.op->def == nullptr) {
    Fail(Code::kUnimplemented, Describe(node.name, *node.op), ": Tenon does not implement this op");
  }
  Fail(Code::kOutOfRange, Describe(node.name, *node.op), " has ", node.num_outputs(),
       " outputs, so there is no output ", output.index);
}

std::string Graph::UniqueName(std::string_view base) {
  std::string name(base);
  if (FindNode(name) == nullptr) return name;
  int& suffix = next_suffix_[name];
  while (FindNode(name) != nullptr) name = StrCat(base, "_", ++suffix);
  return name;
}

bool Graph::HasScope(std::string_view scope) const {
  return std::ranges::any_of(nodes_, [&](const auto& node) {
    const std::string& name = node->name;
    return name.starts_with(scope) && (name.size() == scope.size() || name[scope.size()] == '/');
  });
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

void Graph::RemoveNodesFrom(int first_id) {
  // Each source is swept once, however many of the nodes read it.
  std::unordered_set<Node*> sources;
  for (int id = first_id; id < num_nodes(); ++id) {
    for (const Output& input : node(id)->inputs) sources.insert(input.node);
    sources.insert(node(id)->control_inputs.begin(), node(id)->control_inputs.end());
  }
  for (Node* source : sources) {
    std::erase_if(source->consumers, [&](const Consumer& c) { return c.node->id >= first_id; });
    std::erase_if(source->control_consumers, [&](const Node* n) { return n->id >= first_id; });
  }
  for (; num_nodes() > first_id; nodes_.pop_back()) {
    by_name_.erase(nodes_.back()->name);
    facts_.erase(nodes_.back().get());
  }
  next_suffix_.clear();
}

void Graph::AddFunction(const std::shared_ptr<const Function>& function) {
  const std::string& name = function->name();
  Require(ops_.Find(name) == nullptr, "a function cannot be named '", name, "', as an op is");
  const auto [entry, is_new] = functions_.emplace(name, function);
  Require(is_new || entry->second->IsSameAs(*function),
          "the graph already has a different function named '", name, "'");
}

void Graph::AddFunctionWithCallees(const std::shared_ptr<const Function>& function) {
  std::vector<std::string> added;
  const auto add = [&](const std::shared_ptr<const Function>& each) {
    if (!functions_.contains(each->name())) added.push_back(each->name());
    AddFunction(each);
  };
  try {
    add(function);
    for (const auto& [name, callee] : function->callees()) add(callee);
  } catch (...) {
    for (const std::string& name : added) functions_.erase(name);
    throw;
  }
}

std::shared_ptr<const Function> Graph::FindFunction(std::string_view name) const {
  const auto found = functions_.find(name);
  return found == functions_.end() ? nullptr : found->second;
}

}  // namespace tenon
