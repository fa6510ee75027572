// The arithmetic that gradients need on tensors of any dtype, variants included.
#pragma once

#include "core/base/tensor.h"

namespace tenon {

// What a variant holds, if gradients can flow through it.
class Differentiable : public Object {
 public:
  // `other` has the same type as this.
  virtual ObjectRef Plus(const Differentiable& other) const = 0;
  virtual ObjectRef ZerosLike() const = 0;
};

// Element by element, for variant tensors of one shape.
Tensor AddVariants(const Tensor& a, const Tensor& b);
Tensor ZerosLikeVariant(const Tensor& tensor);

// For numbers or variants. Throws unless `a` and `b` have one dtype and shape.
Tensor AddTensors(const Tensor& a, const Tensor& b);
Tensor ZerosLikeTensor(const Tensor& tensor);

// Adds or subtracts `change` in place. Both hold numbers of one dtype and shape.
void Accumulate(Tensor& total, const Tensor& change, bool subtract);

}  // namespace tenon
