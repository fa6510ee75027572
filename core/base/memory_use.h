// The process's count of the bytes in tensors and in Memory.
#pragma once

#include <cstdint>

namespace tenon {

void CountBytes(int64_t change);
// Exact while no other thread allocates or frees.
int64_t BytesInUse();

}  // namespace tenon
