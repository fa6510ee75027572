#include "core/train/losses.h"

namespace tenon::train {
namespace {

using autodiff::Ints;
using autodiff::Op;
using autodiff::Value;

constexpr double kEpsilon = 1e-7;  // How near to 0 and 1 Keras lets a probability come.

Value Flatten(const Value& x) { return Op("Reshape", {x, Ints{-1}}); }

// One row for each example.
Value AsRows(const Value& x) {
  const Value classes = Op("GatherV2", {Op("Shape", {x}), Op("Sub", {Op("Rank", {x}), 1}), 0});
  return Op("Reshape", {x, Op("Pack", {x.builder().Constant(Tensor::Scalar(-1)), classes})});
}

Value Clip(const Value& x) { return Op("Maximum", {Op("Minimum", {x, 1 - kEpsilon}), kEpsilon}); }

Value Log(const Value& x) { return Op("Log", {x}); }

Value SumOfClasses(const Value& x) { return Op("Sum", {x, Ints{-1}}, {{"keep_dims", true}}); }

}  // namespace

Value MeanOfAll(const Value& x) { return x.rank() == 0 ? x : Op("Mean", {Flatten(x), Ints{0}}); }

void Loss::CheckLabels(const Shape& output, const Shape& labels) const {
  const bool is_sparse = kind == Kind::kSparseCategoricalCrossentropy;
  const Shape expected = is_sparse ? output.Sub(0, -1) : output;
  Require(labels.IsCompatibleWith(expected) || labels.IsCompatibleWith(Concat(expected, {1})) ||
              Concat(labels, {1}).IsCompatibleWith(expected),
          "the output has shape ", output, ", so the labels must have shape ", expected,
          ", but they have ", labels);
}

Value Loss::Of(const Value& output, const Value& given) const {
  Require(Contains(kFloats | kHalves, output.dtype()), "a loss needs an output of floats, not ",
          output.dtype());
  if (kind == Kind::kSparseCategoricalCrossentropy) {
    const Value logits = AsRows(from_logits ? output : Log(Clip(output)));
    return MeanOfAll(Op("SparseSoftmaxCrossEntropyWithLogits", {logits, Flatten(given)}));
  }
  const Value labels = Op("Reshape", {given, Op("Shape", {output})});
  switch (kind) {
    case Kind::kMeanSquaredError:
      return MeanOfAll(Op("SquaredDifference", {output, labels}));
    case Kind::kMeanAbsoluteError:
      return MeanOfAll(Op("Abs", {output - labels}));
    case Kind::kHuber: {
      Require(huber_delta > 0, "the Huber loss needs a positive delta, not ", huber_delta);
      const Value error = Op("Abs", {output - labels});
      const Value quadratic = Op("Minimum", {error, huber_delta});
      return MeanOfAll(quadratic * (error - 0.5 * quadratic));
    }
    case Kind::kBinaryCrossentropy: {
      if (from_logits) return MeanOfAll(Op("Softplus", {output}) - output * labels);
      const Value p = Clip(output);
      return -MeanOfAll(labels * Log(p) + (1 - labels) * Log(1 - p));
    }
    case Kind::kCategoricalCrossentropy:
      if (from_logits) {
        return MeanOfAll(Op("SoftmaxCrossEntropyWithLogits", {AsRows(output), AsRows(labels)}));
      }
      return -MeanOfAll(SumOfClasses(labels * Log(Clip(output / SumOfClasses(output)))));
    default:
      Fail(Code::kInvalidArgument, static_cast<int>(kind), " is not a kind of loss");
  }
}

}  // namespace tenon::train
