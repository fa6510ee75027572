// Pooling, normalisation and losses.
#include <numeric>

#include "core/device_ops/lowerings.h"
#include "core/ops/nn/window.h"

namespace tenon::device {
namespace {

using enum Function;

bool HasChannelsFirst(const Builder& b) {
  return b.attrs().String("data_format").starts_with("NC");
}

// Calls `emit` with a dense, channels-last array, which becomes output 0.
void StoreImage(Builder& b, FunctionRef<void(const Array&)> emit) {
  const Array out = ChannelsLast(b.Out(0), HasChannelsFirst(b));
  if (out.is_dense()) return emit(out);
  const Array dense = b.Temporary(out.dtype, out.lengths);
  emit(dense);
  b.Store(out, dense);
}

Array ImageAt(Builder& b, int input) {
  return b.Dense(ChannelsLast(b.In(input), HasChannelsFirst(b)));
}

void Pool(Builder& b) {
  const bool is_max = b.op_name().starts_with("Max");
  const bool is_gradient = b.op_name().find("Grad") != std::string::npos;
  const Shape& image = is_gradient ? b.output_shape(0) : b.shape(0);
  const auto steps = [&](std::string_view name, int from_end) {
    if (!b.attrs().Has(name)) return b.Ints(b.num_inputs() - from_end);
    return std::vector(b.attrs().Ints(name).begin(), b.attrs().Ints(name).end());
  };
  const std::vector<int64_t> sizes = steps("ksize", 2);
  const std::vector<int64_t> strides = steps("strides", 1);
  const ImageFormat format = ImageFormat::FromAttrs(b.attrs(), image.rank() - 2);
  Accept(sizes[format.channel_axis()] == 1);
  const Window window = Window::Slide(
      b.attrs(), format, image,
      std::span(sizes).subspan(format.spatial_axis(0), format.spatial_rank), {strides}, true);
  Pooling work{is_max, is_gradient, b.output_dtype(0), window.batch, window.channels};
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = window.axes[i];
    work.axes[i] = {axis.input, axis.output, axis.size, axis.stride, 1, axis.pad_before};
  }
  StoreImage(b, [&](const Array& out) {
    b.Emit(work, {out, is_max || !is_gradient ? ImageAt(b, 0) : Array(),
                  is_gradient ? ImageAt(b, is_max ? 2 : 1) : Array()});
  });
}

// The shape of a batch norm's image, as [count, channels].
BatchNorm BatchNormOf(Builder& b, bool is_gradient) {
  Accept(b.shape(0).num_elements() > 0 && b.output_dtype(1) == DType::kFloat);
  const int64_t channels = b.shape(0).dim(HasChannelsFirst(b) ? 1 : -1);
  return {is_gradient, b.dtype(0), b.shape(0).num_elements() / channels, channels,
          b.attrs().Float("epsilon")};
}

void BatchNormOp(Builder& b) {
  const BatchNorm work = BatchNormOf(b, false);
  if (b.num_outputs() > 5) b.Store(b.Out(5), 0);
  if (!b.attrs().Bool("is_training")) {
    const Expr factor = b.In(1) * Call(kRsqrt, b.In(4) + work.epsilon);
    b.Store(ChannelsLast(b.Out(0), HasChannelsFirst(b)),
            (ChannelsLast(b.In(0), HasChannelsFirst(b)) - b.In(3)) * factor + b.In(2));
    return b.CopyAll(
        {{{b.Out(1), b.In(3)}, {b.Out(2), b.In(4)}, {b.Out(3), b.In(3)}, {b.Out(4), b.In(4)}}});
  }
  const Array mean = b.Out(3);
  const Array unbiased = b.Temporary(DType::kFloat, {work.channels});
  StoreImage(b, [&](const Array& y) {
    b.Emit(work, {y, ImageAt(b, 0), b.In(1), b.In(2), mean, unbiased});
  });
  const float rate = b.attrs().Float("exponential_avg_factor");
  const auto running = [&](int old, const Expr& fresh) {
    return rate == 1 ? fresh : (1 - rate) * b.In(old) + rate * fresh;
  };
  const auto count = static_cast<float>(work.count);
  b.StoreTogether({{{b.Out(1), running(3, mean)},
                    {b.Out(2), running(4, unbiased)},
                    {b.Out(4), unbiased * ((count - 1) / count)}}});
}

void BatchNormGradient(Builder& b) {
  const BatchNorm work = BatchNormOf(b, true);
  b.Out(3);
  b.Out(4);
  const Array inverse = b.Temporary(DType::kFloat, {work.channels});
  b.Store(inverse, Call(kRsqrt, b.In(4) + work.epsilon));
  if (b.attrs().Bool("is_training")) {
    return StoreImage(b, [&](const Array& dx) {
      b.Emit(work,
             {dx, ImageAt(b, 1), b.In(2), ImageAt(b, 0), b.In(3), inverse, b.Out(1), b.Out(2)});
    });
  }
  const Array dy = ChannelsLast(b.In(0), HasChannelsFirst(b));
  const Array x = ChannelsLast(b.In(1), HasChannelsFirst(b));
  std::vector<bool> axes(dy.rank(), true);
  axes.back() = false;
  b.Store(ChannelsLast(b.Out(0), HasChannelsFirst(b)), dy * (b.In(2) * inverse));
  b.Combine(b.Out(1), Combiner::kSum, dy * (x - b.In(3)) * inverse, dy.lengths, axes);
  b.Combine(b.Out(2), Combiner::kSum, dy, dy.lengths, axes);
}

void EmitSoftmax(Builder& b, Rows::Kind kind, const Array& out, const Array& logits) {
  Accept(out.size() > 0);
  const int64_t length = out.lengths.dim(-1);
  b.Emit(Rows{kind, out.dtype, out.size() / length, length}, {out, logits});
}

void Softmax(Builder& b) {
  EmitSoftmax(b, b.op_name() == "Softmax" ? Rows::Kind::kSoftmax : Rows::Kind::kLogSoftmax,
              b.Out(0), b.In(0));
}

void CrossEntropy(Builder& b) {
  const Shape& shape = b.output_shape(1);
  Array logits = b.In(0);
  logits.BroadcastTo(shape);
  const Array logs = b.Temporary(DType::kFloat, shape);
  EmitSoftmax(b, Rows::Kind::kLogSoftmax, logs, b.Dense(logits, DType::kFloat));
  Expr labels = b.In(1);
  Expr terms = labels * logs;
  if (b.op_name().starts_with("Sparse")) {
    labels = Call(kEqual, b.Indices(1, shape[1]).Reshaped({shape[0], 1}), Expr::Position(shape[1]));
    terms = Select(labels, logs, 0);
  }
  b.Combine(b.Out(0), Combiner::kSum, terms, shape, {false, true}, -1);
  b.Store(b.Out(1), Call(kExp, logs) - labels);
}

// Its inputs are scale, offset, and one or two terms.
void LayerNorm(Builder& b) {
  const bool has_residual = b.num_inputs() > 3;
  const Shape sum = BroadcastShapes(b.shape(2), b.shape(b.num_inputs() - 1));
  const Shape row = sum.Sub(-static_cast<int>(b.attrs().Int("num_axes")));
  Accept(sum.num_elements() > 0);
  const Rows work{b.attrs().Bool("centered") ? Rows::Kind::kLayerNorm : Rows::Kind::kRmsNorm,
                  DType::kFloat, sum.num_elements() / row.num_elements(), row.num_elements(),
                  b.attrs().Float("epsilon")};
  const auto spread = [&](const Expr& value, const Shape& shape) {
    Array dense = b.Temporary(DType::kFloat, shape);
    b.Store(dense, value);
    return dense;
  };
  const auto term = [&](int i) { return b.shape(i) == sum ? b.In(i) : spread(b.In(i), sum); };
  const auto is_row = [&](int i) {
    return b.shape(i).num_elements() == work.length && b.shape(i).Sub(-row.rank()) == row;
  };
  const Array out = b.Out(0);
  const Array residual = has_residual ? term(3) : Array();
  if (is_row(0) && is_row(1)) return b.Emit(work, {out, term(2), residual, b.In(0), b.In(1)});
  const Array normal = b.Temporary(DType::kFloat, sum);
  b.Emit(work, {normal, term(2), residual, spread(1, row), spread(0, row)});
  b.Store(out, normal * b.Value(0) + b.Value(1));
}

constexpr Lowering kLowerings[] = {
    {"AvgPool AvgPool3D AvgPool3DGrad AvgPoolGrad MaxPool MaxPool3D MaxPoolGrad MaxPoolGradV2 "
     "MaxPoolV2",
     Pool},
    {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", BatchNormOp},
    {"FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", BatchNormGradient},
    {"LogSoftmax Softmax", Softmax},
    {"SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", CrossEntropy},
    {"_LayerNorm", LayerNorm},
};

}  // namespace

Lowerings LayerLowerings() { return kLowerings; }

Array ChannelsLast(const Array& image, bool channels_first) {
  if (!channels_first) return image;
  std::vector<int64_t> order(image.rank());
  std::iota(order.begin() + 1, order.end(), 2);
  order.back() = 1;
  return image.Permuted(order);
}

}  // namespace tenon::device
