#include "core/graph/function.h"

#include <algorithm>
#include <set>

#include "core/graph/function_definition.h"
#include "core/graph/messages.h"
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
  Require(!IsHiddenAttr(attr.name), "an attribute's name holds a zero byte");
  attr.is_list = message.type().starts_with("list");
  for (int i = 0; i < static_cast<int>(AttrKind::kNone); ++i) {
    const auto kind = static_cast<AttrKind>(i);
    if (AttrTypeName(kind, attr.is_list) == message.type()) attr.kind = kind;
  }
  if (message.has_default_value()) attr.default_value = FromProto(message.default_value());
  return attr;
}

void AddFunctionNames(const proto::AttrValue& value, std::set<std::string>& names) {
  const auto add = [&](const proto::NameAttrList& function) {
    names.insert(function.name());
    for (const proto::AttrEntry& entry : function.attr()) AddFunctionNames(entry.value(), names);
  };
  if (value.has_func()) add(value.func());
  for (const proto::NameAttrList& function : value.list().func()) add(function);
}

void AddFunctionNames(const Attrs& attrs, std::set<std::string>& names) {
  for (const auto& [name, value] : attrs.entries()) {
    if (value.kind() != AttrKind::kFunction) continue;
    for (const auto& function :
         value.is_list() ? value.Functions() : std::span(&value.Function(), 1)) {
      names.insert(function.name);
      AddFunctionNames(function.attrs, names);
    }
  }
}

// The names in the body that may be those of functions.
const std::set<std::string>& NamesUsedBy(const Function::Definition& definition,
                                         const OpTable& ops) {
  const std::lock_guard lock(definition.mutex);
  if (definition.names_used) return *definition.names_used;
  std::set<std::string> names;
  if (definition.is_made) {
    const Graph& graph = definition.body->graph;
    for (int id = 0; id < graph.num_nodes(); ++id) {
      const TypedOp& op = *graph.node(id)->op;
      if (op.def == nullptr || IsDirectCall(op)) names.insert(op.name);
      AddFunctionNames(op.attrs, names);
    }
  } else {
    const auto def = ParseMessage<proto::FunctionDef>(definition.serialized, "FunctionDef");
    for (const proto::NodeDef& node : def.node_def()) {
      if (ops.Find(node.op()) == nullptr) names.insert(node.op());
      for (const proto::AttrEntry& entry : node.attr()) AddFunctionNames(entry.value(), names);
    }
  }
  return definition.names_used.emplace(std::move(names));
}

Attrs Visible(const Attrs& attrs) {
  Attrs visible;
  for (const auto& [name, value] : attrs.entries()) {
    if (!IsHiddenAttr(name)) visible.Set(name, value);
  }
  return visible;
}

template <typename Entries>
void SortByKey(Entries& entries) {
  std::sort(entries.pointer_begin(), entries.pointer_end(),
            [](const auto* a, const auto* b) { return a->key() < b->key(); });
}

// Protobuf writes maps in any order, and a function's nodes may come in any order too.
std::string CanonicalBytes(const Function& function) {
  proto::FunctionDef def;
  function.ToProto(def);
  SortByKey(*def.mutable_ret());
  SortByKey(*def.mutable_control_ret());
  SortByKey(*def.mutable_arg_attr());
  for (auto& entry : *def.mutable_arg_attr()) SortByKey(*entry.mutable_value()->mutable_attr());
  auto& nodes = *def.mutable_node_def();
  std::sort(nodes.pointer_begin(), nodes.pointer_end(),
            [](const auto* a, const auto* b) { return a->name() < b->name(); });
  for (proto::NodeDef& node : nodes) SortByKey(*node.mutable_attr());
  return SerializeMessage(def);
}

}  // namespace

std::shared_ptr<OpDef> NewSignature(std::string name) {
  auto signature = std::make_shared<OpDef>(kDirectCall);
  signature->name = std::move(name);
  return signature;
}

void AddImplicitEffects(FunctionBody& body) {
  for (int id = 0; id < body.graph.num_nodes(); ++id) {
    Node* node = body.graph.node(id);
    const OpDef* op = node->op->def;
    if (op != nullptr && op->spec.effect >= Effect::kWritesVariables) body.effects.push_back(node);
  }
}

Function::Function(const proto::FunctionDef& def) {
  const proto::OpDef& message = def.signature();
  RequireOrdinaryAttrs(def);
  if (message.attr_size() > kMaxAttrsPerNode) {
    Fail(Code::kResourceExhausted, "function '", message.name(),
         "' declares more than the limit of ", kMaxAttrsPerNode, " attributes");
  }
  const std::shared_ptr<OpDef> signature = NewSignature(message.name());
  for (const auto& arg : message.input_arg()) signature->inputs.push_back(ArgFromProto(arg));
  for (const auto& arg : message.output_arg()) signature->outputs.push_back(ArgFromProto(arg));
  for (const auto& attr : message.attr()) signature->attrs.push_back(AttrFromProto(attr));
  for (const auto& entry : def.attr()) attrs_.Set(entry.key(), FromProto(entry.value()));
  auto definition = std::make_shared<Definition>();
  definition->signature = signature;
  definition->is_stateful = message.is_stateful();
  definition->serialized = def.SerializeAsString();
  definition_ = std::move(definition);
}

