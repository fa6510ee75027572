#include "core/device_ops/recipe_runner.h"

#include <algorithm>

#include "core/device/gpus.h"
#include "core/device_ops/device_ops.h"

namespace tenon::device {
namespace {

template <typename Index>
bool AreBelow(int64_t limit, const Tensor& indices) {
  return std::ranges::all_of(indices.values<Index>(), [&](Index i) { return i >= 0 && i < limit; });
}

}  // namespace

void RecipeRunner::Run(Recipe& recipe, std::span<const Tensor* const> inputs, Stream& stream,
                       FunctionRef<bool(int)> is_updated, FunctionRef<void(int, Tensor)> take) {
  using Kind = Recipe::Buffer::Kind;
  for (const auto [input, limit] : recipe.index_limits) {
    const Tensor& indices = *inputs[input];
    Accept(indices.dtype() == DType::kInt32 ? AreBelow<int32_t>(limit, indices)
                                            : AreBelow<int64_t>(limit, indices));
  }
  const auto clear = [](RecipeRunner* runner) { runner->Clear(); };
  const std::unique_ptr<RecipeRunner, decltype(clear)> clears_on_return(this, clear);
  for (const Recipe::Buffer& buffer : recipe.buffers) {
    if (buffer.kind == Kind::kInput) {
      const Tensor& input = *inputs[buffer.index];
      Provide(input, MayBeOnDevice(input.dtype()) ? FindBlock(input) : nullptr,
              is_updated(buffer.index), stream);
    } else if (buffer.kind == Kind::kGiven) {
      Provide(*buffer.given, buffer.block ? buffer.block : FindBlock(*buffer.given), false, stream);
    } else {
      ProvideNew(buffer, stream);
    }
  }

  std::vector<Command>& commands = recipe.batch.commands;
  for (Command& command : commands) command.allows_tf32 = AllowsTensorFloat32();
  for (const Recipe::Patch& patch : recipe.patches) {
    const Place& place = places_[patch.buffer];
    if (place.in_parcel) {
      parcel_.uses.push_back({patch.command, patch.pointer, *place.in_parcel + patch.offset_bytes});
    } else {
      commands[patch.command].pointers.at[patch.pointer] = place.address + patch.offset_bytes;
    }
  }
  stream.Enqueue(recipe.batch, reads_, writes_, parcel_);
  for (size_t i = 0; i < places_.size(); ++i) {
    Recipe::Buffer& buffer = recipe.buffers[i];
    // It may be an item of a list, which an idle kernel should not keep.
    if (!recipe.is_reusable && buffer.index == Recipe::Buffer::kOneOff) buffer.given = nullptr;
    if (buffer.kind == Kind::kOutput) take(buffer.index, std::move(places_[i].made));
  }
}

void RecipeRunner::ProvideNew(const Recipe::Buffer& buffer, Stream& stream) {
  Place& place = places_.emplace_back();
  std::shared_ptr<Block> block;
  place.made = stream.Allocate(buffer.dtype, buffer.shape, Stream::Lifetime::kCall, &block);
  place.address = place.made.data();
  if (block != nullptr) writes_.push_back(std::move(block));
}

void RecipeRunner::Provide(const Tensor& source, std::shared_ptr<Block> block, bool is_updated,
                           Stream& stream) {
  Place& place = places_.emplace_back();
  if (source.size() == 0) return;
  place.address = const_cast<std::byte*>(source.data());
  if (block == nullptr) place.in_parcel = parcel_.Add(source);
  if (place.in_parcel) return;
  if (block == nullptr || block->arena.device() != stream.device()) {
    place.made = stream.CopyOf(source);
    place.address = place.made.data();
    block = FindBlock(place.made);
  }
  if (is_updated) writes_.push_back(block);
  reads_.push_back(std::move(block));
}

void RecipeRunner::Clear() {
  places_.clear();
  reads_.clear();
  writes_.clear();
  parcel_.bytes.clear();
  parcel_.uses.clear();
}

}  // namespace tenon::device
