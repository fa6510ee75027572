#include "core/graph/import.h"

#include <algorithm>
#include <climits>
#include <unordered_map>
#include <unordered_set>

#include "core/base/file_kind.h"
#include "core/graph/build.h"
#include "core/graph/confinement.h"
#include "core/graph/function.h"
#include "core/graph/node_import.h"
#include "proto/graph.pb.h"

namespace tenon {
namespace {

// Up to this producer, a Placeholder could not tell a scalar from an unknown shape.
constexpr int kLastAmbiguousPlaceholderVersion = 21;

class Importer {
 public:
  Importer(const proto::GraphDef& def, const ImportOptions& options, Graph& graph)
      : def_(def),
        options_(options),
        graph_(graph),
        first_id_(graph.num_nodes()),
        producer_(def.has_versions() ? def.versions().producer() : def.version()),
        mark_(options.confinement != nullptr ? MarkOf(options.confinement) : AttrValue()) {}

  ImportResults Run() {
    GraphTransaction transaction(graph_);
    if (options_.validate) CheckVersions();
    ReadInputMap();
    AddFunctions();
    AddNodes();
    for (int i = 0; i < def_.node_size(); ++i) Connect(graph_.node(first_id_ + i), def_.node(i));
    RequireAcyclic(graph_, first_id_);
    if (options_.validate) {
      for (int id = first_id_; id < graph_.num_nodes(); ++id) graph_.Infer(graph_.node(id));
    }
    ImportResults results = CollectResults();
    graph_.set_producer_version(std::min(producer_, graph_.producer_version()));
    transaction.Commit();
    return results;
  }

 private:
  using Key = std::pair<std::string_view, int>;

  static Key KeyOf(std::string_view name) {
    const TensorName parsed = ParseTensorName(name);
    return {parsed.node, parsed.index};
  }

  const AttrValue* mark() const { return options_.confinement != nullptr ? &mark_ : nullptr; }

  void ReadInputMap() {
    for (const auto& [name, target] : options_.input_map) {
      const Key key = KeyOf(name);
      if (key.second == TensorName::kControl) {
        RequireOurs(target.node);
      } else {
        graph_.CheckOutput(target);
      }
      input_map_[key] = target;
    }
    for (const Node* node : options_.control_dependencies) RequireOurs(node);
  }

  void RequireOurs(const Node* node) const {
    Require(node != nullptr && node->graph == &graph_,
            "a control dependency is not a node of this graph");
  }

  void CheckVersions() const {
    const proto::VersionDef& versions = def_.versions();
    Require(versions.min_consumer() <= kGraphDefVersion, "the GraphDef needs a reader of version ",
            versions.min_consumer(), " or later, but this is version ", kGraphDefVersion);
    Require(std::ranges::count(versions.bad_consumers(), kGraphDefVersion) == 0,
            "the GraphDef forbids readers of version ", kGraphDefVersion);
  }

  void AddFunctions() {
    for (const proto::FunctionDef& def : def_.library().function()) {
      const auto function = std::make_shared<const Function>(def);
      graph_.AddFunction(mark() != nullptr ? function->WithAttr(kConfinementAttr, mark_)
                                           : function);
    }
    for (const proto::GradientDef& def : def_.library().gradient()) {
      SetGradient(graph_, def.function_name(), def.gradient_func());
    }
  }

  // The names of the existing nodes and of all their scopes.
  std::unordered_set<std::string> TakenNames() const {
    std::unordered_set<std::string> taken;
    for (int id = 0; id < first_id_; ++id) {
      const std::string& name = graph_.node(id)->name;
      taken.insert(name);
      for (size_t slash = 0; (slash = name.find('/', slash + 1)) != std::string::npos;) {
        taken.insert(name.substr(0, slash));
      }
    }
    return taken;
  }

  std::string Uniquify(const std::string& name, std::unordered_set<std::string>& taken) const {
    std::string unique = name;
    for (int i = 1; taken.contains(unique) || (i > 1 && nodes_.contains(unique)); ++i) {
      unique = StrCat(name, "_", i);
    }
    if (unique != name) taken.insert(unique);
    return unique;
  }

  void AddNodes() {
    nodes_.reserve(def_.node_size());
    for (const proto::NodeDef& def : def_.node()) {
      Require(IsValidNodeName(def.name()), "'", def.name(), "' is not a valid node name");
      Require(nodes_.emplace(def.name(), nullptr).second, "two nodes are named '", def.name(), "'");
    }
    std::unordered_set<std::string> taken = TakenNames();
    std::string prefix = options_.prefix;
    if (prefix.ends_with('/')) prefix.pop_back();
    if (!prefix.empty()) {
      Require(IsValidNodeName(prefix), "'", prefix, "' is not a valid prefix for node names");
      if (options_.uniquify_prefix) prefix = Uniquify(prefix, taken);
      prefix += '/';
    }
    if (prefix.empty() && options_.uniquify_names) {
      for (const proto::NodeDef& def : def_.node()) {
        new_names_[def.name()] = Uniquify(def.name(), taken);
      }
    }
    for (const proto::NodeDef& def : def_.node()) {
      Node* node = AddImportedNode(graph_, graph_.functions(), def, NewName(def.name(), prefix),
                                   AdjustedAttrs(def, prefix), mark(), size_);
      if (node->device.empty()) node->device = options_.default_device;
      nodes_[def.name()] = node;
    }
  }

