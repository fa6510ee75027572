#include "core/cpu/sparse_row.h"

#include <bit>

#define HWY_TARGET_INCLUDE "core/cpu/sparse_row.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

#include "core/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
constexpr int64_t kMinDepth = 32;
constexpr int64_t kMaxDepth = 1024;
// Beyond the second-level cache, prefetchers and a second thread gain more than skipping does.
constexpr int64_t kMaxFloats = 96 << 10;

struct Nonzeros {
  int64_t count = 0;
  uint32_t positions[kMaxDepth];
};

bool Suits(const MatrixLayout& layout) {
  return layout.kind() == MatrixLayout::Kind::kPanels && layout.columns() >= kPanelWidth &&
         layout.depth() >= kMinDepth && layout.depth() <= kMaxDepth &&
         layout.depth() * layout.columns() <= kMaxFloats;
}

// Judges by the first elements, so that a dense row costs next to nothing.
bool LooksSparse(const float* row) {
  size_t zeros = 0;
  for (int64_t k = 0; k < kMinDepth; k += kLanes) {
    zeros += hn::CountTrue(vec::Tag(), vec::Load(row + k) == vec::Splat(0));
  }
  return zeros >= kMinDepth / 4;
}

template <int kPanels>
void MultiplyPanels(const float* row, const Nonzeros& nonzeros, const float* right,
                    int64_t panel_stride, int64_t panel, const BlockOutput& out) {
  constexpr int kVectors = kPanels * kPanelVectors;
  Floats tile[1][kVectors];
  ClearTile(tile);
  right += panel * panel_stride;
  for (int64_t i = 0; i < nonzeros.count; ++i) {
    const int64_t k = nonzeros.positions[i];
    const Floats a = vec::Splat(row[k]);
    const float* weights = right + k * kPanelWidth;
    TENON_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const float* from = weights + v / kPanelVectors * panel_stride + v % kPanelVectors * kLanes;
      Accumulate(tile[0][v], a, vec::Load(from));
    }
  }
  int64_t channels[kVectors];
  TENON_UNROLL
  for (int v = 0; v < kVectors; ++v) channels[v] = panel * kPanelWidth + v * kLanes;
  const int64_t row_offset = 0;
  FinishTile<false>(tile, out.epilogue, out.data, &row_offset, channels, kLanes);
}

bool Multiply(const float* row, const MatrixLayout& layout, const float* right,
              const BlockOutput& out) {
  if (!LooksSparse(row)) return false;
  Nonzeros nonzeros;
  int64_t count = 0;
  for (uint32_t k = 0, depth = layout.depth(); k < depth; ++k) {
    nonzeros.positions[count] = k;
    // By the bits, less the sign: comparing floats would take a branch for NaN.
    count += std::bit_cast<uint32_t>(row[k]) << 1 != 0 ? 1 : 0;
  }
  nonzeros.count = count;

  constexpr int kGroup = 8 / kPanelVectors;  // Eight sums hide the latency of each.
  const int64_t stride = kPanelWidth * layout.depth();
  // The last panel may be narrower or wider than the others.
  const int64_t whole =
      layout.panels() - (layout.panels() * kPanelWidth != layout.columns() ? 1 : 0);
  int64_t panel = 0;
  for (; panel + kGroup <= whole; panel += kGroup) {
    MultiplyPanels<kGroup>(row, nonzeros, right, stride, panel, out);
  }
  for (; panel < whole; ++panel) MultiplyPanels<1>(row, nonzeros, right, stride, panel, out);
  if (out.epilogue.needs_second_pass()) {
    ApplyActivation(out.epilogue.activation, out.data, out.data, whole * kPanelWidth);
  }
  if (whole < layout.panels()) {
    MultiplyRows({row, 1, layout.depth(), layout.columns()}, layout, right,
                 {whole, layout.panels()}, out);
  }
  return true;
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

bool SuitsSparseRow(const MatrixLayout& layout) { return TENON_DISPATCH(Suits)(layout); }

bool MultiplySparseRow(const float* row, const MatrixLayout& layout, const float* right,
                       const BlockOutput& out) {
  return TENON_DISPATCH(Multiply)(row, layout, right, out);
}

}  // namespace tenon
#endif
