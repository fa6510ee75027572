// Ops that simulate quantisation in floating point, and Dequantize.

#include <cmath>
#include <limits>

#include "core/cpu/fake_quant.h"
#include "core/ops/nn/shape_checks.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

bool IsGradient(const OpContext& c) { return c.op_name().ends_with("Gradient"); }
bool IsPerChannel(const OpContext& c) {
  return c.op_name().find("PerChannel") != std::string::npos;
}

// The inputs are the gradients if any, the values, and then min and max unless they are attributes.
void FakeQuantShape(ShapeContext& c) {
  Shape values = IsPerChannel(c) ? c.InputWithMinRank(0, 1) : c.Input(0);
  if (IsGradient(c))
    values = ShapeContext::Merge(values, c.Input(1), "the shapes of gradients and inputs");
  if (c.attrs().Has("min")) return c.SetOutput(0, c.Input(0));
  c.SetOutput(0, values);
  Shape range = IsPerChannel(c) ? Shape{values.dim(-1)} : Shape{};
  for (int i = c.num_inputs() - 2; i < c.num_inputs(); ++i) {
    RequireShape(c, i, range);
    range = ShapeContext::Merge(range, c.Input(i), "the shapes of min and max");
  }
  for (int i = 1; i < c.num_outputs(); ++i) c.SetOutput(i, range);
}

class FakeQuantizer {
 public:
  explicit FakeQuantizer(const BindContext& c)
      : channels_(IsPerChannel(c) ? c.shape(0).dim(-1) : 1),
        first_level_(c.attrs().Bool("narrow_range") ? 1 : 0),
        has_fixed_range_(c.attrs().Has("min")),
        divides_(!has_fixed_range_ && !IsPerChannel(c)) {
    const int64_t bits = c.attrs().Int("num_bits");
    Require(bits >= 2 && bits <= 16, "num_bits must be in [2, 16], but is ", bits);
    last_level_ = (1 << bits) - 1;
    if (!has_fixed_range_) return;
    min_ = c.attrs().Float("min");
    max_ = c.attrs().Float("max");
    Require(min_ < max_, "min must be below max, but they are ", min_, " and ", max_);
  }

  void Quantize(Step& s) const {
    const int64_t rows = s.input(0).size() / channels_;
    if (channels_ == 1) {
      const auto grid = GridOf(s, 0);
      return ParallelFor(rows, 0.3, [&](int64_t begin, int64_t end) {
        Snap(grid, s.in<float>(0) + begin, end - begin, s.out<float>(0) + begin);
      });
    }
    constexpr int64_t kBlock = 128;
    ParallelFor(channels_, 2 * static_cast<double>(rows), [&](int64_t begin, int64_t end) {
      float column[kBlock];
      for (int64_t row = 0; row < rows; row += kBlock) {
        const int64_t count = std::min(kBlock, rows - row);
        for (int64_t c = begin; c < end; ++c) {
          for (int64_t i = 0; i < count; ++i) column[i] = s.in<float>(0)[(row + i) * channels_ + c];
          Snap(GridOf(s, c), column, count, column);
          for (int64_t i = 0; i < count; ++i)
            s.out<float>(0)[(row + i) * channels_ + c] = column[i];
        }
      }
    });
  }

  // A clamped value's gradient goes to the bound that clamped it.
  void Backpropagate(Step& s) const {
    const float* grads = s.in<float>(0);
    const float* values = s.in<float>(1);
    for (int64_t c = 0; c < channels_; ++c) {
      const auto grid = GridOf(s, c);
      double below = 0;
      double above = 0;
      for (int64_t i = c; i < s.input(0).size(); i += channels_) {
        float& out = s.out<float>(0)[i] = grads[i];
        if (!grid) continue;
        // Products rather than choices, so that a NaN gradient spreads as in TensorFlow.
        out *= values[i] >= grid->low && values[i] <= grid->high ? 1.0F : 0.0F;
        below += grads[i] * (values[i] < grid->low ? 1.0F : 0.0F);
        above += grads[i] * (values[i] > grid->high ? 1.0F : 0.0F);
      }
      if (has_fixed_range_) continue;
      s.out<float>(1)[c] = static_cast<float>(below);
      s.out<float>(2)[c] = static_cast<float>(above);
    }
  }