Function::Function(std::shared_ptr<const Definition> definition, Attrs attrs,
                   FunctionLibrary callees)
    : definition_(std::move(definition)), attrs_(std::move(attrs)), callees_(std::move(callees)) {}

const OpDef& Function::signature() const { return *definition_->signature; }

bool Function::is_stateful() const { return definition_->is_stateful; }

std::shared_ptr<const TypedOp> Function::MakeCall(Attrs attrs) const {
  // Holding only the signature lets a function that calls itself be freed.
  const auto both = std::make_shared<std::pair<std::shared_ptr<const OpDef>, TypedOp>>(
      definition_->signature, *MakeTypedOp(signature(), std::move(attrs)));
  return {both, &both->second};
}

std::shared_ptr<const Function> Function::WithAttr(std::string_view name, AttrValue value) const {
  Attrs attrs = attrs_;
  attrs.Set(name, std::move(value));
  return std::make_shared<const Function>(definition_, std::move(attrs), callees_);
}

std::shared_ptr<const Function> Function::WithCalleesFrom(const Graph& owner) const {
  FunctionLibrary callees = callees_;
  for (std::vector<const Function*> pending = {this}; !pending.empty();) {
    const Function* caller = pending.back();
    pending.pop_back();
    for (const std::string& used : NamesUsedBy(*caller->definition_, owner.ops())) {
      const std::shared_ptr<const Function> callee = owner.FindFunction(used);
      if (callee == nullptr || used == name() || !callees.emplace(used, callee).second) continue;
      callees.insert(callee->callees_.begin(), callee->callees_.end());
      pending.push_back(callee.get());
    }
  }
  return std::make_shared<const Function>(definition_, attrs_, std::move(callees));
}

std::shared_ptr<const FunctionBody> Function::Instantiate(const Graph& owner,
                                                          const Attrs& attrs) const {
  const Definition& definition = *definition_;
  if (definition.is_made) return definition.body;
  const std::lock_guard lock(definition.mutex);
  // What was an unknown op to an earlier owner may be a function of this one.
  const auto is_function = [&](const std::string& op) { return owner.functions().contains(op); };
  if (definition.body != nullptr && std::ranges::none_of(definition.unknown_ops, is_function)) {
    return definition.body;
  }
  std::shared_ptr<const FunctionBody> body;
  try {
    google::protobuf::Arena arena;
    auto& def = *google::protobuf::Arena::CreateMessage<proto::FunctionDef>(&arena);
    Require(def.ParseFromString(definition.serialized), "it is nested too deeply");
    body = ImportBody(def, attrs_, owner, *MakeTypedOp(signature(), attrs));
  } catch (Error& error) {
    error.AddContext(StrCat("function '", name(), "'"));
    throw;
  }
  if (!signature().attrs.empty()) return body;
  definition.body = body;
  definition.unknown_ops.clear();
  for (int id = 0; id < body->graph.num_nodes(); ++id) {
    const TypedOp& op = *body->graph.node(id)->op;
    if (op.def == nullptr) definition.unknown_ops.insert(op.name);
  }
  return body;
}

std::shared_ptr<void> Function::Attachment(FunctionRef<std::shared_ptr<void>()> make) const {
  const std::lock_guard lock(definition_->attachment_mutex);
  if (definition_->attachment == nullptr) definition_->attachment = make();
  return definition_->attachment;
}

void Function::ToProto(proto::FunctionDef& message) const {
  if (definition_->is_made) {
    ExportBody(*definition_, message);
  } else {
    Require(message.ParseFromString(definition_->serialized), "function '", name(),
            "' is nested too deeply");
    message.clear_attr();
  }
  AttrsToProto(attrs_, message);
}

bool Function::IsSameAs(const Function& other) const {
  // Two models may have the same function. The call's confinement then holds within it.
  if (name() != other.name() || Visible(attrs_) != Visible(other.attrs_)) return false;
  if (definition_ == other.definition_) return true;
  if (!definition_->is_made && definition_->serialized == other.definition_->serialized)
    return true;
  return CanonicalBytes(*this) == CanonicalBytes(other);
}

std::shared_ptr<const Function> ParseFunction(std::string_view bytes) {
  return std::make_shared<const Function>(ParseMessage<proto::FunctionDef>(bytes, "FunctionDef"));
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
    if (value.kind() == AttrKind::kPlaceholder) continue;
    const auto named = attr.is_list ? value.Functions() : std::span(&value.Function(), 1);
    functions.insert(functions.end(), named.begin(), named.end());
  }
  return functions;
}

bool IsStateful(const OpDef& def) {
  const auto is_resource = [](const OpDef::Arg& arg) { return arg.dtype == DType::kResource; };
  return def.spec.effect != Effect::kPure || def.Has(kSessionConstant) ||
         std::ranges::any_of(def.inputs, is_resource);
}

bool IsStateful(const TypedOp& op, const FunctionLibrary& library) {
  if (op.def == nullptr || (!IsDirectCall(op) && IsStateful(*op.def))) return true;
  return std::ranges::any_of(CalledFunctions(op), [&](const FunctionName& callee) {
    const auto found = library.find(callee.name);
    return found != library.end() && found->second->is_stateful();
  });
}

}  // namespace tenon
