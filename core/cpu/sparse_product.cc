#include "core/cpu/sparse_product.h"

#include "core/base/parallel.h"

// clang-format off
#define HWY_TARGET_INCLUDE "core/cpu/sparse_product.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "core/cpu/cover-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

HWY_FLATTEN void AddEntries(SparseEntries entries, int64_t begin, int64_t end, const float* values,
                            const float* dense, int64_t width, float* out) {
  for (int64_t i = begin; i < end; ++i) {
    const float value = values[i];
    const float* from = dense + entries.columns[2 * i] * width;
    float* to = out + entries.rows[2 * i] * width;
    CoverWithVectors(width, [&](auto d, int64_t j) HWY_ATTR {
      const auto sum = hn::MulAdd(hn::Set(d, value), hn::LoadU(d, from + j), hn::LoadU(d, to + j));
      hn::StoreU(sum, d, to + j);
    });
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

void AddSparseProduct(SparseEntries entries, const float* values, const float* dense, int64_t width,
                      float* out) {
  const auto add = TENON_DISPATCH(AddEntries);
  const auto row = [&](int64_t i) { return entries.rows[2 * i]; };
  for (int64_t i = 1; i < entries.count; ++i) {
    if (row(i) < row(i - 1)) return add(entries, 0, entries.count, values, dense, width, out);
  }
  // Rows are in order, so threads can take whole ones.
  const auto next_row_start = [&](int64_t i) {
    while (i > 0 && i < entries.count && row(i) == row(i - 1)) ++i;
    return i;
  };
  ParallelFor(entries.count, 2 + 0.1 * static_cast<double>(width), [&](int64_t begin, int64_t end) {
    add(entries, next_row_start(begin), next_row_start(end), values, dense, width, out);
  });
}

}  // namespace tenon
#endif
