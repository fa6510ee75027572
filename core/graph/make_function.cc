// From part of a graph to a function.
#include <algorithm>
#include <unordered_set>

#include "core/graph/build.h"
#include "core/graph/function_definition.h"
#include "core/graph/messages.h"
#include "proto/graph.pb.h"

namespace tenon {
namespace {

// A FunctionDef's arguments, results and nodes share one set of names.
class Names {
 public:
  bool Reserve(const std::string& name) { return next_suffix_.emplace(name, 0).second; }

  std::string Unique(const std::string& base) {
    std::string name = base;
    while (!Reserve(name)) name = StrCat(base, "_", next_suffix_[base]++);
    return name;
  }

  // An argument's name starts with a letter, and has only lower case, digits and underscores.
  std::string ForArgument(const Node& node) {
    std::string name;
    for (const char c : node.name) {
      const bool is_letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
      if (is_letter) {
        name += static_cast<char>(c | 0x20);
      } else if (!name.empty()) {
        name += c >= '0' && c <= '9' ? c : '_';
      }
    }
    return Unique(name.empty() ? "unknown" : name);
  }

 private:
  std::unordered_map<std::string, int> next_suffix_;
};

class FunctionMaker {
 public:
  FunctionMaker(const Graph& graph, const FunctionSpec& spec)
      : graph_(graph),
        spec_(spec),
        signature_(NewSignature(spec.name)),
        body_(std::make_shared<FunctionBody>(graph.ops())),
        copier_(body_->graph) {}

  std::shared_ptr<const Function> Make() {
    DeclareResults();
    AddArguments();
    CopyNodes();
    AddResults();
    AddControlOutputs();
    AddImplicitEffects(*body_);
    definition_->signature = signature_;
    definition_->is_made = true;
    definition_->description = spec_.description;
    definition_->body = body_;
    if (spec_.append_hash) signature_->name += "_" + Hash();
    auto function = Function(definition_, spec_.attrs, {}).WithCalleesFrom(graph_);
    body_->graph.functions() = function->callees();
    if (signature_->attrs.empty()) return function;
    // Only a FunctionDef can be instantiated anew for each setting of the attributes.
    proto::FunctionDef def;
    function->ToProto(def);
    return Function(def).WithCalleesFrom(graph_);
  }

 private:
  void CheckValue(const Output& output) const {
    graph_.CheckOutput(output);
    Require(!output.node->op->outputs[output.index].is_ref, output,
            " is a reference, so it cannot be an input or an output");
  }

  static OpDef::Arg Argument(std::string name, DType dtype) {
    OpDef::Arg arg;
    arg.name = std::move(name);
    arg.dtype = dtype;
    return arg;
  }

  // Results choose their names first.
  void DeclareResults() {
    const std::vector<std::string>& given = spec_.output_names;
    Require(given.empty() || given.size() == spec_.outputs.size(), "it has ", spec_.outputs.size(),
            " outputs, but ", given.size(), " names for them");
    for (size_t i = 0; i < spec_.outputs.size(); ++i) {
      const Output& output = spec_.outputs[i];
      CheckValue(output);
      if (!given.empty())
        Require(names_.Reserve(given[i]), "two outputs are named '", given[i], "'");
      signature_->outputs.push_back(
          Argument(given.empty() ? names_.ForArgument(*output.node) : given[i], output.dtype()));
    }
  }

  void AddArguments() {
    for (const Output& input : spec_.inputs) {
      CheckValue(input);
      Require(copier_.Find(input).node == nullptr, input, " is an input more than once");
      const std::string name = names_.ForArgument(*input.node);
      signature_->inputs.push_back(Argument(name, input.dtype()));
      Attrs attrs = {{"dtype", input.dtype()}};
      for (const auto& [key, value] : input.node->op->attrs.entries()) {
        const bool is_hint = key == "_output_shapes" || key == kOutputHandlesAttr;
        if (key.starts_with('_') && !is_hint) attrs.Set(key, value);
      }
      TensorFacts facts = graph_.FactsOf(input);
      // Any other node stands for whatever the caller passes.
      const std::string& op = input.node->op->name;
      if (!op.starts_with("Placeholder") && op != "Const") {
        facts.shape = Shape::UnknownRank();
      } else if (input.dtype() !=
                 DType::kResource) {  // TensorFlow would take it for the variable's.
        attrs.Set("_output_shapes", std::vector{facts.shape});
      }
      Node* node = body_->graph.AddNode(name, MakeTypedOp(graph_.ops().Get("Placeholder"), attrs));
      node->hints = {{std::move(facts.shape), std::move(facts.handle)}};
      argument_nodes_.emplace(input.node, node);
      body_->arguments.push_back({node, 0});
      body_->renamed[StrCat(input)] = {node, 0};
      copier_.Replace(input, {node, 0});
    }
  }

