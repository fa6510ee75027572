#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/graph/op_def.h"

namespace tenon {

class Function;
class Graph;
struct Node;

// The version of the GraphDefs that TensorFlow 2.19 writes.
inline constexpr int kGraphDefVersion = 2129;

// Laid out as TF_Output.
struct Output {
  Node* node = nullptr;
  int index = 0;

  DType dtype() const;
  friend bool operator==(const Output& a, const Output& b) = default;
};

// Writes "name:index".
void AppendTo(std::string& out, const Output& output);

// Laid out as TF_Input.
struct Consumer {
  Node* node;
  int index;
};

// What a user or a file has said of an output, beyond what inference finds.
struct OutputHint {
  Shape shape = Shape::UnknownRank();
  std::vector<HandleType> handle;  // Replaces the inferred one, unless it is empty.
};

struct Node {
  // An op that we lack has as many outputs as the graph uses, with the dtypes that its consumers
  // expect, or kInvalid.
  int num_outputs() const { return static_cast<int>(op->outputs.size()); }

  Graph* graph = nullptr;
  int id = 0;  // Its position in order of creation.
  std::string name;
  std::string device;
  std::shared_ptr<const TypedOp> op;
  std::vector<Output> inputs;
  std::vector<Node*> control_inputs;
  std::vector<Consumer> consumers;
  std::vector<Node*> control_consumers;
  std::vector<OutputHint> hints;  // May be shorter than the outputs.
  std::string full_type;          // A serialised FullTypeDef, kept only to be exported.
};

inline DType Output::dtype() const { return node->op->outputs[index].dtype; }

// Whether this input closes a version 1 loop.
bool IsBackEdge(const Output& input);

// For error messages: "node 'name' (Op)".
std::string Describe(std::string_view node_name, const TypedOp& op);

bool IsValidNodeName(std::string_view name);

// "name", "name:index" or "^name", taken apart.
struct TensorName {
  static constexpr int kControl = -1;

  std::string_view node;
  int index;
};
TensorName ParseTensorName(std::string_view name);

using FunctionLibrary = std::map<std::string, std::shared_ptr<const Function>, std::less<>>;

// Exactly the nodes that the user made; it is never optimised. Nodes never move, and live as long
// as the graph. Hold mutex() shared to read and exclusively to write, unless a method says not to.
class Graph {
 public:
  explicit Graph(const OpTable& ops);
  ~Graph();

  std::shared_mutex& mutex() const { return mutex_; }
  const OpTable& ops() const { return ops_; }

  int num_nodes() const { return static_cast<int>(nodes_.size()); }
  Node* node(int id) const { return nodes_[id].get(); }
  Node* FindNode(std::string_view name) const;
  // Takes "name" or "name:index". Throws NOT_FOUND, or OUT_OF_RANGE for a bad index.
  Output FindOutput(std::string_view name) const;
  // Throws unless `output` is one of this graph's.
  void CheckOutput(const Output& output) const;
  void CheckNode(const Node* node) const;

  // `base` if no node has that name, or else `base` with a suffix such as "_1".
  std::string UniqueName(std::string_view base);
  // Whether a node is named `scope`, or has a name that starts with "`scope`/".
  bool HasScope(std::string_view scope) const;

  // Adds a node with no edges. Throws if the name is taken. See build.h for the usual way.
  Node* AddNode(std::string name, std::shared_ptr<const TypedOp> op, std::string device = "");
  // Gives a node its inputs, once. Throws if their number or dtypes are wrong.
  void Connect(Node* node, std::vector<Output> inputs, std::vector<Node*> control_inputs);
  // Undoes the adding of every node from `first_id` on.
  void RemoveNodesFrom(int first_id);

  // These change a connected node, or throw and change nothing. Only a NextIteration that feeds a
  // Merge may close a cycle.
  void SetInput(Node* node, int index, const Output& source);
  void AddControlInput(Node* node, Node* source);
  void ClearControlInputs(Node* node);
  void SetDevice(Node* node, std::string device);
  // `op` must take the node's inputs and then `more_inputs`, and may only append outputs.
  void SetOp(Node* node, std::shared_ptr<const TypedOp> op,
             std::span<const Output> more_inputs = {});

  // A program compiled under the lock that Observe() was called under is current for as long as
  // version() equals its result. Adding nodes, or changing those added since, does not affect it.
  uint64_t Observe() const;
  // Needs no lock.
  uint64_t version() const { return version_.load(std::memory_order_acquire); }

  // Does nothing if the graph has the same function. Throws if its name is that of another function
  // or of an op.
  void AddFunction(const std::shared_ptr<const Function>& function);
  // The same for the function and all its callees(), or for none of them.
  void AddFunctionWithCallees(const std::shared_ptr<const Function>& function);
  // Null if there is none.
  std::shared_ptr<const Function> FindFunction(std::string_view name) const;
  const FunctionLibrary& functions() const { return functions_; }
  FunctionLibrary& functions() { return functions_; }
  // From a function's name to that of its gradient, as TF_GraphCopyFunction and GraphDefs give it.
  const std::map<std::string, std::string>& gradients() const { return gradients_; }
  std::map<std::string, std::string>& gradients() { return gradients_; }

  int producer_version() const { return producer_version_; }
  void set_producer_version(int version) { producer_version_ = version; }

  // Static inference, done on demand and remembered. Throws if shapes on the way do not fit.
  Shape ShapeOf(const Output& output) const;
  // For a function's body, `owner` is the graph that has the functions that it calls.
  TensorFacts FactsOf(const Output& output, const Graph* owner = nullptr) const;
  // Infers all of a node's outputs, even if it has none.
  void Infer(const Node* node) const;
  // These add to what is known of an output. Nodes that were already inferred keep their shapes.
  // The first throws if the shapes disagree.
  void MergeShape(const Output& output, const Shape& shape);
  void SetHandle(const Output& output, std::vector<HandleType> handle);

 private:
  friend class GraphTransaction;

  // A node as it was before a change.
  struct Snapshot {
    Node* node;
    std::shared_ptr<const TypedOp> op;
    std::vector<Output> inputs;
    std::vector<Node*> control_inputs;
    std::string device;
  };

  void CheckEdge(const TypedOp& op, int index, const Output& source) const;
  void RequireNoCycle(const Node* source, const Node* node) const;
  void Link(Node* node);
  static void Unlink(Node* node);
  // Gives a node the state in `next`, and notes the change.
  void Change(Snapshot next);
  void Restore(Snapshot& state);
  // Infers a changed node anew, and forgets the facts that followed from its old ones.
  void RefreshFacts(const Node* node);

  const OpTable& ops_;
  mutable std::shared_mutex mutex_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::unordered_map<std::string_view, Node*> by_name_;
  FunctionLibrary functions_;
  std::map<std::string, std::string> gradients_;
  int producer_version_ = kGraphDefVersion;
  std::map<std::string, int, std::less<>> next_suffix_;
  // Callers of the C API may still point into the ops that SetOp replaced.
  std::vector<std::shared_ptr<const TypedOp>> replaced_ops_;
  // Whether every edge but a loop's leads to a later node, which rules out most cycles at once.
  bool edges_lead_forward_ = true;
  int open_transactions_ = 0;
  std::vector<Snapshot> undo_log_;
  std::atomic<uint64_t> version_ = 0;
  mutable std::atomic<int> observed_nodes_ = 0;

  mutable std::mutex facts_mutex_;
  mutable std::unordered_map<const Node*, std::vector<TensorFacts>> facts_;
};

}  // namespace tenon
