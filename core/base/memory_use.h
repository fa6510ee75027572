// The process's count of the bytes in tensors and in Memory, and giving freed memory back.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon {

void CountBytes(int64_t change);
// Exact while no other thread allocates or frees.
int64_t BytesInUse();

// Frees the blocks that are kept for the next large tensors.
void FreeSpareBlocks();

// Gives back the pages of a block that is about to be freed. Even malloc_trim keeps those that end
// up at the top of another thread's heap.
void DiscardPages(void* block, size_t bytes);

// As free(), for a string's bytes. Within a MemoryReturn, it sees to it that their pages go back.
void FreeText(void* block, size_t bytes);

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
