// Running totals along an axis.
#include <cmath>
#include <limits>

#include "core/ops/math/elementwise.h"

namespace tenon {
namespace {

struct Sum {
  static constexpr double kIdentity = 0;
  template <typename T>
  static T Add(T total, T x) {
    return total + x;
  }
};

struct Product {
  static constexpr double kIdentity = 1;
  template <typename T>
  static T Add(T total, T x) {
    return total * x;
  }
};

struct LogSumExp {
  static constexpr double kIdentity = -std::numeric_limits<double>::infinity();
  template <typename T>
  static T Add(T total, T x) {
    const T high = total < x ? x : total;
    const T low = total < x ? total : x;
    return low == kIdentity ? high : high + std::log1p(std::exp(low - high));
  }
};

// Some adjacent columns of one [length, inner] matrix, from the row at which the scan starts.
struct ScanBlock {
  const void* in;
  void* out;
  int64_t length;
  int64_t columns;
  int64_t step;  // From row to row; negative in reverse.
  bool exclusive;
};

template <typename Op, typename T>
void Scan(const ScanBlock& block) {
  const auto [from, to, length, columns, step, exclusive] = block;
  const auto* in = static_cast<const T*>(from);
  auto* out = static_cast<T*>(to);
  const int64_t lag = exclusive ? 1 : 0;
  const auto identity = static_cast<T>(Op::kIdentity);
  for (int64_t c = 0; c < columns; ++c) out[c] = exclusive ? identity : in[c];
  if (columns == 1) {
    T total = *out;
    for (int64_t i = 1; i < length; ++i)
      out[i * step] = total = Op::Add(total, in[(i - lag) * step]);
    return;
  }
  constexpr bool kIsHot = std::is_same_v<T, float> && std::is_same_v<Op, Sum>;
  for (int64_t i = 1; i < length; ++i) {
    MapElements<kIsHot ? Cost::kCheap : Cost::kModerate>(
        Op::template Add<T>, columns, out + i * step, out + (i - 1) * step, in + (i - lag) * step);
  }
}

void ScanShape(ShapeContext& c) {
  if (c.at_run_time()) {
    c.InputWithRank(1, 0);
    NormalizeAxis(c.Value(1)->ToInt(), c.Input(0).rank());
  }
  c.SetOutput(0, c.Input(0));
}

Kernel BindScan(const BindContext& c, void (*scan)(const ScanBlock&)) {
  const AxisSplit split = c.shape(0).SplitAt(NormalizeAxis(c.value(1).ToInt(), c.shape(0).rank()));
  return [split, scan, width = SizeOf(c.dtype(0)), exclusive = c.attrs().Bool("exclusive"),
          reverse = c.attrs().Bool("reverse")](Step& s) {
    constexpr int64_t kBand = 1024;
    const int64_t bands = (split.inner + kBand - 1) / kBand;
    const auto nanos = static_cast<double>(split.length * std::min(split.inner, kBand));
    ParallelFor(split.outer * bands, nanos, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t column = i % bands * kBand;
        const int64_t row = i / bands * split.length + (reverse ? split.length - 1 : 0);
        const int64_t offset = (row * split.inner + column) * width;
        scan({s.in(0) + offset, s.out(0) + offset, split.length,
              std::min(kBand, split.inner - column), reverse ? -split.inner : split.inner,
              exclusive});
      }
    });
  };
}

template <typename Op, TypeSet kTypes>
Kernel ScanCpu(const BindContext& c) {
  return BindScan(c, Dispatch<kTypes>(c.dtype(0), []<typename T>() { return &Scan<Op, T>; }));
}

constexpr OpSpec ScanOp(const char* signature, const char* attrs,
                        Kernel (*cpu)(const BindContext&)) {
  return {.signature = signature,
          .attrs = attrs,
          .shape = ScanShape,
          .cpu = cpu,
          .value_inputs = "axis",
          .flags = kWidenNarrowTypes};
}

constexpr char kAttrs[] =
    "exclusive: bool = false; reverse: bool = false; T: numbertype; Tidx: {int32, int64} = int32";

constexpr OpSpec kOps[] = {
    ScanOp("Cumsum(x: T, axis: Tidx) -> (out: T)", kAttrs, ScanCpu<Sum, kWideReals | kComplexes>),
    ScanOp("Cumprod(x: T, axis: Tidx) -> (out: T)", kAttrs,
           ScanCpu<Product, kWideReals | kComplexes>),
    ScanOp("CumulativeLogsumexp(x: T, axis: Tidx) -> (out: T)",
           "exclusive: bool = false; reverse: bool = false; "
           "T: {bfloat16, float16, float32, float64}; Tidx: {int32, int64} = int32",
           ScanCpu<LogSumExp, kFloats>),
};

}  // namespace

OpList ScanOps() { return kOps; }

}  // namespace tenon
