#pragma once

#include <cstdint>

#include "core/ops/gradient.h"

namespace tenon::train {

struct Loss {
  enum class Kind : uint8_t {
    kCustom,
    kMeanSquaredError,
    kMeanAbsoluteError,
    kHuber,
    kBinaryCrossentropy,
    kCategoricalCrossentropy,
    kSparseCategoricalCrossentropy,
  };

  DType LabelsDType(DType output) const {
    return kind == Kind::kSparseCategoricalCrossentropy ? DType::kInt64 : output;
  }
  // Allows a last dimension of 1 to be added or left out, and nothing else: broadcasting [n]
  // against [n, 1] would quietly train on the wrong numbers.
  void CheckLabels(const Shape& output, const Shape& labels) const;
  // Keras's loss of that name, as a scalar. It reshapes the labels to fit.
  autodiff::Value Of(const autodiff::Value& output, const autodiff::Value& labels) const;

  Kind kind = Kind::kMeanSquaredError;
  bool from_logits = false;
  double huber_delta = 1;
};

autodiff::Value MeanOfAll(const autodiff::Value& x);

}  // namespace tenon::train
