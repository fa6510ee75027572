#pragma once

#include <algorithm>
#include <bit>
#include <optional>

#include "core/ops/array/indexing.h"
#include "core/ops/array/strided_copy.h"

namespace tenon {

// Python's subscript notation, as the strided slice ops encode it: entry i of the vectors and bit i
// of the masks describe the i-th item between the brackets.
class Subscripts {
 public:
  explicit Subscripts(const Attrs& attrs)
      : open_begin_(attrs.Int("begin_mask")),
        open_end_(attrs.Int("end_mask")),
        ellipsis_(attrs.Int("ellipsis_mask")),
        new_axis_(attrs.Int("new_axis_mask") & ~ellipsis_),
        shrink_(attrs.Int("shrink_axis_mask")) {
    Require((ellipsis_ & (ellipsis_ - 1)) == 0, "a slice may have only one ellipsis");
  }

  // The slice of an array of shape `input`. If `begins` or `ends` is null or the shape is partly
  // unknown, only the lengths mean anything.
  StridedView Apply(const Shape& input, const Tensor* begins, const Tensor* ends,
                    const Tensor& steps) const {
    Require(steps.size() < 32, "a slice may have 31 subscripts, but has ", steps.size());
    const int count = static_cast<int>(steps.size());
    const uint32_t used = (uint32_t{1} << count) - 1;
    const int spare_axes = input.rank() - count + std::popcount((ellipsis_ | new_axis_) & used);
    Require(spare_axes >= 0, "too many subscripts for shape ", input);
    StridedView view(input);
    int axis = 0;
    for (int i = 0; i < count; ++i) {
      if (Has(ellipsis_, i)) {
        axis += spare_axes;
      } else if (Has(new_axis_, i)) {
        view.lengths.Insert(axis, 1);
        view.strides.Insert(axis++, 0);
      } else {
        const int64_t step = IntAt(steps, i);
        Require(step != 0, "strides[", i, "] must not be 0");
        const bool is_known = begins != nullptr && ends != nullptr;
        if (Has(shrink_, i)) {
          Select(view, axis, is_known ? std::optional(IntAt(*begins, i)) : std::nullopt, step);
        } else if (view.lengths[axis] != kUnknownDim &&
                   (is_known || Has(open_begin_ & open_end_, i))) {
          Narrow(view, axis++,
                 Has(open_begin_, i) ? std::nullopt : std::optional(IntAt(*begins, i)),
                 Has(open_end_, i) ? std::nullopt : std::optional(IntAt(*ends, i)), step);
        } else {
          view.lengths[axis++] = kUnknownDim;
        }
      }
    }
    return view;
  }

  // For a kernel whose inputs 1 to 3 are the vectors.
  StridedView Apply(const Shape& input, const Step& s) const {
    return Apply(input, &s.input(1), &s.input(2), s.input(3));
  }
  StridedView Apply(const Shape& input, const BindContext& c) const {
    return Apply(input, &c.value(1), &c.value(2), c.value(3));
  }

 private:
  static bool Has(uint32_t mask, int i) { return ((mask >> i) & 1) != 0; }

  // x[index], which drops the axis.
  static void Select(StridedView& view, int axis, std::optional<int64_t> index, int64_t step) {
    const Dim length = view.lengths[axis];
    Require(length == kUnknownDim || step > 0, "a single index needs a positive stride, not ",
            step);
    if (length != kUnknownDim && index) {
      Require(*index >= -length && *index < length, "slice index ", *index,
              " is out of bounds for an axis of length ", length);
      view.Narrow(axis, *index < 0 ? *index + length : *index, 1);
    }
    view.lengths.Erase(axis);
    view.strides.Erase(axis);
  }

  // x[begin:end:step].
  static void Narrow(StridedView& view, int axis, std::optional<int64_t> begin,
                     std::optional<int64_t> end, int64_t step) {
    const Dim length = view.lengths[axis];
    const int64_t low = step > 0 ? 0 : -1;
    const int64_t high = low + length;
    const auto place = [&](int64_t i) { return std::clamp(i < 0 ? i + length : i, low, high); };
    const int64_t start = step > 0 ? low : high;
    const int64_t first = begin ? place(*begin) : start;
    const int64_t span = (end ? place(*end) : low + high - start) - first;
    const bool is_empty = step > 0 ? span <= 0 : span >= 0;
    view.Narrow(axis, first, is_empty ? 0 : ((span - (step > 0 ? 1 : -1)) / step) + 1, step);
  }

  uint32_t open_begin_;
  uint32_t open_end_;
  uint32_t ellipsis_;
  uint32_t new_axis_;
  uint32_t shrink_;
};

}  // namespace tenon
