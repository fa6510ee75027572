#include "core/graph/function.h"

#include <algorithm>
#include <unordered_map>

#include "core/graph/node_import.h"
#include "core/graph/proto_convert.h"
#include "proto/graph.pb.h"

namespace tenon {
namespace {

constexpr OpSpec kDirectCall = {
    .signature = "_DirectCall() -> ()", .effect = Effect::kOther, .flags = kEngineOp};

OpDef::Arg ArgFromProto(const proto::OpDef::ArgDef& message) {
  return {message.name(), DTypeFromNumber(message.type()), message.type_attr(),
          message.number_attr(), message.type_list_attr()};
}

OpDef::Attr AttrFromProto(const proto::OpDef::AttrDef& message) {
  OpDef::Attr attr;
  attr.name = message.name();
  attr.is_list = message.type().starts_with("list");
  for (int i = 0; i < static_cast<int>(AttrKind::kNone); ++i) {
    const auto kind = static_cast<AttrKind>(i);
    if (AttrTypeName(kind, attr.is_list) == message.type()) attr.kind = kind;
  }
  if (message.has_default_value()) attr.default_value = FromProto(message.default_value());
  return attr;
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
  BodyBuilder(const Graph& owner, const TypedOp& call, FunctionBody& body)
      : owner_(owner), call_(call), body_(body) {}

  void Build(const proto::FunctionDef& def) {
    std::vector<Node*> nodes;
    for (const proto::NodeDef& node : def.node_def()) {
      nodes.push_back(AddImportedNode(body_.graph, owner_.functions(), node, node.name(),
                                      Substitute(AttrsOf(node), call_.attrs)));
    }
    AddArguments();
    for (int i = 0; i < nodes.size(); ++i) Connect(nodes[i], def.node_def(i));
    RequireAcyclic(body_.graph, 0);
    AddResults(def);
    for (const proto::NameEntry& entry : def.control_ret()) {
      body_.effects.push_back(GetNode(entry.value()));
    }
    // Older exporters list no control outputs, and TensorFlow runs stateful nodes regardless.
    for (Node* node : nodes) {
      const OpDef* op = node->op->def;
      if (op != nullptr && op->spec.effect >= Effect::kWritesVariables)
        body_.effects.push_back(node);
    }
  }

 private:
  void AddArguments() {
    const OpDef& placeholder = owner_.ops().Get("Placeholder");
    for (const Port& port : call_.inputs) {
      const std::string& name = call_.def->inputs[port.arg].name;
      // The colon keeps the name apart from those of the body's nodes.
      Node* node = body_.graph.AddNode(StrCat(name, ":", body_.arguments.size()),
                                       MakeTypedOp(placeholder, {{"dtype", port.dtype}}));
      body_.arguments.push_back({node, 0});
      arguments_[name].push_back({node, 0});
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
      return outputs.push_back(ImportedOutput(node, known->second));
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
  std::unordered_map<std::string_view, std::vector<Output>> arguments_;
  // Without an op's signature, its named outputs are numbered as they are met.
  std::unordered_map<std::string_view, int> unknown_outputs_;
  std::unordered_map<const Node*, int> unknown_counts_;
};

}  // namespace

Function::Function(const proto::FunctionDef& def)
    : signature_(kDirectCall), serialized_(def.SerializeAsString()) {
  const proto::OpDef& message = def.signature();
  signature_.name = message.name();
  for (const auto& arg : message.input_arg()) signature_.inputs.push_back(ArgFromProto(arg));
  for (const auto& arg : message.output_arg()) signature_.outputs.push_back(ArgFromProto(arg));
  for (const auto& attr : message.attr()) signature_.attrs.push_back(AttrFromProto(attr));
}

std::shared_ptr<const FunctionBody> Function::Instantiate(const Graph& owner,
                                                          const Attrs& attrs) const {
  const std::lock_guard lock(mutex_);
  if (body_ != nullptr) return body_;
  auto body = std::make_shared<FunctionBody>(owner.ops());
  try {
    google::protobuf::Arena arena;
    auto& def = *google::protobuf::Arena::CreateMessage<proto::FunctionDef>(&arena);
    Require(def.ParseFromString(serialized_), "it is nested too deeply");
    BodyBuilder(owner, *MakeTypedOp(signature_, attrs), *body).Build(def);
  } catch (Error& error) {
    error.AddContext(StrCat("function '", name(), "'"));
    throw;
  }
  if (signature_.attrs.empty()) body_ = body;
  return body;
}

std::shared_ptr<const FunctionBody> Instantiate(const Graph& owner, const FunctionName& function) {
  const auto found = owner.functions().find(function.name);
  if (found == owner.functions().end()) {
    Fail(Code::kNotFound, "the graph has no function named '", function.name, "'");
  }
  return found->second->Instantiate(owner, function.attrs);
}

bool IsDirectCall(const TypedOp& op) { return op.def != nullptr && &op.def->spec == &kDirectCall; }

std::vector<FunctionName> CalledFunctions(const TypedOp& op) {
  if (IsDirectCall(op)) return {{op.name, op.attrs}};
  std::vector<FunctionName> functions;
  if (op.def == nullptr) return functions;
  for (const OpDef::Attr& attr : op.def->attrs) {
    if (attr.kind != AttrKind::kFunction) continue;
    const AttrValue& value = op.attrs.Get(attr.name);
    const auto named = attr.is_list ? value.Functions() : std::span(&value.Function(), 1);
    functions.insert(functions.end(), named.begin(), named.end());
  }
  return functions;
}

}  // namespace tenon