  std::string NewName(std::string_view name, const std::string& prefix) const {
    const auto found = new_names_.find(name);
    return found != new_names_.end() ? found->second : StrCat(prefix, name);
  }

  std::vector<std::string> RenameColocations(const proto::NodeDef& def, const AttrValue& groups,
                                             const std::string& prefix) const {
    std::vector<std::string> renamed(groups.Strings().begin(), groups.Strings().end());
    for (std::string& group : renamed) {
      if (!group.starts_with(kColocationPrefix)) continue;
      const std::string other = group.substr(kColocationPrefix.size());
      if (nodes_.contains(other)) {
        group = StrCat(kColocationPrefix, NewName(other, prefix));
      } else {
        Require(!options_.validate_colocation, "node '", def.name(), "' is colocated with '", other,
                "', which is not in the GraphDef");
      }
    }
    return renamed;
  }

  Attrs AdjustedAttrs(const proto::NodeDef& def, const std::string& prefix) const {
    Attrs attrs = AttrsOf(def);
    if (producer_ <= kLastAmbiguousPlaceholderVersion && def.op() == "Placeholder" &&
        attrs.Has("shape") && attrs.Get("shape") == AttrValue(Shape())) {
      attrs.Set("shape", Shape::UnknownRank());
    }
    if ((def.op() == "Enter" || def.op() == "RefEnter") && attrs.Has("frame_name")) {
      attrs.Set("frame_name", prefix + attrs.String("frame_name"));
    }
    const AttrValue* groups = attrs.Find(kColocationAttr);
    if (groups != nullptr && groups->is_list() && groups->kind() == AttrKind::kString) {
      attrs.Set(kColocationAttr, RenameColocations(def, *groups, prefix));
    }
    return attrs;
  }

  Output Resolve(const Key& key) {
    if (const auto mapped = input_map_.find(key); mapped != input_map_.end()) {
      used_inputs_.push_back(key);
      return mapped->second;
    }
    const auto found = nodes_.find(key.first);
    if (found == nodes_.end()) {
      const Output existing{options_.may_read_existing ? graph_.FindNode(key.first) : nullptr,
                            key.second};
      Require(existing.node != nullptr, "the GraphDef has no node named '", key.first, "'");
      return existing;
    }
    if (key.second == TensorName::kControl) return {found->second, key.second};
    return ImportedOutput(found->second, key.second, size_);
  }

  void Connect(Node* node, const proto::NodeDef& def) {
    try {
      std::vector<Output> inputs;
      std::vector<Node*> control_inputs;
      bool follows_import = false;
      for (const std::string& name : def.input()) {
        const Key key = KeyOf(name);
        const Output source = Resolve(key);
        follows_import |= source.node->id >= first_id_;
        if (key.second == TensorName::kControl) {
          control_inputs.push_back(source.node);
        } else {
          inputs.push_back(source);
        }
      }
      // The other nodes inherit these through their inputs.
      if (!follows_import) {
        control_inputs.insert(control_inputs.end(), options_.control_dependencies.begin(),
                              options_.control_dependencies.end());
      }
      ConnectImportedNode(node, std::move(inputs), std::move(control_inputs));
    } catch (Error& error) {
      error.AddContext(Describe(def.name(), *node->op));
      throw;
    }
  }

  ImportResults CollectResults() {
    ImportResults results;
    for (const std::string& name : options_.return_outputs) {
      results.outputs.push_back(Resolve(KeyOf(name)));
    }
    for (const std::string& name : options_.return_nodes) {
      Require(nodes_.contains(name), "the GraphDef has no node named '", name, "' to return");
      results.nodes.push_back(nodes_[name]);
    }
    std::ranges::sort(used_inputs_);
    for (const auto& [name, target] : options_.input_map) {
      const Key key = KeyOf(name);
      const auto found = nodes_.find(key.first);
      const bool exists = found != nodes_.end() && key.second < found->second->num_outputs();
      if (!exists && !std::ranges::binary_search(used_inputs_, key)) {
        results.missing_inputs.push_back(name);
      }
    }
    return results;
  }

  const proto::GraphDef& def_;
  const ImportOptions& options_;
  Graph& graph_;
  const int first_id_;
  const int producer_;
  const AttrValue mark_;
  GraphSize size_{"the graph"};
  std::map<Key, Output> input_map_;
  std::vector<Key> used_inputs_;
  std::unordered_map<std::string_view, std::string> new_names_;
  std::unordered_map<std::string_view, Node*> nodes_;  // By their names in the GraphDef.
};

}  // namespace

ImportResults ImportGraphDef(const proto::GraphDef& def, const ImportOptions& options,
                             Graph& graph) {
  const std::lock_guard lock(graph.mutex());
  return Importer(def, options, graph).Run();
}

ImportResults ImportSerializedGraphDef(std::string_view bytes, const ImportOptions& options,
                                       Graph& graph) {
  RequireFewNodesInGraphDef(bytes);
  google::protobuf::Arena arena;
  auto& def = *google::protobuf::Arena::CreateMessage<proto::GraphDef>(&arena);
  if (bytes.size() > INT_MAX || !def.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    const std::string_view kind = ForeignKindOf(bytes);
    Require(kind.empty(), "what is given as a GraphDef is ", kind);
    Fail(Code::kInvalidArgument, "the ", bytes.size(),
         " bytes given are not a binary GraphDef, are cut short, or nest messages more than 100 "
         "deep");
  }
  return ImportGraphDef(def, options, graph);
}

}  // namespace tenon
