// Sums, products, extremes and norms over axes.
#include <cmath>
#include <limits>

#include "core/ops/math/elementwise.h"
#include "core/ops/math/reduction.h"

namespace tenon {
namespace {

template <typename T>
struct Sum {
  using Total = T;
  static constexpr T kIdentity = T(0);
  static T Add(T total, T x) { return total + x; }
};

template <typename T>
struct SumOfSquares : Sum<T> {
  static T Add(T total, T x) { return total + x * Conjugate(x); }
};

template <typename T>
struct Product {
  using Total = T;
  static constexpr T kIdentity = T(1);
  static T Add(T total, T x) { return total * x; }
};

template <typename T>
struct Max {
  using Total = T;
  using Limits = std::numeric_limits<T>;
  static constexpr T kIdentity = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static T Add(T total, T x) { return x > total || x != x ? x : total; }
};

template <typename T>
struct Min {
  using Total = T;
  using Limits = std::numeric_limits<T>;
  static constexpr T kIdentity = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static T Add(T total, T x) { return x < total || x != x ? x : total; }
};

template <typename Op, typename In = typename Op::Total>
void ScalarReduce(const ReduceBlock& block) {
  using Total = typename Op::Total;
  const auto [from, to, outer, length, columns, stride] = block;
  const auto* in = static_cast<const In*>(from);
  auto* out = static_cast<Total*>(to);
  for (int64_t o = 0; o < outer; ++o, in += length * stride, out += columns) {
    if (stride == 1) {
      Total total = Op::kIdentity;
      int64_t i = 0;
      if constexpr (std::is_integral_v<Total> && sizeof(Total) <= 4) {
        constexpr int64_t kBlock = 64;  // A fixed count lets the compiler vectorise.
        for (; i + kBlock <= length; i += kBlock) {
          for (int64_t j = 0; j < kBlock; ++j) total = Op::Add(total, in[i + j]);
        }
      }
      for (; i < length; ++i) total = Op::Add(total, in[i]);
      *out = total;
      continue;
    }
    std::fill_n(out, columns, Op::kIdentity);
    for (int64_t i = 0; i < length; ++i) {
      for (int64_t c = 0; c < columns; ++c) out[c] = Op::Add(out[c], in[i * stride + c]);
    }
  }
}

template <template <typename> class Op, TypeSet kTypes, ReduceLoop kFloatLoop = nullptr>
Reducer PlainReducer(DType dtype) {
  const ReduceLoop loop =
      kFloatLoop != nullptr && dtype == DType::kFloat
          ? kFloatLoop
          : Dispatch<kTypes>(dtype, []<typename T>() -> ReduceLoop { return ScalarReduce<Op<T>>; });
  return {loop, loop, SizeOf(dtype)};
}

constexpr TypeSet kNumbers = kWideReals | kComplexes;
constexpr TypeSet kNumbersButFloat = kNumbers & ~Types(DType::kFloat);

template <typename Total, typename T>
void DivideByCount(const void* totals, void* out, int64_t size, int64_t count) {
  // The mean of nothing is NaN for real floats, and otherwise zero.
  if (count == 0 && !std::is_floating_point_v<T>) count = 1;
  const auto divide = [count](Total total) {
    if constexpr (kIsComplex<T>) {
      return total / static_cast<typename T::value_type>(count);
    } else {
      return static_cast<T>(total / static_cast<Total>(count));
    }
  };
  MapElements<std::is_same_v<T, float> ? Cost::kCheap : Cost::kModerate>(
      divide, size, static_cast<T*>(out), static_cast<const Total*>(totals));
}

Reducer MeanReducer(DType dtype) {
  return Dispatch<kNumbers>(dtype, [&]<typename T>() -> Reducer {
    if constexpr (std::is_integral_v<T>) {
      // The sum may overflow T though the mean does not.
      using Total = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
      return {ScalarReduce<Sum<Total>, T>, ScalarReduce<Sum<Total>>, sizeof(Total),
              DivideByCount<Total, T>};
    } else {
      Reducer reducer = SumReducer(dtype);
      reducer.finish = DivideByCount<T, T>;
      return reducer;
    }
  });
}

Reducer SumOfSquaresReducer(DType dtype) {
  Reducer reducer = SumReducer(dtype);
  reducer.first = PlainReducer<SumOfSquares, kNumbersButFloat, SumSquaredFloats>(dtype).first;
  return reducer;
}

template <typename T>
void TakeRoots(const void* totals, void* out, int64_t size, int64_t /*count*/) {
  const auto root = [](T total) {
    // An integer sum that has overflowed may be negative.
    if constexpr (std::is_integral_v<T>) total = std::max(total, T(0));
    return static_cast<T>(std::sqrt(total));
  };
  MapElements<Cost::kModerate>(root, size, static_cast<T*>(out), static_cast<const T*>(totals));
}

Reducer NormReducer(DType dtype) {
  Reducer reducer = SumOfSquaresReducer(dtype);
  reducer.finish = Dispatch<kNumbers>(dtype, []<typename T>() { return &TakeRoots<T>; });
  return reducer;
}

template <typename T>
void Halve(const void* total, void* out, int64_t /*size*/, int64_t /*count*/) {
  *static_cast<T*>(out) = *static_cast<const T*>(total) / 2;
}

Kernel L2LossCpu(const BindContext& c) {
  Reducer reducer = SumOfSquaresReducer(c.dtype(0));
  reducer.finish = Dispatch<kFloats>(c.dtype(0), []<typename T>() { return &Halve<T>; });
  return BindReduction(c, AxisSet().set(), reducer);
}

AxisSet ReadAxes(const Tensor& value, int rank, bool allow_repeats) {
  AxisSet axes;
  const Indices indices(value);
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int axis = NormalizeAxis(indices[i], rank);
    Require(allow_repeats || !axes[axis], "reduction_indices names axis ", axis, " twice");
    axes[axis] = true;
  }
  return axes;
}

void ReductionShape(ShapeContext& c) {
  if (!c.at_run_time()) c.InputWithMaxRank(1, 1);
  const Shape& input = c.Input(0);
  if (!input.has_rank()) return;
  const bool keep_dims = c.attrs().Bool("keep_dims");
  const Tensor* indices = c.Value(1);
  if (indices == nullptr) {
    if (keep_dims) c.SetOutput(0, Shape::UnknownDims(input.rank()));
    return;
  }
  const AxisSet axes = ReadAxes(*indices, input.rank(), /*allow_repeats=*/!c.at_run_time());
  Shape output;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!axes[axis] || keep_dims) output.Append(axes[axis] ? 1 : input[axis]);
  }
  c.SetOutput(0, std::move(output));
}

