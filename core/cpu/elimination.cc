#include "core/cpu/elimination.h"

#include <algorithm>
#include <cmath>

// clang-format off
#define HWY_TARGET_INCLUDE "core/cpu/elimination.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "core/cpu/widest-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kTileRows = 6;
template <typename T>
constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
template <typename T>
constexpr int64_t kTileColumns = 2 * kLanes<T>;

// Calls `visit(tag, index)` so that each of [begin, end) is in exactly one vector.
template <typename T, typename Visit>
HWY_INLINE void CoverRange(int64_t begin, int64_t end, const Visit& visit) {
  while (begin < end) {
    WithWidestVectors<T>(end - begin, [&](auto d) HWY_ATTR {
      constexpr int64_t kWidth = hn::MaxLanes(decltype(d)());
      for (; begin + kWidth <= end; begin += kWidth) visit(d, begin);
    });
  }
}

// `out` is at most a tile. `packed` is [left.columns, kTileColumns].
template <typename T>
HWY_INLINE void SubtractTile(MatrixView<const T> left, const T* packed, MatrixView<T> out) {
  const hn::ScalableTag<T> d;
  const T* rows[kTileRows];
  hn::Vec<decltype(d)> sums[kTileRows][2];
#pragma GCC unroll 6
  for (int64_t r = 0; r < kTileRows; ++r) {
    rows[r] = &left(std::min(r, left.rows - 1), 0);
    sums[r][0] = sums[r][1] = hn::Zero(d);
  }
  for (int64_t k = 0; k < left.columns; ++k, packed += kTileColumns<T>) {
    const auto low = hn::LoadU(d, packed);
    const auto high = hn::LoadU(d, packed + kLanes<T>);
#pragma GCC unroll 6
    for (int64_t r = 0; r < kTileRows; ++r) {
      const auto factor = hn::Set(d, rows[r][k * left.column_step]);
      sums[r][0] = hn::MulAdd(factor, low, sums[r][0]);
      sums[r][1] = hn::MulAdd(factor, high, sums[r][1]);
    }
  }
  HWY_ALIGN T tile[kTileRows][kTileColumns<T>];
#pragma GCC unroll 6
  for (int64_t r = 0; r < kTileRows; ++r) {
    hn::Store(sums[r][0], d, tile[r]);
    hn::Store(sums[r][1], d, tile[r] + kLanes<T>);
  }
  for (int64_t r = 0; r < out.rows; ++r) {
    T* to = &out(r, 0);
    CoverRange<T>(0, out.columns, [&](auto part, int64_t c) HWY_ATTR {
      hn::StoreU(hn::LoadU(part, to + c) - hn::LoadU(part, tile[r] + c), part, to + c);
    });
  }
}

template <typename T>
HWY_INLINE void Pack(MatrixView<const T> right, T* packed) {
  const hn::ScalableTag<T> d;
  for (int64_t k = 0; k < right.rows; ++k, packed += kTileColumns<T>) {
    const T* from = &right(k, 0);
    const bool whole = right.columns == kTileColumns<T>;
    hn::Store(whole ? hn::LoadU(d, from) : hn::Zero(d), d, packed);
    hn::Store(whole ? hn::LoadU(d, from + kLanes<T>) : hn::Zero(d), d, packed + kLanes<T>);
    if (whole) continue;
    CoverRange<T>(0, right.columns, [&](auto part, int64_t c) HWY_ATTR {
      hn::StoreU(hn::LoadU(part, from + c), part, packed + c);
    });
  }
}

template <typename T>
HWY_FLATTEN void SubtractProduct(MatrixView<const T> left, MatrixView<const T> right,
                                 MatrixView<T> out) {
  constexpr int64_t kDepth = 128;
  HWY_ALIGN T packed[kDepth * kTileColumns<T>];
  for (int64_t k = 0; k < right.rows; k += kDepth) {
    const int64_t k_end = std::min(k + kDepth, right.rows);
    for (int64_t c = 0; c < out.columns; c += kTileColumns<T>) {
      const int64_t c_end = std::min(c + kTileColumns<T>, out.columns);
      Pack(right.Rows(k, k_end).Columns(c, c_end), packed);
      for (int64_t r = 0; r < out.rows; r += kTileRows) {
        const int64_t r_end = std::min(r + kTileRows, out.rows);
        SubtractTile(left.Rows(r, r_end).Columns(k, k_end), packed,
                     out.Rows(r, r_end).Columns(c, c_end));
      }
    }
  }
}

template <typename T>
HWY_FLATTEN void Substitute(MatrixView<const T> left, Diagonal diagonal, MatrixView<T> out) {
  for (int64_t i = 0; i < out.rows; ++i) {
    const T scale = diagonal == Diagonal::kOnes ? 1 : 1 / left(i, i);
    CoverRange<T>(0, out.columns, [&](auto d, int64_t c) HWY_ATTR {
      auto rest = hn::LoadU(d, &out(i, 0) + c);
      for (int64_t j = 0; j < i; ++j) {
        rest = hn::NegMulAdd(hn::Set(d, left(i, j)), hn::LoadU(d, &out(j, 0) + c), rest);
      }
      hn::StoreU(rest * hn::Set(d, scale), d, &out(i, 0) + c);
    });
  }
}

// Each operation rounds as in TensorFlow, so that the same small matrices come out singular.
template <typename T>
HWY_FLATTEN void FactorPanel(MatrixView<T> panel, int64_t* pivots) {
  const int64_t length = panel.columns;
  for (int64_t i = 0; i < panel.rows; ++i) {
    T* column = &panel(i, 0);
    const auto is_smaller = [](T a, T b) { return std::abs(a) < std::abs(b); };
    pivots[i] = std::max_element(column + i, column + length, is_smaller) - column;
    for (int64_t j = 0; j < panel.rows; ++j) std::swap(panel(j, i), panel(j, pivots[i]));
    if (const T pivot = column[i]; pivot != 0) {
      CoverRange<T>(i + 1, length, [&](auto d, int64_t r) HWY_ATTR {
        hn::StoreU(hn::LoadU(d, column + r) / hn::Set(d, pivot), d, column + r);
      });
    }
    for (int64_t j = i + 1; j < panel.rows; ++j) {
      T* other = &panel(j, 0);
      const T factor = other[i];
      CoverRange<T>(i + 1, length, [&](auto d, int64_t r) HWY_ATTR {
        const auto product = hn::LoadU(d, column + r) * hn::Set(d, factor);
        hn::StoreU(hn::LoadU(d, other + r) - product, d, other + r);
      });
    }
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

template <typename T>
void Elimination<T>::SubtractProduct(MatrixView<const T> left, MatrixView<const T> right,
                                     MatrixView<T> out) {
  // These rows of `left` stay in cache while the columns of `right` go by.
  constexpr int64_t kRows = 240;
  for (int64_t first = 0; first < out.rows; first += kRows) {
    const int64_t end = std::min(first + kRows, out.rows);
    TENON_DISPATCH(SubtractProduct<T>)(left.Rows(first, end), right, out.Rows(first, end));
  }
}

template <typename T>
void Elimination<T>::Substitute(MatrixView<const T> left, Diagonal diagonal, MatrixView<T> out) {
  TENON_DISPATCH(Substitute<T>)(left, diagonal, out);
}

template <typename T>
void Elimination<T>::FactorPanel(MatrixView<T> panel, int64_t* pivots) {
  TENON_DISPATCH(FactorPanel<T>)(panel, pivots);
}

template struct Elimination<float>;
template struct Elimination<double>;

}  // namespace tenon
#endif
