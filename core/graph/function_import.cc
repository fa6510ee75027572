// From a FunctionDef to a body.
#include <algorithm>
#include <unordered_map>

#include "core/graph/confinement.h"
#include "core/graph/function_definition.h"
#include "core/graph/node_import.h"
#include "core/graph/proto_convert.h"
#include "proto/graph.pb.h"

namespace tenon {
namespace {

std::vector<HandleType> HandleOf(const proto::OpDef::ArgDef& arg) {
  std::vector<HandleType> handle;
  for (const proto::DtypeAndShape& item : arg.handle_data()) {
    handle.push_back({DTypeFromNumber(item.dtype()), FromProto(item.shape())});
  }
  return handle;
}

Attrs Substitute(Attrs attrs, const Attrs& values) {
  for (size_t i = 0; i < attrs.entries().size(); ++i) {
    const auto& [name, value] = attrs.entries()[i];
    if (value.kind() == AttrKind::kPlaceholder) {
      attrs.Set(name, values.Get(value.PlaceholderName()));
    } else if (value.kind() == AttrKind::kFunction && !value.is_list()) {
      const FunctionName& function = value.Function();
      attrs.Set(name, FunctionName{function.name, Substitute(function.attrs, values)});
    }
  }
  return attrs;
}

class BodyBuilder {
 public:
  BodyBuilder(const Attrs& attrs, const Graph& owner, const TypedOp& call, FunctionBody& body)
      : owner_(owner),
        call_(call),
        body_(body),
        mark_(attrs.Find(kConfinementAttr)),
        num_own_inputs_(attrs.Has(kOwnInputsAttr) ? attrs.Int(kOwnInputsAttr) : 0) {}

  void Build(const proto::FunctionDef& def) {
    std::vector<Node*> nodes;
    for (const proto::NodeDef& node : def.node_def()) {
      nodes.push_back(AddImportedNode(body_.graph, owner_.functions(), node, node.name(),
                                      Substitute(AttrsOf(node), call_.attrs), mark_, size_));
    }
    AddArguments(def);
    for (int i = 0; i < nodes.size(); ++i) Connect(nodes[i], def.node_def(i));
    RequireAcyclic(body_.graph, 0);
    AddResults(def);
    for (const proto::NameEntry& entry : def.control_ret()) {
      body_.effects.push_back(GetNode(entry.value()));
    }
    AddImplicitEffects(body_);
  }

 private:
  void AddArguments(const proto::FunctionDef& def) {
    const OpDef& placeholder = owner_.ops().Get("Placeholder");
    size_.Add(std::ssize(call_.inputs), 0);
    for (const Port& port : call_.inputs) {
      const std::string& name = call_.def->inputs[port.arg].name;
      Attrs attrs = {{"dtype", port.dtype}};
      // The mark says that the caller may feed a path here.
      if (mark_ != nullptr && NeedsMark(placeholder, attrs) &&
          port.arg < std::ssize(call_.def->inputs) - num_own_inputs_) {
        attrs.Set(kConfinementAttr, *mark_);
      }
      // The colon keeps the name apart from those of the body's nodes.
      Node* node = body_.graph.AddNode(StrCat(name, ":", body_.arguments.size()),
                                       MakeTypedOp(placeholder, std::move(attrs)));
      body_.arguments.push_back({node, 0});
      body_.renamed[StrCat(name, ":", arguments_[name].size())] = {node, 0};
      arguments_[name].push_back({node, 0});
      node->hints = {{.handle = HandleOf(def.signature().input_arg(port.arg))}};
    }
    for (const auto& entry : def.arg_attr()) {
      if (entry.key() >= body_.arguments.size()) continue;
      for (const proto::AttrEntry& attr : entry.value().attr()) {
        if (attr.key() != "_output_shapes" || attr.value().list().shape_size() != 1) continue;
        body_.arguments[entry.key()].node->hints[0].shape = FromProto(attr.value().list().shape(0));
      }
    }
  }

