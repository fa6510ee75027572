// How gradients that may be sparse or absent pass through the flat results of a function.
#pragma once

#include <span>
#include <vector>

#include "core/ops/gradient.h"

namespace tenon::autodiff {

struct GradientForm {
  enum class Kind : uint8_t { kNone, kDense, kSparse };

  static GradientForm Of(const Gradient& gradient);
  // A form that gradients of both forms can take. As in TensorFlow, it is sparse if either is.
  static GradientForm Join(const GradientForm& a, const GradientForm& b);

  bool is_none() const { return kind == Kind::kNone; }
  bool is_sparse() const { return kind == Kind::kSparse; }

  Kind kind = Kind::kNone;
  DType dtype = DType::kInvalid;
  // The rest is for a sparse one.
  DType index_dtype = DType::kInvalid;
  DType shape_dtype = DType::kInvalid;
  Tensor dense_shape = {};  // If it is a constant.
};

// Appends nothing, the dense tensor, or the values, indices and dense shape.
void Flatten(const Gradient& gradient, Values& flat);
// The reverse, for one gradient of each form.
std::vector<Gradient> Unflatten(std::span<const GradientForm> forms, std::span<const Value> flat);

// Appends the static shapes of what Flatten gives for a tensor of this shape.
void AppendStaticShapes(const GradientForm& form, const Shape& shape, std::vector<Shape>& shapes);

// What Conform needs to know of `x` to make its gradient in this form: its shape, or a variant
// itself.
Value Blueprint(const Value& x, const GradientForm& form);
DType BlueprintDType(DType x, const GradientForm& form);
// The gradient in a form that Join gave for it. None becomes zeros, or no rows.
Gradient Conform(const Gradient& gradient, const GradientForm& form, const Value& blueprint);

}  // namespace tenon::autodiff