 private:
  // There is none for the range [0, 0], which variables have before they are trained.
  std::optional<QuantGrid> GridOf(const Step& s, int64_t channel) const {
    const float min = has_fixed_range_ ? min_ : s.in<float>(s.num_inputs() - 2)[channel];
    const float max = has_fixed_range_ ? max_ : s.in<float>(s.num_inputs() - 1)[channel];
    if (min == 0 && max == 0) return std::nullopt;
    QuantGrid grid(min, max, first_level_, last_level_);
    grid.divides = divides_;
    return grid;
  }

  static void Snap(const std::optional<QuantGrid>& grid, const float* in, int64_t count,
                   float* out) {
    if (grid) return SnapToGrid(*grid, in, count, out);
    std::fill_n(out, count, 0.0f);
  }

  int64_t channels_;
  int first_level_;
  int last_level_;
  bool has_fixed_range_;
  bool divides_;
  float min_ = 0;
  float max_ = 0;
};

Kernel FakeQuantCpu(const BindContext& c) {
  const auto run = IsGradient(c) ? &FakeQuantizer::Backpropagate : &FakeQuantizer::Quantize;
  return [quantizer = FakeQuantizer(c), run](Step& s) { (quantizer.*run)(s); };
}

// Inputs 1 and 2 are a range: scalars if `axis` is -1, and otherwise vectors along that axis.
void RangedShape(ShapeContext& c) {
  const int64_t axis = c.attrs().Int("axis");
  Require(axis >= -1, "axis must be at least -1, but is ", axis);
  const Shape range = axis == -1 ? Shape{} : Shape{c.Input(0).dim(axis)};
  RequireShape(c, 1, range);
  RequireShape(c, 2, range);
  RequireScalarsFrom(c, 3);
  c.SetOutput(0, c.Input(0));
}

AxisSplit SplitByRange(const BindContext& c) {
  const int64_t axis = c.attrs().Int("axis");
  return axis == -1 ? AxisSplit{1, 1, c.shape(0).num_elements()}
                    : c.shape(0).SplitAt(static_cast<int>(axis));
}

// Calls `body(channel, begin, end)` over runs of elements that share a range.
void ForEachRun(AxisSplit split, FunctionRef<void(int64_t, int64_t, int64_t)> body) {
  ParallelFor(split.outer * split.length * split.inner, 2, [&](int64_t begin, int64_t end) {
    for (int64_t run = begin / split.inner, channel = run % split.length; begin < end; ++run) {
      const int64_t stop = std::min(end, (run + 1) * split.inner);
      body(channel, std::exchange(begin, stop), stop);
      if (++channel == split.length) channel = 0;
    }
  });
}

struct Levels {
  double lowest;
  double highest;
};

// The largest scale at which the range fits the levels, and the range that this really covers.
template <typename T>
struct Scaling {
  void Fit(Levels levels) {
    const auto lowest = static_cast<T>(levels.lowest);
    const auto highest = static_cast<T>(levels.highest);
    const auto limit = [](T level, T bound) {
      return level * bound > 0 ? level / bound : std::numeric_limits<T>::max();
    };
    scale = std::min(limit(lowest, min), limit(highest, max));
    if (scale < limit(highest, max)) {
      inverse = min / lowest;
      max = highest * inverse;
    } else {
      inverse = max / highest;
      min = lowest * inverse;
    }
  }

  T min;
  T max;
  T scale;
  T inverse;
};

