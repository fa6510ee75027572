#include "core/ops/contraction/fused_tail.h"

namespace tenon {
namespace {

bool IsFused(const OpContext& c) { return c.op_name().starts_with('_'); }
bool HasFlattenedArgs(const OpContext& c) { return c.op_name() == "_FusedEinsum"; }

// The positions of scale, bias and residual among the inputs, or 0.
std::array<int, 3> ArgPositions(const OpContext& c) {
  const ArgRange args = c.InputRange("args");
  int next = args.begin;
  const auto take = [&](std::string_view flag) { return c.attrs().Bool(flag) ? next++ : 0; };
  const std::array<int, 3> positions = {take("has_scale"), take("has_bias"), take("has_residual")};
  Require(next == args.end, "the attributes call for ", next - args.begin, " args, but there are ",
          args.size());
  return positions;
}

// The trailing axes of the product that a flattened vector covers, or else its own shape.
Shape Unflatten(const Shape& arg, const Shape& product) {
  if (arg.rank() != 1) return arg;
  for (int first = product.rank(); first >= 0; --first) {
    Shape trailing = product.Sub(first);
    if (trailing.num_elements() == arg[0]) return trailing;
  }
  return arg;
}

// Whether `arg` spans some trailing axes of the product and no others.
bool IsTrailing(Shape arg, const Shape& product) {
  while (arg.rank() > 0 && arg[0] == 1) arg.Erase(0);
  return arg.rank() <= product.rank() && arg == product.Sub(product.rank() - arg.rank());
}

}  // namespace

Activation ActivationOf(const Attrs& attrs) {
  return ParseActivation(attrs.String("activation"), attrs.Float("alpha"), attrs.Float("beta"));
}

void SetProductShape(ShapeContext& c, const Shape& product) {
  if (!IsFused(c)) return c.SetOutput(0, product);
  const auto [scale, bias, residual] = ArgPositions(c);
  if (c.at_run_time() && c.attrs().Has(kBiasAddAttr)) {
    Require(c.Input(residual) == product.Sub(-1), "the bias has the shape ", c.Input(residual),
            ", which is not the last dimension of ", product);
  }
  Shape output = product;
  for (const int input : {scale, bias}) {
    if (input == 0 || !c.at_run_time()) continue;
    const Shape& arg = c.Input(input);
    output = BroadcastShapes(output, HasFlattenedArgs(c) ? Unflatten(arg, product) : arg);
  }
  c.SetOutput(0, residual > 0 ? BroadcastShapes(output, c.Input(residual)) : output);
}

FusedTail::FusedTail(const BindContext& c, const Shape& product) {
  if (!IsFused(c)) return;
  const auto [scale, bias, residual] = ArgPositions(c);
  scale_ = scale;
  bias_ = bias;
  residual_ = residual;
  activation_ = ActivationOf(c.attrs());
  flattened_ = HasFlattenedArgs(c);
  product_ = product;
  const int64_t size = product.num_elements();
  // A bias that is being trained comes as a residual, since its shape was not known until now.
  if (residual > 0 && bias == 0 && !flattened_ && c.shape(residual).num_elements() != size) {
    std::swap(bias_, residual_);
  }
  separate_ = c.output_shape(0).num_elements() != size ||
              (residual_ > 0 && c.shape(residual_).num_elements() != size);
  for (const int input : {scale_, bias_}) {
    if (input == 0) continue;
    const Shape& arg = c.shape(input);
    const int64_t period = arg.num_elements();
    separate_ |= !IsTrailing(flattened_ ? Unflatten(arg, product) : arg, product) ||
                 (period_ != 0 && period_ != period);
    period_ = period;
  }
}

void FusedTail::ApplySeparately() {
  separate_ = scale_ + bias_ + residual_ > 0 || activation_.kind != ActivationKind::kNone;
}

void FusedTail::RunSeparately(Step& s, FunctionRef<void(void*, const Epilogue&)> multiply) const {
  Tensor value(DType::kFloat, product_);
  multiply(value.data(), {});
  const auto per_channel = [&](int input) {
    const Shape& shape = s.input(input).shape();
    return Tensor::Borrow(DType::kFloat, flattened_ ? Unflatten(shape, product_) : shape,
                          s.in(input));
  };
  if (scale_ > 0) value = CallOp1("Mul", {value, per_channel(scale_)});
  if (bias_ > 0) value = CallOp1("AddV2", {value, per_channel(bias_)});
  if (residual_ > 0) value = CallOp1("AddV2", {value, s.input(residual_)});
  ApplyActivation(activation_, value.data<float>(), s.out<float>(0), value.size());
}

}  // namespace tenon
