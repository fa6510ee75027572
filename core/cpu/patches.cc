#include "core/cpu/patches.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/memory.h"

namespace tenon {
namespace {

// Segments at least this deep hide the cost of starting one.
constexpr int64_t kDeepSegment = 32;

}  // namespace

// Some consecutive output pixels of one line, and where their entries go.
struct Patches::Cursor {
  int64_t x;
  int64_t count;
  const float** starts;
  float* copies;
};

Patches::OutputStrides Patches::DenseStrides(const ConvGeometry& geometry) {
  OutputStrides strides;
  strides[3] = geometry.output_width();
  for (int i = 2; i >= 0; --i) strides[i] = strides[i + 1] * geometry.axes[i].output;
  return strides;
}

Patches::Patches(const ConvGeometry& geometry, const OutputStrides& out_strides)
    : geometry_(geometry), out_strides_(out_strides) {
  const ConvAxis& x = geometry.axes[2];
  if (geometry.taps() == 0) return;
  if (geometry.groups == 1 && x.dilation == 1 && geometry.in_channels < kDeepSegment) {
    taps_per_segment_ = x.taps;
  }
  segments_ = geometry.taps() / taps_per_segment_;
  for (int64_t tap = 0; tap < x.taps; tap += taps_per_segment_) {
    inside_.push_back(x.Inside(tap, taps_per_segment_));
  }
  zeros_.resize(taps_per_segment_ * geometry.input_width());
}

size_t Patches::ScratchBytes(int64_t rows) const {
  const ConvAxis& x = geometry_.axes[2];
  const int64_t edge = taps_per_segment_ > 1 ? x.output - (inside_[0].end - inside_[0].begin) : 0;
  const int64_t copied_rows = edge == 0 ? 0 : std::min(rows, (rows / x.output + 2) * edge);
  return AlignUp(CheckedMultiply(rows, (segments_ + 1) * sizeof(int64_t)) +
                 CheckedMultiply(copied_rows, segments_ * segment_depth() * sizeof(float)));
}

void Patches::AddSegment(const float* line, int64_t segment, Cursor& cursor) const {
  const ConvAxis& axis = geometry_.axes[2];
  const int64_t width = geometry_.input_width();
  const int64_t count = cursor.count;
  const int64_t begin = std::clamp<int64_t>(inside_[segment].begin - cursor.x, 0, count);
  const int64_t end = std::clamp<int64_t>(inside_[segment].end - cursor.x, begin, count);
  const int64_t origin = cursor.x * axis.stride + segment * axis.dilation - axis.pad;
  const float** starts = cursor.starts;
  const int64_t step = axis.stride * width;
  for (int64_t i = begin, at = (origin + begin * axis.stride) * width; i < end; ++i, at += step) {
    starts[i] = line + at;
  }
  const auto at_edge = [&](int64_t i) -> const float* {
    if (taps_per_segment_ == 1) return zeros_.data();
    const int64_t first = origin + i * axis.stride;
    const int64_t from = std::max<int64_t>(first, 0);
    const int64_t to = std::min(first + axis.taps, axis.input);
    if (from >= to) return zeros_.data();
    float* copy = std::exchange(cursor.copies, cursor.copies + zeros_.size());
    std::fill_n(copy, zeros_.size(), 0.0f);
    std::copy(line + from * width, line + to * width, copy + (from - first) * width);
    return copy;
  };
  for (int64_t i = 0; i < begin; ++i) starts[i] = at_edge(i);
  for (int64_t i = end; i < count; ++i) starts[i] = at_edge(i);
}

RowBlock Patches::Block(const float* input, int64_t first, int64_t rows, std::byte* scratch) const {
  auto* out_offsets = reinterpret_cast<int64_t*>(scratch);
  auto* starts = reinterpret_cast<const float**>(out_offsets + rows);
  const auto& [zs, ys, xs] = geometry_.axes;
  Cursor cursor{first % xs.output, 0, nullptr, reinterpret_cast<float*>(starts + segments_ * rows)};
  int64_t y = first / xs.output % ys.output;
  int64_t z = first / xs.output / ys.output % zs.output;
  int64_t image = first / xs.output / ys.output / zs.output;
  const int64_t line_size = xs.input * geometry_.input_width();
  for (int64_t row = 0; row < rows; row += cursor.count, cursor.x = 0) {
    cursor.count = std::min(rows - row, xs.output - cursor.x);
    const int64_t step = out_strides_[3];
    int64_t offset =
        image * out_strides_[0] + z * out_strides_[1] + y * out_strides_[2] + cursor.x * step;
    for (int64_t i = row, end = row + cursor.count; i < end; ++i, offset += step) {
      out_offsets[i] = offset;
    }
    cursor.starts = starts + row;
    for (int64_t tap_z = 0; tap_z < zs.taps; ++tap_z) {
      const int64_t in_z = z * zs.stride + tap_z * zs.dilation - zs.pad;
      for (int64_t tap_y = 0; tap_y < ys.taps; ++tap_y) {
        const int64_t in_y = y * ys.stride + tap_y * ys.dilation - ys.pad;
        const bool inside = in_z >= 0 && in_z < zs.input && in_y >= 0 && in_y < ys.input;
        const int64_t line = (image * zs.input + in_z) * ys.input + in_y;
        for (int64_t segment = 0; segment < std::ssize(inside_); ++segment, cursor.starts += rows) {
          if (inside) {
            AddSegment(input + line * line_size, segment, cursor);
          } else {
            std::fill_n(cursor.starts, cursor.count, zeros_.data());
          }
        }
      }
    }
    if (++y < ys.output) continue;
    y = 0;
    if (++z < zs.output) continue;
    z = 0;
    ++image;
  }
  return {rows, segments_, segment_depth(), starts, 0, out_offsets};
}

}  // namespace tenon
