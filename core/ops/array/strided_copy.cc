#include "core/ops/array/strided_copy.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/base/parallel.h"
#include "core/ops/array/run_copier.h"

namespace tenon {
namespace {

using Axis = StridedCopy::Axis;
using Plane = StridedCopy::Plane;

// Each axis that counts has two or more positions, and element counts fit in 63 bits.
constexpr int kMaxLoops = 66;
constexpr Axis kSingle = {1, 0, 0};
constexpr int64_t kBlockBytes = 16384;
// The side of a transposed block, so that its source and target lines stay in the L1 cache.
constexpr int64_t kTransposedSide = 32;

template <auto kCopy>
void CopyUnits(Plane plane, std::byte* to, const std::byte* from) {
  for (int64_t row = 0; row < plane.rows.length; ++row) {
    std::byte* target = to + (row * plane.rows.to_step);
    const std::byte* source = from + (row * plane.rows.from_step);
#pragma GCC unroll 2
    for (int64_t left = plane.columns.length; left > 0; --left) {
      kCopy(plane.dtype, target, source, plane.unit_bytes);
      target += plane.columns.to_step;
      source += plane.columns.from_step;
    }
  }
}

StridedCopy::PlaneCopier UnitCopier(DType dtype, int64_t bytes) {
  return WithRunCopier(dtype, bytes, []<auto kCopy>() { return &CopyUnits<kCopy>; });
}

// Each row is contiguous on both sides.
void CopyWholeRows(Plane plane, std::byte* to, const std::byte* from) {
  CopyRuns(plane.dtype, to, from, plane.rows, plane.columns.length * plane.unit_bytes);
}

// Each target row is contiguous, and repeats one unit.
template <typename Unit>
void FillRows(Plane plane, std::byte* to, const std::byte* from) {
  std::array<Unit, 32 / sizeof(Unit)> pattern;
  const int64_t bytes = plane.columns.length * plane.unit_bytes;
  for (int64_t row = 0; row < plane.rows.length; ++row) {
    Unit unit;
    std::memcpy(&unit, from + (row * plane.rows.from_step), sizeof(unit));
    std::byte* target = to + (row * plane.rows.to_step);
    pattern.fill(unit);
    int64_t done = 0;
    for (; done + 32 <= bytes; done += 32) std::memcpy(target + done, pattern.data(), 32);
    for (; done < bytes; done += sizeof(unit)) std::memcpy(target + done, &unit, sizeof(unit));
  }
}

// Null for a width that no integer has.
StridedCopy::PlaneCopier RowFiller(int64_t bytes) {
  switch (bytes) {
    case 1:
      return FillRows<uint8_t>;
    case 2:
      return FillRows<uint16_t>;
    case 4:
      return FillRows<uint32_t>;
    case 8:
      return FillRows<uint64_t>;
    default:
      return nullptr;
  }
}

using Words = uint32_t __attribute__((vector_size(16)));

Words LoadWords(const std::byte* from) {
  Words words;
  std::memcpy(&words, from, sizeof(words));
  return words;
}

void StoreWords(std::byte* to, Words words) { std::memcpy(to, &words, sizeof(words)); }

// With a count of three, the fourth vector on that side is left out.
template <int kLoads = 4, int kStores = 4>
void TransposeFourByFour(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step) {
  const Words a = LoadWords(from);
  const Words b = LoadWords(from + from_step);
  const Words c = LoadWords(from + (2 * from_step));
  const Words d = kLoads == 4 ? LoadWords(from + (3 * from_step)) : c;
  const Words ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  const Words ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  const Words cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
  const Words cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
  StoreWords(to, __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5));
  StoreWords(to + to_step, __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7));
  StoreWords(to + (2 * to_step), __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5));
  if (kStores == 3) return;
  StoreWords(to + (3 * to_step), __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7));
}

