// Elementary functions of one argument, and the gradient ops of some.
#include <cmath>

#include "core/ops/math/elementwise.h"

namespace tenon {
namespace {

constexpr auto kAbs = []<typename T>(T x) -> T {
  if constexpr (std::is_integral_v<T>) {
    return x < 0 ? -x : x;
  } else {
    return std::abs(x);
  }
};
constexpr auto kSign = []<typename T>(T x) -> T {
  if constexpr (kIsComplex<T>) {
    return x == T(0) ? T(0) : x / std::abs(x);
  } else {
    return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x;
  }
};
constexpr auto kRound = []<typename T>(T x) -> T {
  if constexpr (std::is_integral_v<T>) {
    return x;
  } else {
    return std::nearbyint(x);
  }
};
constexpr auto kExpm1 = []<typename T>(T x) -> T {
  if constexpr (kIsComplex<T>) {
    // exp(a) cos(b) - 1, rearranged so that nothing cancels near zero.
    const auto grown = std::expm1(x.real());
    const auto half_sine = std::sin(x.imag() / 2);
    return {grown - 2 * (grown + 1) * half_sine * half_sine, (grown + 1) * std::sin(x.imag())};
  } else {
    return std::expm1(x);
  }
};
constexpr auto kNeg = []<typename T>(T x) { return -x; };
constexpr auto kSquare = []<typename T>(T x) { return x * x; };
constexpr auto kReciprocal = []<typename T>(T x) { return T(1) / x; };
constexpr auto kSqrt = [](auto x) { return std::sqrt(x); };
constexpr auto kRsqrt = []<typename T>(T x) { return T(1) / std::sqrt(x); };
constexpr auto kFloor = [](auto x) { return std::floor(x); };
constexpr auto kCeil = [](auto x) { return std::ceil(x); };
constexpr auto kExp = [](auto x) { return std::exp(x); };
constexpr auto kLog = [](auto x) { return std::log(x); };
constexpr auto kLog1p = [](auto x) { return LogOfOnePlus(x); };
constexpr auto kSin = [](auto x) { return std::sin(x); };
constexpr auto kCos = [](auto x) { return std::cos(x); };
constexpr auto kTan = [](auto x) { return std::tan(x); };
constexpr auto kAsin = [](auto x) { return std::asin(x); };
constexpr auto kAcos = [](auto x) { return std::acos(x); };
constexpr auto kAtan = [](auto x) { return std::atan(x); };
constexpr auto kSinh = [](auto x) { return std::sinh(x); };
constexpr auto kCosh = [](auto x) { return std::cosh(x); };
constexpr auto kTanh = [](auto x) { return std::tanh(x); };
constexpr auto kAsinh = [](auto x) { return std::asinh(x); };
constexpr auto kAcosh = [](auto x) { return std::acosh(x); };
constexpr auto kAtanh = [](auto x) { return std::atanh(x); };
constexpr auto kSigmoid = []<typename T>(T x) { return T(1) / (T(1) + std::exp(-x)); };
constexpr auto kErf = [](auto x) { return std::erf(x); };
constexpr auto kErfc = [](auto x) { return std::erfc(x); };
constexpr auto kIsNan = [](auto x) -> bool { return std::isnan(x); };
constexpr auto kIsInf = [](auto x) -> bool { return std::isinf(x); };
constexpr auto kIsFinite = [](auto x) -> bool { return std::isfinite(x); };

// These take the function's output y. A zero gradient stays zero even at a pole.
constexpr auto kReciprocalGrad = []<typename T>(T y, T dy) {
  return dy == T(0) ? T(0) : -dy * Conjugate(y * y);
};
constexpr auto kSqrtGrad = []<typename T>(T y, T dy) {
  return dy == T(0) ? T(0) : T(0.5) * dy / Conjugate(y);
};
constexpr auto kRsqrtGrad = []<typename T>(T y, T dy) {
  return dy == T(0) ? T(0) : T(-0.5) * (dy * Conjugate(y)) * Conjugate(y * y);
};
// TensorFlow leaves complex y unconjugated in these two: its gradient functions do that first.
constexpr auto kSigmoidGrad = []<typename T>(T y, T dy) { return dy * y * (T(1) - y); };
constexpr auto kTanhGrad = []<typename T>(T y, T dy) { return dy * (T(1) - y * y); };

void OutputGradientShape(ShapeContext& c) {
  Require(!c.at_run_time() || c.Input(0).num_elements() == c.Input(1).num_elements(),
          "y and dy must have as many elements, but their shapes are ", c.Input(0), " and ",
          c.Input(1));
  c.SetOutput(0, c.Input(0));
}

constexpr TypeSet kInexact = kFloats | kComplexes;
constexpr char kSignedAttr[] =
    "T: {bfloat16, float16, float32, float64, int8, int16, int32, int64, complex64, complex128}";

template <const auto& kFunction, TypeSet kTypes = kInexact>
constexpr OpSpec GradientOp(const char* signature) {
  return BinaryOp(signature, kFloatOrComplexAttr, Elementwise<kTypes, kFunction>, kHalvesAsFloat,
                  OutputGradientShape);
}

// A function of real or complex numbers. kTypes leaves out float32 where there is a vector loop.
template <const auto& kFunction, TypeSet kTypes = kInexact>
constexpr OpSpec AnalyticOp(const char* signature, const char* attrs = kFloatOrComplexAttr) {
  return UnaryOp(signature, attrs, Elementwise<kTypes, kFunction, Cost::kModerate>);
}

constexpr OpSpec kOps[] = {
    UnaryOp("Abs(x: T) -> (y: T)",
            "T: {bfloat16, float16, float32, float64, int8, int16, int32, int64}",
            Elementwise<kDoubles | kIndices, kAbs>, kWidenNarrowTypes),
    UnaryOp("Neg(x: T) -> (y: T)", kSignedAttr, Elementwise<kDoublesAndComplexes | kIndices, kNeg>,
            kWidenNarrowTypes),
    UnaryOp("Sign(x: T) -> (y: T)", kSignedAttr, Elementwise<kInexact | kIndices, kSign>,
            kWidenNarrowTypes),
    UnaryOp("Square(x: T) -> (y: T)",
            "T: {bfloat16, float16, float32, float64, int8, int16, int32, int64, uint8, uint16, "
            "uint32, uint64, complex64, complex128}",
            Elementwise<kDoublesAndComplexes | kWideInts, kSquare>, kWidenNarrowTypes),
    UnaryOp("Round(x: T) -> (y: T)", kSignedAttr,
            Elementwise<kDoubles | kIndices, kRound, Cost::kModerate>),
    AnalyticOp<kRound, kDoubles>("Rint(x: T) -> (y: T)", kFloatAttr),
    AnalyticOp<kFloor, kDoubles>("Floor(x: T) -> (y: T)", kFloatAttr),
    AnalyticOp<kCeil, kDoubles>("Ceil(x: T) -> (y: T)", kFloatAttr),
    AnalyticOp<kErf, kDoubles>("Erf(x: T) -> (y: T)", kFloatAttr),
    AnalyticOp<kErfc, kDoubles>("Erfc(x: T) -> (y: T)", kFloatAttr),
    AnalyticOp<kReciprocal, kDoublesAndComplexes>("Reciprocal(x: T) -> (y: T)", kSignedAttr),
    AnalyticOp<kReciprocal, kDoublesAndComplexes>("Inv(x: T) -> (y: T)", kSignedAttr),
    AnalyticOp<kSqrt, kDoublesAndComplexes>("Sqrt(x: T) -> (y: T)"),
    AnalyticOp<kRsqrt, kDoublesAndComplexes>("Rsqrt(x: T) -> (y: T)"),
    AnalyticOp<kExp, kDoublesAndComplexes>("Exp(x: T) -> (y: T)"),
    AnalyticOp<kExpm1, kDoublesAndComplexes>("Expm1(x: T) -> (y: T)"),
    AnalyticOp<kLog, kDoublesAndComplexes>("Log(x: T) -> (y: T)"),
    AnalyticOp<kLog1p, kDoublesAndComplexes>("Log1p(x: T) -> (y: T)"),
    AnalyticOp<kSin, kDoublesAndComplexes>("Sin(x: T) -> (y: T)"),
    AnalyticOp<kCos, kDoublesAndComplexes>("Cos(x: T) -> (y: T)"),
    AnalyticOp<kTanh, kDoublesAndComplexes>("Tanh(x: T) -> (y: T)"),
    AnalyticOp<kSigmoid, kDoublesAndComplexes>("Sigmoid(x: T) -> (y: T)"),
    AnalyticOp<kTan>("Tan(x: T) -> (y: T)"),
    AnalyticOp<kAsin>("Asin(x: T) -> (y: T)"),
    AnalyticOp<kAcos>("Acos(x: T) -> (y: T)"),
    AnalyticOp<kAtan, kDoublesAndComplexes>("Atan(x: T) -> (y: T)"),
    AnalyticOp<kSinh>("Sinh(x: T) -> (y: T)"),
    AnalyticOp<kCosh>("Cosh(x: T) -> (y: T)"),
    AnalyticOp<kAsinh>("Asinh(x: T) -> (y: T)"),
    AnalyticOp<kAcosh>("Acosh(x: T) -> (y: T)"),
    AnalyticOp<kAtanh>("Atanh(x: T) -> (y: T)"),
    UnaryOp("IsNan(x: T) -> (y: bool)", kFloatAttr, Elementwise<kFloats, kIsNan>),
    UnaryOp("IsInf(x: T) -> (y: bool)", kFloatAttr, Elementwise<kFloats, kIsInf>),
    UnaryOp("IsFinite(x: T) -> (y: bool)", kFloatAttr, Elementwise<kFloats, kIsFinite>),
    GradientOp<kReciprocalGrad>("ReciprocalGrad(y: T, dy: T) -> (z: T)"),
    GradientOp<kReciprocalGrad>("InvGrad(y: T, dy: T) -> (z: T)"),
    GradientOp<kSqrtGrad, kDoublesAndComplexes>("SqrtGrad(y: T, dy: T) -> (z: T)"),
    GradientOp<kRsqrtGrad, kDoublesAndComplexes>("RsqrtGrad(y: T, dy: T) -> (z: T)"),
    GradientOp<kSigmoidGrad>("SigmoidGrad(y: T, dy: T) -> (z: T)"),
    GradientOp<kTanhGrad>("TanhGrad(y: T, dy: T) -> (z: T)"),
};

}  // namespace

OpList UnaryOps() { return kOps; }

}  // namespace tenon
