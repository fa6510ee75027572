#pragma once

#include <cstddef>
#include <span>

namespace tenon {

// Bytes that are in use from step `first` to step `last`, both included.
struct ArenaBlock {
  int first;
  int last;
  size_t bytes;
  size_t offset = 0;
};

// Gives each block an aligned offset, so that no two that are in use together overlap, and returns
// the arena's size. The blocks must be in order of `first`.
size_t PlanArena(std::span<ArenaBlock> blocks);

}  // namespace tenon
