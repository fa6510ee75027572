// The forms in which the matrix kernels read the right operand of a product.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace tenon {

// The floats in one vector of the current CpuTarget.
int64_t VectorLanes();

constexpr int64_t DivideRoundingUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) {
  return DivideRoundingUp(a, multiple) * multiple;
}

// A matrix in memory whose rows come in equal groups, one per tap of a filter.
struct MatrixView {
  static constexpr int64_t kOneTap[] = {0};

  const float* data;
  int64_t row_stride;
  int64_t column_stride;
  std::span<const int64_t> tap_offsets = kOneTap;
};

// How a right operand of `depth` rows lies in memory, for the CpuTarget that was current when the
// layout was made.
//
// Kernels take a panel of a few vectors' worth of columns at a time. If the columns do not fill the
// last vector, it is moved left to overlap its neighbour in the same panel, so that only matrices
// narrower than one vector need masks.
class MatrixLayout {
 public:
  enum class Kind : uint8_t {
    kPanels,   // Packed: panel after panel, each row by row.
    kRows,     // Row-major. It must be at least one vector wide.
    kColumns,  // Column-major, for dot products.
  };

  MatrixLayout() = default;
  MatrixLayout(Kind kind, int64_t depth, int64_t columns, int64_t stride);
  // The fastest layout for a left operand whose rows are contiguous for `run` elements at a time.
  static MatrixLayout Packed(int64_t depth, int64_t columns, int64_t run);

  Kind kind() const { return kind_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  // Between rows for kRows, and between columns for kColumns.
  int64_t stride() const { return stride_; }
  int64_t panels() const { return panels_; }
  // Of every panel but the last.
  int64_t panel_width() const { return panel_width_; }
  // The panel may be one past the last.
  int64_t FirstColumn(int64_t panel) const {
    return panel < panels_ ? panel * panel_width_ : columns_;
  }

  // For layouts from Packed. The size is in floats, and keeps what follows aligned.
  int64_t packed_size() const;
  void Pack(const MatrixView& source, float* packed) const;

 private:
  Kind kind_ = Kind::kPanels;
  int64_t depth_ = 0;
  int64_t columns_ = 0;
  int64_t stride_ = 0;
  int64_t panel_width_ = 0;
  int64_t panels_ = 0;
};

// Copies a strided matrix into rows that start `to_stride` apart, on the calling thread.
void CopyMatrix(const float* from, int64_t row_stride, int64_t column_stride, int64_t rows,
                int64_t columns, float* to, int64_t to_stride);

}  // namespace tenon
