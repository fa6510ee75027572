// Calling the functions that users hand to the C API.
#pragma once

#include <memory>

#include "c_api/guard.h"

namespace tenon::c_api {

// `free_data`, which may be null, runs when the last copy goes, or if this throws.
inline std::shared_ptr<void> OwnCallbackData(void* data, void (*free_data)(void*)) {
  return {data, [free_data](void* owned) {
            if (free_data != nullptr) free_data(owned);
          }};
}

// Turns the status that a callback left into an exception.
inline void ThrowIfFailed(const TF_Status& status) {
  if (status.code != TF_OK) throw Error(static_cast<Code>(status.code), status.message);
}

}  // namespace tenon::c_api
