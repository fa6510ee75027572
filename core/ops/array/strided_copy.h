// The one loop nest behind slicing, padding, tiling, reversing and transposing.
#pragma once

#include <span>
#include <vector>

#include "core/graph/kernel.h"

namespace tenon {

// Some elements of a dense array, seen as an array of their own. All units are elements.
struct StridedView {
  // The whole array.
  explicit StridedView(const Shape& shape);

  // Keeps `length` positions of an axis: `begin`, `begin + step`, and so on.
  StridedView& Narrow(int axis, int64_t begin, int64_t length, int64_t step = 1) {
    offset += begin * strides[axis];
    strides[axis] *= step;
    lengths[axis] = length;
    return *this;
  }
  StridedView& Reverse(int axis) { return Narrow(axis, lengths[axis] - 1, lengths[axis], -1); }
  // Axis i becomes what axis `order[i]` was.
  StridedView& Permute(std::span<const int64_t> order);
  // The lengths must broadcast to `shape`.
  StridedView& BroadcastTo(const Shape& shape);

  Shape lengths;
  Shape strides;  // A Shape only for its storage: strides may be negative.
  int64_t offset = 0;
};

// A planned copy between two views of equal lengths, which must not share elements.
class StridedCopy {
 public:
  // Steps are in bytes.
  struct Axis {
    int64_t length;
    int64_t to_step;
    int64_t from_step;
  };
  // The two innermost loops, over units of one or a few adjacent elements.
  struct Plane {
    DType dtype;
    int64_t unit_bytes;
    Axis rows;
    Axis columns;
  };
  using PlaneCopier = void (*)(Plane plane, std::byte* to, const std::byte* from);

  StridedCopy(DType dtype, const StridedView& to, const StridedView& from);
  // Into a dense array.
  StridedCopy(DType dtype, const StridedView& from)
      : StridedCopy(dtype, StridedView(from.lengths), from) {}

  // Takes the starts of the two whole arrays. Large copies use several threads.
  void Run(std::byte* to, const std::byte* from) const;

 private:
  void CutIntoBlocks(bool transposes);
  void CopyBlocks(std::byte* to, const std::byte* from, int64_t begin, int64_t end) const;

  PlaneCopier copier_ = nullptr;  // Null if there is nothing to copy.
  Plane plane_{};
  int64_t to_offset_ = 0;
  int64_t from_offset_ = 0;
  int64_t block_rows_ = 0;
  int64_t block_columns_ = 0;
  // The outer loops, of which the last two step over the plane's blocks. Empty for a single block.
  std::vector<Axis> loops_;
};

// The kernel whose output 0 holds the elements of `from`, a view of input 0.
Kernel CopyViewKernel(DType dtype, const StridedView& from);

// Sets `count` elements to `*value`.
void FillElements(DType dtype, std::byte* to, const std::byte* value, int64_t count);

// Copies `rows.length` runs of `bytes` each, on this thread and with no planning.
void CopyRuns(DType dtype, std::byte* to, const std::byte* from, StridedCopy::Axis rows,
              int64_t bytes);

}  // namespace tenon
