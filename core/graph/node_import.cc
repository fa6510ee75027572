#include "core/graph/node_import.h"

#include <algorithm>

#include "core/graph/confinement.h"
#include "core/graph/function.h"
#include "core/graph/inference.h"
#include "core/graph/messages.h"
#include "core/graph/proto_convert.h"
#include "proto/graph.pb.h"

namespace tenon {
namespace {

constexpr int kMaxUnknownOutputs = 1 << 16;

// Each such op belongs to one node, which no other thread can see yet.
TypedOp& UnknownOp(Node& node) { return const_cast<TypedOp&>(*node.op); }

std::shared_ptr<const TypedOp> ImportedOp(const OpTable& ops, const FunctionLibrary& library,
                                          const std::string& name, Attrs attrs,
                                          const AttrValue* mark) {
  if (const auto function = library.find(name); function != library.end()) {
    if (mark != nullptr) attrs.Set(kConfinementAttr, *mark);
    return function->second->MakeCall(std::move(attrs));
  }
  if (const OpDef* def = name.starts_with('_') ? nullptr : ops.Find(name)) {
    if (mark != nullptr && NeedsMark(*def, attrs)) attrs.Set(kConfinementAttr, *mark);
    return MakeTypedOp(*def, std::move(attrs));
  }
  auto unknown = std::make_shared<TypedOp>(name, nullptr, std::move(attrs));
  unknown->outputs.resize(1);
  return unknown;
}

void ReadHints(const proto::NodeDef& def, Node& node) {
  if (def.op() == "Const") {
    // Knowing the shape spares static inference from decoding the value.
    for (const proto::AttrEntry& entry : def.attr()) {
      const proto::TensorProto& value = entry.value().tensor();
      if (entry.key() != "value" || !value.tensor_content().empty()) continue;
      Shape shape = FromProto(value.tensor_shape());
      if (shape.num_elements() > kMaxInferredElements) node.hints = {{std::move(shape), {}}};
    }
  }
  const AttrValue* handles = node.op->attrs.Find(kOutputHandlesAttr);
  if (handles == nullptr || !handles->is_list() || handles->kind() != AttrKind::kString) return;
  node.hints.resize(std::max(node.hints.size(), handles->list_size()));
  for (size_t i = 0; i < handles->list_size(); ++i) {
    node.hints[i].handle = ParseHandleData(handles->Strings()[i]);
  }
}

}  // namespace

Attrs AttrsOf(const proto::NodeDef& def) {
  try {
    RequireOrdinaryAttrs(def);
  } catch (Error& error) {
    error.AddContext(StrCat("node '", def.name(), "'"));
    throw;
  }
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
                      std::string name, Attrs attrs, const AttrValue* mark, GraphSize& size) {
  Require(!def.op().empty(), "node '", def.name(), "' has no op");
  std::shared_ptr<const TypedOp> op;
  try {
    op = ImportedOp(graph.ops(), library, def.op(), std::move(attrs), mark);
  } catch (Error& error) {
    error.AddContext(StrCat("node '", def.name(), "' (", def.op(), ")"));
    throw;
  }
  size.Add(1, std::ssize(op->inputs) + std::ssize(op->outputs));
  Node* node = graph.AddNode(std::move(name), std::move(op), def.device());
  node->full_type = FullTypeOf(def);
  ReadHints(def, *node);
  return node;
}

Output ImportedOutput(Node* node, int index, GraphSize& size) {
  if (node->op->def == nullptr && index >= node->num_outputs() && index < kMaxUnknownOutputs) {
    size.Add(0, index + 1 - node->num_outputs());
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
