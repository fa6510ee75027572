// The only place where exceptions become status codes.
#pragma once

#include <map>
#include <span>
#include <string>
#include <type_traits>

#include "core/base/error.h"
#include "core/base/fork.h"
#include "tensorflow/c/tf_status.h"

struct TF_Status {
  // A status that says TF_OK has no message and no payloads.
  void Reset() noexcept {
    if (code == TF_OK) return;
    code = TF_OK;
    message.clear();
    payloads.clear();
  }

  TF_Code code = TF_OK;
  std::string message;
  std::map<std::string, std::string> payloads;
};

namespace tenon::c_api {

// Call it only while handling an exception.
[[gnu::cold]] void ReportCurrentException(TF_Status* status) noexcept;

// Resets `status`, which may be null, and returns what `body` does; or, if that throws, sets the
// status and returns `fallback`.
template <typename Body, typename Result = std::invoke_result_t<Body>>
Result Guard(TF_Status* status, Body body, std::type_identity_t<Result> fallback = {}) noexcept {
  const ForkShield shield;
  if (status != nullptr) status->Reset();
  try {
    return body();
  } catch (...) {
    ReportCurrentException(status);
    return fallback;
  }
}

template <typename Body>
  requires std::is_void_v<std::invoke_result_t<Body>>
void Guard(TF_Status* status, Body body) noexcept {
  Guard(status, [&] {
    body();
    return 0;
  });
}

// Checks a pointer argument.
template <typename T>
T* NotNull(T* pointer, const char* what) {
  Require(pointer != nullptr, what, " is NULL");
  return pointer;
}

// Checks an array argument, which may be null only if it is empty.
template <typename T>
std::span<T> Array(T* items, int64_t count, const char* what) {
  Require(count >= 0, "the number of ", what, " is ", count);
  Require(items != nullptr || count == 0, "the array of ", what, " is NULL");
  return {items, static_cast<size_t>(count)};
}

// Null if `index` is out of range.
template <typename Range>
auto* ItemAt(const Range& items, int index) {
  return index >= 0 && static_cast<size_t>(index) < items.size() ? &items[index] : nullptr;
}

}  // namespace tenon::c_api
