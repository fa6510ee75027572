// Matrix products and convolutions, with the tails that passes have fused into them.
#include <algorithm>
#include <optional>

#include "core/device_ops/lowerings.h"
#include "core/ops/contraction/conv_problem.h"
#include "core/ops/contraction/einsum_equation.h"
#include "core/ops/op.h"

namespace tenon::device {
namespace {

constexpr int kOut = LoopAxis::kOut;

// activation(product * scale + bias + residual), as core/ops/contraction/fused_tail.h has it.
struct Tail {
  Tail(Builder& b, const Shape& product) {
    const Attrs& attrs = b.attrs();
    if (!b.op_name().starts_with('_')) return;
    int next = b.InputRange("args").begin;
    const auto take = [&](std::string_view flag) {
      return attrs.Bool(flag) ? b.In(next++) : Array();
    };
    scale_input = next;
    scale = take("has_scale");
    bias = take("has_bias");
    residual = take("has_residual");
    activation = attrs.String("activation");
    alpha = attrs.Float("alpha");
    beta = attrs.Float("beta");
    if (b.op_name() != "_FusedEinsum") return;
    // Its vectors may cover several of the product's last axes.
    for (Array* vector : {&scale, &bias}) {
      for (int first = product.rank(); first >= 0 && vector->rank() == 1; --first) {
        if (product.Sub(first).num_elements() != vector->size()) continue;
        *vector = vector->Reshaped(product.Sub(first));
        break;
      }
    }
  }

  struct Fused {
    Array bias;
    Array residual;
    Instruction activation = kNoActivation;
  };

  // Hands the whole tail, or else none of it, to the command that writes `out`.
  Fused Fuse(const Array& out, int64_t columns) {
    // In training, a bias that is a variable comes as a residual that broadcasts.
    if (!bias && residual && residual.size() != out.size()) std::swap(bias, residual);
    if (scale || (residual && residual.size() != out.size()) ||
        (bias && (bias.size() != columns || bias.lengths != out.lengths.Sub(-bias.rank())))) {
      return {};
    }
    Fused fused = {std::exchange(bias, {}), std::exchange(residual, {})};
    if (activation != "none") {
      fused.activation =
          Activated(std::exchange(activation, "none"), 0, alpha, beta).node().instruction;
    }
    return fused;
  }

  // `product` may be `out`.
  void Store(Builder& b, const Array& out, const Array& product) const {
    if (out.buffer == product.buffer && !scale && !bias && !residual && activation == "none")
      return;
    Expr value = product;
    if (scale) value = value * scale;
    if (bias) value = value + bias;
    if (residual) value = value + residual;
    b.Store(out, Activated(activation, value, alpha, beta));
  }

