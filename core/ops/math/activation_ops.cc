// Rectifiers and their relatives, with their gradient ops.
#include <cmath>

#include "core/cpu/activation.h"
#include "core/ops/math/elementwise.h"

namespace tenon {
namespace {

constexpr double kSeluScale = 1.0507009873554804934;
constexpr double kSeluDepth = 1.7580993408473768599;  // The scale times Selu's alpha.

constexpr auto kRelu = []<typename T>(T x) { return x < T(0) ? T(0) : x; };
constexpr auto kRelu6 = []<typename T>(T x) { return x > T(6) ? T(6) : kRelu(x); };
constexpr auto kElu = [](double x) { return x < 0 ? std::expm1(x) : x; };
constexpr auto kSelu = [](double x) { return x < 0 ? kSeluDepth * std::expm1(x) : kSeluScale * x; };
constexpr auto kSoftplus = [](double x) { return kRelu(x) + std::log1p(std::exp(-std::abs(x))); };
constexpr auto kSoftsign = [](double x) { return x / (std::abs(x) + 1); };

// Products and not selections, so that an infinite or NaN gradient shows, as in TensorFlow.
constexpr auto kReluGrad = []<typename T>(T dy, T x) { return dy * static_cast<T>(x > T(0)); };
constexpr auto kRelu6Grad = []<typename T>(T dy, T x) {
  return dy * static_cast<T>((x > T(0)) & (x < T(6)));
};
constexpr auto kEluGrad = []<typename T>(T dy, T y) { return y < 0 ? (y + 1) * dy : dy; };
constexpr auto kSeluGrad = []<typename T>(T dy, T y) {
  return dy * (y < 0 ? y + T(kSeluDepth) : T(kSeluScale));
};
constexpr auto kSoftplusGrad = [](double dy, double x) { return dy / (std::exp(-x) + 1); };
constexpr auto kSoftsignGrad = []<typename T>(T dy, T x) {
  return dy / ((std::abs(x) + 1) * (std::abs(x) + 1));
};

void LeakyReluLoop(const ElementSpans& s) {
  MapSpans<double, Cost::kCheap>([alpha = s.alpha](double x) { return x > 0 ? x : x * alpha; }, s);
}

void LeakyReluGradLoop(const ElementSpans& s) {
  MapSpans<double, Cost::kCheap>(
      [alpha = s.alpha](double dy, double x) { return x > 0 ? dy : dy * alpha; }, s);
}

template <void kDoubleLoop(const ElementSpans&)>
Kernel LeakyCpu(const BindContext& c) {
  const ElementLoop loop =
      c.dtype(0) == DType::kFloat ? FindFloatLoop(c.op_name()) : ElementLoop{kDoubleLoop, 1};
  return BindElementwise(c, loop, {.alpha = c.attrs().Float("alpha")});
}

Kernel ActivationCpu(const BindContext& c) {
  const Activation activation = ParseActivation(c.attrs().String("activation"),
                                                c.attrs().Float("alpha"), c.attrs().Float("beta"));
  return BindElementwise(c, ActivationLoop(activation.kind),
                         {.alpha = activation.alpha, .beta = activation.beta});
}

constexpr char kLeakyAttrs[] =
    "alpha: float = 0.2; T: {float16, bfloat16, float32, float64} = float32";

template <const auto& kFunction>
constexpr OpSpec SmoothOp(const char* signature) {
  return UnaryOp(signature, kHalfFirstFloatAttr, Elementwise<kDoubles, kFunction, Cost::kModerate>);
}

constexpr OpSpec GradientOp(const char* signature, Kernel (*cpu)(const BindContext&),
                            const char* attrs = kHalfFirstFloatAttr) {
  return BinaryOp(signature, attrs, cpu, kWidenNarrowTypes, MergedShape);
}

constexpr OpSpec kOps[] = {
    UnaryOp("Relu(features: T) -> (activations: T)",
            "T: {float32, float64, int32, uint8, int16, int8, int64, bfloat16, uint16, float16, "
            "uint32, uint64, qint8}",
            Elementwise<kDoubles | kWideInts, kRelu>, kWidenNarrowTypes),
    UnaryOp("Relu6(features: T) -> (activations: T)", kRealAttr,
            Elementwise<kDoubles | kWideInts, kRelu6>, kWidenNarrowTypes),
    UnaryOp("LeakyRelu(features: T) -> (activations: T)", kLeakyAttrs, LeakyCpu<LeakyReluLoop>),
    SmoothOp<kElu>("Elu(features: T) -> (activations: T)"),
    SmoothOp<kSelu>("Selu(features: T) -> (activations: T)"),
    SmoothOp<kSoftplus>("Softplus(features: T) -> (activations: T)"),
    SmoothOp<kSoftsign>("Softsign(features: T) -> (activations: T)"),
    GradientOp("ReluGrad(gradients: T, features: T) -> (backprops: T)",
               Elementwise<kDoubles | kWideInts, kReluGrad, Cost::kModerate>, kRealAttr),
    GradientOp("Relu6Grad(gradients: T, features: T) -> (backprops: T)",
               Elementwise<kDoubles | kWideInts, kRelu6Grad, Cost::kModerate>, kRealAttr),
    GradientOp("LeakyReluGrad(gradients: T, features: T) -> (backprops: T)",
               LeakyCpu<LeakyReluGradLoop>, kLeakyAttrs),
    GradientOp("EluGrad(gradients: T, outputs: T) -> (backprops: T)",
               Elementwise<kDoubles, kEluGrad>),
    GradientOp("SeluGrad(gradients: T, outputs: T) -> (backprops: T)",
               Elementwise<kFloats, kSeluGrad>),
    GradientOp("SoftplusGrad(gradients: T, features: T) -> (backprops: T)",
               Elementwise<kDoubles, kSoftplusGrad, Cost::kModerate>),
    GradientOp("SoftsignGrad(gradients: T, features: T) -> (backprops: T)",
               Elementwise<kFloats, kSoftsignGrad>),
    // core/cpu/activation.h gives the names and formulas.
    UnaryOp("_Activation(x: float32) -> (y: float32)",
            "activation: string; alpha: float = 0; beta: float = 0", ActivationCpu),
};

}  // namespace

OpList ActivationOps() { return kOps; }

}  // namespace tenon
