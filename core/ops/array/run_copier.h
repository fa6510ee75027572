// Copying many runs of elements that all have one length. Short runs are common (a pixel, a small
// embedding, one element), and a call to memcpy for each would cost more than the copy.
#pragma once

#include <cstring>

#include "core/base/tensor.h"

namespace tenon {

// Runs up to this long are copied without a call.
inline constexpr int64_t kShortRunBytes = 64;

template <int kBytes>
void CopyExactRun(DType /*dtype*/, std::byte* to, const std::byte* from, int64_t /*bytes*/) {
  std::memcpy(to, from, kBytes);
}

// For kBytes to 2 * kBytes bytes, as two moves that may overlap.
template <int kBytes>
void CopyShortRun(DType /*dtype*/, std::byte* to, const std::byte* from, int64_t bytes) {
  std::memcpy(to, from, kBytes);
  std::memcpy(to + bytes - kBytes, from + bytes - kBytes, kBytes);
}

inline void CopyLongRun(DType /*dtype*/, std::byte* to, const std::byte* from, int64_t bytes) {
  std::memcpy(to, from, bytes);
}

inline void CopyObjectRun(DType dtype, std::byte* to, const std::byte* from, int64_t bytes) {
  const auto unit = static_cast<int64_t>(SizeOf(dtype));
  // Dividing costs more than copying one short string.
  CopyElements(dtype, to, from, bytes == unit ? 1 : bytes / unit);
}

// Calls `body.operator()<kCopy>()` with the best of the functions above for runs of `bytes`.
template <typename F>
decltype(auto) WithRunCopier(DType dtype, int64_t bytes, const F& body) {
  if (!IsPlain(dtype)) return body.template operator()<CopyObjectRun>();
  if (bytes > kShortRunBytes || bytes == 0) return body.template operator()<CopyLongRun>();
  if (bytes == 4) return body.template operator()<CopyExactRun<4>>();
  if (bytes == 8) return body.template operator()<CopyExactRun<8>>();
  if (bytes > 32) return body.template operator()<CopyShortRun<32>>();
  if (bytes >= 16) return body.template operator()<CopyShortRun<16>>();
  if (bytes > 8) return body.template operator()<CopyShortRun<8>>();
  if (bytes > 4) return body.template operator()<CopyShortRun<4>>();
  if (bytes > 1) return body.template operator()<CopyShortRun<2>>();
  return body.template operator()<CopyExactRun<1>>();
}

// A rough cost of copying one run, for ParallelFor.
inline double NanosPerRun(DType dtype, int64_t bytes) {
  return 0.5 + (static_cast<double>(bytes) * (IsPlain(dtype) ? 0.04 : 0.5));
}

}  // namespace tenon
