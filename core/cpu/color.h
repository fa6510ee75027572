// Conversions and adjustments of three-channel pixels. Hues count turns.
#pragma once

#include <cstdint>

namespace tenon {

enum class ColorChange : uint8_t {
  kRgbToHsv,
  kHsvToRgb,
  kRotateHue,        // Of RGB pixels, by `amount`.
  kScaleSaturation,  // Likewise. The result is kept in [0, 1].
};

void ChangeColors(ColorChange change, float amount, const float* in, int64_t pixels, float* out);
void ChangeColors(ColorChange change, float amount, const double* in, int64_t pixels, double* out);

}  // namespace tenon
