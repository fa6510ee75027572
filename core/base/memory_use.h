// The process's count of the bytes in tensors and in Memory, and giving freed memory back.
#pragma once

#include <cstdint>

namespace tenon {

void CountBytes(int64_t change);
// Exact while no other thread allocates or frees.
int64_t BytesInUse();

// Frees the blocks that are kept for the next large tensors.
void FreeSpareBlocks();

// Goes around freeing a model or a part of one. If much has been freed, it ends by returning to the
// system what malloc and the spare blocks would otherwise keep.
class MemoryReturn {
 public:
  MemoryReturn();
  ~MemoryReturn();
  MemoryReturn(const MemoryReturn&) = delete;
  MemoryReturn& operator=(const MemoryReturn&) = delete;

 private:
  int64_t start_nanos_;
};

}  // namespace tenon