// Units have four bytes; rows are contiguous in the target, and columns in the source.
void TransposeWords(Plane plane, std::byte* to, const std::byte* from) {
  const int64_t rows = plane.rows.length;
  const int64_t columns = plane.columns.length;
  const int64_t to_step = plane.rows.to_step;
  const int64_t from_step = plane.columns.from_step;
  if (rows < 4 || columns < 4) {
    // Pixels of three channels move as four words, of which the last is the next pixel's.
    for (; rows == 3 && from_step == 12 && plane.columns.length > 4; to += 16, from += 48) {
      TransposeFourByFour<4, 3>(to, to_step, from, from_step);
      plane.columns.length -= 4;
    }
    for (; columns == 3 && to_step == 12 && plane.rows.length > 4; to += 48, from += 16) {
      TransposeFourByFour<3, 4>(to, to_step, from, from_step);
      plane.rows.length -= 4;
    }
    if (columns < rows) std::swap(plane.rows, plane.columns);
    CopyUnits<CopyExactRun<4>>(plane, to, from);
    return;
  }
  // A ragged edge is covered by a tile that overlaps its neighbour.
  for (int64_t next_row = 0; next_row < rows; next_row += 4) {
    const int64_t row = std::min(next_row, rows - 4);
    for (int64_t next_column = 0; next_column < columns; next_column += 4) {
      const int64_t column = std::min(next_column, columns - 4);
      TransposeFourByFour(to + (row * to_step) + (column * 4), to_step,
                          from + (column * from_step) + (row * 4), from_step);
    }
  }
}

// The axes of a copy, less those of length 1, and merged where one continues the next.
class AxisStack {
 public:
  AxisStack(const StridedView& to, const StridedView& from, int64_t element_bytes) {
    for (int i = 0; i < to.lengths.rank(); ++i) {
      Axis axis = {to.lengths[i], to.strides[i] * element_bytes, from.strides[i] * element_bytes};
      if (axis.length == 1) continue;
      if (Steps(axis.to_step * axis.length, axis.from_step * axis.length)) {
        axis.length *= Pop().length;
      }
      axes_[size_++] = axis;
    }
  }

  // Whether there is an innermost axis, and it has these steps.
  bool Steps(int64_t to_step, int64_t from_step) const {
    return size_ > 0 && top().to_step == to_step && top().from_step == from_step;
  }
  const Axis& top() const { return axes_[size_ - 1]; }
  Axis Pop() { return size_ > 0 ? axes_[--size_] : kSingle; }
  // Makes the axis with this step in the source the innermost, if there is one.
  bool RaiseAxisWithSourceStep(int64_t step) {
    const auto axes = std::span(axes_).first(size_);
    const auto found = std::ranges::find(axes, step, &Axis::from_step);
    if (found == axes.end()) return false;
    std::rotate(found, found + 1, axes.end());
    return true;
  }
  std::span<const Axis> axes() const { return std::span(axes_).first(size_); }

 private:
  std::array<Axis, kMaxLoops> axes_;
  int size_ = 0;
};

}  // namespace

StridedView::StridedView(const Shape& shape) : lengths(shape), strides(shape) {
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
}

StridedView& StridedView::Permute(std::span<const int64_t> order) {
  const StridedView before = *this;
  for (int axis = 0; axis < lengths.rank(); ++axis) {
    lengths[axis] = before.lengths[order[axis]];
    strides[axis] = before.strides[order[axis]];
  }
  return *this;
}

StridedView& StridedView::BroadcastTo(const Shape& shape) {
  const StridedView before = *this;
  lengths = strides = shape;
  for (int axis = shape.rank() - 1, old = before.lengths.rank() - 1; axis >= 0; --axis, --old) {
    strides[axis] = old >= 0 && before.lengths[old] != 1 ? before.strides[old] : 0;
  }
  return *this;
}

StridedCopy::StridedCopy(DType dtype, const StridedView& to, const StridedView& from) {
  if (to.lengths.num_elements() == 0) return;
  auto unit = static_cast<int64_t>(SizeOf(dtype));
  to_offset_ = to.offset * unit;
  from_offset_ = from.offset * unit;
  AxisStack stack(to, from, unit);
  if (stack.Steps(unit, unit) && stack.top().length <= kShortRunBytes / unit) {
    unit *= stack.Pop().length;
  }
  const Axis columns = stack.Pop();
  bool transposes = false;
  if (columns.to_step == unit) {
    if (columns.from_step == unit) {
      copier_ = CopyWholeRows;
    } else if (columns.from_step == 0) {
      if (IsPlain(dtype)) copier_ = RowFiller(unit);
    } else {
      transposes = stack.RaiseAxisWithSourceStep(unit);
      if (transposes && unit == 4) copier_ = TransposeWords;
    }
  }
  if (copier_ == nullptr) copier_ = UnitCopier(dtype, unit);
  plane_ = {dtype, unit, stack.Pop(), columns};
  if (stack.axes().empty() && plane_.rows.length * columns.length <= kBlockBytes / unit) return;
  loops_.reserve(stack.axes().size() + 2);
  loops_.assign(stack.axes().begin(), stack.axes().end());
  CutIntoBlocks(transposes);
}

