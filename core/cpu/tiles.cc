#include "core/cpu/tiles.h"

#include <array>
#include <utility>

#define HWY_TARGET_INCLUDE "core/cpu/tiles.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

#include "core/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

// The numbers in this file were tuned with benchmarks/kernels.cc.

constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
// The floats of the right operand that one row tile sweeps before the next tile starts.
constexpr int64_t kSweepFloats = 16 << 10;
constexpr int kUnroll = kLanes == 1 ? 1 : 4;
constexpr int kPrefetchesPerStep = std::clamp<int>(kPanelWidth / 8, 1, 4);
constexpr int kLineFloats = 16;
constexpr int kMaxTileRows = 8;

constexpr int TileRows(int64_t vectors) {
  if (vectors == 1) return kMaxTileRows;
  return vectors <= kPanelVectors ? 6 : 4;
}

// Some depth of the rows, times some panels of equal width.
struct Sweep {
  const float* const* starts;  // Of the first segment.
  int64_t rows;
  int64_t segments;
  int64_t shift;
  int64_t depth;  // Of each segment.

  const float* right;
  int64_t row_stride;
  int64_t panel_stride;
  int64_t right_last;  // Where in a panel's row its last vector starts.
  int64_t panels;

  const int64_t* out_offsets;
  float* out;
  int64_t column;
  int64_t width;  // Of each panel.
  bool accumulate;
  Epilogue epilogue;

  // What comes next is fetched a little at a time, behind the arithmetic.
  uintptr_t prefetch;
  int64_t prefetch_step;
};

template <int kRows, int kVectors>
HWY_INLINE void AddOuterProduct(Floats (&tile)[kRows][kVectors], const float* const (&rows)[kRows],
                                int64_t k, const float*& right, int64_t right_last) {
  KeepInRegister(right);
  Floats b[kVectors];
  TENON_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    b[v] = vec::Load(right + (v > 0 && v == kVectors - 1 ? right_last : v * kLanes));
  }
  TENON_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Floats a = vec::Splat(rows[r][k]);
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) Accumulate(tile[r][v], a, b[v]);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void AddTile(Floats (&tile)[kRows][kVectors], const Floats (&other)[kRows][kVectors]) {
  TENON_UNROLL
  for (int r = 0; r < kRows; ++r) {
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) tile[r][v] += other[r][v];
  }
}

template <int kRows, int kVectors>
HWY_INLINE void AddProducts(Floats (&tile)[kRows][kVectors], Sweep& sweep, int64_t first_row,
                            const float* right) {
  // A small tile would wait on its own sums, so it keeps several and adds them at the end. Only
  // products of one or two rows reach such tiles, however they are split among threads.
  constexpr int kSmall = kRows <= 2 && kRows * kVectors <= 4 ? 8 / (kRows * kVectors) : 1;
  constexpr int kChains = std::min(kSmall, kUnroll);
  Floats others[kChains][kRows][kVectors];
  TENON_UNROLL
  for (int i = 1; i < kChains; ++i) ClearTile(others[i]);

  const int64_t stride = sweep.row_stride;
  const int64_t last = sweep.right_last;
  uintptr_t prefetch = sweep.prefetch;
  const float* const* starts = sweep.starts + first_row;
  for (int64_t segment = sweep.segments; segment > 0; --segment, starts += sweep.rows) {
    // Counting up to zero from the rows' ends saves a register and a comparison.
    const float* rows[kRows];
    TENON_UNROLL
    for (int r = 0; r < kRows; ++r) rows[r] = starts[r] + sweep.shift + sweep.depth;
    int64_t k = -sweep.depth;
    for (; k <= -kUnroll; k += kUnroll) {
      KeepInRegister(k);
      if constexpr (kRows > 2 && kUnroll > 1) {
        TENON_UNROLL
        for (int i = 0; i < kPrefetchesPerStep; ++i, prefetch += sweep.prefetch_step) {
          __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
        }
      }
      TENON_UNROLL
      for (int i = 0; i < kUnroll; ++i, right += stride) {
        AddOuterProduct(i % kChains == 0 ? tile : others[i % kChains], rows, k + i, right, last);
      }
    }
    _Pragma("GCC unroll 1") for (; k < 0; ++k, right += stride)
        AddOuterProduct(tile, rows, k, right, last);
  }
  sweep.prefetch = prefetch;
  TENON_UNROLL
  for (int i = 1; i < kChains; ++i) AddTile(tile, others[i]);
}

