// The state that a session holds for the nodes of its graph.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/io/saved_model.h"

namespace tenon::train {

struct ModelVariable {
  Node* node;
  Tensor handle;
  Shape shape;
  bool trainable;
};

// The variables that have values, in the graph's order, without trainers' slots. `model` says which
// are trainable, if it was loaded from a file.
std::vector<ModelVariable> VariablesOf(Session& session, const SavedModel& model);
// Throws NOT_FOUND.
Tensor ReadVariable(Session& session, std::string_view name);

struct NamedResource {
  std::string name;
  Tensor handle;
};

// The tables that can change, by the names of their nodes.
std::vector<NamedResource> MutableTablesOf(Session& session);

// An attribute that marks a trainer's own variables.
inline constexpr std::string_view kSlotAttr = "_is_slot";

}  // namespace tenon::train
