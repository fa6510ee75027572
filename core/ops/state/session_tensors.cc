#include "core/ops/state/session_tensors.h"

namespace tenon {
namespace {

// No node can have this name.
constexpr std::string_view kStateName = "the session's tensors";

[[noreturn]] void FailUnknown(std::string_view handle) {
  Fail(Code::kInvalidArgument, "the session keeps no tensor under the handle '", handle,
       "': it was deleted, was never fetched, or is another session's");
}

}  // namespace

SessionTensors& SessionTensors::Install(Resources& resources) {
  resources.NodeState(kStateName,
                      [] { return std::shared_ptr<void>(std::make_shared<SessionTensors>()); });
  return Of(resources);
}

SessionTensors& SessionTensors::Of(Resources& resources) {
  const auto store = resources.NodeState(kStateName, []() -> std::shared_ptr<void> {
    Fail(Code::kFailedPrecondition, "tensor handles exist only inside a session");
  });
  return *static_cast<SessionTensors*>(store.get());
}

void SessionTensors::Keep(const Tensor& handle, Tensor value) {
  std::string name = handle.dtype() == DType::kString
                         ? std::string(std::string_view(handle.scalar<TString>()))
                         : handle.object<SessionHandle>().name();
  const std::lock_guard lock(mutex_);
  tensors_.emplace(std::move(name), std::move(value));
}

Tensor SessionTensors::Get(std::string_view handle) const {
  const std::lock_guard lock(mutex_);
  const auto found = tensors_.find(handle);
  if (found == tensors_.end()) FailUnknown(handle);
  return found->second;
}

void SessionTensors::Delete(std::string_view handle) {
  Tensor value;  // Freed outside the lock.
  const std::lock_guard lock(mutex_);
  const auto found = tensors_.find(handle);
  if (found == tensors_.end()) FailUnknown(handle);
  value = std::move(found->second);
  tensors_.erase(found);
}

}  // namespace tenon
