#include "core/graph/variable.h"

#include <algorithm>
#include <mutex>
#include <vector>

namespace tenon {
namespace {

alignas(64) std::atomic<uint64_t> write_epoch = 0;

}  // namespace

uint64_t Variable::epoch() { return write_epoch.load(); }

bool Variable::is_initialized() const {
  const std::shared_lock lock(mutex_);
  return static_cast<bool>(value_);
}

Tensor Variable::Read() const {
  const std::shared_lock lock(mutex_);
  RequireInitialized();
  return value_;
}

void Variable::Inspect(FunctionRef<void(const Tensor&)> read) const {
  const std::shared_lock lock(mutex_);
  RequireInitialized();
  read(value_);
}

void Variable::Assign(Tensor value) {
  if (value && value.is_borrowed()) value = value.Clone();
  const std::lock_guard lock(mutex_);
  NoteWrite();
  std::swap(value_, value);  // The old value is freed outside the lock.
}

void Variable::Update(FunctionRef<void(Tensor&)> write) {
  const std::lock_guard lock(mutex_);
  RequireInitialized();
  NoteWrite();
  if (!value_.is_exclusive()) value_ = value_.Clone();
  write(value_);
}

void Variable::Update(std::span<Variable* const> variables,
                      FunctionRef<void(std::span<Tensor* const>)> write) {
  // One order for everybody, so that two updates cannot deadlock.
  std::vector<Variable*> distinct(variables.begin(), variables.end());
  std::ranges::sort(distinct);
  distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
  std::vector<std::unique_lock<std::shared_mutex>> locks;
  locks.reserve(distinct.size());
  for (Variable* variable : distinct) locks.emplace_back(variable->mutex_);

  for (const Variable* variable : variables) variable->RequireInitialized();
  std::vector<Tensor*> values;
  values.reserve(variables.size());
  for (Variable* variable : variables) {
    variable->NoteWrite();
    if (!variable->value_.is_exclusive()) variable->value_ = variable->value_.Clone();
    values.push_back(&variable->value_);
  }
  write(values);
}

Variable::Watched Variable::Watch() {
  const std::lock_guard lock(mutex_);
  watched_ = true;
  return {value_, version_.load()};
}

void Variable::RequireInitialized() const {
  if (value_) return;
  Fail(Code::kFailedPrecondition, "variable '", name_,
       "' is not initialised; run its initialiser or restore it from a checkpoint");
}

// The version moves first, so whoever sees the new epoch sees the new version too.
void Variable::NoteWrite() {
  ++version_;
  if (watched_) ++write_epoch;
  watched_ = false;
}

}  // namespace tenon