template <Reducer kReducerFor(DType)>
Kernel ReductionCpu(const BindContext& c) {
  return BindReduction(c, ReadAxes(c.value(1), c.shape(0).rank(), /*allow_repeats=*/false),
                       kReducerFor(c.dtype(0)));
}

template <Reducer kReducerFor(DType)>
constexpr OpSpec ReductionOp(const char* signature, const char* attrs, uint8_t flags) {
  return {.signature = signature,
          .attrs = attrs,
          .shape = ReductionShape,
          .cpu = ReductionCpu<kReducerFor>,
          .value_inputs = "reduction_indices",
          .flags = flags};
}

template <typename T>
struct And {
  using Total = T;
  static constexpr T kIdentity = 1;
  static T Add(T total, T x) { return total & x; }
};

// Booleans reduce as bytes.
template <template <typename> class Op>
Reducer BoolReducer(DType /*dtype*/) {
  return PlainReducer<Op, Types(DType::kUint8)>(DType::kUint8);
}

constexpr char kNumberAttrs[] =
    "keep_dims: bool = false; T: numbertype; Tidx: {int32, int64} = int32";
constexpr char kOrderedAttrs[] =
    "keep_dims: bool = false; T: {float32, float64, int32, uint8, int16, int8, int64, bfloat16, "
    "uint16, float16, uint32, uint64, qint8, quint8, qint32, qint16, quint16}; "
    "Tidx: {int32, int64} = int32";
constexpr char kBoolAttrs[] = "keep_dims: bool = false; Tidx: {int32, int64} = int32";

constexpr OpSpec kOps[] = {
    ReductionOp<SumReducer>("Sum(input: T, reduction_indices: Tidx) -> (output: T)", kNumberAttrs,
                            kWidenNarrowTypes),
    ReductionOp<MeanReducer>("Mean(input: T, reduction_indices: Tidx) -> (output: T)", kNumberAttrs,
                             kWidenNarrowTypes),
    ReductionOp<PlainReducer<Product, kNumbers>>(
        "Prod(input: T, reduction_indices: Tidx) -> (output: T)", kNumberAttrs, kWidenNarrowTypes),
    ReductionOp<NormReducer>("EuclideanNorm(input: T, reduction_indices: Tidx) -> (output: T)",
                             kNumberAttrs, kWidenNarrowTypes),
    // Small integers are not widened, since the extreme of nothing depends on the dtype.
    ReductionOp<PlainReducer<Max, kDoubles | kIntegers, MaxFloats>>(
        "Max(input: T, reduction_indices: Tidx) -> (output: T)", kOrderedAttrs, kHalvesAsFloat),
    ReductionOp<PlainReducer<Min, kDoubles | kIntegers, MinFloats>>(
        "Min(input: T, reduction_indices: Tidx) -> (output: T)", kOrderedAttrs, kHalvesAsFloat),
    ReductionOp<BoolReducer<And>>("All(input: bool, reduction_indices: Tidx) -> (output: bool)",
                                  kBoolAttrs, 0),
    ReductionOp<BoolReducer<Max>>("Any(input: bool, reduction_indices: Tidx) -> (output: bool)",
                                  kBoolAttrs, 0),
    {.signature = "L2Loss(t: T) -> (output: T)",
     .attrs = kHalfFirstFloatAttr,
     .shape = ScalarOutputs,
     .cpu = L2LossCpu,
     .flags = kHalvesAsFloat},
};

}  // namespace

Reducer SumReducer(DType dtype) { return PlainReducer<Sum, kNumbersButFloat, SumFloats>(dtype); }

OpList ReductionOps() { return kOps; }

}  // namespace tenon
