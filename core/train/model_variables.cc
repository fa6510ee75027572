#include "core/train/model_variables.h"

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "core/device/residence.h"
#include "core/graph/variable.h"
#include "core/io/model_origin.h"
#include "core/io/saveable.h"
#include "core/io/wire_format.h"

namespace tenon::train {
namespace {

using Trainable = std::unordered_map<const Node*, bool>;

bool IsVariable(const Node& node) {
  const std::string& op = node.op->name;
  return op == "VarHandleOp" || op == "VariableV2" || op == "Variable";
}

// Visits the fields that have one number.
void ForEach(std::string_view message, uint64_t number, FunctionRef<void(const WireField&)> visit) {
  ForEachField(message, [&](const WireField& field) {
    if (field.number == number) visit(field);
  });
}

// What a SavedObjectGraph says of variables, and of the objects that each function captures.
struct SavedObjects {
  explicit SavedObjects(std::string_view graph) {
    constexpr int kNodes = 1, kVariable = 7, kTrainable = 3, kFunctions = 2, kBoundInputs = 2;
    uint64_t id = 0;
    ForEach(graph, kNodes, [&](const WireField& node) {
      ForEach(node.payload, kVariable, [&](const WireField& variable) {
        bool& flag = trainable[id];
        ForEach(variable.payload, kTrainable,
                [&](const WireField& each) { flag = each.varint != 0; });
      });
      ++id;
    });
    ForEach(graph, kFunctions, [&](const WireField& entry) {
      std::string_view name;
      ForEach(entry.payload, 1, [&](const WireField& key) { name = key.payload; });
      ForEach(entry.payload, 2, [&](const WireField& function) {
        ForEach(function.payload, kBoundInputs, [&](const WireField& packed) {
          for (ByteReader in(packed.payload); !in.rest().empty();) {
            captures[name].push_back(in.Varint());
          }
        });
      });
    });
  }

  std::map<uint64_t, bool> trainable;
  std::map<std::string_view, std::vector<uint64_t>> captures;
};

// Names do not tie objects to nodes, but a call's last inputs are what its function captures.
void ReadObjectGraph(std::string_view bytes, const Graph& graph, Trainable& trainable) {
  const SavedObjects objects(bytes);
  for (int id = 0; id < graph.num_nodes(); ++id) {
    const Node& call = *graph.node(id);
    if (IsVariable(call)) trainable.try_emplace(&call, false);
    if (!call.op->name.ends_with("PartitionedCall")) continue;
    const auto found = objects.captures.find(call.op->attrs.Function("f").name);
    if (found == objects.captures.end() || found->second.size() > call.inputs.size()) continue;
    auto input = call.inputs.end() - std::ssize(found->second);
    for (const uint64_t object : found->second) {
      const Node* source = input++->node;
      if (objects.trainable.contains(object)) trainable[source] = objects.trainable.at(object);
    }
  }
}

// Exporters drop an empty collection, but keep "variables".
void ReadCollections(std::string_view meta_graph, const Graph& graph, Trainable& trainable) {
  ForEach(meta_graph, proto::MetaGraphDef::kCollectionDefFieldNumber, [&](const WireField& field) {
    proto::MetaGraphDef::CollectionEntry entry;
    if (!entry.ParseFromString(std::string(field.payload))) return;
    const bool is_trainable = entry.key() == "trainable_variables";
    if (!is_trainable && entry.key() != "variables" && entry.key() != "local_variables") return;
    for (const std::string& bytes : entry.value().bytes_list().value()) {
      proto::VariableDef variable;
      if (!variable.ParseFromString(bytes)) continue;
      trainable[graph.FindNode(ParseTensorName(variable.variable_name()).node)] |= is_trainable;
    }
  });
}

Trainable ReadTrainable(const ModelOrigin& origin, const Graph& graph) {
  const ModelFile& stored = origin.files().front();
  const SavedModelFile file(stored.path, stored.Read());
  const std::string_view meta_graph = file.MetaGraphBytes(origin.meta_graph_index());
  const std::shared_lock lock(graph.mutex());
  Trainable trainable;
  ReadCollections(meta_graph, graph, trainable);
  ForEach(meta_graph, kObjectGraphField,
          [&](const WireField& field) { ReadObjectGraph(field.payload, graph, trainable); });
  return trainable;
}

std::vector<Node*> NodesWhere(const Graph& graph, FunctionRef<bool(const Node&)> is_wanted) {
  const std::shared_lock lock(graph.mutex());
  std::vector<Node*> nodes;
  for (int id = 0; id < graph.num_nodes(); ++id) {
    Node* node = graph.node(id);
    if (is_wanted(*node) && !node->op->attrs.Has(kSlotAttr)) nodes.push_back(node);
  }
  return nodes;
}

}  // namespace

std::vector<ModelVariable> VariablesOf(Session& session, const SavedModel& model) {
  const Trainable trainable =
      model.origin != nullptr ? ReadTrainable(*model.origin, *session.graph()) : Trainable();
  std::vector<ModelVariable> variables;
  std::unordered_map<const Variable*, size_t> positions;  // Nodes can share a variable.
  for (Node* node : NodesWhere(*session.graph(), &IsVariable)) {
    const Tensor handle = session.HandleOf(*node);
    const auto& variable = handle.object<Variable>();
    if (!variable.is_initialized()) continue;
    const bool is_trainable = Contains(kFloats | kHalves | kComplexes, variable.dtype()) &&
                              (!trainable.contains(node) || trainable.at(node));
    const auto [position, is_new] = positions.try_emplace(&variable, variables.size());
    if (is_new) {
      variables.push_back({node, handle, {}, is_trainable});
      const device::VariableAccess direct(device::VariableAccess::kDirect);
      variable.Inspect([&](const Tensor& value) { variables.back().shape = value.shape(); });
    } else if (ModelVariable& first = variables[position->second];
               !first.trainable && is_trainable) {
      first.node = node;
      first.trainable = true;
    }
  }
  return variables;
}

Tensor ReadVariable(Session& session, std::string_view name) {
  const Node* node = nullptr;
  {
    const std::shared_lock lock(session.graph()->mutex());
    node = session.graph()->FindNode(ParseTensorName(name).node);
  }
  if (node == nullptr || !IsVariable(*node)) {
    Fail(Code::kNotFound, "the graph has no variable named '", name, "'");
  }
  return session.HandleOf(*node).object<Variable>().Read().Clone();
}

std::vector<NamedResource> MutableTablesOf(Session& session) {
  const auto makes_table = [](const Node& node) {
    const TypedOp& op = *node.op;
    return op.def != nullptr && op.attrs.Has("shared_name") && !IsVariable(node) &&
           op.outputs.size() == 1 && op.outputs[0].dtype == DType::kResource &&
           op.name != "HashTableV2";
  };
  std::vector<NamedResource> tables;
  std::unordered_set<const Object*> seen;
  for (Node* node : NodesWhere(*session.graph(), makes_table)) {
    const Output output{node, 0};
    Tensor handle;
    session.Run({.fetches = {&output, 1}}, {}, {&handle, 1}, {.once = true});
    const Object* object = handle.scalar<ObjectRef>().get();
    if (dynamic_cast<const Saveable*>(object) != nullptr && seen.insert(object).second) {
      tables.push_back({node->name, std::move(handle)});
    }
  }
  return tables;
}

}  // namespace tenon::train
