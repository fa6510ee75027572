// Finding, copying and evaluating parts of a graph.
#include <algorithm>
#include <set>
#include <unordered_set>

#include "core/graph/bind.h"
#include "core/graph/build.h"
#include "core/graph/function.h"

namespace tenon {
namespace {

// A loop is known by its frame's name, which a copy must not share with its original.
std::shared_ptr<const TypedOp> OpOfCopy(const Node& node, std::string_view prefix) {
  const TypedOp& op = *node.op;
  if (prefix.empty() || (op.name != "Enter" && op.name != "RefEnter")) return node.op;
  Attrs attrs = op.attrs;
  attrs.Set("frame_name", StrCat(prefix, attrs.String("frame_name")));
  return MakeTypedOp(*op.def, std::move(attrs));
}

bool CanEvaluate(const TypedOp& op) {
  return op.def != nullptr && op.def->spec.effect == Effect::kPure && !op.def->Has(kEngineOp) &&
         !op.def->Has(kSessionConstant) &&
         std::ranges::none_of(op.attrs.entries(), [](const Attrs::Entry& entry) {
           return entry.second.kind() == AttrKind::kPlaceholder;
         });
}

Tensor EvaluateOrThrow(const Graph& graph, const Output& output) {
  Resources no_resources;
  std::unordered_map<const Node*, std::vector<Tensor>> computed;
  const auto value_of = [&](const Output& each) {
    const auto found = computed.find(each.node);
    return found != computed.end() ? found->second[each.index] : graph.FactsOf(each).value;
  };
  for (std::vector<Output> pending = {output}; !pending.empty();) {
    const Node& node = *pending.back().node;
    if (value_of(pending.back())) {
      pending.pop_back();
      continue;
    }
    if (!CanEvaluate(*node.op) || computed.contains(&node)) return {};
    std::vector<Tensor> values;
    for (const Output& input : node.inputs) {
      if (Tensor value = value_of(input)) {
        values.push_back(std::move(value));
      } else {
        pending.push_back(input);
      }
    }
    if (values.size() < node.inputs.size()) continue;
    std::vector<const Tensor*> inputs;
    inputs.reserve(values.size());
    for (const Tensor& value : values) inputs.push_back(&value);
    computed[&node] = Evaluate(*node.op, {node.name, no_resources}, inputs);
  }
  return value_of(output);
}

}  // namespace

void NodeCopier::Replace(const Output& original, const Output& replacement) {
  replacements_[original.node][original.index] = replacement;
}

void NodeCopier::Copy(std::span<const Node* const> nodes, std::string_view prefix) {
  for (const Node* node : nodes) {
    Add(*node, target_.UniqueName(StrCat(prefix, node->name)), OpOfCopy(*node, prefix));
  }
  Connect(nodes);
}

void NodeCopier::CopyAs(std::span<const Node* const> nodes,
                        FunctionRef<std::string(const Node&)> name_of) {
  for (const Node* node : nodes) Add(*node, name_of(*node), node->op);
  Connect(nodes);
}

void NodeCopier::Add(const Node& original, std::string name, std::shared_ptr<const TypedOp> op) {
  Node* copy = target_.AddNode(std::move(name), std::move(op), original.device);
  copy->hints = original.hints;
  copy->full_type = original.full_type;
  copies_[&original] = copy;
}

void NodeCopier::Connect(std::span<const Node* const> originals) {
  for (const Node* node : originals) {
    try {
      Connect(*node);
    } catch (Error& error) {
      error.AddContext(Describe(node->name, *node->op));
      throw;
    }
  }
}

void NodeCopier::Connect(const Node& original) {
  std::vector<Output> inputs;
  for (const Output& input : original.inputs) {
    inputs.push_back(Find(input));
    Require(inputs.back().node != nullptr, "it reads ", input,
            ", which is neither an input nor among the operations given");
  }
  std::vector<Node*> control_inputs;
  for (const Node* source : original.control_inputs) {
    if (Node* copy = Find(source)) {
      control_inputs.push_back(copy);
    } else {
      Require(replacements_.contains(source), "it waits for '", source->name,
              "', which is neither an input nor among the operations given");
    }
  }
  target_.Connect(Find(&original), std::move(inputs), std::move(control_inputs));
}

Output NodeCopier::Find(const Output& original) const {
  if (const auto node = replacements_.find(original.node); node != replacements_.end()) {
    const auto found = node->second.find(original.index);
    if (found != node->second.end()) return found->second;
  }
  return {Find(original.node), original.index};
}

Node* NodeCopier::Find(const Node* original) const {
  const auto found = copies_.find(original);
  return found == copies_.end() ? nullptr : found->second;
}

std::vector<const Node*> NodesNeededFor(std::span<const Output> outputs,
                                        std::span<const Node* const> targets,
                                        std::span<const Output> boundary) {
  std::set<std::pair<const Node*, int>> stops;
  for (const Output& output : boundary) stops.emplace(output.node, output.index);
  std::vector<const Node*> needed;
  std::unordered_set<const Node*> seen;
  const auto need_node = [&](const Node* node) {
    if (seen.insert(node).second) needed.push_back(node);
  };
  const auto need = [&](const Output& output) {
    if (!stops.contains({output.node, output.index})) need_node(output.node);
  };
  const auto wait_for = [&](const Node* node) {
    if (node->num_outputs() != 1 || !stops.contains({node, 0})) need_node(node);
  };
  std::ranges::for_each(outputs, need);
  std::ranges::for_each(targets, wait_for);
  for (size_t i = 0; i < needed.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    const Node& node = *needed[i];
    std::ranges::for_each(node.inputs, need);
    std::ranges::for_each(node.control_inputs, wait_for);
  }
  std::ranges::sort(needed, {}, &Node::id);
  return needed;
}

OpenedFunction OpenFunction(const Function& function, Graph& graph) {
  Require(graph.num_nodes() == 0, "the graph for the body of '", function.name(),
          "' must be empty");
  Require(function.signature().attrs.empty(), "function '", function.name(), "' has attributes");
  GraphTransaction transaction(graph);
  for (const auto& [name, callee] : function.callees()) graph.AddFunction(callee);
  const std::shared_ptr<const FunctionBody> body = function.Instantiate(graph, {});
  NodeCopier copier(graph);
  OpenedFunction opened;
  for (size_t i = 0; i < body->arguments.size(); ++i) {
    const Node& argument = *body->arguments[i].node;
    std::string name = function.signature().inputs[i].name;
    const Node* namesake = body->graph.FindNode(name);
    if (namesake != nullptr && namesake != &argument) name += "/argument";
    Attrs attrs;
    for (const auto& [key, value] : argument.op->attrs.entries()) {
      if (key != "_output_shapes") attrs.Set(key, value);
    }
    attrs.Set("shape", argument.hints[0].shape);
    const Output copy{BuildNode(graph, {"Placeholder", graph.UniqueName(name), {}, attrs}), 0};
    graph.SetHandle(copy, argument.hints[0].handle);
    copier.Replace(body->arguments[i], copy);
    opened.arguments.push_back(copy);
  }
  std::vector<const Node*> nodes;
  for (int id = 0; id < body->graph.num_nodes(); ++id) {
    Node* node = body->graph.node(id);
    if (copier.Find(Output{node, 0}).node == nullptr) nodes.push_back(node);
  }
  copier.Copy(nodes);
  for (const Output& result : body->results) opened.results.push_back(copier.Find(result));
  transaction.Commit();
  return opened;
}

Tensor TryEvaluate(const Graph& graph, const Output& output) {
  if (Tensor value = graph.FactsOf(output).value) return value;
  try {
    return EvaluateOrThrow(graph, output);
  } catch (const Error&) {
    // If the node ever runs, it reports the error itself.
    return {};
  }
}

}  // namespace tenon