struct RoundTrip {
  template <typename T>
  void Run(Step& s) const {
    const Levels levels = LevelsFor(s.num_inputs() > 3 ? *s.in<int32_t>(3) : bits);
    const T* in = s.in<T>(0);
    auto* scalings = s.Scratch<Scaling<T>>(split.length);
    for (int64_t c = 0; c < split.length; ++c) {
      Scaling<T>& scaling = scalings[c];
      scaling.min = range_given ? s.in<T>(1)[c] : std::numeric_limits<T>::infinity();
      scaling.max = range_given ? s.in<T>(2)[c] : -std::numeric_limits<T>::infinity();
      Require(!range_given || scaling.min <= scaling.max, "input_min ", scaling.min,
              " is above input_max ", scaling.max);
      for (int64_t run = c; !range_given && run < split.outer * split.length; run += split.length) {
        for (const T value : std::span(in + run * split.inner, split.inner)) {
          scaling.min = std::min(scaling.min, value);
          scaling.max = std::max(scaling.max, value);
        }
      }
      scaling.Fit(levels);
    }
    ForEachRun(split, [&](int64_t channel, int64_t begin, int64_t end) {
      const Scaling<T> scaling = scalings[channel];
      T* out = s.out<T>(0);
      for (int64_t i = begin; i < end; ++i) {
        const T clamped = range_given ? std::max(std::min(in[i], scaling.max), scaling.min) : in[i];
        const T level = clamped * scaling.scale;
        out[i] = (half_up ? std::floor(level + T{0.5}) : std::rint(level)) * scaling.inverse;
      }
    });
  }

  Levels LevelsFor(int64_t num_bits) const {
    const int most_bits = is_signed ? 61 : 62;
    Require(num_bits > 0 && num_bits <= most_bits, "num_bits must be in [1, ", most_bits,
            "], but is ", num_bits);
    const auto count = static_cast<double>(int64_t{1} << num_bits);
    return is_signed ? Levels{-count / 2 + (narrow ? 1 : 0), count / 2 - 1} : Levels{0, count - 1};
  }

  AxisSplit split;
  int64_t bits;
  bool is_signed;
  bool narrow;
  bool range_given;
  bool half_up;
};

Kernel RoundTripCpu(const BindContext& c) {
  const Attrs& attrs = c.attrs();
  const RoundTrip trip{
      .split = SplitByRange(c),
      .bits = attrs.Has("num_bits") ? attrs.Int("num_bits") : 0,
      .is_signed = attrs.Bool("signed_input"),
      .narrow = attrs.Bool("narrow_range"),
      .range_given = attrs.Bool("range_given"),
      .half_up = attrs.Has("round_mode") && attrs.String("round_mode") == "HALF_UP"};
  const auto run = Dispatch<kFloats>(c.dtype(0), []<typename T>() { return &RoundTrip::Run<T>; });
  return [trip, run](Step& s) { (trip.*run)(s); };
}

enum class Mode : uint8_t { kMinCombined, kMinFirst, kScaled };

// value = (level + shift) * step + offset.
struct Dequantization {
  Dequantization(Mode mode, bool narrow, Levels levels, float min, float max) {
    const auto lowest = static_cast<float>(levels.lowest);
    const auto highest = static_cast<float>(levels.highest);
    if (mode == Mode::kScaled) {
      step = max / highest;
      if (lowest < 0) step = std::max(min / (lowest + (narrow ? 1.0f : 0.0f)), step);
      return;
    }
    step = (max - min) / (highest - lowest);
    if (mode == Mode::kMinCombined) {
      shift = -lowest;
      offset = min;
    } else {
      offset = (max == min ? min : std::round(min / step) * step) - lowest * step;
    }
  }

  float shift = 0;
  float step;
  float offset = 0;
};

