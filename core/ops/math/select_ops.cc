// Ops that pass elements on unchanged: selecting, clipping and checking them.
#include <cmath>

#include "core/ops/math/elementwise.h"

namespace tenon {
namespace {

template <typename T>
void SelectLoop(const ElementSpans& s) {
  const auto select = [](uint8_t condition, const T& yes, const T& no) -> T {
    if constexpr (std::is_integral_v<T>) {
      const T mask = -static_cast<T>(condition != 0);  // No branch to mispredict.
      return (yes & mask) | (no & ~mask);
    } else {
      return condition != 0 ? yes : no;
    }
  };
  MapElements<Cost::kCheap>(select, s.count, static_cast<T*>(s.out),
                            static_cast<const uint8_t*>(s.in[0]), static_cast<const T*>(s.in[1]),
                            static_cast<const T*>(s.in[2]));
}

ElementLoop SelectLoopFor(DType dtype) {
  if (dtype == DType::kString) return {SelectLoop<TString>, 20};
  if (!IsPlain(dtype)) return {SelectLoop<ObjectRef>, 20};
  switch (SizeOf(dtype)) {
    case 1:
      return {SelectLoop<uint8_t>, 0.2f};
    case 2:
      return {SelectLoop<uint16_t>, 0.2f};
    case 4:
      return {SelectLoop<uint32_t>, 0.3f};
    case 8:
      return {SelectLoop<uint64_t>, 0.6f};
    default:
      return {SelectLoop<Complex128>, 2};
  }
}

void ForwardSelectedHandle(ShapeContext& c) {
  const std::span<const HandleType> yes = c.InputHandle(1);
  const std::span<const HandleType> no = c.InputHandle(2);
  if (yes.empty() || yes.size() != no.size()) return;
  std::vector<HandleType> either(yes.begin(), yes.end());
  for (size_t i = 0; i < either.size(); ++i) either[i].shape = Relax(yes[i].shape, no[i].shape);
  c.SetOutputHandle(0, either);
}

// The condition is a scalar, has the values' shape, or has an element for each of their rows.
void SelectShape(ShapeContext& c) {
  ForwardSelectedHandle(c);
  Shape shape = c.Merge(c.Input(1), c.Input(2), "the shapes of t and e");
  const Shape& condition = c.Input(0);
  if (shape.has_rank() && condition.rank() == 1 && shape.rank() > 0) {
    c.Merge(condition[0], shape[0], "the condition's length and the values' first dimension");
  } else if (shape.has_rank() && condition.rank() > 0) {
    shape = c.Merge(condition, shape, "the shapes of the condition and the values");
  }
  c.SetOutput(0, std::move(shape));
}

Kernel SelectCpu(const BindContext& c) {
  Shape condition = c.shape(0);
  while (condition.rank() < c.shape(1).rank()) condition.Append(1);
  return BindElementwise(c, SelectLoopFor(c.dtype(1)),
                         {.aligned_input = 0, .aligned_shape = std::move(condition)});
}

void SelectV2Shape(ShapeContext& c) {
  ForwardSelectedHandle(c);
  BroadcastShape(c);
}

Kernel SelectV2Cpu(const BindContext& c) { return BindElementwise(c, SelectLoopFor(c.dtype(1))); }

// The lower bound wins over the upper, and a NaN bound is no bound.
template <typename T>
T Clip(T x, T low, T high) {
  if constexpr (kIsComplex<T>) {
    return {Clip(x.real(), low.real(), high.real()), Clip(x.imag(), low.imag(), high.imag())};
  } else {
    const T capped = high < x ? high : x;
    return capped < low ? low : capped;
  }
}
constexpr auto kClip = []<typename T>(T x, T low, T high) { return Clip(x, low, high); };

void ClipShape(ShapeContext& c) {
  for (int i = 1; i <= 2 && c.at_run_time(); ++i) {
    if (c.Input(i).is_scalar() || c.Input(i) == c.Input(0)) continue;
    Fail(Code::kInvalidArgument, c.InputName(i), " must be a scalar or have the input's shape ",
         c.Input(0), ", but it has shape ", c.Input(i));
  }
  c.SetOutput(0, c.Input(0));
}

template <typename T>
void CheckFinite(std::span<const T> values, std::string_view message) {
  const auto is_bad = [](T x) { return !std::isfinite(x); };
  const auto bad = std::ranges::find_if(values, is_bad);
  if (bad == values.end()) return;
  const bool has_nan = std::ranges::any_of(values, [](T x) { return std::isnan(x); });
  const bool has_inf = std::ranges::any_of(values, [](T x) { return std::isinf(x); });
  // Programs search the message for TensorFlow's words.
  Fail(Code::kInvalidArgument, message, " : Tensor had ", has_inf ? "Inf" : "",
       has_inf && has_nan ? " and " : "", has_nan ? "NaN" : "", " values, first at element ",
       bad - values.begin());
}

Kernel CheckNumericsCpu(const BindContext& c) {
  return [&message = c.attrs().String("message")](Step& s) {
    Dispatch<kFloats>(s.input(0).dtype(),
                      [&]<typename T>() { CheckFinite(s.input(0).values<T>(), message); });
    s.SetOutput(0, s.Take(0));
  };
}

constexpr OpSpec CheckOp(const char* signature) {
  return {.signature = signature,
          .attrs = "T: {bfloat16, float16, float32, float64}; message: string",
          .shape = SameShapeAsInput,
          .cpu = CheckNumericsCpu,
          .effect = Effect::kOther,
          .flags = kHalvesAsFloat};
}

constexpr OpSpec kOps[] = {
    {.signature = "Select(condition: bool, t: T, e: T) -> (output: T)",
     .attrs = "T: type",
     .shape = SelectShape,
     .cpu = SelectCpu},
    {.signature = "SelectV2(condition: bool, t: T, e: T) -> (output: T)",
     .attrs = "T: type",
     .shape = SelectV2Shape,
     .cpu = SelectV2Cpu},
    {.signature = "ClipByValue(t: T, clip_value_min: T, clip_value_max: T) -> (output: T)",
     .attrs = "T: numbertype",
     .shape = ClipShape,
     .cpu = Elementwise < kWideReals | kComplexes,
     kClip >,
     .flags = kWidenNarrowTypes},
    CheckOp("CheckNumerics(tensor: T) -> (output: T)"),
    CheckOp("CheckNumericsV2(tensor: T) -> (output: T)"),
};

}  // namespace

OpList SelectOps() { return kOps; }

}  // namespace tenon
