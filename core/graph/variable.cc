#include "core/graph/variable.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "core/device/residence.h"

namespace tenon {
namespace {

alignas(64) std::atomic<uint64_t> write_epoch = 0;

using device::VariableAccess;

VariableAccess::Mode Access() {
  return device::IsInUse() ? VariableAccess::Current() : VariableAccess::kThroughHost;
}

bool NeedsDownload(const Tensor& value) {
  return device::IsOnDevice(value) && Access() == VariableAccess::kThroughHost;
}

Tensor Snapshot(const Tensor& value) {
  return NeedsDownload(value) ? device::MoveTo(device::kHost, value) : value;
}

void MakeWritable(Tensor& value) {
  if (value.is_exclusive() || Access() != VariableAccess::kThroughHost) return;
  value = NeedsDownload(value) ? Snapshot(value) : value.Clone();
}

}  // namespace

uint64_t Variable::epoch() { return write_epoch.load(); }

bool Variable::is_initialized() const {
  const std::shared_lock lock(mutex_);
  return static_cast<bool>(value_);
}

Tensor Variable::Read() const {
  const std::shared_lock lock(mutex_);
  RequireInitialized();
  return Snapshot(value_);
}

void Variable::Inspect(FunctionRef<void(const Tensor&)> read) const {
  const std::shared_lock lock(mutex_);
  RequireInitialized();
  NeedsDownload(value_) ? read(Snapshot(value_)) : read(value_);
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
  MakeWritable(value_);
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
    MakeWritable(variable->value_);
    values.push_back(&variable->value_);
  }
  write(values);
}

Variable::Watched Variable::Watch() {
  const std::lock_guard lock(mutex_);
  watched_ = true;
  return {Snapshot(value_), version_.load()};
}

void Variable::RequireInitialized() const {
  if (value_) return;
  Fail(Code::kFailedPrecondition, "variable '", name_,
       "' is not initialised; run its initialiser or restore it from a checkpoint");
}

// The version moves first, so whoever sees the new epoch sees the new version too.
void Variable::NoteWrite() {
  if (Access() == VariableAccess::kMoving) return;
  ++version_;
  if (watched_) ++write_epoch;
  watched_ = false;
}

}  // namespace tenon
