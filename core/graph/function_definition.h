// What the files that read, make and write functions share. Nothing outside core/graph needs it.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/graph/function.h"

namespace tenon {

// A function is either read from a FunctionDef or made from a graph.
struct Function::Definition {
  std::shared_ptr<const OpDef> signature;
  bool is_stateful = false;
  bool is_made = false;

  // If it was read.
  std::string serialized;

  // If it was made.
  std::string description;
  std::vector<std::pair<std::string, const Node*>> control_outputs;

  mutable std::mutex mutex;
  // Constant if it was made. Otherwise a cache, for a function that has no attributes.
  mutable std::shared_ptr<const FunctionBody> body;
  mutable std::set<std::string> unknown_ops;  // Those of the cached body.
  mutable std::optional<std::set<std::string>> names_used;

  mutable std::mutex attachment_mutex;
  mutable std::shared_ptr<void> attachment;
};

// A signature with no arguments yet, which marks the ops made from it as direct calls.
std::shared_ptr<OpDef> NewSignature(std::string name);

// Older exporters list no control outputs, and TensorFlow runs stateful nodes regardless.
void AddImplicitEffects(FunctionBody& body);

// `attrs` are the function's own, which say whether it is confined.
std::shared_ptr<FunctionBody> ImportBody(const proto::FunctionDef& def, const Attrs& attrs,
                                         const Graph& owner, const TypedOp& call);
// Writes a function that was made, apart from its own attributes.
void ExportBody(const Function::Definition& definition, proto::FunctionDef& message);

}  // namespace tenon
