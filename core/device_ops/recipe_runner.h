#pragma once

#include <optional>

#include "core/device_ops/builder.h"

namespace tenon::device {

// Gives a recipe its buffers, and queues its commands.
class RecipeRunner {
 public:
  // `is_updated` says which inputs the commands write. `take` gets each output and its number.
  void Run(Recipe& recipe, std::span<const Tensor* const> inputs, Stream& stream,
           FunctionRef<bool(int)> is_updated, FunctionRef<void(int, Tensor)> take);

 private:
  // Where a buffer is during one run.
  struct Place {
    std::byte* address = nullptr;
    std::optional<size_t> in_parcel;
    Tensor made;
  };

  void ProvideNew(const Recipe::Buffer& buffer, Stream& stream);
  void Provide(const Tensor& source, std::shared_ptr<Block> block, bool is_updated, Stream& stream);
  void Clear();

  // These are empty between runs, but keep their memory.
  std::vector<Place> places_;
  std::vector<std::shared_ptr<Block>> reads_;
  std::vector<std::shared_ptr<Block>> writes_;
  Parcel parcel_;
};

}  // namespace tenon::device
