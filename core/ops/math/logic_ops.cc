// Comparisons, and logic on booleans and on bits.
#include <bit>

#include "core/ops/math/elementwise.h"

namespace tenon {
namespace {

constexpr auto kEqual = []<typename T>(const T& x, const T& y) { return x == y; };
constexpr auto kNotEqual = []<typename T>(const T& x, const T& y) { return x != y; };
constexpr auto kLess = []<typename T>(T x, T y) { return x < y; };
constexpr auto kLessEqual = []<typename T>(T x, T y) { return x <= y; };
constexpr auto kGreater = []<typename T>(T x, T y) { return x > y; };
constexpr auto kGreaterEqual = []<typename T>(T x, T y) { return x >= y; };

constexpr auto kAnd = []<typename T>(T x, T y) -> T { return x & y; };
constexpr auto kOr = []<typename T>(T x, T y) -> T { return x | y; };
constexpr auto kXor = []<typename T>(T x, T y) -> T { return x ^ y; };
constexpr auto kInvert = []<typename T>(T x) -> T { return ~x; };
constexpr auto kNot = [](uint8_t x) -> uint8_t { return x == 0 ? 1 : 0; };
constexpr auto kPopulationCount = []<typename T>(T x) -> uint8_t { return std::popcount(x); };

template <typename T>
T ClampShift(T bits) {
  return std::clamp<T>(bits, 0, 8 * sizeof(T) - 1);
}
constexpr auto kLeftShift = []<typename T>(T x, T y) -> T { return x << ClampShift(y); };
constexpr auto kRightShift = []<typename T>(T x, T y) -> T { return x >> ClampShift(y); };

constexpr TypeSet kUnsigned = Types(DType::kUint8, DType::kUint16, DType::kUint32, DType::kUint64);

// For functions of the bits alone, one loop serves every integer-like dtype of a width.
DType AsUnsigned(DType dtype) {
  if (!Contains(kIntegers | kQuantized | Types(DType::kBool), dtype)) return dtype;
  constexpr DType kByWidth[] = {DType::kUint8, DType::kUint16, DType::kUint32, DType::kUint64};
  return kByWidth[std::countr_zero(SizeOf(dtype))];
}

template <const auto& kFunction, TypeSet kTypes = kUnsigned, Cost kCost = Cost::kCheap>
Kernel OnBits(const BindContext& c) {
  return BindElementwise(c, ScalarLoopFor<kTypes, kFunction, kCost>(AsUnsigned(c.dtype(0))));
}

enum class Fit : uint8_t { kYes, kNo, kUnknown };

Fit Broadcasts(const Shape& x, const Shape& y) {
  if (!x.has_rank() || !y.has_rank()) return Fit::kUnknown;
  for (int back = std::min(x.rank(), y.rank()); back > 0; --back) {
    const Dim a = x.dim(-back);
    const Dim b = y.dim(-back);
    if (a == b || a == 1 || b == 1) continue;
    return a == kUnknownDim || b == kUnknownDim ? Fit::kUnknown : Fit::kNo;
  }
  return Fit::kYes;
}

// Without incompatible_shape_error, tensors that do not broadcast are simply unequal.
void EqualShape(ShapeContext& c) {
  const Fit fit = Broadcasts(c.Input(0), c.Input(1));
  if (fit == Fit::kYes || c.attrs().Bool("incompatible_shape_error")) return BroadcastShape(c);
  if (fit == Fit::kNo) c.SetOutput(0, {});
}

// Masks compare many strings with one, such as "". Broadcasting would take them one at a time.
Kernel CompareWithOneString(int one, bool result_if_equal) {
  return [one, result_if_equal](Step& s) {
    const std::string_view wanted = *s.in<TString>(one);
    bool* out = s.out<bool>(0);
    for (const TString& text : s.input(1 - one).values<TString>()) {
      *out++ = (text.size() == wanted.size() && (wanted.empty() || text.view() == wanted)) ==
               result_if_equal;
    }
  };
}

template <const auto& kFunction>
Kernel EqualCpu(const BindContext& c) {
  if (Broadcasts(c.shape(0), c.shape(1)) == Fit::kNo) {
    return [](Step& s) { *s.out<bool>(0) = kFunction(0, 1); };
  }
  for (const int i : {1, 0}) {
    if (c.dtype(i) == DType::kString && c.shape(i).num_elements() == 1) {
      return CompareWithOneString(i, kFunction(0, 0));
    }
  }
  return OnBits < kFunction, kUnsigned | kFloats | kComplexes | Types(DType::kString) > (c);
}

void ApproximateEqualShape(ShapeContext& c) {
  c.Merge(c.Input(0), c.Input(1), "the shapes of x and y");
  c.SetOutput(0, c.Input(0));
}

template <typename T>
void ApproximateEqualLoop(const ElementSpans& s) {
  MapSpans<T, Cost::kCheap>([limit = T{s.alpha}](T x, T y) { return std::abs(x - y) <= limit; }, s);
}

Kernel ApproximateEqualCpu(const BindContext& c) {
  const auto run =
      Dispatch<kFloats>(c.dtype(0), []<typename T>() { return &ApproximateEqualLoop<T>; });
  return BindElementwise(c, {run, 0.3f}, {.alpha = c.attrs().Float("tolerance")});
}

template <const auto& kFunction>
constexpr OpSpec OrderOp(const char* signature) {
  return BinaryOp(signature, kRealAttr, Elementwise<kWideReals, kFunction>, kWidenNarrowTypes);
}

constexpr char kEqualAttrs[] = "T: type; incompatible_shape_error: bool = true";
constexpr char kIntegerAttr[] = "T: {int8, int16, int32, int64, uint8, uint16, uint32, uint64}";

constexpr OpSpec kOps[] = {
    BinaryOp("Equal(x: T, y: T) -> (z: bool)", kEqualAttrs, EqualCpu<kEqual>, kHalvesAsFloat,
             EqualShape),
    BinaryOp("NotEqual(x: T, y: T) -> (z: bool)", kEqualAttrs, EqualCpu<kNotEqual>, kHalvesAsFloat,
             EqualShape),
    BinaryOp("ApproximateEqual(x: T, y: T) -> (z: bool)", "T: numbertype; tolerance: float = 1e-05",
             ApproximateEqualCpu, kHalvesAsFloat, ApproximateEqualShape),
    OrderOp<kLess>("Less(x: T, y: T) -> (z: bool)"),
    OrderOp<kLessEqual>("LessEqual(x: T, y: T) -> (z: bool)"),
    OrderOp<kGreater>("Greater(x: T, y: T) -> (z: bool)"),
    OrderOp<kGreaterEqual>("GreaterEqual(x: T, y: T) -> (z: bool)"),
    BinaryOp("LogicalAnd(x: bool, y: bool) -> (z: bool)", "", OnBits<kAnd>),
    BinaryOp("LogicalOr(x: bool, y: bool) -> (z: bool)", "", OnBits<kOr>),
    UnaryOp("LogicalNot(x: bool) -> (y: bool)", "", OnBits<kNot, Types(DType::kUint8)>),
    BinaryOp("BitwiseAnd(x: T, y: T) -> (z: T)", kIntegerAttr, OnBits<kAnd>),
    BinaryOp("BitwiseOr(x: T, y: T) -> (z: T)", kIntegerAttr, OnBits<kOr>),
    BinaryOp("BitwiseXor(x: T, y: T) -> (z: T)", kIntegerAttr, OnBits<kXor>),
    UnaryOp("Invert(x: T) -> (y: T)", kIntegerAttr, OnBits<kInvert>),
    UnaryOp("PopulationCount(x: T) -> (y: uint8)", kIntegerAttr,
            OnBits<kPopulationCount, kUnsigned, Cost::kModerate>),
    BinaryOp("LeftShift(x: T, y: T) -> (z: T)", kIntegerAttr,
             Elementwise<kIntegers, kLeftShift, Cost::kModerate>),
    BinaryOp("RightShift(x: T, y: T) -> (z: T)", kIntegerAttr,
             Elementwise<kIntegers, kRightShift, Cost::kModerate>),
};

}  // namespace

OpList LogicOps() { return kOps; }

}  // namespace tenon
