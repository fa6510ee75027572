// The internal ops named _Fused* end in
//   output = activation(product * scale + bias + residual)
// where those of scale, bias and residual that are present make up the last argument, `args`.
#pragma once

#include "core/cpu/epilogue.h"
#include "core/ops/op.h"

// The attributes that they add to the plain op's.
#define TENON_FUSED_ATTRS                                                   \
  "; num_args: int >= 0; has_scale: bool = false; has_bias: bool = false; " \
  "has_residual: bool = false; activation: string = 'none'; alpha: float = 0; beta: float = 0"

namespace tenon {

// Marks a node whose residual came from a BiasAdd, which does not broadcast.
constexpr std::string_view kBiasAddAttr = "_bias_add";

Activation ActivationOf(const Attrs& attrs);

// Sets output 0 of a plain or a fused op, given the shape of its product.
void SetProductShape(ShapeContext& c, const Shape& product);

// Stores a product as a plain or a fused op's output 0.
class FusedTail {
 public:
  FusedTail(const BindContext& c, const Shape& product);

  // How many elements of the product pass before scale and bias repeat; 0 if there are none.
  int64_t period() const { return period_; }
  // For a product that cannot apply the epilogue itself.
  void ApplySeparately();

  // `multiply(void* product, const Epilogue&)` fills the product.
  template <typename Multiply>
  void Run(Step& s, const Multiply& multiply) const {
    if (separate_) return RunSeparately(s, multiply);
    const auto arg = [&](int input) { return input > 0 ? s.in<float>(input) : nullptr; };
    multiply(s.out(0), Epilogue{arg(scale_), arg(bias_), arg(residual_), activation_});
  }

 private:
  void RunSeparately(Step& s, FunctionRef<void(void*, const Epilogue&)> multiply) const;

  // Positions among the inputs, or 0.
  int scale_ = 0;
  int bias_ = 0;
  int residual_ = 0;
  Activation activation_;
  int64_t period_ = 0;
  bool separate_ = false;
  bool flattened_ = false;
  Shape product_;
};

}  // namespace tenon
