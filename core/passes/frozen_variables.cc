#include "core/passes/frozen_variables.h"

namespace tenon {

FrozenVariables::FrozenVariables(std::span<const std::shared_ptr<Variable>> excluded) {
  for (const auto& variable : excluded) excluded_.insert(variable.get());
}

Tensor FrozenVariables::Read(const Tensor& handle) {
  if (excludes_all_ || handle.size() != 1) return {};
  const auto variable = std::dynamic_pointer_cast<Variable>(handle.scalar<ObjectRef>());
  if (variable == nullptr || excluded_.contains(variable.get())) return {};
  Snapshot& snapshot = frozen_[variable.get()];
  if (snapshot.variable == nullptr) snapshot = {variable, variable->Watch()};
  return snapshot.watched.value;
}

void FrozenVariables::NoteWrite(const Tensor* handle) {
  if (handle == nullptr) {
    excludes_all_ = true;
    has_conflict_ |= !frozen_.empty();
    return;
  }
  for (const ObjectRef& object : handle->values<ObjectRef>()) {
    excluded_.insert(object.get());
    has_conflict_ |= frozen_.contains(object.get());
  }
}

bool FrozenVariables::RestartIfWritten() {
  if (has_conflict_) frozen_.clear();
  return std::exchange(has_conflict_, false);
}

std::vector<FrozenVariable> FrozenVariables::List() const {
  std::vector<FrozenVariable> list;
  list.reserve(frozen_.size());
  for (const auto& [key, snapshot] : frozen_) {
    list.push_back({snapshot.variable, snapshot.watched.version});
  }
  return list;
}

}  // namespace tenon
