#include "core/ops/math/tiling.h"

#include <algorithm>
#include <cstring>

#include "core/base/memory.h"
#include "core/base/parallel.h"
#include "core/cpu/element_loops.h"

namespace tenon {
namespace {

// Copies and temporaries share this much of the stack, which leaves some of a 32 KB cache free.
constexpr int64_t kWorkspaceBytes = 20 << 10;
constexpr int64_t kMaxTile = 1024;
// Rows this long are tiles by themselves: a call per row costs less than copying them together.
constexpr int64_t kLongRow = 256;

template <size_t kWidth>
void CopyStrided(const std::byte* from, int64_t stride, int64_t count, std::byte* to) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kWidth, from + i * stride, kWidth);
}

// Repeats the first `bytes` until they fill `total`.
void Repeat(std::byte* data, int64_t bytes, int64_t total) {
  for (; bytes < total; bytes *= 2) std::memcpy(data + bytes, data, std::min(bytes, total - bytes));
}

}  // namespace

Tiling::Tiling(const Shape& output, std::span<const Operand> operands, int num_temporaries)
    : num_operands_(static_cast<int>(operands.size())) {
  CollapseAxes(output, operands);
  const int last_axis = static_cast<int>(axes_.size()) - 1;
  int64_t bytes_per_element = num_temporaries * int64_t{sizeof(float)};
  bool rows_are_contiguous = true;
  for (int k = 0; k < num_operands_; ++k) {
    if (!IsContiguous(k, last_axis)) bytes_per_element += widths_[k];
    rows_are_contiguous &= IsContiguous(k, 0);
  }
  constexpr int64_t kUsableBytes = kWorkspaceBytes - kMaxOperands * 2 * kSplatOverrunBytes;
  const int64_t limit =
      std::min(kMaxTile, kUsableBytes / std::max<int64_t>(bytes_per_element, 1) & ~15);

  if (!rows_are_contiguous || axes_[0].length < kLongRow) {
    while (cut_axis_ < last_axis && slice_size_ * axes_[cut_axis_].length <= limit) {
      slice_size_ *= axes_[cut_axis_++].length;
    }
  }
  slices_ = std::min(axes_[cut_axis_].length, limit / slice_size_);
  cuts_ = (axes_[cut_axis_].length + slices_ - 1) / slices_;
  num_tiles_ = cuts_;
  for (int axis = cut_axis_ + 1; axis <= last_axis; ++axis) num_tiles_ *= axes_[axis].length;
  capacity_ = static_cast<int64_t>(AlignUp(slices_ * slice_size_, 16));

  for (int k = 0; k < num_operands_; ++k) {
    const bool in_place = IsContiguous(k, slices_ == 1 ? cut_axis_ - 1 : cut_axis_);
    buffers_[k] = in_place ? -1 : spare_;
    if (!in_place) spare_ += static_cast<int>(AlignUp(capacity_ * widths_[k] + kSplatOverrunBytes));
  }
}

