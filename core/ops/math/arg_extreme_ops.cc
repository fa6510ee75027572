// ArgMax and ArgMin.
#include <limits>

#include "core/cpu/reduce_loops.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

constexpr int64_t kBand = 256;  // Results found together.

// Writes the positions for results [first, first + count), where count is at most kBand.
using Search = void (*)(const void* data, const AxisSplit& split, int64_t first, int64_t count,
                        int64_t* positions);

template <typename T, bool kLargest>
void SearchBand(const void* data, const AxisSplit& split, int64_t first, int64_t count,
                int64_t* positions) {
  const int64_t length = split.length;
  const int64_t inner = split.inner;
  const T* in = static_cast<const T*>(data) + first / inner * length * inner;
  for (int64_t i = 0, column = first % inner; i < count; ++i) {
    if (std::is_same_v<T, float> && inner == 1 && length >= 8) {
      positions[i] = PositionOfExtreme(static_cast<const float*>(data) + (first + i) * length,
                                       length, kLargest);
      continue;
    }
    // Starting from a bound, and not from the first element, keeps NaN from winning.
    T best = kLargest ? std::numeric_limits<T>::lowest() : std::numeric_limits<T>::max();
    int64_t position = 0;
    for (int64_t j = 0; j < length; ++j) {
      const T x = in[j * inner + column];
      const bool wins = kLargest ? x > best : x < best;
      position = wins ? j : position;
      best = wins ? x : best;
    }
    positions[i] = position;
    if (++column == inner) {
      column = 0;
      in += length * inner;
    }
  }
}

void ArgShape(ShapeContext& c) {
  c.InputWithRank(1, 0);
  Shape shape = c.Input(0);
  if (!shape.has_rank()) return;
  if (!c.at_run_time() && shape.rank() <= 1) return c.SetOutput(0, {});
  const std::optional<int64_t> dimension = c.IntValue(1);
  if (!dimension) return c.SetOutput(0, Shape::UnknownDims(shape.rank() - 1));
  const int axis = NormalizeAxis(*dimension, shape.rank());
  Require(!c.at_run_time() || shape[axis] > 0, "axis ", axis, " of shape ", shape,
          " is empty, so it has no extreme");
  shape.Erase(axis);
  c.SetOutput(0, std::move(shape));
}

template <bool kLargest>
Kernel ArgCpu(const BindContext& c) {
  const AxisSplit split = c.shape(0).SplitAt(NormalizeAxis(c.value(1).ToInt(), c.shape(0).rank()));
  const Search search =
      Dispatch < kFloats | kIntegers > (c.dtype(0) == DType::kBool ? DType::kUint8 : c.dtype(0),
                                        []<typename T>() { return &SearchBand<T, kLargest>; });
  return [split, search](Step& s) {
    const auto nanos = static_cast<double>(split.length) / 2;
    ParallelFor(split.outer * split.inner, nanos, [&](int64_t begin, int64_t end) {
      for (int64_t positions[kBand]; begin < end; begin += kBand) {
        const int64_t count = std::min(kBand, end - begin);
        search(s.in(0), split, begin, count, positions);
        Dispatch<kIndices | Types(DType::kInt16, DType::kUint16)>(
            s.output(0).dtype(),
            [&]<typename T>() { std::copy_n(positions, count, s.out<T>(0) + begin); });
      }
    });
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "ArgMax(input: T, dimension: Tidx) -> (output: output_type)",
     .attrs = "T: {float32, float64, int32, uint8, int16, int8, int64, bfloat16, uint16, float16, "
              "uint32, uint64, qint8, quint8, qint32, qint16, quint16, bool}; "
              "Tidx: {int16, int32, int64} = int32; "
              "output_type: {int16, uint16, int32, int64} = int64",
     .shape = ArgShape,
     .cpu = ArgCpu<true>,
     .value_inputs = "dimension",
     .flags = kHalvesAsFloat},
    {.signature = "ArgMin(input: T, dimension: Tidx) -> (output: output_type)",
     .attrs = "T: {float32, float64, int32, uint8, int16, int8, int64, bfloat16, uint16, float16, "
              "uint32, uint64, qint8, quint8, qint32, qint16, quint16, bool}; "
              "Tidx: {int32, int64} = int32; output_type: {int32, int64} = int64",
     .shape = ArgShape,
     .cpu = ArgCpu<false>,
     .value_inputs = "dimension",
     .flags = kHalvesAsFloat},
};

}  // namespace

OpList ArgExtremeOps() { return kOps; }

}  // namespace tenon
