#include "core/device/arena.h"

#include <algorithm>
#include <shared_mutex>

#include "core/base/memory.h"
#include "core/device/back_end.h"
#include "core/device/gpus.h"
#include "core/device/residence.h"

namespace tenon::device {
namespace {

constexpr size_t kBlockAlignment = 256;             // What cuBLAS likes best.
constexpr size_t kSlabAlignment = size_t{2} << 20;  // A GPU's page.

// All live blocks, by their ends.
struct Registry {
  static Registry& Get() {
    static auto* const instance = new Registry;
    return *instance;
  }

  struct Entry {
    const std::byte* begin;
    std::weak_ptr<Block> block;
  };

  std::shared_mutex mutex;
  std::map<const std::byte*, Entry> blocks;
};

}  // namespace

Block::Block(Arena& arena, std::byte* address, size_t bytes)
    : arena(arena), address(address), bytes(bytes) {
  TheCounters().bytes_in_use += static_cast<int64_t>(bytes);
}

Block::~Block() {
  {
    Registry& registry = Registry::Get();
    const std::lock_guard lock(registry.mutex);
    registry.blocks.erase(address + bytes);
  }
  TheCounters().bytes_in_use -= static_cast<int64_t>(bytes);
  arena.Free(address, bytes);
}

std::shared_ptr<Block> FindBlock(const Tensor& tensor) {
  if (!IsInUse() || !tensor || tensor.size() == 0 || !IsPlain(tensor.dtype())) return nullptr;
  Registry& registry = Registry::Get();
  const std::shared_lock lock(registry.mutex);
  const auto found = registry.blocks.upper_bound(tensor.data());
  if (found == registry.blocks.end() || found->second.begin > tensor.data()) return nullptr;
  return found->second.block.lock();
}

Tensor NewView(std::shared_ptr<Block> block, DType dtype, const Shape& shape) {
  using Owner = std::shared_ptr<Block>;
  auto owner = std::make_unique<Owner>(std::move(block));
  const auto release = [](void* /*data*/, size_t /*bytes*/, void* context) {
    const std::unique_ptr<Owner> held(static_cast<Owner*>(context));
    --(*held)->views;
  };
  Tensor view =
      Tensor::Adopt(dtype, shape, (*owner)->address, (*owner)->bytes, release, owner.get());
  ++(*owner.release())->views;
  return view;
}

std::shared_ptr<Block> Arena::Allocate(size_t bytes) {
  bytes = AlignUp(bytes, kBlockAlignment);
  std::unique_lock lock(mutex_);
  auto best = free_.end();
  for (auto range = free_.begin(); range != free_.end(); ++range) {
    if (range->second >= bytes && (best == free_.end() || range->second < best->second))
      best = range;
  }
  if (best == free_.end()) {
    const size_t slab_bytes = AlignUp(bytes, kSlabAlignment);
    auto* slab = static_cast<std::byte*>(back_end_.Allocate(device_, slab_bytes));
    if (slab == nullptr) return nullptr;
    slabs_[slab] = slab_bytes;
    best = free_.emplace(slab, slab_bytes).first;
  }
  const auto [address, room] = *best;
  if (room > bytes) free_[address + bytes] = room - bytes;
  free_.erase(best);
  lock.unlock();

  auto block = std::make_shared<Block>(*this, address, bytes);
  Registry& registry = Registry::Get();
  const std::lock_guard registry_lock(registry.mutex);
  registry.blocks[address + bytes] = {address, block};
  return block;
}

void Arena::Free(std::byte* address, size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto join_next = [&](Ranges::iterator range) {
    const auto next = std::next(range);
    if (next == free_.end() || range->first + range->second != next->first) return;
    if (slabs_.contains(next->first)) return;
    range->second += next->second;
    free_.erase(next);
  };
  const auto freed = free_.emplace(address, bytes).first;
  join_next(freed);
  if (freed != free_.begin()) join_next(std::prev(freed));
}

void Arena::Trim() {
  const std::lock_guard lock(mutex_);
  std::erase_if(slabs_, [&](const Ranges::value_type& slab) {
    const auto range = free_.find(slab.first);
    if (range == free_.end() || range->second != slab.second) return false;
    free_.erase(range);
    back_end_.Free(device_, slab.first);
    return true;
  });
}

}  // namespace tenon::device
