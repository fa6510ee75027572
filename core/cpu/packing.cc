#include "core/cpu/packing.h"

#include "core/base/parallel.h"

#define HWY_TARGET_INCLUDE "core/cpu/packing.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

#include "core/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR
HWY_INLINE void Transpose4x4(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  const hn::FixedTag<float, 4> d;
  const auto a = hn::LoadU(d, from);
  const auto b = hn::LoadU(d, from + from_stride);
  const auto c = hn::LoadU(d, from + 2 * from_stride);
  const auto e = hn::LoadU(d, from + 3 * from_stride);
  const auto ac_low = hn::InterleaveLower(d, a, c);
  const auto ac_high = hn::InterleaveUpper(d, a, c);
  const auto be_low = hn::InterleaveLower(d, b, e);
  const auto be_high = hn::InterleaveUpper(d, b, e);
  hn::StoreU(hn::InterleaveLower(d, ac_low, be_low), d, to);
  hn::StoreU(hn::InterleaveUpper(d, ac_low, be_low), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, ac_high, be_high), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, ac_high, be_high), d, to + 3 * to_stride);
}
#endif

// Ragged ends are covered by a last step that overlaps the one before.
void CopyMatrix(const float* from, int64_t row_stride, int64_t column_stride, int64_t rows,
                int64_t columns, float* to, int64_t to_stride) {
  if (column_stride == 1 && columns >= kLanes) {
    const int64_t last = columns - kLanes;
    for (int64_t r = 0; r < rows; ++r, from += row_stride, to += to_stride) {
      for (int64_t c = 0; c < last; c += kLanes) vec::Store(vec::Load(from + c), to + c);
      vec::Store(vec::Load(from + last), to + last);
    }
    return;
  }
#if HWY_TARGET != HWY_SCALAR
  if (row_stride == 1 && rows >= 4 && columns >= 4) {
    for (int64_t next_row = 0; next_row < rows; next_row += 4) {
      const int64_t r = std::min(next_row, rows - 4);
      for (int64_t next_column = 0; next_column < columns; next_column += 4) {
        const int64_t c = std::min(next_column, columns - 4);
        Transpose4x4(from + c * column_stride + r, column_stride, to + r * to_stride + c,
                     to_stride);
      }
    }
    return;
  }
#endif
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < columns; ++c) {
      to[r * to_stride + c] = from[r * row_stride + c * column_stride];
    }
  }
}

const int64_t kVectorLanes = kLanes;
const int64_t kPanelWidth = kPanelVectors * kLanes;

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {
namespace {

// Rows are packed in bands, so that the source is read nearly in order and stays in cache.
constexpr int64_t kBandRows = 32;
constexpr int64_t kDotPanelWidth = 12;

// Packs rows [first, first + rows) of every panel.
void PackBand(const MatrixLayout& layout, const MatrixView& band, int64_t first, int64_t rows,
              float* packed) {
  if (layout.kind() == MatrixLayout::Kind::kColumns) {
    return CopyMatrix(band.data, band.column_stride, band.row_stride, layout.columns(), rows,
                      packed + first, layout.depth());
  }
  const int64_t lanes = VectorLanes();
  for (int64_t panel = 0; panel < layout.panels(); ++panel) {
    const int64_t column = layout.FirstColumn(panel);
    const int64_t width = layout.FirstColumn(panel + 1) - column;
    const int64_t ragged = width & (lanes - 1);
    const int64_t stride = ragged == 0 ? width : width - ragged + lanes;
    float* to = packed + column * layout.depth() + first * stride;
    const auto copy = [&](int64_t from_column, int64_t count, int64_t to_column) {
      CopyMatrix(band.data + (column + from_column) * band.column_stride, band.row_stride,
                 band.column_stride, rows, count, to + to_column, stride);
    };
    if (width < lanes) {
      std::fill_n(to, rows * stride, 0.0f);
      copy(0, width, 0);
      continue;
    }
    copy(0, width - ragged, 0);
    if (ragged != 0) copy(width - lanes, lanes, stride - lanes);
  }
}

}  // namespace

int64_t VectorLanes() { return *TENON_DISPATCH(kVectorLanes); }

void CopyMatrix(const float* from, int64_t row_stride, int64_t column_stride, int64_t rows,
                int64_t columns, float* to, int64_t to_stride) {
  TENON_DISPATCH(CopyMatrix)(from, row_stride, column_stride, rows, columns, to, to_stride);
}

MatrixLayout::MatrixLayout(Kind kind, int64_t depth, int64_t columns, int64_t stride)
    : kind_(kind),
      depth_(depth),
      columns_(columns),
      stride_(stride),
      panel_width_(kind == Kind::kColumns ? kDotPanelWidth : *TENON_DISPATCH(kPanelWidth)),
      // A lone last vector joins the panel before it.
      panels_(std::max<int64_t>(DivideRoundingUp(columns - VectorLanes(), panel_width_), 1)) {}

MatrixLayout MatrixLayout::Packed(int64_t depth, int64_t columns, int64_t run) {
  // Estimated cycles per output row. A dot product ends in a sum across lanes.
  const int64_t lanes = VectorLanes();
  const int64_t vectors = run == 0 ? 0 : depth / run * DivideRoundingUp(run, lanes);
  const double dots = static_cast<double>(columns) * (0.7 * static_cast<double>(vectors) + 5);
  const double panel = 0.6 * static_cast<double>(depth) + 8;
  return {columns < lanes && dots < panel ? Kind::kColumns : Kind::kPanels, depth, columns, depth};
}

int64_t MatrixLayout::packed_size() const {
  const int64_t width = kind_ == Kind::kColumns ? columns_ : RoundUp(columns_, VectorLanes());
  return RoundUp(width * depth_, 16);
}

void MatrixLayout::Pack(const MatrixView& source, float* packed) const {
  if (depth_ == 0) return;
  const int64_t taps = std::ssize(source.tap_offsets);
  const int64_t tap_rows = depth_ / taps;
  const int64_t bands = DivideRoundingUp(tap_rows, kBandRows);
  const double nanos = 0.2 * static_cast<double>(std::min(tap_rows, kBandRows) * columns_);
  ParallelFor(taps * bands, nanos, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t tap = i / bands;
      const int64_t row = i % bands * kBandRows;
      MatrixView band = source;
      band.data += source.tap_offsets[tap] + row * source.row_stride;
      PackBand(*this, band, tap * tap_rows + row, std::min(kBandRows, tap_rows - row), packed);
    }
  });
}

}  // namespace tenon
#endif