template <int kRows, int kVectors>
void SweepTile(Sweep& sweep, int64_t first_row) {
  constexpr bool kPartial = kVectors == 1;
  const int64_t* offsets = sweep.out_offsets + first_row;
  for (int64_t panel = 0; panel < sweep.panels; ++panel) {
    const auto channel = [&](int v) {
      const bool is_last = v > 0 && v == kVectors - 1;
      return sweep.column + panel * kPanelWidth + (is_last ? sweep.width - kLanes : v * kLanes);
    };
    if (const float* residual = sweep.epilogue.residual) {
      // It is seldom in a near cache, and can arrive while the tile is being summed.
      TENON_UNROLL
      for (int r = 0; r < kRows; ++r) {
        TENON_UNROLL
        for (int i = 0; i < kVectors * kLanes; i += kLineFloats) {
          __builtin_prefetch(residual + offsets[r] + channel(0) + i);
        }
      }
    }
    Floats tile[kRows][kVectors];
    ClearTile(tile);
    if (HWY_UNLIKELY(sweep.accumulate)) {
      TENON_UNROLL
      for (int r = 0; r < kRows; ++r) {
        TENON_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          tile[r][v] = LoadLanes<kPartial>(sweep.out + offsets[r] + channel(v), sweep.width);
        }
      }
    }
    AddProducts(tile, sweep, first_row, sweep.right + panel * sweep.panel_stride);
    int64_t channels[kVectors];
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) channels[v] = channel(v);
    FinishTile<kPartial>(tile, sweep.epilogue, sweep.out, offsets, channels, sweep.width);
  }
}

using TileFunction = void (*)(Sweep&, int64_t);
using TileFunctions = std::array<TileFunction, kMaxTileRows>;

template <int kVectors, int... kRow>
constexpr TileFunctions TilesOfWidth(std::integer_sequence<int, kRow...>) {
  return {SweepTile<kRow + 1, kVectors>...};
}
template <int... kVector>
constexpr auto AllTiles(std::integer_sequence<int, kVector...>) {
  return std::array{
      TilesOfWidth<kVector + 1>(std::make_integer_sequence<int, TileRows(kVector + 1)>())...};
}
// By vectors and then rows, each less one.
constexpr auto kTiles = AllTiles(std::make_integer_sequence<int, kPanelVectors + 1>());

// Tiles of nearly equal height, since a low one could not keep the multipliers busy.
// They prefetch the weights at `next`, or with `rows_follow` the next tile's adjacent rows.
void SweepRows(Sweep& sweep, int64_t vectors, const float* next, bool rows_follow) {
  const auto rows = static_cast<uint32_t>(sweep.rows);
  const uint32_t tiles = (rows - 1) / TileRows(vectors) + 1;
  const uint32_t height = rows / tiles;
  const uint32_t taller = rows % tiles;
  const uint32_t bytes_per_prefetch = kUnroll * kPanelWidth * sizeof(float) / kPrefetchesPerStep;
  sweep.prefetch = reinterpret_cast<uintptr_t>(next != nullptr ? next : sweep.right);
  sweep.prefetch_step = next != nullptr ? std::min((bytes_per_prefetch - 1) / tiles + 1, 64U) : 0;
  if (rows_follow) {
    const uint32_t bytes = (height + 1) * kUnroll * sizeof(float) / kPrefetchesPerStep;
    sweep.prefetch_step = (bytes - 1) / static_cast<uint32_t>(sweep.panels) + 1;
  }
  const TileFunctions& functions = kTiles[vectors - 1];
  for (uint32_t tile = 0, row = 0; tile < tiles; ++tile) {
    const uint32_t tile_rows = height + (tile < taller ? 1 : 0);
    if (rows_follow) {
      sweep.prefetch = reinterpret_cast<uintptr_t>(sweep.starts[row + tile_rows - 1] + sweep.depth);
    }
    functions[tile_rows - 1](sweep, row);
    row += tile_rows;
  }
}

