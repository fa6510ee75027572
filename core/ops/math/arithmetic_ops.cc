// Arithmetic on two broadcast operands, and AddN.
#include <cmath>

#include "core/ops/math/elementwise.h"
#include "core/ops/state/variant_math.h"

namespace tenon {
namespace {

// Dividing the lowest integer by -1 would trap, so it wraps around instead.
template <typename T>
T Quotient(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    Require(y != 0, "integer division by zero");
    if (std::is_signed_v<T> && y == T(-1)) return -x;
  }
  return x / y;
}

// It has the sign of x.
template <typename T>
T Remainder(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    return x - Quotient(x, y) * y;
  } else {
    return std::fmod(x, y);
  }
}

constexpr auto kSub = []<typename T>(T x, T y) { return x - y; };
constexpr auto kMul = []<typename T>(T x, T y) { return x * y; };
constexpr auto kDiv = []<typename T>(T x, T y) { return Quotient(x, y); };
constexpr auto kMod = []<typename T>(T x, T y) { return Remainder(x, y); };
constexpr auto kTruncateDiv = []<typename T>(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    return Quotient(x, y);
  } else {
    return std::trunc(x / y);
  }
};
constexpr auto kFloorDiv = []<typename T>(T x, T y) -> T {
  if constexpr (std::is_integral_v<T>) {
    const T quotient = Quotient(x, y);
    return quotient * y != x && (x > 0) != (y > 0) ? quotient - 1 : quotient;
  } else {
    return std::floor(x / y);
  }
};
constexpr auto kFloorMod = []<typename T>(T x, T y) -> T {
  const T remainder = Remainder(x, y);
  return remainder != 0 && (remainder > 0) != (y > 0) ? remainder + y : remainder;
};
constexpr auto kPow = []<typename T>(T x, T y) -> T {
  if constexpr (std::is_integral_v<T>) {
    Require(y >= 0, "integers cannot be raised to a negative power, such as ", y);
    T power = 1;
    for (; y != 0; y >>= 1, x *= x) {
      if (y & 1) power *= x;
    }
    return power;
  } else {
    return std::pow(x, y);
  }
};
constexpr auto kMaximum = []<typename T>(T x, T y) { return x < y || y != y ? y : x; };
constexpr auto kMinimum = []<typename T>(T x, T y) { return x > y || y != y ? y : x; };
constexpr auto kSquaredDifference = []<typename T>(T x, T y) { return Conjugate(x - y) * (x - y); };
constexpr auto kDivNoNan = []<typename T>(T x, T y) { return y == T(0) ? T(0) : x / y; };
constexpr auto kMulNoNan = []<typename T>(T x, T y) { return y == T(0) ? T(0) : x * y; };
constexpr auto kXdivy = []<typename T>(T x, T y) { return x == T(0) ? T(0) : x / y; };
constexpr auto kXlogy = []<typename T>(T x, T y) { return x == T(0) ? T(0) : x * std::log(y); };
constexpr auto kXlog1py = []<typename T>(T x, T y) {
  return x == T(0) ? T(0) : x * LogOfOnePlus(y);
};
constexpr auto kAtan2 = []<typename T>(T y, T x) { return std::atan2(y, x); };
constexpr auto kNextAfter = []<typename T>(T x, T toward) { return std::nextafter(x, toward); };
constexpr auto kConcatenate = [](const TString& x, const TString& y) {
  TString both;
  std::ranges::copy(y.view(), std::ranges::copy(x.view(), both.Reset(x.size() + y.size())).out);
  return both;
};

Kernel AddCpu(const BindContext& c) {
  constexpr TypeSet kString = Types(DType::kString);
  return BindElementwise(c, c.dtype(0) == DType::kString
                                ? ScalarLoopFor<kString, kConcatenate, Cost::kDear>(c.dtype(0))
                                : AddLoop(c.dtype(0)));
}

void AddNShape(ShapeContext& c) {
  MergedShape(c);
  for (int i = 0; i < c.num_inputs(); ++i) {
    if (!c.InputHandle(i).empty()) return c.SetOutputHandle(0, c.InputHandle(i));
  }
}

void AddVariantInputs(Step& s) {
  Tensor sum = s.input(0);
  for (int i = 1; i < s.num_inputs(); ++i) sum = AddVariants(sum, s.input(i));
  s.SetOutput(0, std::move(sum));
}

Kernel AddNCpu(const BindContext& c) {
  if (c.num_inputs() == 1) return [](Step& s) { s.SetOutput(0, s.Take(0)); };
  if (c.dtype(0) == DType::kVariant) return AddVariantInputs;
  return [add = AddLoop(c.dtype(0)), width = SizeOf(c.dtype(0))](Step& s) {
    constexpr int64_t kTile = 2048;  // The running sum stays in cache.
    const int64_t size = s.output(0).size();
    ParallelFor(size, s.num_inputs() * add.nanos_per_element, [&](int64_t begin, int64_t end) {
      for (; begin < end; begin += kTile) {
        std::byte* const sum = s.out(0) + begin * width;
        for (int i = 1; i < s.num_inputs(); ++i) {
          add.run({.in = {i == 1 ? s.in(0) + begin * width : sum, s.in(i) + begin * width},
                   .out = sum,
                   .count = std::min(kTile, end - begin)});
        }
      }
    });
  };
}

constexpr TypeSet kInexact = kFloats | kComplexes;
constexpr TypeSet kNumbersButFloat = kDoublesAndComplexes | kWideInts;
constexpr char kDivAttr[] =
    "T: {bfloat16, float16, float32, float64, uint8, int8, uint16, int16, int32, uint32, uint64, "
    "int64, complex64, complex128}";
