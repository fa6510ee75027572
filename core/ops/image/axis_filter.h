// Resizing as a sparse matrix per axis: each output position is a weighted sum of input positions.
#pragma once

#include <string_view>
#include <vector>

#include "core/ops/op.h"

namespace tenon {

// Where the Resize ops place output pixels on an input axis.
struct ResizeAxis {
  // Reads `align_corners` and, if the op has it, `half_pixel_centers`.
  ResizeAxis(const Attrs& attrs, int64_t input, int64_t output);

  float Position(int64_t index) const {
    const auto x = static_cast<float>(index);
    return half_pixel_centers ? (x + 0.5f) * scale - 0.5f : x * scale;
  }
  int64_t Nearest(int64_t index) const;

  int64_t input;
  int64_t output;
  bool align_corners;
  bool half_pixel_centers;
  float scale;  // Input pixels per output pixel.
};

class AxisFilter {
 public:
  static AxisFilter Nearest(const ResizeAxis& axis);
  static AxisFilter Linear(const ResizeAxis& axis);
  static AxisFilter Cubic(const ResizeAxis& axis);
  static AxisFilter Area(const ResizeAxis& axis);

  // ScaleAndTranslate's mapping of one axis: output = input * scale + translation.
  struct Placement {
    int64_t input;
    int64_t output;
    float scale;
    float translation;
  };
  // Throws if no sampling kernel has that name.
  static AxisFilter Sampled(std::string_view kernel_name, bool antialias, const Placement& axis);

  // The filter that carries gradients back.
  AxisFilter Transposed() const;

  // Filters float images along their height and width into the step's first output.
  static void Apply(const AxisFilter& rows, const AxisFilter& columns, const Tensor& images,
                    Step& s);

 private:
  explicit AxisFilter(int64_t inputs) : inputs_(inputs) {}

  int64_t outputs() const { return std::ssize(starts_) - 1; }
  // Clamps the index to the axis.
  void AddTap(int64_t index, float weight);
  // Scales the open output's weights to sum to one, and says whether that was possible.
  bool Normalize();
  void EndOutput() { starts_.push_back(std::ssize(indices_)); }

  int64_t inputs_;
  std::vector<int64_t> starts_ = {0};  // Where each output's taps begin, and the last one's end.
  std::vector<int64_t> indices_;
  std::vector<float> weights_;
};

}  // namespace tenon
