// Moves single elements of any dtype, which is most of what sparse and ragged ops do with values.
#pragma once

#include <cstring>

#include "core/base/tensor.h"

namespace tenon {

// to[to_index] = from[from_index], for tensors of one dtype.
inline void CopyElement(Tensor& to, int64_t to_index, const Tensor& from, int64_t from_index) {
  const size_t size = SizeOf(to.dtype());
  std::byte* target = to.data() + to_index * size;
  const std::byte* source = from.data() + from_index * size;
  if (size == 8) {
    std::memcpy(target, source, 8);
  } else if (size == 4) {
    std::memcpy(target, source, 4);
  } else {
    CopyElements(to.dtype(), target, source, 1);
  }
}

}  // namespace tenon