void Tiling::CollapseAxes(const Shape& output, std::span<const Operand> operands) {
  int64_t steps[kMaxOperands];
  for (int k = 0; k < num_operands_; ++k) steps[k] = widths_[k] = SizeOf(operands[k].dtype);
  axes_.reserve(std::max(output.rank(), 1));
  for (int back = 1; back <= output.rank(); ++back) {
    Axis axis = {.length = output[output.rank() - back], .strides = {}};
    bool continues = !axes_.empty();
    for (int k = 0; k < num_operands_; ++k) {
      const Shape& shape = *operands[k].shape;
      if (const int own = shape.rank() - back; own >= 0) {
        if (shape[own] != 1) axis.strides[k] = steps[k];
        steps[k] *= (operands[k].whole != nullptr ? *operands[k].whole : shape)[own];
      }
      continues = continues && axis.strides[k] == axes_.back().strides[k] * axes_.back().length;
    }
    if (axis.length == 1) continue;
    if (continues) {
      axes_.back().length *= axis.length;
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.empty()) {
    axes_.push_back({.length = 1, .strides = {}});
    std::copy_n(widths_, num_operands_, axes_[0].strides);
  }
}

bool Tiling::IsContiguous(int operand, int last_axis) const {
  int64_t dense = widths_[operand];
  for (int axis = 0; axis <= last_axis; ++axis) {
    if (axes_[axis].strides[operand] != dense) return false;
    dense *= axes_[axis].length;
  }
  return true;
}

void Tiling::Run(const void* const* operands, double nanos_per_element,
                 FunctionRef<void(const Tile&)> body) const {
  if (num_tiles_ == 1) return RunTiles(operands, 0, 1, body);
  ParallelFor(num_tiles_, nanos_per_element * static_cast<double>(slices_ * slice_size_),
              [&](int64_t begin, int64_t end) { RunTiles(operands, begin, end, body); });
}

void Tiling::RunTiles(const void* const* operands, int64_t begin, int64_t end,
                      FunctionRef<void(const Tile&)> body) const {
  alignas(kAlignment) std::byte workspace[kWorkspaceBytes];
  struct Copy {
    const std::byte* source;
    int64_t slices;
  } copies[kMaxOperands];
  for (int k = 0; k < num_operands_; ++k) copies[k].slices = 0;
  const Axis& cut = axes_[cut_axis_];
  Tile tile;
  tile.temporaries = reinterpret_cast<float*>(workspace + spare_);

  for (int64_t index = begin, line = begin == 0 ? 0 : begin / cuts_; index < end; ++line) {
    const std::byte* starts[kMaxOperands];
    for (int k = 0; k < num_operands_; ++k) starts[k] = static_cast<const std::byte*>(operands[k]);
    for (int64_t axis = cut_axis_ + 1, rest = line; rest != 0; ++axis) {
      const Axis& outer = axes_[axis];
      const int64_t carry = rest < outer.length ? 0 : rest / outer.length;
      const int64_t position = rest - carry * outer.length;
      for (int k = 0; k < num_operands_; ++k) starts[k] += position * outer.strides[k];
      rest = carry;
    }
    for (int64_t slice = (index - line * cuts_) * slices_; slice < cut.length && index < end;
         slice += slices_, ++index) {
      const int64_t slices = std::min(slices_, cut.length - slice);
      for (int k = 0; k < num_operands_; ++k) {
        const std::byte* source = starts[k] + slice * cut.strides[k];
        tile.operands[k] = source;
        if (buffers_[k] < 0) continue;
        tile.operands[k] = workspace + buffers_[k];
        if (copies[k].slices >= slices && copies[k].source == source) continue;
        Gather(k, cut_axis_, slices, source, workspace + buffers_[k]);
        copies[k] = {source, slices};
      }
      tile.first = (line * cut.length + slice) * slice_size_;
      tile.count = slices * slice_size_;
      body(tile);
    }
  }
}

// Copies `length` steps along `axis`, with all that lies inside them.
void Tiling::Gather(int operand, int axis, int64_t length, const std::byte* from,
                    std::byte* to) const {
  const int64_t width = widths_[operand];
  const int64_t stride = axes_[axis].strides[operand];
  int64_t inner = 1;
  bool inner_is_one_element = true;
  for (int i = 0; i < axis; ++i) {
    inner *= axes_[i].length;
    inner_is_one_element &= axes_[i].strides[operand] == 0;
  }
  const int64_t bytes = length * inner * width;
  if (stride == inner * width && IsContiguous(operand, axis - 1)) {
    std::memcpy(to, from, bytes);
  } else if (width == 4 && inner_is_one_element && stride == 0) {
    SplatRows(from, 0, 1, length * inner, to);
  } else if (width == 4 && inner_is_one_element && axis > 0) {
    SplatRows(from, stride / 4, length, inner, to);
  } else if (axis == 0) {
    if (width == 4) {
      CopyStrided<4>(from, stride, length, to);
    } else if (width == 8) {
      CopyStrided<8>(from, stride, length, to);
    } else if (width == 1 && stride == 0) {
      std::memset(to, static_cast<int>(*from), length);
    } else {
      for (int64_t i = 0; i < length; ++i) std::memcpy(to + i * width, from + i * stride, width);
    }
  } else if (stride == 0) {
    Gather(operand, axis - 1, axes_[axis - 1].length, from, to);
    Repeat(to, inner * width, bytes);
  } else {
    for (int64_t i = 0; i < length; ++i) {
      Gather(operand, axis - 1, axes_[axis - 1].length, from + i * stride, to + i * inner * width);
    }
  }
}

}  // namespace tenon
