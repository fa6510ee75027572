#include "core/cpu/gemm.h"

#include "core/base/parallel.h"
#include "core/cpu/sparse_row.h"

namespace tenon {
namespace {

using Kind = MatrixLayout::Kind;

// A right operand is not worth packing if it is read this few times, or stays in the first cache.
constexpr int64_t kFewRows = 12;
constexpr int64_t kSmallFloats = 4 << 10;
constexpr int64_t kHugeFloats = 3 << 19;
// Not a multiple of 256, or the rows of the copy would compete for the same few cache sets.
constexpr int64_t kSliceDepth = 240;
constexpr int64_t kMinSlicedFloats = 256 << 10;

// Whether b is best read where it is, in which case `layout` becomes its own.
bool ReadInPlace(const GemmShape& shape, MatrixLayout& layout) {
  const int64_t lanes = VectorLanes();
  const bool few_dots = shape.rows <= 4 && shape.depth >= 4 * lanes;
  if (shape.b_depth_stride == 1 && (layout.kind() == Kind::kColumns || few_dots)) {
    layout = {Kind::kColumns, shape.depth, shape.columns, shape.b_column_stride};
    return true;
  }
  if (shape.b_column_stride == 1 && shape.columns >= lanes &&
      (shape.rows <= kFewRows || shape.depth * shape.b_depth_stride <= kSmallFloats)) {
    layout = {Kind::kRows, shape.depth, shape.columns, shape.b_depth_stride};
    return true;
  }
  return false;
}

void CopyRows(const GemmShape& shape, const float* a, float* to) {
  constexpr int64_t kSide = 32;
  ParallelFor(DivideRoundingUp(shape.rows, kSide), 0.3 * kSide * static_cast<double>(shape.depth),
              [&](int64_t begin, int64_t end) {
                // A transposed source is then read in order, which its prefetching needs.
                for (int64_t k = 0; k < shape.depth; k += kSide) {
                  for (int64_t row = begin * kSide; row < end * kSide; row += kSide) {
                    CopyMatrix(a + row * shape.a_row_stride + k * shape.a_depth_stride,
                               shape.a_row_stride, shape.a_depth_stride,
                               std::min(kSide, shape.rows - row), std::min(kSide, shape.depth - k),
                               to + row * shape.depth + k, shape.depth);
                  }
                }
              });
}

}  // namespace

Gemm::Gemm(const GemmShape& shape, bool prepacked)
    : shape_(shape), layout_(MatrixLayout::Packed(shape.depth, shape.columns, shape.depth)) {
  if (shape.a_depth_stride != 1 && shape.depth > 1) a_scratch_ = shape.rows * shape.depth;
  if (!prepacked && !ReadInPlace(shape, layout_)) b_scratch_ = layout_.packed_size();
}

bool Gemm::GainsFromPacking(const GemmShape& shape) {
  const bool is_readable = shape.b_depth_stride == 1 || shape.b_column_stride == 1;
  return shape.rows > 1 || !is_readable || std::min(shape.depth, shape.columns) < 256 ||
         shape.depth * shape.columns < kHugeFloats;
}

bool Gemm::CanSkipZeros() const {
  return shape_.rows == 1 && b_scratch_ == 0 && SuitsSparseRow(layout_);
}

void Gemm::Pack(const float* b, float* packed) const {
  layout_.Pack({b, shape_.b_depth_stride, shape_.b_column_stride}, packed);
}

void Gemm::Run(const float* a, const float* b, const BlockOutput& out, float* scratch) const {
  if (shape_.rows == 0 || shape_.columns == 0) return;
  // A weight's gradient is as deep as the batch. A slice at a time, the copies stay in cache.
  if (a_scratch_ > kMinSlicedFloats && b_scratch_ > 0 && layout_.kind() == Kind::kPanels &&
      shape_.depth >= 4 * kSliceDepth) {
    GemmShape slice = shape_;
    for (int64_t k = 0; k < shape_.depth; k += slice.depth) {
      slice.depth = std::min(kSliceDepth, shape_.depth - k);
      const bool is_last = k + slice.depth == shape_.depth;
      Gemm(slice, false)
          .Run(a + k * shape_.a_depth_stride, b + k * shape_.b_depth_stride,
               {out.data, is_last ? out.epilogue : Epilogue{}, out.accumulate || k > 0}, scratch);
    }
    return;
  }
  if (b_scratch_ > 0) {
    Pack(b, scratch);
    b = scratch;
  }
  int64_t a_stride = shape_.a_row_stride;
  if (a_scratch_ > 0) {
    CopyRows(shape_, a, scratch + b_scratch_);
    a = scratch + b_scratch_;
    a_stride = shape_.depth;
  }
  if (skips_zeros_ && !out.accumulate && MultiplySparseRow(a, layout_, b, out)) return;
  ProductSplit(shape_.rows, layout_).Run([&](const ProductSplit::Task& task, int) {
    const int64_t offset = task.first_row * shape_.out_row_stride;
    MultiplyRows({a + task.first_row * a_stride, task.rows, a_stride, shape_.out_row_stride},
                 layout_, b, task.panels,
                 {out.data + offset, out.epilogue.At(0, offset), out.accumulate});
  });
}

}  // namespace tenon
