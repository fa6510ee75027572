#include "core/cpu/conv_geometry.h"

#include <algorithm>

namespace tenon {

ConvAxis::Range ConvAxis::Inside(int64_t tap, int64_t count) const {
  // The first position whose given tap reads at or beyond `limit`.
  const auto reaching = [&](int64_t t, int64_t limit) {
    const int64_t distance = std::max<int64_t>(limit + pad - t * dilation, 0);
    return std::min((distance + stride - 1) / stride, output);
  };
  const int64_t begin = reaching(tap, 0);
  return {begin, std::max(begin, reaching(tap + count - 1, input))};
}

ConvGeometry ConvGeometry::Simplified() const {
  ConvGeometry simple = *this;
  simple.axes = {};
  int kept = 3;
  for (int i = 2; i >= 0; --i) {
    if (!axes[i].is_identity() || axes[i].input != 1) simple.axes[--kept] = axes[i];
  }
  if (std::ranges::all_of(axes, &ConvAxis::is_identity)) {
    simple.batch = 1;
    simple.axes = {{{}, {}, {.input = input_pixels(), .output = input_pixels()}}};
  }
  return simple;
}

}  // namespace tenon
