#include "core/passes/fuse_table_updates.h"

#include <utility>

namespace tenon {
namespace {

// AdamAsync also writes ordinary variables, which several steps may share.
bool IsTableUpdate(const Instr& instr) {
  const std::string& name = instr.op->name;
  return instr.routing == Routing::kKernel && name.starts_with("KvResourceSparseApply") &&
         name.find("AdamAsync") == std::string::npos && instr.pinned && !instr.may_be_dead &&
         instr.guarded.empty();
}

// Whether an update may be put off until after `instr`.
bool IgnoresTables(const Instr& instr) {
  if (instr.is_pure()) return true;
  return instr.routing == Routing::kKernel &&
         (instr.IsAnyOf({"ReadVariableOp", "VarHandleOp", "KvVarHandleOp"}) ||
          instr.op->name.starts_with("ResourceApply"));
}

Attrs OwnAttrs(const Instr& instr) {
  Attrs attrs;
  for (const auto& [name, value] : instr.attrs().entries()) {
    if (!name.starts_with('_')) attrs.Set(name, value);
  }
  return attrs;
}

void Join(Body& body, const std::vector<Instr*>& updates) {
  if (updates.size() < 2) return;
  std::vector<Value*> inputs;
  std::vector<std::string> names;
  for (Instr* update : updates) {
    inputs.insert(inputs.end(), update->inputs.begin(), update->inputs.end());
    names.push_back(update->name);
    update->pinned = false;
  }
  Instr* last = updates.back();
  const FunctionName step{last->op->name, OwnAttrs(*last)};
  body.Insert(last, "_UpdateTables", inputs, {{"step", step}, {"names", names}})->pinned = true;
}

}  // namespace

void FuseTableUpdates(Body& body) {
  std::vector<Instr*> updates;
  for (Instr& instr : body.instrs()) {
    if (IgnoresTables(instr)) continue;
    const bool is_update = IsTableUpdate(instr);
    if (!updates.empty() && !(is_update && instr.op->name == updates[0]->op->name &&
                              OwnAttrs(instr) == OwnAttrs(*updates[0]))) {
      Join(body, std::exchange(updates, {}));
    }
    if (is_update) updates.push_back(&instr);
  }
  Join(body, updates);
}

}  // namespace tenon
