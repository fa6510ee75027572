// Batch and response normalisation.
#include <algorithm>
#include <string>

#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

Value AsFloat(const Value& x) { return Cast(x, DType::kFloat); }

// As in TensorFlow, gradients flow only from the first output, and not to the given moments.
void BatchNorm(GradContext& g) {
  constexpr std::string_view kStem = "FusedBatchNorm";
  const bool is_training = g.attrs().Bool("is_training");
  Values saved = {AsFloat(is_training ? g.y(3) : g.x(3)), AsFloat(is_training ? g.y(4) : g.x(4))};
  if (g.num_outputs() > 5) saved.push_back(AsFloat(g.y(5)));
  const Values gradients = OpN(StrCat(kStem, "Grad", g.op_name().substr(kStem.size())),
                               {g.dy(), g.x(), AsFloat(g.x(1)), saved},
                               g.Pick({"data_format", "epsilon", "is_training"}));
  for (const int i : {0, 1, 2}) g.Set(i, Cast(gradients[i], g.dtype(i)));
}

// Moves between images and vectors with an element for each channel.
class Channels {
 public:
  explicit Channels(const std::string& format) {
    for (int axis = 0; axis < std::ssize(format); ++axis) {
      shape_.push_back(format[axis] == 'C' ? -1 : 1);
      if (format[axis] != 'C') others_.push_back(axis);
    }
  }

  Value Spread(const Value& vector) const { return Reshape(AsFloat(vector), shape_); }
  Value Mean(const Value& image) const {
    return Op("Mean", {image, others_}, {{"keep_dims", true}});
  }
  Value Total(const Value& image) const { return Sum(image, others_); }

 private:
  Ints shape_;
  Ints others_;
};

// With r = 1 / deviation and n = (x - mean) * r, the op maps an image v to scale * r * P(v), the
// sum of v * n, and the sum of v. P is the identity in inference. In training it removes the parts
// along 1 and n, and r * P is also the derivative of n by x.
void BatchNormGrad(GradContext& g) {
  const bool is_training = g.attrs().Bool("is_training");
  const Channels channels(g.attrs().String("data_format"));
  const Value v = AsFloat(g.x(0));
  const Value x = AsFloat(g.x(1));
  const Value scale = channels.Spread(g.x(2));
  // The saved moments would hide from still higher orders that they depend on x.
  const Value centred = x - (is_training ? channels.Mean(x) : channels.Spread(g.x(3)));
  const Value variance = is_training ? channels.Mean(Square(centred)) : channels.Spread(g.x(4));
  const Value r = Op("Rsqrt", {variance + g.attrs().Float("epsilon")});
  const Value n = centred * r;
  const auto project = [&](const Value& image) {
    return is_training ? image - channels.Mean(image) - n * channels.Mean(image * n) : image;
  };
  const Value a = AsFloat(g.dy(0));
  const Value b = channels.Spread(g.dy(1));
  if (g.Needs(0)) {
    g.Set(0, Cast(scale * r * project(a) + b * n + channels.Spread(g.dy(2)), g.dtype(0)));
  }
  if (!g.Needs(1) && !g.Needs(2)) return;
  const Value by_scale = a * project(v) * r;
  if (g.Needs(2)) g.Set(2, channels.Total(by_scale));
  if (!g.Needs(1)) return;
  if (!is_training) return g.Set(1, Cast(b * r * v, g.dtype(1)));
  const Value by_n = b * v - scale * r * (a * channels.Mean(v * n) + v * channels.Mean(a * n));
  g.Set(1, Cast(r * (project(by_n) - n * (scale * channels.Mean(by_scale))), g.dtype(1)));
}

void ResponseNorm(GradContext& g) {
  g.Set(0,
        Op("LRNGrad", {g.dy(), g.x(), g.y()}, g.Pick({"alpha", "beta", "bias", "depth_radius"})));
}

// The sum of each channel's neighbours, which is its own transpose.
Value WindowSum(const Value& x, int64_t radius) {
  const Value channels = DimOf(x, -1);
  const Value ones = Op("Fill", {Join({channels, channels}), ScalarLike(1, x)});
  const Value reach = Op("Minimum", {channels, std::min<int64_t>(radius, kToEnd)});
  return MatMul(x, Op("MatrixBandPart", {ones, reach, reach}));
}

// With W the window sum and n = bias + alpha * W(x^2), the op maps v, x and y to
// v * n^-beta + k * x * W(v * y / n), where k = -2 * alpha * beta.
void ResponseNormGrad(GradContext& g) {
  const auto window = [&](const Value& x) { return WindowSum(x, g.attrs().Int("depth_radius")); };
  const double alpha = g.attrs().Float("alpha");
  const double beta = g.attrs().Float("beta");
  const double k = -2 * alpha * beta;
  const Value& v = g.x(0);
  const Value& x = g.x(1);
  const Value& y = g.x(2);
  const Value n = window(Square(x)) * alpha + g.attrs().Float("bias");
  const Value by_ratio = window(g.dy() * x) * k / n;
  const Value by_v = g.dy() * Op("Pow", {n, -beta});
  if (g.Needs(0)) g.Set(0, by_v + by_ratio * y);
  if (g.Needs(2)) g.Set(2, by_ratio * v);
  if (!g.Needs(1)) return;
  const Value by_n = (by_v * -beta - by_ratio * y) * v / n;
  g.Set(1, g.dy() * window(v * y / n) * k + x * window(by_n) * (2 * alpha));
}

constexpr Kept kNormKept = kX0 | kX1 | kX3 | kX4 | kY3 | kY4 | kY5;

constexpr GradientRule kRules[] = {
    {"FusedBatchNorm", BatchNorm, kNormKept},
    {"FusedBatchNormV2", BatchNorm, kNormKept},
    {"FusedBatchNormV3", BatchNorm, kNormKept},
    {"FusedBatchNormGrad", BatchNormGrad, kAllX},
    {"FusedBatchNormGradV2", BatchNormGrad, kAllX},
    {"FusedBatchNormGradV3", BatchNormGrad, kAllX},
    {"LRN", ResponseNorm, kX0 | kY0},
    {"LRNGrad", ResponseNormGrad, kAllX},
};

}  // namespace

GradientList NormalizationGradients() { return kRules; }

}  // namespace tenon::autodiff