void StridedCopy::CutIntoBlocks(bool transposes) {
  const int64_t units =
      transposes ? kTransposedSide * kTransposedSide : kBlockBytes / plane_.unit_bytes;
  const int64_t least_rows = transposes ? std::min(plane_.rows.length, kTransposedSide) : 1;
  block_columns_ = std::min(plane_.columns.length, units / least_rows);
  block_rows_ = std::min(plane_.rows.length, units / block_columns_);
  const auto blocks = [](Axis axis, int64_t block) {
    return Axis{((axis.length - 1) / block) + 1, axis.to_step * block, axis.from_step * block};
  };
  loops_.push_back(blocks(plane_.rows, block_rows_));
  loops_.push_back(blocks(plane_.columns, block_columns_));
}

void StridedCopy::Run(std::byte* to, const std::byte* from) const {
  if (copier_ == nullptr) return;
  to += to_offset_;
  from += from_offset_;
  if (loops_.empty()) {
    copier_(plane_, to, from);
    return;
  }
  int64_t blocks = 1;
  for (const Axis& loop : loops_) blocks *= loop.length;
  const auto units = static_cast<double>(block_rows_ * block_columns_);
  const double nanos =
      copier_ == CopyWholeRows
          ? NanosPerRun(plane_.dtype, block_rows_ * block_columns_ * plane_.unit_bytes)
          : units * NanosPerRun(plane_.dtype, plane_.unit_bytes) / 2;
  ParallelFor(blocks, nanos + 3,
              [&](int64_t begin, int64_t end) { CopyBlocks(to, from, begin, end); });
}

void StridedCopy::CopyBlocks(std::byte* to, const std::byte* from, int64_t begin,
                             int64_t end) const {
  const int last = static_cast<int>(loops_.size()) - 1;
  std::array<int64_t, kMaxLoops> position;
  int64_t rest = begin;
  for (int i = last; i >= 0; --i) {
    position[i] = rest % loops_[i].length;
    rest /= loops_[i].length;
    to += position[i] * loops_[i].to_step;
    from += position[i] * loops_[i].from_step;
  }
  Plane block = plane_;
  for (int64_t left = end - begin; left > 0; --left) {
    block.rows.length =
        std::min(block_rows_, plane_.rows.length - (position[last - 1] * block_rows_));
    block.columns.length =
        std::min(block_columns_, plane_.columns.length - (position[last] * block_columns_));
    copier_(block, to, from);
    for (int i = last; i >= 0; --i) {
      const Axis& loop = loops_[i];
      if (++position[i] < loop.length) {
        to += loop.to_step;
        from += loop.from_step;
        break;
      }
      position[i] = 0;
      to -= (loop.length - 1) * loop.to_step;
      from -= (loop.length - 1) * loop.from_step;
    }
  }
}

Kernel CopyViewKernel(DType dtype, const StridedView& from) {
  return [copy = StridedCopy(dtype, from)](Step& s) { copy.Run(s.out(0), s.in(0)); };
}

void FillElements(DType dtype, std::byte* to, const std::byte* value, int64_t count) {
  const auto unit = static_cast<int64_t>(SizeOf(dtype));
  StridedCopy::PlaneCopier fill = RowFiller(unit);
  if (fill == nullptr) fill = UnitCopier(dtype, unit);
  ParallelFor(count, NanosPerRun(dtype, unit) - 0.5, [&](int64_t begin, int64_t end) {
    fill({dtype, unit, kSingle, {end - begin, unit, 0}}, to + (begin * unit), value);
  });
}

void CopyRuns(DType dtype, std::byte* to, const std::byte* from, Axis rows, int64_t bytes) {
  UnitCopier(dtype, bytes)({dtype, bytes, kSingle, rows}, to, from);
}

}  // namespace tenon
