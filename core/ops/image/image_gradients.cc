#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

Value SizeOfImages(const Value& images) { return DimsOf(images, 1, 3); }

Attrs GridOf(const GradContext& g) { return g.Pick({"align_corners", "half_pixel_centers"}); }

// The gradient ops read only the shape and dtype of the images, and take fewer dtypes.
Value ImagesFor(const GradContext& g) {
  return g.dtype(0) == DType::kFloat || g.dtype(0) == DType::kDouble ? g.x()
                                                                     : Cast(g.x(), DType::kFloat);
}

void Resize(GradContext& g) {
  g.Set(0, Cast(Op(g.op_name() + "Grad", {g.dy(), ImagesFor(g)}, GridOf(g)), g.dtype(0)));
}

void ResizeNearest(GradContext& g) {
  g.Set(0, Op("ResizeNearestNeighborGrad", {g.dy(), SizeOfImages(g.x())}, GridOf(g)));
}

std::string ForwardOp(const GradContext& g) {
  return g.op_name().substr(0, g.op_name().find("Grad"));
}

void ResizeGrad(GradContext& g) {
  if (g.Needs(0)) g.Set(0, Op(ForwardOp(g), {g.dy(), SizeOfImages(g.x())}, GridOf(g)));
}

// As in TensorFlow, the scale and the translation get no gradient.
void ScaleAndTranslate(GradContext& g) {
  if (!g.Needs(0)) return;
  const Value gradient =
      Op("ScaleAndTranslateGrad", {g.dy(), Cast(g.x(), DType::kFloat), g.x(2), g.x(3)},
         g.Pick({"antialias", "kernel_type"}));
  g.Set(0, Cast(gradient, g.dtype(0)));
}

void ScaleAndTranslateGrad(GradContext& g) {
  if (!g.Needs(0)) return;
  g.Set(0, Op("ScaleAndTranslate", {g.dy(), SizeOfImages(g.x()), g.x(2), g.x(3)},
              g.Pick({"antialias", "kernel_type"})));
}

// As in TensorFlow, the boxes get the bilinear method's gradient whatever the method is.
void CropAndResize(GradContext& g) {
  if (g.Needs(0)) {
    const Value gradient = Op("CropAndResizeGradImage", {g.dy(), g.x(1), g.x(2), ShapeOf(g.x())},
                              g.Pick({"method"}, {{"T", ImagesFor(g).dtype()}}));
    g.Set(0, Cast(gradient, g.dtype(0)));
  }
  if (g.Needs(1)) g.Set(1, Op("CropAndResizeGradBoxes", {g.dy(), g.x(0), g.x(1), g.x(2)}));
}

// The op and CropAndResize are each other's transposes, so both are one sum as a function of boxes.
void CropAndResizeGradImage(GradContext& g) {
  if (g.Needs(0)) {
    g.Set(0,
          Op("CropAndResize", {g.dy(), g.x(1), g.x(2), SizeOfImages(g.x())}, g.Pick({"method"})));
  }
  if (g.Needs(1)) g.Set(1, Op("CropAndResizeGradBoxes", {g.x(0), g.dy(), g.x(1), g.x(2)}));
}

// TensorFlow's gradient is the inverse warp, which only approximates the transpose.
void ProjectiveTransform(GradContext& g) {
  if (!g.Needs(0)) return;
  const Tensor last_element = Tensor::FromInts(DType::kInt32, {2, 2}, Ints{0, 0, 0, 1});
  const Value matrices = Reshape(Op("PadV2", {g.x(1), last_element, 1.0}), Ints{-1, 3, 3});
  const Value inverses = Reshape(Op("MatrixInverse", {matrices}), Ints{-1, 9});
  const Value transforms = SliceAxis(inverses, 1, 0, 8) / SliceAxis(inverses, 1, 8);
  g.Set(0, Op("ImageProjectiveTransformV2", {g.dy(), transforms, SizeOfImages(g.x())},
              g.Pick({"fill_mode", "interpolation"})));
}

// Value is the largest channel, saturation is range / value, and hue is a constant plus the
// difference of the two channels after the largest, over six times the range. Among equal channels
// the first counts as the largest and the last as the smallest.
void RgbToHsv(GradContext& g) {
  const Value& rgb = g.x();
  const auto one_hot = [&](const Value& channel) {
    return Op("OneHot", {channel, 3, ScalarLike(1, rgb), ScalarLike(0, rgb)});
  };
  const auto dot = [&](const Value& weights) { return Sum(rgb * weights, -1, /*keep_dims=*/true); };
  const auto over = [](const Value& a, const Value& b) { return Op("DivNoNan", {a, b}); };
  const auto dy = [&](int channel) { return SliceAxis(g.dy(), -1, channel, channel + 1); };
  const Value largest = one_hot(Op("ArgMax", {rgb, -1}));
  const Value smallest = one_hot(2 - Op("ArgMin", {Op("ReverseV2", {rgb, Ints{-1}}), -1}));
  const Value others = Op("Roll", {largest, 1, -1}) - Op("Roll", {largest, 2, -1});
  const Value value = dot(largest);
  const Value range = dot(largest - smallest);
  const Value hue = over(others - over(dot(others), range) * (largest - smallest), range * 6);
  // As in TensorFlow, a channel at zero does not move the saturation.
  const Value saturation = Where(Op("Greater", {rgb, 0.0}),
                                 over(over(dot(smallest), value) * largest - smallest, value));
  g.Set(0, dy(0) * hue + dy(1) * saturation + dy(2) * largest);
}

constexpr GradientRule kRules[] = {
    {"ResizeBilinear", Resize, kX0},
    {"ResizeBicubic", Resize, kX0},
    {"ResizeNearestNeighbor", ResizeNearest},
    {"ResizeBilinearGrad", ResizeGrad},
    {"ResizeBicubicGrad", ResizeGrad},
    {"ResizeNearestNeighborGrad", ResizeGrad},
    {"ScaleAndTranslate", ScaleAndTranslate, kX0 | kX2 | kX3},
    {"ScaleAndTranslateGrad", ScaleAndTranslateGrad, kX2 | kX3},
    {"CropAndResize", CropAndResize, kX0 | kX1 | kX2},
    {"CropAndResizeGradImage", CropAndResizeGradImage, kX0 | kX1 | kX2},
    {"ImageProjectiveTransformV2", ProjectiveTransform, kX1},
    {"ImageProjectiveTransformV3", ProjectiveTransform, kX1},
    {"RGBToHSV", RgbToHsv, kX0},
};

}  // namespace

GradientList ImageGradients() { return kRules; }

}  // namespace tenon::autodiff
