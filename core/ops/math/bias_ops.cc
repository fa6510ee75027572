// Adding a value to each channel, and summing the gradient for it.
#include "core/ops/math/elementwise.h"
#include "core/ops/math/reduction.h"

namespace tenon {
namespace {

int ChannelAxis(const Attrs& attrs, int rank) {
  const AttrValue* format = attrs.Find("data_format");
  return format != nullptr && format->String() == "NCHW" ? 1 : rank - 1;
}

void BiasAddShape(ShapeContext& c) {
  Shape value = c.InputWithMinRank(0, 2);
  const Dim bias_length = c.InputWithRank(1, 1)[0];
  if (value.has_rank()) {
    Dim& channels = value[ChannelAxis(c.attrs(), value.rank())];
    channels = c.Merge(bias_length, channels, "bias length and channel count");
  }
  c.SetOutput(0, std::move(value));
}

Kernel BiasAddCpu(const BindContext& c) {
  const int rank = c.shape(0).rank();
  Shape bias = Shape::Filled(rank, 1);
  bias[ChannelAxis(c.attrs(), rank)] = c.shape(1)[0];
  return BindElementwise(c, AddLoop(c.dtype(0)),
                         {.aligned_input = 1, .aligned_shape = std::move(bias)});
}

void BiasAddGradShape(ShapeContext& c) {
  const Shape shape = c.InputWithMinRank(0, 2);
  c.SetOutput(0, {shape.dim(ChannelAxis(c.attrs(), shape.rank()))});
}

Kernel BiasAddGradCpu(const BindContext& c) {
  return BindReduction(c, AxisSet().set().reset(ChannelAxis(c.attrs(), c.shape(0).rank())),
                       SumReducer(c.dtype(0)));
}

constexpr char kAttrs[] = "T: numbertype; data_format: {NHWC, NCHW} = 'NHWC'";

constexpr OpSpec kOps[] = {
    BinaryOp("BiasAdd(value: T, bias: T) -> (output: T)", kAttrs, BiasAddCpu, kWidenNarrowTypes,
             BiasAddShape),
    BinaryOp("BiasAddV1(value: T, bias: T) -> (output: T)", "T: numbertype", BiasAddCpu,
             kWidenNarrowTypes, BiasAddShape),
    {.signature = "BiasAddGrad(out_backprop: T) -> (output: T)",
     .attrs = kAttrs,
     .shape = BiasAddGradShape,
     .cpu = BiasAddGradCpu,
     .flags = kWidenNarrowTypes},
};

}  // namespace

OpList BiasOps() { return kOps; }

}  // namespace tenon