constexpr char kXAttr[] = "T: {float16, bfloat16, float32, float64, complex64, complex128}";

constexpr OpSpec kOps[] = {
    BinaryOp("Add(x: T, y: T) -> (z: T)",
             "T: {bfloat16, float16, float32, float64, uint8, int8, int16, int32, int64, "
             "complex64, complex128, string}",
             AddCpu, kWidenNarrowTypes),
    BinaryOp("AddV2(x: T, y: T) -> (z: T)",
             "T: {bfloat16, float16, float32, float64, uint8, uint16, uint32, uint64, int8, int16, "
             "int32, int64, complex64, complex128}",
             AddCpu, kWidenNarrowTypes),
    {.signature = "AddN(inputs: N*T) -> (sum: T)",
     .attrs = "N: int >= 1; T: {float32, float64, int32, uint8, int16, int8, complex64, int64, "
              "qint8, quint8, qint32, bfloat16, qint16, quint16, uint16, complex128, float16, "
              "uint32, uint64, variant}",
     .shape = AddNShape,
     .cpu = AddNCpu,
     .flags = kWidenNarrowTypes},
    BinaryOp("Sub(x: T, y: T) -> (z: T)",
             "T: {bfloat16, float16, float32, float64, uint8, int8, uint16, int16, int32, int64, "
             "complex64, complex128, uint32, uint64}",
             Elementwise<kNumbersButFloat, kSub>, kWidenNarrowTypes),
    BinaryOp("Mul(x: T, y: T) -> (z: T)", kDivAttr, Elementwise<kNumbersButFloat, kMul>,
             kWidenNarrowTypes),
    BinaryOp("Div(x: T, y: T) -> (z: T)", kDivAttr,
             Elementwise<kNumbersButFloat, kDiv, Cost::kModerate>, kWidenNarrowTypes),
    BinaryOp("RealDiv(x: T, y: T) -> (z: T)", kDivAttr, Elementwise<kDoublesAndComplexes, kDiv>),
    BinaryOp("FloorDiv(x: T, y: T) -> (z: T)", kDivAttr,
             Elementwise<kWideReals, kFloorDiv, Cost::kModerate>, kWidenNarrowTypes),
    BinaryOp("TruncateDiv(x: T, y: T) -> (z: T)", kDivAttr,
             Elementwise<kWideReals, kTruncateDiv, Cost::kModerate>, kWidenNarrowTypes),
    BinaryOp("FloorMod(x: T, y: T) -> (z: T)", kRealAttr,
             Elementwise<kWideReals, kFloorMod, Cost::kModerate>, kWidenNarrowTypes),
    BinaryOp("Mod(x: T, y: T) -> (z: T)",
             "T: {int32, int64, float16, float16, bfloat16, float32, float64}",
             Elementwise<kFloats | kIndices, kMod, Cost::kModerate>),
    BinaryOp("TruncateMod(x: T, y: T) -> (z: T)",
             "T: {int32, int64, bfloat16, float16, float32, float64}",
             Elementwise<kFloats | kIndices, kMod, Cost::kModerate>),
    BinaryOp("Pow(x: T, y: T) -> (z: T)",
             "T: {bfloat16, float32, float16, float64, int8, int16, int32, int64, complex64, "
             "complex128}",
             Elementwise<kDoublesAndComplexes | kIndices, kPow, Cost::kModerate>,
             kWidenNarrowTypes),
    BinaryOp("Maximum(x: T, y: T) -> (z: T)", kRealAttr,
             Elementwise<kDoubles | kWideInts, kMaximum>, kWidenNarrowTypes),
    BinaryOp("Minimum(x: T, y: T) -> (z: T)", kRealAttr,
             Elementwise<kDoubles | kWideInts, kMinimum>, kWidenNarrowTypes),
    BinaryOp("SquaredDifference(x: T, y: T) -> (z: T)",
             "T: {bfloat16, float16, float32, float64, int32, int64, complex64, complex128}",
             Elementwise<kDoublesAndComplexes | kIndices, kSquaredDifference>),
    BinaryOp("DivNoNan(x: T, y: T) -> (z: T)",
             "T: {float16, float32, bfloat16, float64, complex64, complex128}",
             Elementwise<kDoublesAndComplexes, kDivNoNan, Cost::kModerate>),
    BinaryOp("MulNoNan(x: T, y: T) -> (z: T)", kFloatOrComplexAttr,
             Elementwise<kInexact, kMulNoNan>),
    BinaryOp("Xdivy(x: T, y: T) -> (z: T)", kXAttr, Elementwise<kInexact, kXdivy, Cost::kModerate>),
    BinaryOp("Xlogy(x: T, y: T) -> (z: T)", kXAttr, Elementwise<kInexact, kXlogy, Cost::kModerate>),
    BinaryOp("Xlog1py(x: T, y: T) -> (z: T)", kXAttr,
             Elementwise<kInexact, kXlog1py, Cost::kModerate>),
    BinaryOp("Atan2(y: T, x: T) -> (z: T)", kFloatAttr,
             Elementwise<kDoubles, kAtan2, Cost::kModerate>),
    BinaryOp("NextAfter(x1: T, x2: T) -> (output: T)", "T: {float64, float32} = float32",
             Elementwise<kFloats, kNextAfter, Cost::kModerate>),
};

}  // namespace

OpList ArithmeticOps() { return kOps; }

}  // namespace tenon
