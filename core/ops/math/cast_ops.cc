// Cast. Only plain real types convert directly; the others go by way of float32 or float64.
#include <array>
#include <bit>
#include <limits>

#include "core/ops/math/elementwise.h"

namespace tenon {
namespace {

using Loop = void (*)(const ElementSpans&);

// C++ leaves a float that does not fit undefined. This gives what x86 does, and so TensorFlow.
template <typename Int, typename Float>
Int Truncate(Float x) {
  constexpr auto kLowest = static_cast<Float>(std::numeric_limits<Int>::min());
  return static_cast<Int>(std::abs(x) < -kLowest ? x : kLowest);
}

template <typename To, typename From>
To Convert(From x) {
  if constexpr (kIsComplex<From> && !kIsComplex<To>) {
    return x.real();
  } else if constexpr (std::is_floating_point_v<From> && Contains(kIntegers, kDTypeOf<To>)) {
    if (std::is_same_v<To, uint64_t> && x >= From(0x1p63) && x < From(0x1p64)) {
      return static_cast<To>(x);
    }
    constexpr bool kNeeds64Bits = sizeof(To) == 8 || std::is_same_v<To, uint32_t>;
    return static_cast<To>(Truncate<std::conditional_t<kNeeds64Bits, int64_t, int32_t>>(x));
  } else {
    return static_cast<To>(x);
  }
}

template <typename From, typename To>
void ConvertLoop(const ElementSpans& s) {
  if constexpr (std::is_same_v<From, Half>) return HalvesToFloats(s);
  if constexpr (std::is_same_v<To, Half>) return FloatsToHalves(s);
  constexpr bool kIsSimple = std::is_arithmetic_v<To> && sizeof(From) + sizeof(To) < 16;
  MapSpans<From, kIsSimple ? Cost::kCheap : Cost::kModerate>([](From x) { return Convert<To>(x); },
                                                             s);
}

// Clears the last `alpha` bits of each number, so that narrowing it rounds toward zero.
template <typename Float, typename Bits, int kParts>
void ClearLowBits(const ElementSpans& s) {
  const Bits mask = ~Bits{0} << static_cast<int>(s.alpha);
  const auto clear = [mask](Float x) {
    return std::isnan(x) ? x : std::bit_cast<Float>(std::bit_cast<Bits>(x) & mask);
  };
  MapElements<Cost::kModerate>(clear, s.count * kParts, static_cast<Float*>(s.out),
                               static_cast<const Float*>(s.in[0]));
}

int MantissaBits(DType dtype) {
  if (dtype == DType::kBFloat16) return 7;
  if (dtype == DType::kHalf) return 10;
  return dtype == DType::kFloat || dtype == DType::kComplex64 ? 23 : 52;
}

DType Unquantized(DType dtype) {
  switch (dtype) {
    case DType::kQint8:
      return DType::kInt8;
    case DType::kQuint8:
      return DType::kUint8;
    case DType::kQint16:
      return DType::kInt16;
    case DType::kQuint16:
      return DType::kUint16;
    case DType::kQint32:
      return DType::kInt32;
    default:
      return dtype;
  }
}

// The plain real type by way of which a dtype converts.
DType PlainReal(DType dtype) {
  if (Contains(kHalves | Types(DType::kComplex64), dtype)) return DType::kFloat;
  return dtype == DType::kComplex128 ? DType::kDouble : dtype;
}

Loop DirectLoop(DType from, DType to) {
  if (from == DType::kBool) from = DType::kUint8;
  // Narrowing wraps around, so the result's bits do not depend on whether it is signed.
  if (to == DType::kInt8) to = DType::kUint8;
  if (to == DType::kInt16) to = DType::kUint16;
  constexpr TypeSet kTargets =
      kFloats | kWideInts | Types(DType::kBool, DType::kUint8, DType::kUint16);
  return Dispatch < kFloats |
         kIntegers > (from, [&]<typename From>() {
           return Dispatch<kTargets>(to, []<typename To>() -> Loop {
             if constexpr (std::is_integral_v<From> && Contains(kIndices, kDTypeOf<To>)) {
               return ConvertLoop<From, std::make_unsigned_t<To>>;
             } else {
               return ConvertLoop<From, To>;
             }
           });
         });
}

template <typename T>
using PlainRealOf = std::conditional_t<std::is_same_v<T, Complex128>, double, float>;

// Up to four loops, each reading what the one before wrote.
class Conversion {
 public:
  Conversion(DType from, DType to, bool truncate) {
    constexpr TypeSet kIndirect = kHalves | kComplexes;
    // TensorFlow rounds float64 to bfloat16 whatever the attribute says.
    if (PlainReal(from) == DType::kDouble && to == DType::kBFloat16) truncate = false;
    if (truncate && Contains(kFloats | kComplexes, from) && Contains(kFloats | kIndirect, to) &&
        MantissaBits(from) > MantissaBits(to)) {
      cleared_bits_ = MantissaBits(from) - MantissaBits(to);
      Append(Dispatch < kFloats | kComplexes > (from, []<typename T>() -> Loop {
                                    constexpr int kParts = kIsComplex<T> ? 2 : 1;
                                    return sizeof(T) == 4 * kParts
                                               ? ClearLowBits<float, uint32_t, kParts>
                                               : ClearLowBits<double, uint64_t, kParts>;
                                  }));
    }
    if (Contains(kComplexes, from) && Contains(kComplexes, to)) {
      Append(from == DType::kComplex64 ? ConvertLoop<Complex64, Complex128>
                                       : ConvertLoop<Complex128, Complex64>);
      return;
    }
    if (Contains(kIndirect, from)) {
      Append(
          Dispatch<kIndirect>(from, []<typename T>() { return &ConvertLoop<T, PlainRealOf<T>>; }));
    }
    if (PlainReal(from) != PlainReal(to)) Append(DirectLoop(PlainReal(from), PlainReal(to)));
    if (Contains(kIndirect, to)) {
      Append(Dispatch<kIndirect>(to, []<typename T>() { return &ConvertLoop<PlainRealOf<T>, T>; }));
    }
  }