  int scale_input = 0;
  Array scale;
  Array bias;
  Array residual;
  std::string_view activation = "none";
  float alpha = 0;
  float beta = 0;
};

using Axes = std::vector<LoopAxis>;

int64_t SizeOf(const Axes& axes) { return CountIterations(axes); }

// The stride of the one axis that `axes` amount to in a tensor, if they do.
std::optional<int64_t> JointStride(const Axes& axes, int tensor) {
  for (size_t i = 1; i < axes.size(); ++i) {
    if (axes[i - 1].strides[tensor] != axes[i].strides[tensor] * axes[i].size) return {};
  }
  return axes.empty() ? 0 : axes.back().strides[tensor];
}

// One of the three tensors, with these axes in this order.
Array Along(const Array& dense, int tensor, std::initializer_list<const Axes*> groups) {
  StridedView view{Shape()};
  for (const Axes* group : groups) {
    for (const LoopAxis& axis : *group) {
      view.lengths.Append(axis.size);
      view.strides.Append(axis.strides[tensor]);
    }
  }
  return dense.Viewed(view);
}

// Describes a factor as a batch of matrices, and first copies it if it is not one.
Gemm::Matrix AsMatrices(Builder& b, Array& factor, int tensor, const Axes& batch, const Axes& rows,
                        const Axes& columns) {
  const auto batch_stride = JointStride(batch, tensor);
  const auto row_stride = JointStride(rows, tensor);
  const auto column_stride = JointStride(columns, tensor);
  const int64_t height = SizeOf(rows);
  const int64_t width = SizeOf(columns);
  if (batch_stride && row_stride && column_stride) {
    if ((width == 1 || *column_stride == 1) && (height == 1 || *row_stride >= width)) {
      return {height == 1 ? width : *row_stride, *batch_stride, false};
    }
    if ((height == 1 || *row_stride == 1) && *column_stride >= height) {
      return {*column_stride, *batch_stride, true};
    }
  }
  factor = b.Dense(Along(factor, tensor, {&batch, &rows, &columns}));
  return {width, height * width, false};
}

// Output 0 is the tail of the sum over `axes` of x * y. All three are dense.
void Contract(Builder& b, const Axes& axes, Array x, Array y, const Shape& shape, Tail tail) {
  Accept(x.dtype == y.dtype && x.dtype == b.output_dtype(0) && x.size() > 0 && y.size() > 0);
  Axes batch, rows, columns, depth, lone;
  for (const LoopAxis& axis : axes) {
    if (axis.size == 1) continue;
    const auto [in_x, in_y, in_out] = axis.strides;
    if (in_out == 0) {
      (in_x != 0 && in_y != 0 ? depth : lone).push_back(axis);
    } else {
      (in_y == 0 ? rows : in_x == 0 ? columns : batch).push_back(axis);
    }
  }
  for (Axes* group : {&batch, &rows, &columns, &depth}) {
    const int by = group == &depth ? 0 : kOut;
    std::ranges::sort(*group, std::greater(),
                      [&](const LoopAxis& axis) { return axis.strides[by]; });
  }
  Gemm gemm{x.dtype, SizeOf(batch), SizeOf(rows), SizeOf(columns), SizeOf(depth)};

  const Array out = b.Out(0);
  const Array product = out.lengths == shape ? out : b.Temporary(out.dtype, shape);
  const Array place = Along(product, kOut, {&batch, &rows, &columns});
  if (place.size() != product.size()) b.Store(product, 0);  // Only a diagonal is written.
  const Array result = place.is_dense() ? place : b.Temporary(out.dtype, place.lengths);
  if (!lone.empty()) {
    const Array left = Along(x, 0, {&batch, &rows, &columns, &depth, &lone});
    std::vector<bool> summed(left.rank(), true);
    std::fill_n(summed.begin(), place.rank(), false);
    b.Combine(result, Combiner::kSum, left * Along(y, 1, {&batch, &rows, &columns, &depth, &lone}),
              left.lengths, summed);
  } else {
    gemm.a = AsMatrices(b, x, 0, batch, rows, depth);
    gemm.b = AsMatrices(b, y, 1, batch, depth, columns);
    Tail::Fused fused;
    if (result.buffer == out.buffer && gemm.batch == 1) fused = tail.Fuse(out, gemm.n);
    gemm.activation = fused.activation;
    b.Emit(gemm, {result, x, y, fused.bias, fused.residual});
  }
  if (result.buffer != place.buffer) b.Store(place, result);
  tail.Store(b, out, product);
}

void MatMul(Builder& b) {
  const bool is_batched = b.op_name().starts_with("Batch");
  const bool flips[] = {b.attrs().Bool(is_batched ? "adj_x" : "transpose_a"),
                        b.attrs().Bool(is_batched ? "adj_y" : "transpose_b")};
  const Shape& x = b.shape(0);
  const Shape& y = b.shape(1);
  const Shape product = Concat(BroadcastShapes(x.Sub(0, -2), y.Sub(0, -2)),
                               {x.dim(flips[0] ? -1 : -2), y.dim(flips[1] ? -2 : -1)});
  const Shape strides[] = {BroadcastingStrides(x), BroadcastingStrides(y),
                           BroadcastingStrides(product)};
  const auto stride = [&](int tensor, int from_end) {
    return from_end <= strides[tensor].rank() ? strides[tensor].dim(-from_end) : 0;
  };
  Axes axes = {
      {product.dim(-2), {stride(0, flips[0] ? 1 : 2), 0, stride(kOut, 2)}},
      {product.dim(-1), {0, stride(1, flips[1] ? 2 : 1), stride(kOut, 1)}},
      {x.dim(flips[0] ? -2 : -1), {stride(0, flips[0] ? 2 : 1), stride(1, flips[1] ? 1 : 2), 0}}};
  for (int i = 3; i <= product.rank(); ++i) {
    axes.push_back({product.dim(-i), {stride(0, i), stride(1, i), stride(kOut, i)}});
  }
  Contract(b, axes, b.In(0), b.In(1), product, Tail(b, product));
}

void Einsum(Builder& b) {
  const EinsumEquation equation(b.attrs().String("equation"));
  const bool is_unary = equation.inputs().size() == 1;
  std::vector<Shape> shapes = {b.shape(0)};
  if (!is_unary) shapes.push_back(b.shape(1));
  const Shape product = equation.OutputShape(shapes);
  const Array y = is_unary ? b.Temporary(b.dtype(0), {}) : b.In(1);
  if (is_unary) b.Store(y, 1);
  Contract(b, equation.LoopAxes(shapes, product), b.In(0), y, product, Tail(b, product));
}

// A convolution op's problem, in the terms of the primitive.
class ConvLowering {
 public:
  ConvLowering(Builder& b, Convolution::Result result, const Shape& image, const Shape& filter)
      : b_(b), problem_(KindOf(b.op_name()), b.attrs(), image, filter, true) {
    Accept(image.num_elements() > 0 && filter.num_elements() > 0);
    const ConvGeometry geometry = problem_.Geometry();
    work_ = {result,          b.output_dtype(0),    geometry.batch,
             geometry.groups, geometry.in_channels, geometry.out_channels};
    filter_shape_ = {geometry.taps(), geometry.in_channels, geometry.output_width()};
    is_pointwise_ = geometry.groups == 1 && !problem_.channels_first();
    is_depthwise_ = result == Convolution::Result::kOutput && image.rank() == 4 &&
                    geometry.groups > 1 && geometry.in_channels == 1 && geometry.out_channels == 1;
    padded_shape_ = {geometry.batch};
    for (int i = 0; i < 3; ++i) {
      const ConvAxis& axis = geometry.axes[i];
      is_pointwise_ &= axis.is_identity();
      Slide& slide = work_.axes[i];
      slide = {axis.input, axis.output, axis.taps, axis.stride, axis.dilation, axis.pad};
      int64_t added = 0;
      if (!slide.IsSymmetric() && !is_depthwise_) {
        const int64_t reach = (axis.output - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
        slide.input = std::max(axis.input + axis.pad, reach);
        added = std::exchange(slide.pad, 0);
      }
      if (i < 5 - image.rank()) continue;
      padded_shape_.Append(slide.input);
      added_before_.Append(added);
    }
    padded_shape_.Append(geometry.input_width());
  }

  void Forward() {
    const Shape shape = problem_.OutputShape();
    Tail tail(b_, shape);
    const Array filter = Filter(!is_pointwise_ && !is_depthwise_, &tail);
    if (is_pointwise_) {
      const int64_t ins = work_.in_channels;
      const int64_t outs = work_.out_channels;
      const Axes axes = {
          {shape.num_elements() / outs, {ins, 0, outs}}, {outs, {0, 1, 1}}, {ins, {1, outs, 0}}};
      return Contract(b_, axes, b_.In(0), filter, shape, tail);
    }
    const Array out = b_.Out(0);
    const Shape last = Last(Array(0, out.dtype, shape)).lengths;
    const bool is_direct = !problem_.channels_first() && out.lengths == shape;
    const Array product = is_direct ? out : b_.Temporary(out.dtype, last);
    const Tail::Fused fused = is_direct ? tail.Fuse(out, last.dim(-1)) : Tail::Fused();
    work_.activation = fused.activation;
    if (is_depthwise_) {
      b_.Emit(Depthwise{work_.dtype, work_.batch, work_.groups, work_.axes[1], work_.axes[2],
                        fused.activation},
              {product, PaddedImage(), filter, fused.bias, fused.residual});
    } else {
      b_.Emit(work_, {PaddedImage(), filter, product, fused.bias, fused.residual});
    }
    tail.Store(b_, Last(out), product);
  }

  void ImageGradient() {
    const Array out = Last(b_.Out(0));
    const bool is_direct = !problem_.channels_first() && out.lengths == padded_shape_;
    const Array padded = is_direct ? out : b_.Temporary(out.dtype, padded_shape_);
    b_.Emit(work_, {padded, Filter(true, nullptr), OutputGradient()});
    Tail(b_, out.lengths).Store(b_, out, Interior(padded, out.lengths));
  }

  void FilterGradient() {
    const Array out = b_.Out(0).Reshaped(filter_shape_).Permuted({2, 0, 1});
    const Array gradient = b_.Temporary(out.dtype, out.lengths);
    b_.Emit(work_, {PaddedImage(), gradient, OutputGradient()});
    b_.Store(out, gradient);
  }

 private:
  static ConvKind KindOf(std::string_view op) {
    if (op.find("Depthwise") != std::string_view::npos) return ConvKind::kDepthwise;
    return op.starts_with("Conv3D") ? ConvKind::k3D : ConvKind::k2D;
  }

  Array Last(const Array& image) const { return ChannelsLast(image, problem_.channels_first()); }

  Array Interior(Array padded, const Shape& image) const {
    for (int i = 0; i < added_before_.rank(); ++i)
      padded.Narrow(i + 1, added_before_[i], image[i + 1]);
    return padded;
  }

  // cuDNN pads both ends alike, so any other padding is made real.
  Array PaddedImage() {
    const Array image = Last(b_.In(0));
    if (image.lengths == padded_shape_) return b_.Dense(image);
    Array padded = b_.Temporary(image.dtype, padded_shape_);
    b_.Store(padded, 0);
    b_.Store(Interior(padded, image.lengths), image);
    return padded;
  }

  Array OutputGradient() {
    Accept(b_.shape(2) == problem_.OutputShape());
    return b_.Dense(Last(b_.In(2)));
  }

  // A constant filter is rearranged once, and takes over a constant scale from `tail`.
  Array Filter(bool outputs_first, Tail* tail) {
    const Tensor* filter = b_.constant(1);
    if (filter == nullptr) {
      const Array given = b_.In(1).Reshaped(filter_shape_);
      return outputs_first ? b_.Dense(given.Permuted({2, 0, 1})) : given;
    }
    const Tensor* scale = nullptr;
    if (tail != nullptr && tail->scale && tail->scale.lengths == filter_shape_.Sub(-1)) {
      scale = b_.constant(tail->scale_input);
    }
    std::string layout = StrCat("filter ", outputs_first, filter_shape_);
    if (scale != nullptr) {
      layout.append(scale->data<char>(), scale->bytes());
      tail->scale = Array();
    }
    return b_.Derived(*filter, layout, [&] {
      Tensor made = filter->Reshaped(filter_shape_);
      if (scale != nullptr) made = CallOp1("Mul", {made, *scale});
      if (!outputs_first) return made;
      return CallOp1("Transpose", {made, Tensor::Vector<int32_t>({2, 0, 1})});
    });
  }

  Builder& b_;
  const ConvProblem problem_;
  Convolution work_{};
  Shape filter_shape_;  // Taps, input channels of a group, and all output channels.
  Shape padded_shape_;
  Shape added_before_;
  bool is_pointwise_ = false;
  bool is_depthwise_ = false;
};

void Conv(Builder& b) {
  ConvLowering(b, Convolution::Result::kOutput, b.shape(0), b.shape(1)).Forward();
}

void ConvImageGradient(Builder& b) {
  const Shape& image = b.output_shape(0);
  // Otherwise a fused residual has made the output larger than the image.
  Accept(b.shape(0).num_elements() == 2 || Shape(b.Ints(0)) == image);
  ConvLowering(b, Convolution::Result::kImage, image, b.shape(1)).ImageGradient();
}

void ConvFilterGradient(Builder& b) {
  ConvLowering(b, Convolution::Result::kFilter, b.shape(0), b.output_shape(0)).FilterGradient();
}

constexpr Lowering kLowerings[] = {
    {"BatchMatMul BatchMatMulV2 BatchMatMulV3 MatMul _FusedMatMul", MatMul},
    {"Einsum _FusedEinsum", Einsum},
    {"Conv2D Conv3D DepthwiseConv2dNative _FusedConv2D _FusedDepthwiseConv2D", Conv},
    {"Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput "
     "_FusedConv2DBackpropInput",
     ConvImageGradient},
    {"Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter",
     ConvFilterGradient},
};

}  // namespace

Lowerings ProductLowerings() { return kLowerings; }

}  // namespace tenon::device