// One pass over the panels, for the rows of the right operand from `first` on.
void SweepPanels(Sweep& sweep, const MatrixLayout& layout, const float* right, int64_t first,
                 PanelRange panels, const float* next) {
  const bool packed = layout.kind() == MatrixLayout::Kind::kPanels;
  const int64_t last_width = layout.columns() - (layout.panels() - 1) * kPanelWidth;
  const int64_t regular = std::min(panels.end, layout.panels() - (last_width != kPanelWidth));
  const auto depth = static_cast<uint32_t>(std::max<int64_t>(sweep.segments * sweep.depth, 1));
  const int64_t group = sweep.rows <= 2
                            ? regular
                            : std::max<int64_t>(uint32_t{kSweepFloats / kPanelWidth} / depth, 1);
  // The first sweep is the one that waits for the rows. A caller that names `next` has them at
  // hand.
  const bool is_stream =
      next == nullptr && sweep.segments == 1 && sweep.rows > kMaxTileRows &&
      sweep.starts[sweep.rows - 1] == sweep.starts[0] + (sweep.rows - 1) * sweep.depth;
  sweep.panel_stride = packed ? kPanelWidth * layout.depth() : kPanelWidth;
  for (int64_t panel = panels.begin; panel < panels.end; panel += sweep.panels) {
    sweep.panels = panel < regular ? std::min(group, regular - panel) : 1;
    sweep.width = panel < regular ? kPanelWidth : last_width;
    sweep.column = panel * kPanelWidth;
    const int64_t vectors = DivideRoundingUp(sweep.width, kLanes);
    sweep.row_stride = packed ? vectors * kLanes : layout.stride();
    sweep.right_last = (packed ? sweep.row_stride : sweep.width) - kLanes;
    sweep.right = right + panel * sweep.panel_stride + first * sweep.row_stride;
    const bool is_last = panel + sweep.panels == panels.end;
    const float* following = is_last ? next : sweep.right + sweep.panels * sweep.panel_stride;
    SweepRows(sweep, vectors, packed ? following : nullptr, is_stream && panel == panels.begin);
  }
}

int64_t PassDepth(const RowBlock& block, const MatrixLayout& layout) {
  // Prefetchers follow a few rows of a large row-major matrix, but not a walk down its columns.
  const bool is_large = layout.columns() >= 256 && layout.depth() * layout.stride() >= (512 << 10);
  if (layout.kind() == MatrixLayout::Kind::kRows && is_large) return 16;
  // One row reads each weight once, so there is nothing to keep in cache.
  return block.rows == 1 ? layout.depth() : kMaxPassDepth;
}

void MultiplyByTiles(const RowBlock& block, const MatrixLayout& layout, const float* right,
                     PanelRange panels, const BlockOutput& out, const float* next) {
  Sweep sweep;
  sweep.starts = block.starts;
  sweep.rows = block.rows;
  sweep.segments = block.segments;
  sweep.shift = block.shift;
  sweep.depth = block.segment_depth;
  sweep.out_offsets = block.out_offsets;
  sweep.out = out.data;
  sweep.accumulate = out.accumulate;
  const int64_t pass_depth = PassDepth(block, layout);
  if (layout.depth() <= pass_depth) {
    sweep.epilogue = out.epilogue;
    return SweepPanels(sweep, layout, right, 0, panels, next);
  }
  // A pass takes several whole segments, or a piece of one.
  const int64_t pieces = DivideRoundingUp(block.segment_depth, pass_depth);
  const int64_t piece_depth = RoundUp(DivideRoundingUp(block.segment_depth, pieces), kUnroll);
  const int64_t most_segments = pieces > 1 ? 1 : pass_depth / block.segment_depth;
  const int64_t segments =
      DivideRoundingUp(block.segments, DivideRoundingUp(block.segments, most_segments));
  for (int64_t segment = 0; segment < block.segments; segment += segments) {
    sweep.starts = block.starts + segment * block.rows;
    sweep.segments = std::min(segments, block.segments - segment);
    for (int64_t k = 0; k < block.segment_depth; k += piece_depth) {
      sweep.shift = block.shift + k;
      sweep.depth = std::min(piece_depth, block.segment_depth - k);
      const int64_t first = segment * block.segment_depth + k;
      const int64_t end = first + sweep.segments * sweep.depth;
      const float* following = next;
      if (end == layout.depth()) {
        sweep.epilogue = out.epilogue;
      } else if (layout.panels() - panels.begin > 1) {
        following = right + (panels.begin * layout.depth() + end) * kPanelWidth;
      }
      SweepPanels(sweep, layout, right, first, panels, following);
      sweep.accumulate = true;
    }
  }
}

