// Broadcasting, written once for every dtype and op. A dense output is cut into tiles that fit the
// first-level cache, and each operand's share of a tile is presented as a contiguous span: where it
// lies if it is one already, and otherwise as a copy that is reused while it stays the same.
// Copies are of bytes, also for strings and objects, and are only for reading.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/function_ref.h"
#include "core/base/shape.h"

namespace tenon {

class Tiling {
 public:
  static constexpr int kMaxOperands = 16;

  struct Operand {
    DType dtype;
    const Shape* shape;  // It broadcasts to the output's.
    // If the operand is a block of a larger tensor of the same rank, that tensor's shape.
    const Shape* whole = nullptr;
  };

  struct Tile {
    const void* operands[kMaxOperands];
    int64_t first;  // The position in the output.
    int64_t count;
    float* temporaries;  // Each is capacity() elements long.
  };

  // `output` must not be empty.
  Tiling(const Shape& output, std::span<const Operand> operands, int num_temporaries = 0);

  // The most elements in a tile, rounded up to keep temporaries aligned.
  int64_t capacity() const { return capacity_; }

  // Calls `body` once per tile, on several threads if that pays.
  void Run(const void* const* operands, double nanos_per_element,
           FunctionRef<void(const Tile&)> body) const;

 private:
  struct Axis {
    int64_t length;
    int64_t strides[kMaxOperands];  // In bytes.
  };

  void CollapseAxes(const Shape& output, std::span<const Operand> operands);
  bool IsContiguous(int operand, int last_axis) const;
  void RunTiles(const void* const* operands, int64_t begin, int64_t end,
                FunctionRef<void(const Tile&)> body) const;
  void Gather(int operand, int axis, int64_t length, const std::byte* from, std::byte* to) const;

  std::vector<Axis> axes_;  // Innermost first.
  int num_operands_;
  uint8_t widths_[kMaxOperands] = {};
  int buffers_[kMaxOperands] = {};  // Offsets in the workspace, or -1 for one read in place.
  int spare_ = 0;
  // A tile is up to `slices_` steps along `cut_axis_`, each of `slice_size_` elements.
  int cut_axis_ = 0;
  int64_t slices_ = 1;
  int64_t slice_size_ = 1;
  int64_t cuts_ = 1;  // Tiles along that axis.
  int64_t num_tiles_ = 1;
  int64_t capacity_ = 0;
};

}  // namespace tenon
