#include "core/graph/export.h"

#include <algorithm>

#include "core/graph/function_definition.h"
#include "core/graph/messages.h"
#include "proto/graph.pb.h"

namespace tenon {
namespace {

constexpr std::string_view kOutputShapesAttr = "_output_shapes";

// Static inference may fail on a node that never runs, which must not stop an export.
TensorFacts FactsOrNothing(const Output& output, const Graph* owner) {
  try {
    return output.node->graph->FactsOf(output, owner);
  } catch (const Error&) {
    return {};
  }
}

void AddShapes(Node* node, const Graph& owner, proto::NodeDef& message) {
  if (node->op->def == nullptr || node->num_outputs() == 0) return;
  std::vector<Shape> shapes;
  shapes.reserve(node->num_outputs());
  for (int i = 0; i < node->num_outputs(); ++i)
    shapes.push_back(FactsOrNothing({node, i}, &owner).shape);
  SetAttr(message, kOutputShapesAttr, std::move(shapes));
}

void AddShapes(const Function& function, const Graph& owner, proto::FunctionDef& message) {
  if (!function.signature().attrs.empty()) return;
  const std::shared_ptr<const FunctionBody> body = function.Instantiate(owner, {});
  for (proto::NodeDef& node : *message.mutable_node_def()) {
    AddShapes(body->graph.FindNode(node.name()), owner, node);
  }
  if (function.attrs().Has("_input_shapes")) return;
  std::vector<Shape> shapes;
  for (const Output& argument : body->arguments) shapes.push_back(argument.node->hints[0].shape);
  SetAttr(message, "_input_shapes", std::move(shapes));
}

class BodyWriter {
 public:
  BodyWriter(const Function::Definition& definition, proto::FunctionDef& message)
      : definition_(definition), body_(*definition.body), message_(message) {}

  void Write() {
    proto::OpDef& signature = *message_.mutable_signature();
    ToProto(*definition_.signature, signature);
    signature.set_is_stateful(definition_.is_stateful);
    signature.set_description(definition_.description);
    for (int i = 0; i < body_.arguments.size(); ++i) WriteArgument(i);
    for (int id = static_cast<int>(body_.arguments.size()); id < body_.graph.num_nodes(); ++id) {
      WriteNode(*body_.graph.node(id));
    }
    for (int i = 0; i < body_.results.size(); ++i) {
      WriteHandle(body_.results[i], *signature.mutable_output_arg(i));
      SetEntry(*message_.add_ret(), signature.output_arg(i).name(), Reference(body_.results[i]));
    }
    auto control_outputs = definition_.control_outputs;
    std::ranges::sort(control_outputs);
    for (const auto& [name, node] : control_outputs) {
      signature.add_control_output(name);
      SetEntry(*message_.add_control_ret(), name, node->name);
    }
  }

 private:
  static void SetEntry(proto::NameEntry& entry, const std::string& key, const std::string& value) {
    entry.set_key(key);
    entry.set_value(value);
  }

  static void WriteHandle(const Output& output, proto::OpDef::ArgDef& arg) {
    if (output.dtype() != DType::kResource && output.dtype() != DType::kVariant) return;
    for (const HandleType& type : FactsOrNothing(output, nullptr).handle) {
      proto::DtypeAndShape& item = *arg.add_handle_data();
      item.set_dtype(static_cast<proto::DataType>(type.dtype));
      ToProto(type.shape, *item.mutable_shape());
    }
  }

  void WriteArgument(int index) {
    const Output& argument = body_.arguments[index];
    WriteHandle(argument, *message_.mutable_signature()->mutable_input_arg(index));
    Attrs attrs;
    for (const auto& [name, value] : argument.node->op->attrs.entries()) {
      if (name.starts_with('_')) attrs.Set(name, value);
    }
    if (attrs.entries().empty()) return;
    auto& entry = *message_.add_arg_attr();
    entry.set_key(index);
    AttrsToProto(attrs, *entry.mutable_value());
  }

  void WriteNode(const Node& node) {
    proto::NodeDef& message = *message_.add_node_def();
    ToProto(node, message);
    for (int i = 0; i < node.inputs.size(); ++i) message.set_input(i, Reference(node.inputs[i]));
    const auto has_shape = [](const OutputHint& hint) { return hint.shape.has_rank(); };
    if (std::ranges::none_of(node.hints, has_shape)) return;
    std::vector<Shape> shapes(node.num_outputs(), Shape::UnknownRank());
    for (size_t i = 0; i < std::min(shapes.size(), node.hints.size()); ++i)
      shapes[i] = node.hints[i].shape;
    SetAttr(message, kOutputShapesAttr, std::move(shapes));
  }

  // An argument's name, or "node:output:index".
  std::string Reference(const Output& output) const {
    const Node& node = *output.node;
    if (node.id < body_.arguments.size()) return node.name;
    const TypedOp& op = *node.op;
    if (op.def == nullptr) {
      Fail(Code::kUnimplemented, Describe(node.name, op),
           ": Tenon does not implement this op, so it cannot name its outputs in a function");
    }
    const std::string& arg = op.def->outputs[op.outputs[output.index].arg].name;
    return StrCat(node.name, ":", arg, ":", output.index - OpContext(op).OutputRange(arg).begin);
  }

  const Function::Definition& definition_;
  const FunctionBody& body_;
  proto::FunctionDef& message_;
};

}  // namespace

void ExportBody(const Function::Definition& definition, proto::FunctionDef& message) {
  BodyWriter(definition, message).Write();
}

void ExportGraphDef(const Graph& graph, const ExportOptions& options, proto::GraphDef& message) {
  message.mutable_versions()->set_producer(graph.producer_version());
  for (int id = 0; id < graph.num_nodes(); ++id) {
    proto::NodeDef& node = *message.add_node();
    ToProto(*graph.node(id), node);
    if (options.add_shapes) AddShapes(graph.node(id), graph, node);
  }
  proto::FunctionDefLibrary& library = *message.mutable_library();
  for (const auto& [name, function] : graph.functions()) {
    proto::FunctionDef& def = *library.add_function();
    function->ToProto(def);
    if (options.add_shapes) AddShapes(*function, graph, def);
  }
  for (const auto& [function, gradient] : graph.gradients()) {
    proto::GradientDef& def = *library.add_gradient();
    def.set_function_name(function);
    def.set_gradient_func(gradient);
  }
}

std::string SerializeGraph(const Graph& graph, const ExportOptions& options) {
  google::protobuf::Arena arena;
  auto& message = *google::protobuf::Arena::CreateMessage<proto::GraphDef>(&arena);
  {
    const std::shared_lock lock(graph.mutex());
    ExportGraphDef(graph, options, message);
  }
  return SerializeMessage(message);
}

std::string GraphAsText(const Graph& graph) {
  proto::GraphDef message;
  const std::shared_lock lock(graph.mutex());
  ExportGraphDef(graph, {}, message);
  return message.DebugString();
}

std::string SerializeFunction(const Function& function) {
  proto::FunctionDef message;
  function.ToProto(message);
  return SerializeMessage(message);
}

}  // namespace tenon
