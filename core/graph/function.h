#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/graph/graph.h"

namespace tenon {

namespace proto {
class FunctionDef;
}

// A function's nodes, for one setting of its attributes.
struct FunctionBody {
  explicit FunctionBody(const OpTable& ops) : graph(ops) {}

  Graph graph;
  std::vector<Output> arguments;
  std::vector<Output> results;
  // What runs even if no result needs it.
  std::vector<Node*> effects;
};

// An entry of a graph's library. Its body stays serialised until a run needs it, since most
// functions in a SavedModel are never called. Safe to use from many threads.
class Function {
 public:
  explicit Function(const proto::FunctionDef& def);

  const std::string& name() const { return signature_.name; }
  // Lets a node use the function's name as its op.
  const OpDef& signature() const { return signature_; }
  const std::string& serialized() const { return serialized_; }

  // `owner` is the graph whose library holds this function and those that it calls.
  std::shared_ptr<const FunctionBody> Instantiate(const Graph& owner, const Attrs& attrs) const;

 private:
  OpDef signature_;
  std::string serialized_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const FunctionBody> body_;  // Kept only if there are no attributes.
};

// Looks `function` up in the graph's library. Throws NOT_FOUND.
std::shared_ptr<const FunctionBody> Instantiate(const Graph& owner, const FunctionName& function);

// The functions that an op may call: those that its attributes name, or the op itself.
std::vector<FunctionName> CalledFunctions(const TypedOp& op);
// Whether the op is a function's name.
bool IsDirectCall(const TypedOp& op);

}  // namespace tenon
