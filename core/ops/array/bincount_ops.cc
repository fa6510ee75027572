// Counting how many values fall in each bin.
#include <cmath>

#include "core/ops/array/indexing.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

void CheckWeights(const ShapeContext& c) {
  Require(!c.at_run_time() || c.Input(2).num_elements() == 0 || c.Input(2) == c.Input(0),
          "weights must be empty or have the input's shape ", c.Input(0), ", but has shape ",
          c.Input(2));
}

void BincountShape(ShapeContext& c) {
  CheckWeights(c);
  c.SetOutput(0, {RequestedLength(c, 1)});
}

void DenseBincountShape(ShapeContext& c) {
  CheckWeights(c);
  const Shape input = c.InputWithMaxRank(0, 2);
  const Dim bins = RequestedLength(c, 1);
  if (!input.has_rank()) return;
  // Until it knows the size, TensorFlow tells only the rank.
  c.SetOutput(0, input.rank() == 2 ? Shape{bins < 0 ? kUnknownDim : input[0], bins} : Shape{bins});
}

// Each row of the output counts its own equal share of the input.
template <typename T>
void CountBins(Step& s, bool is_binary) {
  Tensor& output = s.output(0);
  const int64_t bins = output.dim(-1);
  const int64_t rows = output.size() / bins;
  const Indices values(s.input(0));
  const int64_t length = values.size() / rows;
  const T* weights = s.input(2).size() > 0 ? s.in<T>(2) : nullptr;
  ParallelFor(rows, static_cast<double>(length + bins), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      T* counts = output.data<T>() + (row * bins);
      std::fill_n(counts, bins, T{0});
      for (int64_t i = row * length; i < (row + 1) * length; ++i) {
        const int64_t bin = values[i];
        Require(bin >= 0, "values must not be negative, but one is ", bin);
        if (bin >= bins) continue;
        const T weight = weights != nullptr ? weights[i] : T{1};
        counts[bin] = is_binary ? T{1} : counts[bin] + weight;
      }
    }
  });
}

Kernel BincountCpu(const BindContext& c) {
  const bool is_binary = c.attrs().Has("binary_output") && c.attrs().Bool("binary_output");
  const auto count =
      Dispatch < kFloats | kIndices > (c.dtype(2), []<typename T>() { return &CountBins<T>; });
  return [count, is_binary](Step& s) { count(s, is_binary); };
}

void HistogramShape(ShapeContext& c) {
  ShapeContext::Merge(c.InputWithRank(1, 1)[0], 2, "the length of value_range and 2");
  const Dim bins = RequestedLength(c, 2);
  Require(bins != 0, "nbins must be positive, but is 0");
  c.SetOutput(0, {bins});
}

template <typename T>
void RunHistogram(Step& s) {
  const T low = s.in<T>(1)[0];
  const T high = s.in<T>(1)[1];
  Require(low < high, "value_range must rise, but goes from ", low, " to ", high);
  const int64_t bins = s.output(0).size();
  const double step =
      (static_cast<double>(high) - static_cast<double>(low)) / static_cast<double>(bins);
  auto* counts = s.Scratch<int64_t>(bins);
  std::fill_n(counts, bins, 0);
  for (const T value : s.input(0).values<T>()) {
    Require(!std::isnan(value), "values must not hold NaN");
    const double place = (static_cast<double>(value) - static_cast<double>(low)) / step;
    ++counts[place > 0 ? static_cast<int64_t>(std::min(place, static_cast<double>(bins - 1))) : 0];
  }
  StoreIndices(counts, s.output(0));
}

Kernel HistogramCpu(const BindContext& c) {
  return Dispatch < kFloats |
         kIndices > (c.dtype(0), []<typename T>() { return &RunHistogram<T>; });
}

constexpr OpSpec kOps[] = {
    {.signature = "Bincount(arr: int32, size: int32, weights: T) -> (bins: T)",
     .attrs = "T: {int32, int64, float32, float64}",
     .shape = BincountShape,
     .cpu = BincountCpu,
     .value_inputs = "size"},
    {.signature = "DenseBincount(input: Tidx, size: Tidx, weights: T) -> (output: T)",
     .attrs =
         "Tidx: {int32, int64}; T: {int32, int64, float32, float64}; binary_output: bool = false",
     .shape = DenseBincountShape,
     .cpu = BincountCpu,
     .value_inputs = "size"},
    {.signature = "HistogramFixedWidth(values: T, value_range: T, nbins: int32) -> (out: dtype)",
     .attrs = "T: {int32, int64, float32, float64}; dtype: {int32, int64} = int32",
     .shape = HistogramShape,
     .cpu = HistogramCpu,
     .value_inputs = "nbins"},
};

}  // namespace

OpList BincountOps() { return kOps; }

}  // namespace tenon
