// Rectangular parts of a tensor, in which checkpoints store partitioned variables.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/function_ref.h"
#include "core/base/tensor.h"

namespace tenon {

namespace proto {
class TensorSliceProto;
}

// A part of a tensor whose shape is `full_shape`. It always lies within it.
class TensorSlice {
 public:
  static TensorSlice Whole(const Shape& full_shape);
  // Reads the full dimensions, then each one's "start,length" or "-": "10 2 0,4:-".
  static TensorSlice Parse(std::string_view spec);
  static TensorSlice FromMessage(const proto::TensorSliceProto& message, const Shape& full_shape);
  void ToMessage(proto::TensorSliceProto& message) const;

  const Shape& full_shape() const { return full_shape_; }
  Shape shape() const;
  int64_t start(int axis) const { return extents_[axis].start; }
  bool is_whole() const { return shape() == full_shape_; }
  // The key under which a checkpoint stores this part of the tensor `name`.
  std::string Key(std::string_view name) const;

  // Gathers this part from the `stored` parts of the same tensor, which `read` gives by position.
  // Throws INVALID_ARGUMENT if they do not cover it, and INTERNAL if they overlap.
  Tensor Assemble(DType dtype, std::span<const TensorSlice> stored,
                  FunctionRef<Tensor(size_t)> read) const;

 private:
  static constexpr int64_t kEverything = -1;
  struct Extent {
    int64_t start = 0;
    int64_t length = kEverything;
  };

  TensorSlice(Shape full_shape, std::vector<Extent> extents);
  TensorSlice Intersect(const TensorSlice& other) const;
  // Where this part's element `index` lies in a tensor that holds the part `outer`.
  int64_t OffsetIn(const TensorSlice& outer, const Shape& outer_shape, const Shape& index) const;

  Shape full_shape_;
  std::vector<Extent> extents_;
};

}  // namespace tenon