  // The loop, if one is enough.
  Loop only_loop() const { return num_loops_ == 1 ? loops_[0] : nullptr; }

  void operator()(Step& s) const {
    const size_t in_width = SizeOf(s.input(0).dtype());
    const size_t out_width = SizeOf(s.output(0).dtype());
    ParallelFor(s.input(0).size(), num_loops_, [&](int64_t begin, int64_t end) {
      constexpr int64_t kTile = 256;
      alignas(kAlignment) std::byte buffers[2][kTile * sizeof(Complex128)];
      for (; begin < end; begin += kTile) {
        const void* in = s.in(0) + begin * in_width;
        for (int i = 0; i < num_loops_; ++i) {
          void* out = i + 1 == num_loops_ ? s.out(0) + begin * out_width : buffers[i % 2];
          loops_[i](
              {{in}, out, std::min(kTile, end - begin), static_cast<float>(cleared_bits_), 0});
          in = out;
        }
      }
    });
  }

 private:
  void Append(Loop loop) { loops_[num_loops_++] = loop; }

  std::array<Loop, 4> loops_ = {};
  int num_loops_ = 0;
  int cleared_bits_ = 0;
};

Kernel CastCpu(const BindContext& c) {
  const DType from = Unquantized(c.dtype(0));
  const DType to = Unquantized(c.output_dtype(0));
  if (from == to)
    return [from](Step& s) { CopyElements(from, s.out(0), s.in(0), s.input(0).size()); };
  constexpr TypeSet kConvertible = kNumeric | Types(DType::kBool);
  if (!Contains(kConvertible, from) || !Contains(kConvertible, to)) {
    Fail(Code::kUnimplemented, "cannot cast ", c.dtype(0), " to ", c.output_dtype(0));
  }
  const Conversion conversion(from, to, c.attrs().Bool("Truncate"));
  if (const Loop loop = conversion.only_loop()) return BindElementwise(c, {loop, 0.4f});
  return conversion;
}

constexpr OpSpec kOps[] = {
    {.signature = "Cast(x: SrcT) -> (y: DstT)",
     .attrs = "SrcT: type; DstT: type; Truncate: bool = false",
     .shape = SameShapeAsInput,
     .cpu = CastCpu},
};

}  // namespace

OpList CastOps() { return kOps; }

}  // namespace tenon
