// The tensors that a session keeps between runs, under the handles that GetSessionHandle makes.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "core/graph/resources.h"

namespace tenon {

// A handle as a resource. It only names its tensor, as the string does.
class SessionHandle final : public Object {
 public:
  static constexpr std::string_view kKind = "session tensor handle";

  explicit SessionHandle(std::string name) : name_(std::move(name)) {}

  std::string_view kind() const override { return kKind; }
  const std::string& name() const { return name_; }

 private:
  const std::string name_;
};

// Safe to use from many threads.
class SessionTensors {
 public:
  // A session calls this once, before it runs anything. `resources` owns the store.
  static SessionTensors& Install(Resources& resources);
  // Throws FAILED_PRECONDITION outside a session.
  static SessionTensors& Of(Resources& resources);

  // Whether the op makes a handle. It stores nothing itself: a run that fetches its output calls
  // Keep with its input.
  static bool IsMadeBy(std::string_view op) { return op.starts_with("GetSessionHandle"); }

  int64_t NextId() { return next_id_++; }
  // `handle` is the op's output, of either kind.
  void Keep(const Tensor& handle, Tensor value);
  // These throw INVALID_ARGUMENT if there is no such handle.
  Tensor Get(std::string_view handle) const;
  void Delete(std::string_view handle);

 private:
  std::atomic<int64_t> next_id_ = 0;
  mutable std::mutex mutex_;
  std::map<std::string, Tensor, std::less<>> tensors_;
};

}  // namespace tenon
