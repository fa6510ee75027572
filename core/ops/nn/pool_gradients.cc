// Pooling, and the other ops that slide a window.
#include <limits>

#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

Attrs WindowOf(const GradContext& g) {
  return g.Pick({"data_format", "ksize", "padding", "strides"});
}

void AvgPool(GradContext& g) {
  g.Set(0, Op(g.op_name() + "Grad", {ShapeOf(g.x()), g.dy()}, WindowOf(g)));
}

void AvgPoolGrad(GradContext& g) {
  g.Set(1, Op(g.op_name() == "AvgPoolGrad" ? "AvgPool" : "AvgPool3D", {g.dy()}, WindowOf(g)));
}

void MaxPool(GradContext& g) {
  Attrs window = WindowOf(g);
  if (const AttrValue* paddings = g.attrs().Find("explicit_paddings")) {
    window.Set("explicit_paddings", *paddings);
  }
  g.Set(0, Op(g.op_name() + "Grad", {g.x(), g.y(), g.dy()}, std::move(window)));
}

void MaxPoolV2(GradContext& g) {
  g.Set(0, Op("MaxPoolGradV2", {g.x(), g.y(), g.dy(), g.x(1), g.x(2)},
              g.Pick({"data_format", "padding"})));
}

// MaxPoolGradGrad takes no explicit padding, so pad the image with what is never a maximum.
Value GatherFromPaddedMaxima(GradContext& g) {
  const Tensor paddings =
      Tensor::FromInts(DType::kInt64, {4, 2}, g.attrs().Ints("explicit_paddings"));
  const Value image = Op("PadV2", {g.x(0), paddings, -std::numeric_limits<double>::infinity()});
  return Op("MaxPoolGradGrad", {image, g.x(1), Op("Pad", {g.dy(), paddings})},
            g.Pick({"data_format", "ksize", "strides"}, {{"padding", "VALID"}}));
}

// A Grad op scatters its third input to the maxima, and a GradGrad op gathers from them. Each is
// the other's transpose.
void Transposed(GradContext& g, std::string_view transpose) {
  for (const int i : {0, 1}) {
    if (g.Needs(i)) g.Set(i, ZerosLike(g.x(i)));
  }
  if (!g.Needs(2)) return;
  if (g.num_inputs() == 5) {
    g.Set(2, Op(transpose, {g.x(0), g.x(1), g.dy(), g.x(3), g.x(4)},
                g.Pick({"data_format", "padding"})));
  } else if (g.attrs().String("padding") == "EXPLICIT") {
    g.Set(2, GatherFromPaddedMaxima(g));
  } else {
    g.Set(2, Op(transpose, {g.x(0), g.x(1), g.dy()}, WindowOf(g)));
  }
}

void MaxPoolWithArgmax(GradContext& g) {
  Value positions = Cast(g.y(1), DType::kInt64) + 1;
  if (!g.attrs().Bool("include_batch_in_index")) {
    const Value image_size = Op("Prod", {Cast(DimsOf(g.x(), 1), DType::kInt64), 0});
    const Value starts = Iota(DimOf(g.x(), 0, DType::kInt64)) * image_size;
    positions = positions + Reshape(starts, Ints{-1, 1, 1, 1});
  }
  g.Set(0, ScatterBack(g.dy(), positions, g.x()));
}

void Dilation(GradContext& g) {
  for (const int i : {0, 1}) {
    if (!g.Needs(i)) continue;
    g.Set(i, Op(i == 0 ? "Dilation2DBackpropInput" : "Dilation2DBackpropFilter",
                {g.x(0), g.x(1), g.dy()}, g.Pick({"padding", "rates", "strides"})));
  }
}

void Patches(GradContext& g) {
  Attrs window = g.Pick({"ksizes", "padding", "strides"});
  if (const AttrValue* rates = g.attrs().Find("rates")) window.Set("rates", *rates);
  g.Set(0, ScatterBack(g.dy(), Op(g.op_name(), {Positions(g.x())}, std::move(window)), g.x()));
}

constexpr Kept kMaxima = kX0 | kX1 | kX3 | kX4;

constexpr GradientRule kRules[] = {
    {"AvgPool", AvgPool},
    {"AvgPool3D", AvgPool},
    {"AvgPoolGrad", AvgPoolGrad},
    {"AvgPool3DGrad", AvgPoolGrad},
    {"MaxPool", MaxPool, kX0 | kY0},
    {"MaxPool3D", MaxPool, kX0 | kY0},
    {"MaxPoolV2", MaxPoolV2, kAllX | kY0},
    {"MaxPoolWithArgmax", MaxPoolWithArgmax, kY1},
    {"MaxPoolGrad", [](GradContext& g) { Transposed(g, "MaxPoolGradGrad"); }, kMaxima},
    {"MaxPoolGradGrad", [](GradContext& g) { Transposed(g, "MaxPoolGrad"); }, kMaxima},
    {"MaxPoolGradV2", [](GradContext& g) { Transposed(g, "MaxPoolGradGradV2"); }, kMaxima},
    {"MaxPoolGradGradV2", [](GradContext& g) { Transposed(g, "MaxPoolGradV2"); }, kMaxima},
    {"MaxPool3DGrad", [](GradContext& g) { Transposed(g, "MaxPool3DGradGrad"); }, kMaxima},
    {"MaxPool3DGradGrad", [](GradContext& g) { Transposed(g, "MaxPool3DGrad"); }, kMaxima},
    {"Dilation2D", Dilation, kAllX},
    {"ExtractImagePatches", Patches},
    {"ExtractVolumePatches", Patches},
};

}  // namespace

GradientList PoolGradients() { return kRules; }

}  // namespace tenon::autodiff
