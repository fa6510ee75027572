// Building complex numbers and taking them apart.
#include "core/ops/math/elementwise.h"

namespace tenon {
namespace {

constexpr auto kComplex = []<typename T>(T real, T imag) { return std::complex<T>(real, imag); };
constexpr auto kReal = [](auto z) { return z.real(); };
constexpr auto kImag = [](auto z) { return z.imag(); };
constexpr auto kAngle = [](auto z) { return std::arg(z); };
constexpr auto kMagnitude = []<typename T>(std::complex<T> z) -> T {
  if constexpr (std::is_same_v<T, float>) {
    // The squares of floats cannot overflow a double. A NaN may hide an infinity, which wins.
    const double square = double{z.real()} * z.real() + double{z.imag()} * z.imag();
    if (!std::isnan(square)) return static_cast<T>(std::sqrt(square));
  }
  return std::abs(z);
};
constexpr auto kConj = [](auto z) { return std::conj(z); };

template <TypeSet kTypes, const auto& kFunction>
Kernel AtOnePrecision(const BindContext& c) {
  constexpr TypeSet kSingle = Types(DType::kFloat, DType::kComplex64);
  if (Contains(kSingle, c.dtype(0)) != Contains(kSingle, c.output_dtype(0))) {
    Fail(Code::kUnimplemented, "input and output must have the same precision, but they are ",
         c.dtype(0), " and ", c.output_dtype(0));
  }
  return Elementwise<kTypes, kFunction, Cost::kModerate>(c);
}

template <const auto& kFunction>
constexpr OpSpec PartOp(const char* signature) {
  return UnaryOp(signature,
                 "T: {complex64, complex128} = complex64; Tout: {float32, float64} = float32",
                 AtOnePrecision<kComplexes, kFunction>);
}

constexpr OpSpec kOps[] = {
    BinaryOp("Complex(real: T, imag: T) -> (out: Tout)",
             "T: {float32, float64} = float32; Tout: {complex64, complex128} = complex64",
             AtOnePrecision<kFloats, kComplex>),
    PartOp<kReal>("Real(input: T) -> (output: Tout)"),
    PartOp<kImag>("Imag(input: T) -> (output: Tout)"),
    PartOp<kAngle>("Angle(input: T) -> (output: Tout)"),
    PartOp<kMagnitude>("ComplexAbs(x: T) -> (y: Tout)"),
    UnaryOp("Conj(input: T) -> (output: T)", "T: {complex64, complex128, variant} = complex64",
            Elementwise<kComplexes, kConj>),
};

}  // namespace

OpList ComplexOps() { return kOps; }

}  // namespace tenon
