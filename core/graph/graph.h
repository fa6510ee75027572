#pragma once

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
};

inline DType Output::dtype() const { return node->op->outputs[index].dtype; }

// Whether this input closes a version 1 loop.
bool IsBackEdge(const Output& input);

// For error messages: "node 'name' (Op)".
std::string Describe(std::string_view node_name, const TypedOp& op);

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

  // Adds a node with no edges. Throws if the name is taken.
  Node* AddNode(std::string name, std::shared_ptr<const TypedOp> op, std::string device = "");
  // Gives a node its inputs, once. Throws if their number or dtypes are wrong.
  void Connect(Node* node, std::vector<Output> inputs, std::vector<Node*> control_inputs);
  // Undoes the adding of every node from `first_id` on.
  void RemoveNodesFrom(int first_id);

  const FunctionLibrary& functions() const { return functions_; }
  FunctionLibrary& functions() { return functions_; }

  int producer_version() const { return producer_version_; }
  void set_producer_version(int version) { producer_version_ = version; }

  // Static inference, done on demand and remembered. Throws if shapes on the way do not fit.
  Shape ShapeOf(const Output& output) const;

 private:
  const OpTable& ops_;
  mutable std::shared_mutex mutex_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::unordered_map<std::string_view, Node*> by_name_;
  FunctionLibrary functions_;
  int producer_version_ = 0;

  mutable std::mutex facts_mutex_;
  mutable std::unordered_map<const Node*, std::vector<TensorFacts>> facts_;
};

}  // namespace tenon
