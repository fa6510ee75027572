// A convolution is bilinear in image and filter. It and its two gradient ops are the three partial
// derivatives of one trilinear form, so each has the other two as its gradients.
#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

struct Family {
  const char* forward;
  const char* to_image;
  const char* to_filter;
};

constexpr Family k2D = {"Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"};
constexpr Family k3D = {"Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"};
constexpr Family kDepthwise = {"DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput",
                               "DepthwiseConv2dNativeBackpropFilter"};

Attrs WindowOf(const GradContext& g) {
  Attrs window = g.Pick({"data_format", "dilations", "padding", "strides"});
  if (const AttrValue* paddings = g.attrs().Find("explicit_paddings")) {
    window.Set("explicit_paddings", *paddings);
  }
  return window;
}

template <const Family& kOps>
void Forward(GradContext& g) {
  if (g.Needs(0)) g.Set(0, Op(kOps.to_image, {ShapeOf(g.x(0)), g.x(1), g.dy()}, WindowOf(g)));
  if (g.Needs(1)) g.Set(1, Op(kOps.to_filter, {g.x(0), ShapeOf(g.x(1)), g.dy()}, WindowOf(g)));
}

template <const Family& kOps>
void ToImage(GradContext& g) {
  if (g.Needs(1)) g.Set(1, Op(kOps.to_filter, {g.dy(), ShapeOf(g.x(1)), g.x(2)}, WindowOf(g)));
  if (g.Needs(2)) g.Set(2, Op(kOps.forward, {g.dy(), g.x(1)}, WindowOf(g)));
}

template <const Family& kOps>
void ToFilter(GradContext& g) {
  if (g.Needs(0)) g.Set(0, Op(kOps.to_image, {ShapeOf(g.x(0)), g.dy(), g.x(2)}, WindowOf(g)));
  if (g.Needs(2)) g.Set(2, Op(kOps.forward, {g.x(0), g.dy()}, WindowOf(g)));
}

// Conv is Conv2D or Conv3D with any number of batch axes.
void AnyRank(GradContext& g) {
  const int rank = static_cast<int>(g.attrs().Ints("strides").size());
  const bool is_planar = rank == 4;
  const bool channels_first = g.attrs().String("data_format") == "CHANNELS_FIRST";
  Attrs window = g.Pick({"padding", "strides"});
  if (is_planar) {
    window.Set("data_format", channels_first ? "NCHW" : "NHWC");
    window.Set("explicit_paddings", g.attrs().Get("explicit_paddings"));
  } else if (g.attrs().String("padding") == "EXPLICIT") {
    Fail(Code::kUnimplemented, "the gradient of a 3-D Conv with explicit padding");
  } else {
    window.Set("data_format", channels_first ? "NCDHW" : "NDHWC");
  }
  if (!g.attrs().Ints("dilations").empty()) window.Set("dilations", g.attrs().Get("dilations"));
  const Value batch = Op("Prod", {DimsOf(g.x(), 0, 1 - rank), 0});
  const Value image = Reshape(g.x(), Join({batch, DimsOf(g.x(), 1 - rank)}));
  const Value dy = Reshape(g.dy(), Join({batch, DimsOf(g.y(), 1 - rank)}));
  const Family& ops = is_planar ? k2D : k3D;
  if (g.Needs(0)) {
    g.Set(0, ReshapeLike(Op(ops.to_image, {ShapeOf(image), g.x(1), dy}, window), g.x()));
  }
  if (g.Needs(1)) g.Set(1, Op(ops.to_filter, {image, ShapeOf(g.x(1)), dy}, window));
}

template <const Family& kOps>
constexpr GradientRule kForward = {kOps.forward, Forward<kOps>, kX0 | kX1};
template <const Family& kOps>
constexpr GradientRule kToImage = {kOps.to_image, ToImage<kOps>, kX1 | kX2};
template <const Family& kOps>
constexpr GradientRule kToFilter = {kOps.to_filter, ToFilter<kOps>, kX0 | kX2};

constexpr GradientRule kRules[] = {
    kForward<k2D>,         kToImage<k2D>,
    kToFilter<k2D>,        kForward<k3D>,
    kToImage<k3D>,         kToFilter<k3D>,
    kForward<kDepthwise>,  kToImage<kDepthwise>,
    kToFilter<kDepthwise>, {"Conv", AnyRank, kX0 | kX1},
};

}  // namespace

GradientList ConvGradients() { return kRules; }

}  // namespace tenon::autodiff
