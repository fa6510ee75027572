#include "core/graph/build.h"

#include <algorithm>

#include "core/graph/function.h"

namespace tenon {
namespace {

// An op, or a function that is used as one.
struct Callable {
  const OpDef* def;
  std::shared_ptr<const Function> function;
};

Callable FindCallable(const Graph& graph, const std::string& name) {
  const bool is_for_passes = name.starts_with('_') && name != "_Callback";
  if (const OpDef* def = is_for_passes ? nullptr : graph.ops().Find(name)) return {def, nullptr};
  std::shared_ptr<const Function> function = graph.FindFunction(name);
  Require(function != nullptr, "there is no op or function named '", name, "'");
  return {&function->signature(), function};
}

std::vector<DType> TypesOf(std::span<const Output> outputs) {
  std::vector<DType> types;
  types.reserve(outputs.size());
  for (const Output& output : outputs) types.push_back(output.dtype());
  return types;
}

bool IsList(const OpDef::Arg& arg) {
  return !arg.number_attr.empty() || !arg.type_list_attr.empty();
}

void Deduce(Attrs& attrs, const std::string& name, AttrValue value, const OpDef::Arg& arg) {
  const AttrValue* given = attrs.Find(name);
  if (given == nullptr) return attrs.Set(name, std::move(value));
  Require(*given == value, "attribute '", name, "' does not agree with input '", arg.name, "'");
}

void DeduceAttrs(const OpDef& def, std::span<const int> lengths, std::span<const Output> inputs,
                 Attrs& attrs) {
  Require(lengths.size() == def.inputs.size(), "it takes ", def.inputs.size(),
          " inputs, but was given ", lengths.size());
  for (size_t i = 0; i < lengths.size(); ++i) {
    const OpDef::Arg& arg = def.inputs[i];
    const bool is_single = lengths[i] == NodeSpec::kSingle;
    Require(is_single != IsList(arg), "input '", arg.name, "' must be ",
            is_single ? "a list, but is one tensor" : "one tensor, but is a list");
    const size_t length = is_single ? 1 : lengths[i];
    Require(length <= inputs.size(), "input '", arg.name, "' lacks some of its tensors");
    if (!arg.number_attr.empty()) Deduce(attrs, arg.number_attr, lengths[i], arg);
    if (!arg.type_list_attr.empty()) {
      Deduce(attrs, arg.type_list_attr, TypesOf(inputs.first(length)), arg);
    }
    // Connecting the node reports a disagreement, with both dtypes.
    if (!arg.type_attr.empty() && length > 0 && !attrs.Has(arg.type_attr)) {
      attrs.Set(arg.type_attr, inputs.front().dtype());
    }
    inputs = inputs.subspan(length);
  }
}

bool ShapesArguments(const OpDef& def, const std::string& attr) {
  const auto uses = [&](const OpDef::Arg& arg) {
    return arg.type_attr == attr || arg.number_attr == attr || arg.type_list_attr == attr;
  };
  return std::ranges::any_of(def.inputs, uses) || std::ranges::any_of(def.outputs, uses);
}

// As MakeTypedOp, but attributes that do not shape the arguments may be placeholders.
std::shared_ptr<const TypedOp> MakeOp(const Callable& callable, Attrs attrs) {
  const auto is_open = [&](const OpDef::Attr& attr) {
    const AttrValue* value = attrs.Find(attr.name);
    return value != nullptr && value->kind() == AttrKind::kPlaceholder &&
           !ShapesArguments(*callable.def, attr.name);
  };
  if (std::ranges::none_of(callable.def->attrs, is_open)) {
    return callable.function != nullptr ? callable.function->MakeCall(std::move(attrs))
                                        : MakeTypedOp(*callable.def, std::move(attrs));
  }
  OpDef settled = *callable.def;
  std::erase_if(settled.attrs, is_open);
  const auto both =
      std::make_shared<std::pair<Callable, TypedOp>>(callable, *MakeTypedOp(settled, attrs));
  both->second.def = callable.def;
  return {both, &both->second};
}

Node* Build(Graph& graph, NodeSpec& spec) {
  const Callable callable = FindCallable(graph, spec.op);
  for (const Output& input : spec.inputs) {
    graph.CheckNode(input.node);
    Require(input.index >= 0 && input.index < input.node->num_outputs(), "it reads ", input,
            ", but that node has ", input.node->num_outputs(), " outputs");
  }
  std::shared_ptr<const TypedOp> op;
  if (spec.argument_lengths) {
    DeduceAttrs(*callable.def, *spec.argument_lengths, spec.inputs, spec.attrs);
    op = MakeOp(callable, std::move(spec.attrs));
  } else {
    op = MakeTypedOp(*callable.def, std::move(spec.attrs), TypesOf(spec.inputs));
    if (callable.function != nullptr) op = callable.function->MakeCall(op->attrs);
  }
  std::vector<Node*> control_inputs;
  for (Node* source : spec.control_inputs) {
    if (std::ranges::count(control_inputs, source) == 0) control_inputs.push_back(source);
  }
  Node* node = graph.AddNode(spec.name, std::move(op), std::move(spec.device));
  graph.Connect(node, std::move(spec.inputs), std::move(control_inputs));
  return node;
}

Attrs Without(const Attrs& attrs, const auto& is_dropped) {
  Attrs kept;
  for (const auto& [name, value] : attrs.entries()) {
    if (!is_dropped(name)) kept.Set(name, value);
  }
  return kept;
}

bool Declares(const OpDef& def, std::string_view attr) {
  return std::ranges::count(def.attrs, attr, &OpDef::Attr::name) > 0;
}

// Makes the last argument take all the inputs that the others leave.
void FitLastArgument(const OpDef& def, std::span<const Output> inputs, Attrs& attrs) {
  if (def.inputs.empty() || !IsList(def.inputs.back())) return;
  const auto others = std::span(def.inputs).first(def.inputs.size() - 1);
  if (std::ranges::any_of(others, IsList) || inputs.size() < others.size()) return;
  inputs = inputs.subspan(others.size());
  const OpDef::Arg& last = def.inputs.back();
  if (last.type_list_attr.empty()) return attrs.Set(last.number_attr, std::ssize(inputs));
  attrs.Set(last.type_list_attr, TypesOf(inputs));
}

// Gives the outputs that a branch or a loop has gained an unknown shape, unless they have one.
std::shared_ptr<const TypedOp> PadOutputShapes(const Callable& callable,
                                               std::shared_ptr<const TypedOp> op) {
  if (!op->def->Has(kEngineOp) || !Declares(*op->def, "output_shapes")) return op;
  const std::span<const Shape> declared = op->attrs.Shapes("output_shapes");
  if (declared.empty() || declared.size() >= op->outputs.size()) return op;
  std::vector<Shape> shapes(declared.begin(), declared.end());
  shapes.resize(op->outputs.size(), Shape::UnknownRank());
  Attrs attrs = op->attrs;
  attrs.Set("output_shapes", std::move(shapes));
  return MakeOp(callable, std::move(attrs));
}

// TensorFlow's front end describes a loop's new variables before it adds them.
bool AwaitsInputs(const TypedOp& op) {
  return op.def != nullptr && op.def->Has(kEngineOp) && op.name.ends_with("While") &&
         op.attrs.Shapes("output_shapes").size() > op.outputs.size();
}

std::shared_ptr<const TypedOp> ChangedOp(const Node& node, const NodeSpec& change, Attrs attrs) {
  for (const auto& [name, value] : change.attrs.entries()) attrs.Set(name, value);
  const TypedOp& old = *node.op;
  if (old.def == nullptr && change.op.empty()) {
    return std::make_shared<TypedOp>(old.name, nullptr, std::move(attrs), old.inputs, old.outputs);
  }
  const Callable callable = FindCallable(*node.graph, change.op.empty() ? old.name : change.op);
  if (old.def != nullptr && old.def != callable.def) {
    attrs = Without(attrs, [&](const std::string& name) {
      return Declares(*old.def, name) && !Declares(*callable.def, name);
    });
  }
  std::vector<Output> inputs = node.inputs;
  for (const Output& input : change.inputs) {
    node.graph->CheckOutput(input);
    inputs.push_back(input);
  }
  FitLastArgument(*callable.def, inputs, attrs);
  return PadOutputShapes(callable, MakeOp(callable, std::move(attrs)));
}

void Rewrite(Node* node, const NodeSpec& change, Attrs attrs) {
  Graph& graph = *node->graph;
  GraphTransaction transaction(graph);
  try {
    graph.SetOp(node, ChangedOp(*node, change, std::move(attrs)), change.inputs);
    for (Node* source : change.control_inputs) graph.AddControlInput(node, source);
  } catch (Error& error) {
    error.AddContext(Describe(node->name, *node->op));
    throw;
  }
  if (!AwaitsInputs(*node->op)) graph.Infer(node);
  transaction.Commit();
}

}  // namespace

Node* BuildNode(Graph& graph, NodeSpec spec) {
  const int id = graph.num_nodes();
  try {
    Node* node = Build(graph, spec);
    graph.Infer(node);
    return node;
  } catch (Error& error) {
    const std::string context = StrCat("node '", spec.name, "' (", spec.op, ")");
    if (!std::string_view(error.what()).starts_with(context)) error.AddContext(context);
    graph.RemoveNodesFrom(id);
    throw;
  } catch (...) {
    graph.RemoveNodesFrom(id);
    throw;
  }
}

void RewriteNode(Node* node, const NodeSpec& change) { Rewrite(node, change, node->op->attrs); }

void ClearAttr(Node* node, std::string_view name) {
  Rewrite(node, {},
          Without(node->op->attrs, [&](const std::string& each) { return each == name; }));
}

void UpdateEdge(Node* node, int index, const Output& source) {
  Graph& graph = *node->graph;
  const Shape shape = graph.ShapeOf(source);
  if (index >= 0 && index < node->inputs.size()) {
    const Shape before = graph.ShapeOf(node->inputs[index]);
    Require(shape.IsCompatibleWith(before), Describe(node->name, *node->op), ": input ", index,
            " has shape ", before, ", but ", source, " has ", shape);
  }
  graph.SetInput(node, index, source);
}

void SetGradient(Graph& graph, const std::string& function, const std::string& gradient) {
  const std::string& known = graph.gradients().emplace(function, gradient).first->second;
  Require(known == gradient, "function '", function, "' already has the gradient '", known,
          "', so it cannot have '", gradient, "'");
}

GraphTransaction::GraphTransaction(Graph& graph)
    : graph_(graph),
      num_nodes_(graph.num_nodes()),
      num_changes_(graph.undo_log_.size()),
      functions_(graph.functions()),
      gradients_(graph.gradients()) {
  ++graph.open_transactions_;
}

GraphTransaction::~GraphTransaction() {
  std::vector<Graph::Snapshot>& log = graph_.undo_log_;
  if (!is_committed_) {
    // Inference is redone on demand.
    if (log.size() > num_changes_) graph_.facts_.clear();
    for (; log.size() > num_changes_; log.pop_back()) graph_.Restore(log.back());
    graph_.RemoveNodesFrom(num_nodes_);
    graph_.functions().swap(functions_);
    graph_.gradients().swap(gradients_);
  }
  if (--graph_.open_transactions_ == 0) log.clear();
}

}  // namespace tenon
