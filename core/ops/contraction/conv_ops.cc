#include "core/ops/contraction/conv_kernels.h"
#include "core/ops/contraction/conv_problem.h"
#include "core/ops/contraction/fused_tail.h"

namespace tenon {
namespace {

using enum ConvKind;

constexpr int RankOf(ConvKind kind) { return kind == k3D ? 5 : 4; }

template <ConvKind kKind>
void ForwardShape(ShapeContext& c) {
  const Shape& filter = c.Input(1);
  if (kKind == kAnyRank && !(c.Input(0).has_rank() && filter.has_rank())) return;
  const ConvProblem problem(kKind, c.attrs(), c.Input(0), filter, c.at_run_time());
  Require(!c.at_run_time() || kKind == kDepthwise || filter.Sub(0, -1).num_elements() > 0,
          "the filter must not be empty, but has shape ", filter);
  SetProductShape(c, problem.OutputShape());
}

template <ConvKind kKind>
Kernel ForwardCpu(const BindContext& c) {
  const ConvProblem problem(kKind, c.attrs(), c.shape(0), c.shape(1), true);
  return BindConvolution(c, problem.Geometry(), ConvResult::kOutput, problem.channels_first(),
                         problem.OutputShape());
}

// The shape that input `i` of a gradient op gives to its result.
Shape SizesAt(const ShapeContext& c, int i) {
  Shape sizes = c.ShapeFromValue(i);
  Require(!c.at_run_time() || sizes.is_fully_known(), c.InputName(i),
          " must be a vector of sizes that are not negative, but is ", sizes);
  return sizes;
}

Shape WithRank(const Shape& sizes, int rank) {
  Require(!sizes.has_rank() || sizes.rank() == rank, "the sizes must have ", rank,
          " values, but are ", sizes);
  return sizes.has_rank() ? sizes : Shape::UnknownDims(rank);
}

// Conv2DBackpropInput may be given just the height and width. The batch is that of its gradient.
Shape CompleteImage(const Attrs& attrs, const Shape& sizes, const Shape& filter,
                    const Shape& gradient) {
  Shape image = sizes;
  if (sizes.rank() == 2) {
    image.Insert(ImageFormat::FromAttrs(attrs, 2).channels_first ? 0 : 2, filter[2]);
    image.Insert(0, kUnknownDim);
  }
  image = WithRank(image, 4);
  image[0] = ShapeContext::Merge(image[0], gradient[0], "input_sizes' and out_backprop's batch");
  return image;
}

void CheckGradient(const ShapeContext& c, ConvKind kind, const Shape& image, const Shape& filter) {
  if (!c.at_run_time()) return;
  Shape expected;
  try {
    expected = ConvProblem(kind, c.attrs(), image, filter, true).OutputShape();
  } catch (const Error& error) {
    // Unlike the forward kernels, TensorFlow's gradients have one code for every fault.
    Fail(Code::kInvalidArgument, error.what());
  }
  Require(c.Input(2) == expected, "out_backprop must have shape ", expected, " for an image ",
          image, " and a filter ", filter, ", but has shape ", c.Input(2));
}

template <ConvKind kKind>
void InputGradientShape(ShapeContext& c) {
  const Shape sizes = SizesAt(c, 0);
  Shape image = kKind == k2D
                    ? CompleteImage(c.attrs(), sizes, c.InputWithRank(1, 4), c.InputWithRank(2, 4))
                    : WithRank(sizes, RankOf(kKind));
  // TensorFlow takes the batch from the gradient alone.
  if (kKind == k2D) image[0] = c.Input(2).dim(0);
  CheckGradient(c, kKind, image, c.Input(1));
  SetProductShape(c, image);
}

template <ConvKind kKind>
Kernel InputGradientCpu(const BindContext& c) {
  const Shape image =
      kKind == k2D ? CompleteImage(c.attrs(), Shape(c.value(0).ToInts()), c.shape(1), c.shape(2))
                   : c.output_shape(0);
  const ConvProblem problem(kKind, c.attrs(), image, c.shape(1), true);
  return BindConvolution(c, problem.Geometry(), ConvResult::kInputGradient,
                         problem.channels_first(), image);
}

template <ConvKind kKind>
void FilterGradientShape(ShapeContext& c) {
  const Shape filter = WithRank(SizesAt(c, 1), RankOf(kKind));
  CheckGradient(c, kKind, c.Input(0), filter);
  c.SetOutput(0, filter);
}

template <ConvKind kKind>
Kernel FilterGradientCpu(const BindContext& c) {
  const ConvProblem problem(kKind, c.attrs(), c.shape(0), c.output_shape(0), true);
  return BindConvolution(c, problem.Geometry(), ConvResult::kFilterGradient,
                         problem.channels_first(), c.output_shape(0));
}

#define REAL_T "T: {float16, bfloat16, float32, float64}; "
#define REAL_OR_INT_T "T: {float16, bfloat16, float32, float64, int32}; "
#define FLOAT_T "T: {float32} = float32; "
#define PADDING_ATTRS \
  "strides: list(int); padding: {SAME, VALID, EXPLICIT}; explicit_paddings: list(int) = []; "
#define DEPTHWISE_ATTRS \
  PADDING_ATTRS "data_format: {NHWC, NCHW} = 'NHWC'; dilations: list(int) = [1, 1, 1, 1]"
#define CONV2D_ATTRS "use_cudnn_on_gpu: bool = true; " DEPTHWISE_ATTRS
#define CONV3D_ATTRS                                                                         \
  REAL_T                                                                                     \
  "strides: list(int) >= 5; padding: {SAME, VALID}; data_format: {NDHWC, NCDHW} = 'NDHWC'; " \
  "dilations: list(int) = [1, 1, 1, 1, 1]"

// What the three ops of every kind of convolution have apart from signatures and attributes.
template <ConvKind kKind>
constexpr OpSpec kForward = {
    .signature = "", .shape = ForwardShape<kKind>, .cpu = ForwardCpu<kKind>};
template <ConvKind kKind>
constexpr OpSpec kInputGradient = {.signature = "",
                                   .shape = InputGradientShape<kKind>,
                                   .cpu = InputGradientCpu<kKind>,
                                   .value_inputs = "input_sizes"};
template <ConvKind kKind>
constexpr OpSpec kFilterGradient = {.signature = "",
                                    .shape = FilterGradientShape<kKind>,
                                    .cpu = FilterGradientCpu<kKind>,
                                    .value_inputs = "filter_sizes"};

constexpr OpSpec Op(OpSpec spec, const char* signature, const char* attrs) {
  spec.signature = signature;
  spec.attrs = attrs;
  spec.flags = kHalvesAsFloat;
  return spec;
}

constexpr OpSpec kOps[] = {
    Op(kForward<k2D>, "Conv2D(input: T, filter: T) -> (output: T)", REAL_OR_INT_T CONV2D_ATTRS),
    Op(kInputGradient<k2D>,
       "Conv2DBackpropInput(input_sizes: int32, filter: T, out_backprop: T) -> (output: T)",
       REAL_OR_INT_T CONV2D_ATTRS),
    Op(kFilterGradient<k2D>,
       "Conv2DBackpropFilter(input: T, filter_sizes: int32, out_backprop: T) -> (output: T)",
       REAL_T CONV2D_ATTRS),

    Op(kForward<kDepthwise>, "DepthwiseConv2dNative(input: T, filter: T) -> (output: T)",
       REAL_T DEPTHWISE_ATTRS),
    Op(kInputGradient<kDepthwise>,
       "DepthwiseConv2dNativeBackpropInput(input_sizes: int32, filter: T, "
       "out_backprop: T) -> (output: T)",
       REAL_T DEPTHWISE_ATTRS),
    Op(kFilterGradient<kDepthwise>,
       "DepthwiseConv2dNativeBackpropFilter(input: T, filter_sizes: int32, "
       "out_backprop: T) -> (output: T)",
       REAL_T DEPTHWISE_ATTRS),

    Op(kForward<k3D>, "Conv3D(input: T, filter: T) -> (output: T)", CONV3D_ATTRS),
    Op(kInputGradient<k3D>,
       "Conv3DBackpropInputV2(input_sizes: Tshape, filter: T, out_backprop: T) -> (output: T)",
       CONV3D_ATTRS "; Tshape: {int32, int64} = int32"),
    Op(kFilterGradient<k3D>,
       "Conv3DBackpropFilterV2(input: T, filter_sizes: int32, out_backprop: T) -> (output: T)",
       CONV3D_ATTRS),

    Op(kForward<kAnyRank>, "Conv(input: T, filter: T) -> (output: T)",
       REAL_OR_INT_T PADDING_ATTRS
       "data_format: {CHANNELS_FIRST, CHANNELS_LAST} = 'CHANNELS_LAST'; "
       "dilations: list(int) = []; batch_dims: int = 1; groups: int = 1"),

    Op(kForward<k2D>, "_FusedConv2D(input: T, filter: T, args: num_args*float32) -> (output: T)",
       FLOAT_T CONV2D_ATTRS TENON_FUSED_ATTRS),
    Op(kForward<kDepthwise>,
       "_FusedDepthwiseConv2D(input: T, filter: T, args: num_args*float32) -> (output: T)",
       FLOAT_T DEPTHWISE_ATTRS TENON_FUSED_ATTRS),
    Op(kInputGradient<k2D>,
       "_FusedConv2DBackpropInput(input_sizes: int32, filter: T, out_backprop: T, "
       "args: num_args*float32) -> (output: T)",
       FLOAT_T CONV2D_ATTRS TENON_FUSED_ATTRS),
};

}  // namespace

OpList ConvOps() { return kOps; }

}  // namespace tenon
