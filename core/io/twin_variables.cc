#include "core/io/twin_variables.h"

#include <unordered_set>
#include <vector>

#include "core/graph/variable.h"

namespace tenon {
namespace {

// The variable that `handle` is initialised from, if its initialiser is a plain read of one.
Node* InitialSource(const Node& handle) {
  for (const Consumer& consumer : handle.consumers) {
    if (consumer.node->op->name != "AssignVariableOp" || consumer.index != 0) continue;
    const Node* value = consumer.node->inputs[1].node;
    if (value->op->name != "ReadVariableOp") continue;
    if (Node* source = value->inputs[0].node; source->op->name == "VarHandleOp") return source;
  }
  return nullptr;
}

// Each restored copy, followed by its original. In TensorFlow 2's files, restoring is one call
// that takes every saved variable.
std::vector<Output> FindTwins(const Graph& graph, const Node& restore) {
  const std::shared_lock lock(graph.mutex());
  std::unordered_set<const Node*> restored;
  for (const Output& input : restore.inputs) restored.insert(input.node);
  std::vector<Output> twins;
  for (const Output& copy : restore.inputs) {
    Node* original = copy.node->op->name == "VarHandleOp" ? InitialSource(*copy.node) : nullptr;
    if (original != nullptr && restored.insert(original).second) {
      twins.insert(twins.end(), {copy, {original, 0}});
    }
  }
  return twins;
}

void ForEachTwin(Session& session, const Node& restore,
                 FunctionRef<void(Variable& copy, Variable& original)> visit) {
  const std::vector<Output> twins = FindTwins(*session.graph(), restore);
  if (twins.empty()) return;
  std::vector<Tensor> handles(twins.size());
  session.Run({.fetches = twins}, {}, handles, {.once = true});
  for (size_t i = 0; i < handles.size(); i += 2) {
    auto& copy = handles[i].object<Variable>();
    auto& original = handles[i + 1].object<Variable>();
    if (copy.dtype() == original.dtype()) visit(copy, original);
  }
}

}  // namespace

bool FillTwinVariables(Session& session, const Node& restore, bool again) {
  bool filled = false;
  ForEachTwin(session, restore, [&](Variable& copy, Variable& original) {
    if (!copy.is_initialized() || (original.is_initialized() && !again)) return;
    original.Assign(copy.Read());
    filled = true;
  });
  return filled;
}

void RefreshTwinVariables(Session& session, const Node& restore) {
  ForEachTwin(session, restore, [](Variable& copy, Variable& original) {
    // Its first version is the one that loading gave it.
    if (original.is_initialized() && original.version() > 1) copy.Assign(original.Read());
  });
}

}  // namespace tenon
