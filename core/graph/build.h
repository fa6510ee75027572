// Adding checked nodes to a graph. The caller holds the graph's lock exclusively.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/base/function_ref.h"
#include "core/graph/graph.h"

namespace tenon {

// The attribute that lists the nodes that one must share a device with, each as "loc:@name".
inline constexpr std::string_view kColocationAttr = "_class";
inline constexpr std::string_view kColocationPrefix = "loc:@";

struct NodeSpec {
  // Marks an argument that was given one tensor, rather than a list.
  static constexpr int kSingle = -1;

  std::string op;  // An op, or one of the graph's functions.
  std::string name;
  std::vector<Output> inputs = {};
  // Those that follow from the inputs, and those with defaults, may be left out.
  Attrs attrs = {};
  std::vector<Node*> control_inputs = {};
  std::string device = {};
  // How many inputs each argument takes. Without it, lists of open length share them equally.
  std::optional<std::vector<int>> argument_lengths = {};
};

// Checks the attributes, dtypes and static shapes. If it throws, the graph is as it was.
Node* BuildNode(Graph& graph, NodeSpec spec);

// Changes `node` in place, wholly or not at all. An empty `op` keeps the present one, `attrs`
// replace those of the same names, and inputs and control inputs are appended. The name, the device
// and the argument lengths are ignored. The node may gain outputs, but must keep those that it has.
void RewriteNode(Node* node, const NodeSpec& change);
// An attribute that the op declares returns to its default.
void ClearAttr(Node* node, std::string_view name);

// Graph::SetInput, for a source whose static shape fits that of the one that it replaces.
void UpdateEdge(Node* node, int index, const Output& source);

// Throws if the function already has another gradient.
void SetGradient(Graph& graph, const std::string& function, const std::string& gradient);

// Undoes all that was added to the graph or changed in it during its life, unless it is committed.
class GraphTransaction {
 public:
  explicit GraphTransaction(Graph& graph);
  GraphTransaction(const GraphTransaction&) = delete;
  GraphTransaction& operator=(const GraphTransaction&) = delete;
  ~GraphTransaction();

  void Commit() { is_committed_ = true; }

 private:
  Graph& graph_;
  int num_nodes_;
  size_t num_changes_;
  FunctionLibrary functions_;
  std::map<std::string, std::string> gradients_;
  bool is_committed_ = false;
};

// Copies nodes from one graph into another. The copies share their ops with the originals.
class NodeCopier {
 public:
  explicit NodeCopier(Graph& target) : target_(target) {}

  // Copies read `replacement`, of the target, in place of `original`.
  void Replace(const Output& original, const Output& replacement);
  // All that `nodes` read must be among them, replaced, or copied before. A copy is named `prefix`
  // and then as its original, made unique. Control edges from replaced nodes are dropped.
  void Copy(std::span<const Node* const> nodes, std::string_view prefix = "");
  // The same, with names that the caller chooses.
  void CopyAs(std::span<const Node* const> nodes, FunctionRef<std::string(const Node&)> name_of);

  // Null if it was neither copied nor replaced.
  Output Find(const Output& original) const;
  Node* Find(const Node* original) const;

 private:
  void Add(const Node& original, std::string name, std::shared_ptr<const TypedOp> op);
  void Connect(std::span<const Node* const> originals);
  void Connect(const Node& original);

  Graph& target_;
  std::unordered_map<const Node*, Node*> copies_;
  std::unordered_map<const Node*, std::map<int, Output>> replacements_;
};

// The nodes that `outputs` and `targets` depend on, short of `boundary`, in order of creation.
std::vector<const Node*> NodesNeededFor(std::span<const Output> outputs,
                                        std::span<const Node* const> targets,
                                        std::span<const Output> boundary);

struct OpenedFunction {
  std::vector<Output> arguments;
  std::vector<Output> results;
};

// Copies the body of a function with no attributes, and its callees, into an empty graph.
OpenedFunction OpenFunction(const Function& function, Graph& graph);

// The value, if constants and static shapes settle it, or else a null tensor. A shared lock is
// enough.
Tensor TryEvaluate(const Graph& graph, const Output& output);

}  // namespace tenon