template <bool kPartial, int kRows, int kColumns>
HWY_INLINE void AddDots(Floats (&sums)[kRows][kColumns], const float* const (&rows)[kRows],
                        const float* right, int64_t stride, int64_t k, int64_t count) {
  Floats b[kColumns];
  TENON_UNROLL
  for (int c = 0; c < kColumns; ++c) {
    const float* from = right + c * stride + k;
    b[c] = kPartial ? vec::LoadFirst(from, count) : vec::Load(from);
  }
  TENON_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Floats a = kPartial ? vec::LoadFirst(rows[r] + k, count) : vec::Load(rows[r] + k);
    TENON_UNROLL
    for (int c = 0; c < kColumns; ++c) Accumulate(sums[r][c], a, b[c]);
  }
}

HWY_INLINE void FinishElement(float sum, const BlockOutput& out, int64_t column, int64_t offset) {
  const Epilogue& epilogue = out.epilogue;
  if (out.accumulate) sum += out.data[offset];
  if (epilogue.scale != nullptr) sum *= epilogue.scale[column];
  if (epilogue.bias != nullptr) sum += epilogue.bias[column];
  if (epilogue.residual != nullptr) sum += epilogue.residual[offset];
  if (epilogue.clamps()) {
    sum = hn::GetLane(
        vec::Clamp(vec::Splat(sum), epilogue.activation.alpha, epilogue.activation.beta));
  }
  out.data[offset] = sum;
}

// Every row times kColumns columns. A last, short tile repeats its last row.
template <int kRows, int kColumns>
void DotColumns(const RowBlock& block, const float* right, int64_t stride, int64_t column,
                const BlockOutput& out) {
  const int64_t depth = block.segment_depth;
  for (int64_t first = 0; first < block.rows; first += kRows) {
    const int64_t height = std::min<int64_t>(kRows, block.rows - first);
    Floats sums[kRows][kColumns];
    ClearTile(sums);
    const float* b = right + column * stride;
    for (int64_t segment = 0; segment < block.segments; ++segment, b += depth) {
      const float* const* starts = block.starts + segment * block.rows + first;
      const float* rows[kRows];
      TENON_UNROLL
      for (int r = 0; r < kRows; ++r) rows[r] = starts[r < height ? r : height - 1] + block.shift;
      int64_t k = 0;
      for (; k + kLanes <= depth; k += kLanes) AddDots<false>(sums, rows, b, stride, k, kLanes);
      if (k < depth) AddDots<true>(sums, rows, b, stride, k, depth - k);
    }
    float totals[kRows][kColumns];
    TENON_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TENON_UNROLL
      for (int c = 0; c < kColumns; ++c) {
        totals[r][c] = hn::GetLane(hn::SumOfLanes(vec::Tag(), sums[r][c]));
      }
    }
    for (int64_t r = 0; r < height; ++r) {
      for (int64_t c = 0; c < kColumns; ++c) {
        FinishElement(totals[r][c], out, column + c, block.out_offsets[first + r] + column + c);
      }
    }
  }
}

void MultiplyByDots(const RowBlock& block, const float* right, int64_t stride, int64_t begin,
                    int64_t end, const BlockOutput& out) {
  if (block.rows == 1) {
    for (; begin + 6 <= end; begin += 6) DotColumns<1, 6>(block, right, stride, begin, out);
    for (; begin < end; ++begin) DotColumns<1, 1>(block, right, stride, begin, out);
    return;
  }
  for (; end - begin >= 3 && end - begin != 4; begin += 3) {
    DotColumns<4, 3>(block, right, stride, begin, out);
  }
  for (; end - begin >= 2; begin += 2) DotColumns<6, 2>(block, right, stride, begin, out);
  if (begin < end) DotColumns<8, 1>(block, right, stride, begin, out);
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

void MultiplyByTiles(const RowBlock& block, const MatrixLayout& layout, const float* right,
                     PanelRange panels, const BlockOutput& out, const float* next) {
  TENON_DISPATCH(MultiplyByTiles)(block, layout, right, panels, out, next);
}

void MultiplyByDots(const RowBlock& block, const float* right, int64_t stride, int64_t begin,
                    int64_t end, const BlockOutput& out) {
  TENON_DISPATCH(MultiplyByDots)(block, right, stride, begin, end, out);
}

}  // namespace tenon
#endif
