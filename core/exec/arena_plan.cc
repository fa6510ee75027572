#include "core/exec/arena_plan.h"

#include <algorithm>
#include <map>
#include <queue>
#include <vector>

#include "core/base/memory.h"

namespace tenon {
namespace {

// Up to this many blocks, the quadratic search takes well under a millisecond.
constexpr size_t kMaxBlocksToSearch = 400;

// Places the largest blocks first, each as low as it fits. This packs best.
size_t PlanBySize(std::span<ArenaBlock> blocks) {
  std::vector<ArenaBlock*> by_size;
  for (ArenaBlock& block : blocks) by_size.push_back(&block);
  std::ranges::stable_sort(by_size, std::greater<>(), &ArenaBlock::bytes);
  std::vector<const ArenaBlock*> placed;  // By offset.
  size_t total = 0;
  for (ArenaBlock* block : by_size) {
    block->offset = 0;
    for (const ArenaBlock* other : placed) {
      if (other->last < block->first || block->last < other->first) continue;
      if (block->offset + block->bytes <= other->offset) break;
      block->offset = std::max(block->offset, other->offset + AlignUp(other->bytes));
    }
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &ArenaBlock::offset), block);
    total = std::max(total, block->offset + AlignUp(block->bytes));
  }
  return total;
}

// Walks through time, and reuses the smallest freed range that fits.
size_t PlanInOrder(std::span<ArenaBlock> blocks) {
  struct InUse {
    int last;
    size_t bytes;
    size_t offset;
    auto operator<=>(const InUse&) const = default;
  };
  std::priority_queue<InUse, std::vector<InUse>, std::greater<>> in_use;
  std::multimap<size_t, size_t> freed;  // From size to offset.
  size_t total = 0;
  for (ArenaBlock& block : blocks) {
    for (; !in_use.empty() && in_use.top().last < block.first; in_use.pop()) {
      freed.emplace(in_use.top().bytes, in_use.top().offset);
    }
    size_t bytes = AlignUp(block.bytes);
    // Small blocks stay out of much larger ranges, which they could hold for long.
    if (const auto fit = freed.lower_bound(bytes); fit != freed.end() && fit->first <= 8 * bytes) {
      bytes = fit->first;
      block.offset = fit->second;
      freed.erase(fit);
    } else {
      block.offset = total;
      total += bytes;
    }
    in_use.push({block.last, bytes, block.offset});
  }
  return total;
}

}  // namespace

size_t PlanArena(std::span<ArenaBlock> blocks) {
  return blocks.size() <= kMaxBlocksToSearch ? PlanBySize(blocks) : PlanInOrder(blocks);
}

}  // namespace tenon