template <typename T>
void Dequantize(Step& s, AxisSplit split, Mode mode, bool narrow) {
  constexpr Levels kLevels{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
  ForEachRun(split, [&](int64_t channel, int64_t begin, int64_t end) {
    const Dequantization map(mode, narrow, kLevels, s.in<float>(1)[channel],
                             s.in<float>(2)[channel]);
    std::transform(s.in<T>(0) + begin, s.in<T>(0) + end, s.out<float>(0) + begin, [&](T level) {
      return (static_cast<float>(level) + map.shift) * map.step + map.offset;
    });
  });
}

auto DequantizerFor(DType dtype) {
  switch (dtype) {
    case DType::kQint8:
      return Dequantize<int8_t>;
    case DType::kQuint8:
      return Dequantize<uint8_t>;
    case DType::kQint16:
      return Dequantize<int16_t>;
    case DType::kQuint16:
      return Dequantize<uint16_t>;
    default:
      return Dequantize<int32_t>;
  }
}

Kernel DequantizeCpu(const BindContext& c) {
  const std::string& name = c.attrs().String("mode");
  Mode mode = name == "SCALED" ? Mode::kScaled : Mode::kMinCombined;
  if (name == "MIN_FIRST") mode = Mode::kMinFirst;
  Require(mode == Mode::kMinCombined || c.attrs().Type("dtype") == DType::kFloat,
          "a bfloat16 result needs mode MIN_COMBINED, not ", name);
  if (mode == Mode::kMinFirst && c.attrs().Int("axis") != -1) {
    Fail(Code::kUnimplemented, "mode MIN_FIRST is not supported with an axis");
  }
  return [run = DequantizerFor(c.dtype(0)), split = SplitByRange(c), mode,
          narrow = c.attrs().Bool("narrow_range")](Step& s) { run(s, split, mode, narrow); };
}

#define LEVELS "num_bits: int = 8; narrow_range: bool = false"
#define FIXED_RANGE "min: float = -6; max: float = 6; "
#define ROUND_TRIP                                                                             \
  "signed_input: bool = true; T: {bfloat16, float16, float32, float64}; narrow_range: bool = " \
  "false; axis: int = -1; "
#define ROUNDING                                                                         \
  "num_bits: int = 8; range_given: bool = false; round_mode: {HALF_TO_EVEN, HALF_UP} = " \
  "'HALF_TO_EVEN'"

constexpr OpSpec FakeQuant(const char* signature, const char* attrs) {
  return {.signature = signature, .attrs = attrs, .shape = FakeQuantShape, .cpu = FakeQuantCpu};
}

constexpr OpSpec QuantizeAndDequantize(const char* signature, const char* attrs) {
  return {.signature = signature,
          .attrs = attrs,
          .shape = RangedShape,
          .cpu = RoundTripCpu,
          .flags = kHalvesAsFloat};
}

constexpr OpSpec kOps[] = {
    FakeQuant("FakeQuantWithMinMaxArgs(inputs: float32) -> (outputs: float32)", FIXED_RANGE LEVELS),
    FakeQuant("FakeQuantWithMinMaxVars(inputs: float32, min: float32, max: float32) -> (outputs: "
              "float32)",
              LEVELS),
    FakeQuant("FakeQuantWithMinMaxVarsPerChannel(inputs: float32, min: float32, max: float32) -> "
              "(outputs: float32)",
              LEVELS),
    FakeQuant("FakeQuantWithMinMaxArgsGradient(gradients: float32, inputs: float32) -> (backprops: "
              "float32)",
              FIXED_RANGE LEVELS),
    FakeQuant("FakeQuantWithMinMaxVarsGradient(gradients: float32, inputs: float32, min: float32, "
              "max: float32) -> (backprops_wrt_input: float32, backprop_wrt_min: float32, "
              "backprop_wrt_max: float32)",
              LEVELS),
    FakeQuant("FakeQuantWithMinMaxVarsPerChannelGradient(gradients: float32, inputs: float32, min: "
              "float32, max: float32) -> (backprops_wrt_input: float32, backprop_wrt_min: float32, "
              "backprop_wrt_max: float32)",
              LEVELS),
    QuantizeAndDequantize(
        "QuantizeAndDequantizeV2(input: T, input_min: T, input_max: T) -> (output: T)",
        ROUND_TRIP ROUNDING),
    QuantizeAndDequantize("QuantizeAndDequantizeV3(input: T, input_min: T, input_max: T, num_bits: "
                          "int32) -> (output: T)",
                          ROUND_TRIP "range_given: bool = true"),
    QuantizeAndDequantize(
        "QuantizeAndDequantizeV4(input: T, input_min: T, input_max: T) -> (output: T)",
        ROUND_TRIP ROUNDING),
    {.signature = "Dequantize(input: T, min_range: float32, max_range: float32) -> (output: dtype)",
     .attrs = "T: quantizedtype; mode: {MIN_COMBINED, MIN_FIRST, SCALED} = 'MIN_COMBINED'; "
              "narrow_range: bool = false; axis: int = -1; dtype: {bfloat16, float32} = float32",
     .shape = RangedShape,
     .cpu = DequantizeCpu,
     .flags = kHalvesAsFloat},
};

}  // namespace

OpList QuantizeOps() { return kOps; }

}  // namespace tenon