  void Connect(Node* node, const proto::NodeDef& def) {
    try {
      std::vector<Output> inputs;
      std::vector<Node*> control_inputs;
      for (const std::string_view input : def.input()) {
        if (input.starts_with('^')) {
          if (!arguments_.contains(input.substr(1)) || body_.graph.FindNode(input.substr(1))) {
            control_inputs.push_back(GetNode(input.substr(1)));
          }
        } else {
          Resolve(input, inputs);
        }
      }
      ConnectImportedNode(node, std::move(inputs), std::move(control_inputs));
    } catch (Error& error) {
      error.AddContext(Describe(node->name, *node->op));
      throw;
    }
  }

  void AddResults(const proto::FunctionDef& def) {
    std::unordered_map<std::string_view, std::string_view> sources;
    for (const proto::NameEntry& entry : def.ret()) sources[entry.key()] = entry.value();
    for (const OpDef::Arg& arg : call_.def->outputs) {
      Require(sources.contains(arg.name), "nothing is returned as '", arg.name, "'");
      Resolve(sources[arg.name], body_.results);
    }
    Require(body_.results.size() == call_.outputs.size(), "it returns ", body_.results.size(),
            " values, but declares ", call_.outputs.size());
    for (size_t i = 0; i < body_.results.size(); ++i) {
      const Output& result = body_.results[i];
      Require(result.node->op->def == nullptr || result.dtype() == call_.outputs[i].dtype,
              "result ", i, " is declared ", call_.outputs[i].dtype, ", but is ", result.dtype());
      auto handle = HandleOf(def.signature().output_arg(call_.outputs[i].arg));
      if (!handle.empty()) body_.graph.SetHandle(result, std::move(handle));
    }
  }

  Node* GetNode(std::string_view name) const {
    Node* node = body_.graph.FindNode(name);
    Require(node != nullptr, "there is no node named '", name, "'");
    return node;
  }

  // Appends what "argument", "argument:i", "node:output" or "node:output:i" names.
  void Resolve(std::string_view reference, std::vector<Output>& outputs) {
    const TensorName parsed = ParseTensorName(reference);
    const bool has_index = parsed.node.size() < reference.size();
    const size_t colon = parsed.node.find(':');
    std::vector<Output> candidates;
    if (colon == std::string_view::npos) {
      const auto argument = arguments_.find(parsed.node);
      Require(argument != arguments_.end(), "there is no argument named '", parsed.node, "'");
      candidates = argument->second;
    } else if (Node* node = GetNode(parsed.node.substr(0, colon)); node->op->def == nullptr) {
      const auto [known, is_new] = unknown_outputs_.emplace(reference, unknown_counts_[node]);
      if (is_new) ++unknown_counts_[node];
      return outputs.push_back(ImportedOutput(node, known->second, size_));
    } else {
      const std::string_view arg = parsed.node.substr(colon + 1);
      const auto& args = node->op->def->outputs;
      Require(std::ranges::find(args, arg, &OpDef::Arg::name) != args.end(), node->op->name,
              " has no output named '", arg, "'");
      const ArgRange range = OpContext(*node->op).OutputRange(arg);
      if (has_index && parsed.index < range.size()) {
        return outputs.push_back({node, range.begin + parsed.index});
      }
      for (int i = range.begin; i < range.end; ++i) candidates.push_back({node, i});
    }
    if (!has_index) {
      outputs.insert(outputs.end(), candidates.begin(), candidates.end());
      return;
    }
    Require(parsed.index < candidates.size(), "'", reference, "' is out of range");
    outputs.push_back(candidates[parsed.index]);
  }

  const Graph& owner_;
  const TypedOp& call_;
  FunctionBody& body_;
  const AttrValue* const mark_;
  const int64_t num_own_inputs_;
  GraphSize size_{"the function"};
  std::unordered_map<std::string_view, std::vector<Output>> arguments_;
  // Without an op's signature, its named outputs are numbered as they are met.
  std::unordered_map<std::string_view, int> unknown_outputs_;
  std::unordered_map<const Node*, int> unknown_counts_;
};

}  // namespace

std::shared_ptr<FunctionBody> ImportBody(const proto::FunctionDef& def, const Attrs& attrs,
                                         const Graph& owner, const TypedOp& call) {
  auto body = std::make_shared<FunctionBody>(owner.ops());
  BodyBuilder(attrs, owner, call, *body).Build(def);
  return body;
}

}  // namespace tenon
