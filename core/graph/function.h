#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/function_ref.h"
#include "core/graph/graph.h"

namespace tenon {

namespace proto {
class FunctionDef;
}

// A function's nodes, for one setting of its attributes.
struct FunctionBody {
  explicit FunctionBody(const OpTable& ops) : graph(ops) {}

  Graph graph;
  // Placeholders, with the shapes and handle data that the function was made for as their hints.
  std::vector<Output> arguments;
  std::vector<Output> results;
  // What runs even if no result needs it.
  std::vector<Node*> effects;
  // By their original "name:index", the arguments and the tensors whose names had to change.
  std::map<std::string, Output> renamed;
};

// The part of a graph that MakeFunction copies.
struct FunctionSpec {
  std::string name;
  std::vector<Output> inputs = {};
  std::vector<Output> outputs = {};
  // Without it, every node but those of `inputs`. NodesNeededFor gives a pruned list.
  std::optional<std::vector<const Node*>> nodes = {};
  std::vector<const Node*> control_outputs = {};
  // Where these are empty, the names come from the nodes.
  std::vector<std::string> output_names = {};
  std::vector<std::string> control_output_names = {};
  Attrs attrs = {};
  std::string description = {};
  bool append_hash = false;  // Of the definition, to the name.
};

// An entry of a graph's library. It never changes, so graphs and threads may share it. One that was
// read stays serialised until a run needs it, since most functions in a SavedModel are never
// called. One that was made from a graph is serialised only if it is exported.
class Function {
 public:
  struct Definition;

  explicit Function(const proto::FunctionDef& def);
  Function(std::shared_ptr<const Definition> definition, Attrs attrs, FunctionLibrary callees);

  const std::string& name() const { return signature().name; }
  // Lets a node use the function's name as its op.
  const OpDef& signature() const;
  // The op of such a node. Unlike MakeTypedOp's, it may outlive the function.
  std::shared_ptr<const TypedOp> MakeCall(Attrs attrs = {}) const;
  // Whether it has a stateful op, in TensorFlow's sense, at any depth.
  bool is_stateful() const;
  // Its own attributes, such as "_noinline", as opposed to those that a call must give.
  const Attrs& attrs() const { return attrs_; }
  // All that it calls, directly or not, if it came from MakeFunction or WithCalleesFrom.
  const FunctionLibrary& callees() const { return callees_; }

  std::shared_ptr<const Function> WithAttr(std::string_view name, AttrValue value) const;
  std::shared_ptr<const Function> WithCalleesFrom(const Graph& owner) const;

  // `owner` is the graph whose library holds the functions that this one calls.
  std::shared_ptr<const FunctionBody> Instantiate(const Graph& owner, const Attrs& attrs) const;

  // What another layer derives from the definition and keeps with it, such as its gradient. `make`
  // runs on first use. The result must not own the function.
  std::shared_ptr<void> Attachment(FunctionRef<std::shared_ptr<void>()> make) const;

  void ToProto(proto::FunctionDef& message) const;
  // Whether both have the same name, attributes and definition.
  bool IsSameAs(const Function& other) const;

 private:
  std::shared_ptr<const Definition> definition_;
  Attrs attrs_;
  FunctionLibrary callees_;
};

// Copies part of `graph`, whose lock the caller holds. Nothing is serialised, and constants are
// shared. The result does not depend on the graph.
std::shared_ptr<const Function> MakeFunction(const Graph& graph, const FunctionSpec& spec);
// Reads a serialised FunctionDef. Throws INVALID_ARGUMENT.
std::shared_ptr<const Function> ParseFunction(std::string_view bytes);

// Looks `function` up in the graph's library. Throws NOT_FOUND.
std::shared_ptr<const FunctionBody> Instantiate(const Graph& owner, const FunctionName& function);

// The functions that an op may call: those that its attributes name, or the op itself.
std::vector<FunctionName> CalledFunctions(const TypedOp& op);
// Whether the op is a function's name.
bool IsDirectCall(const TypedOp& op);

// TensorFlow's `is_stateful`: the op has an effect, reads state or handles a resource.
bool IsStateful(const OpDef& def);
// The same, or any function of `library` that it calls is stateful. So is an op that we lack.
bool IsStateful(const TypedOp& op, const FunctionLibrary& library);

}  // namespace tenon