  std::vector<const Node*> BodyNodes() const {
    std::vector<const Node*> nodes;
    std::unordered_set<const Node*> skipped;
    if (spec_.nodes) {
      for (const Node* node : *spec_.nodes) {
        graph_.CheckNode(node);
        if (skipped.insert(node).second) nodes.push_back(node);
      }
      return nodes;
    }
    for (const Output& input : spec_.inputs) {
      Require(input.node->num_outputs() == 1, "the operations must be listed, since the input ",
              input, " is one of ", input.node->num_outputs(), " outputs of its node");
      skipped.insert(input.node);
    }
    for (int id = 0; id < graph_.num_nodes(); ++id) {
      if (!skipped.contains(graph_.node(id))) nodes.push_back(graph_.node(id));
    }
    return nodes;
  }

  void CopyNodes() {
    const std::vector<const Node*> nodes = BodyNodes();
    copier_.CopyAs(nodes, [&](const Node& node) { return names_.Unique(node.name); });
    for (const Node* node : nodes) {
      definition_->is_stateful |= IsStateful(*node->op, graph_.functions());
      DeclareAttrs(*node);
      Node* copy = copier_.Find(node);
      for (const Node* source : node->control_inputs) {
        if (copier_.Find(source) == nullptr)
          body_->graph.AddControlInput(copy, argument_nodes_.at(source));
      }
      if (copy->name == node->name) continue;
      for (int i = 0; i < node->num_outputs(); ++i) {
        body_->renamed.emplace(StrCat(node->name, ":", i), Output{copy, i});
      }
    }
  }

  // A placeholder becomes an attribute of the function, of the kind that the op expects.
  void DeclareAttrs(const Node& node) {
    for (const auto& [name, value] : node.op->attrs.entries()) {
      if (value.kind() != AttrKind::kPlaceholder) continue;
      const std::string& placeholder = value.PlaceholderName();
      if (std::ranges::count(signature_->attrs, placeholder, &OpDef::Attr::name) > 0) continue;
      const auto declared =
          node.op->def != nullptr ? std::span(node.op->def->attrs) : std::span<const OpDef::Attr>();
      const auto found = std::ranges::find(declared, name, &OpDef::Attr::name);
      Require(found != declared.end(), Describe(node.name, *node.op), " does not declare '", name,
              "', so the kind of the placeholder '", placeholder, "' is unknown");
      OpDef::Attr& attr = signature_->attrs.emplace_back();
      attr.name = placeholder;
      attr.kind = found->kind;
      attr.is_list = found->is_list;
    }
  }

  void AddResults() {
    for (const Output& output : spec_.outputs) {
      body_->results.push_back(copier_.Find(output));
      Require(body_->results.back().node != nullptr, "the output ", output,
              " is neither an input nor among the operations given");
    }
  }

  void AddControlOutputs() {
    const std::vector<std::string>& given = spec_.control_output_names;
    Require(given.empty() || given.size() == spec_.control_outputs.size(), "it has ",
            spec_.control_outputs.size(), " control outputs, but ", given.size(),
            " names for them");
    Names used;
    for (size_t i = 0; i < spec_.control_outputs.size(); ++i) {
      const Node* node = spec_.control_outputs[i];
      graph_.CheckNode(node);
      Node* copy = copier_.Find(node);
      Require(copy != nullptr, "the control output '", node->name,
              "' is not among the operations given");
      const std::string& name = given.empty() ? node->name : given[i];
      Require(used.Reserve(name), "two control outputs are named '", name, "'");
      definition_->control_outputs.emplace_back(name, copy);
      body_->effects.push_back(copy);
    }
  }

  // Eleven letters and digits, from the 64-bit FNV-1a hash of the definition.
  std::string Hash() const {
    constexpr std::string_view kDigits =
        "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    proto::FunctionDef def;
    ExportBody(*definition_, def);
    uint64_t hash = 0xcbf29ce484222325;
    for (const char byte : SerializeMessage(def)) {
      hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
    }
    std::string text;
    for (; text.size() < 11; hash /= kDigits.size()) text += kDigits[hash % kDigits.size()];
    return text;
  }

  const Graph& graph_;
  const FunctionSpec& spec_;
  std::shared_ptr<OpDef> signature_;
  std::shared_ptr<FunctionBody> body_;
  std::shared_ptr<Function::Definition> definition_ = std::make_shared<Function::Definition>();
  NodeCopier copier_;
  Names names_;
  std::unordered_map<const Node*, Node*> argument_nodes_;  // By the node that each stands for.
};

}  // namespace

std::shared_ptr<const Function> MakeFunction(const Graph& graph, const FunctionSpec& spec) {
  try {
    return FunctionMaker(graph, spec).Make();
  } catch (Error& error) {
    error.AddContext(StrCat("function '", spec.name, "'"));
    throw;
  }
}

}  // namespace tenon
