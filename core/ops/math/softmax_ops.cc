// Softmax over the last axis, and the cross-entropy losses built on it.
#include <cmath>

#include "core/cpu/normalize.h"
#include "core/ops/math/elementwise.h"

namespace tenon {
namespace {

constexpr double kNanosPerElement = 0.5;
constexpr double kNanosPerRow = 10;

void LogSoftmaxRows(const double* in, double* out, int64_t rows, int64_t length) {
  for (int64_t row = 0; row < rows && length > 0; ++row, in += length, out += length) {
    const double max = *std::max_element(in, in + length);
    double sum = 0;
    for (int64_t i = 0; i < length; ++i) sum += std::exp(in[i] - max);
    const double log_sum = std::log(sum);
    for (int64_t i = 0; i < length; ++i) out[i] = in[i] - max - log_sum;
  }
}
using tenon::LogSoftmaxRows;

void Exponentiate(double* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) values[i] = std::exp(values[i]);
}

void Exponentiate(float* values, int64_t count) {
  FindFloatLoop("Exp").run({.in = {values}, .out = values, .count = count});
}

void SoftmaxRows(const double* in, double* out, int64_t rows, int64_t length) {
  LogSoftmaxRows(in, out, rows, length);
  Exponentiate(out, rows * length);
}
using tenon::SoftmaxRows;

void ForRows(int64_t rows, int64_t length, FunctionRef<void(int64_t, int64_t)> body) {
  ParallelFor(rows, kNanosPerRow + kNanosPerElement * static_cast<double>(length), body);
}

void SoftmaxShape(ShapeContext& c) { c.SetOutput(0, c.InputWithMinRank(0, 1)); }

template <typename T, bool kLog>
void Softmax(Step& s) {
  const Tensor& logits = s.input(0);
  const int64_t length = logits.shape()[logits.rank() - 1];
  ForRows(logits.size() / length, length, [&](int64_t begin, int64_t end) {
    const T* in = s.in<T>(0) + begin * length;
    T* out = s.out<T>(0) + begin * length;
    kLog ? LogSoftmaxRows(in, out, end - begin, length) : SoftmaxRows(in, out, end - begin, length);
  });
}

template <bool kLog>
Kernel SoftmaxCpu(const BindContext& c) {
  return Dispatch<kFloats>(c.dtype(0), []<typename T>() { return &Softmax<T, kLog>; });
}

void CrossEntropyShape(ShapeContext& c) {
  Shape shape;
  // As in TensorFlow, shapes that may be equal are taken to be.
  if (std::max(c.Input(0).rank(), c.Input(1).rank()) == 2 &&
      c.Input(0).IsCompatibleWith(c.Input(1))) {
    shape = c.Merge(c.Input(0), c.Input(1), "the shapes of features and labels");
  } else {
    shape = BroadcastShapes(c.Input(0), c.Input(1));
    if (!shape.has_rank()) shape = Shape::UnknownDims(2);
  }
  Require(shape.rank() == 2, "features and labels must broadcast to a matrix, not to ", shape);
  c.SetOutput(0, {shape[0]});
  c.SetOutput(1, std::move(shape));
}

Tensor BroadcastInput(const Tensor& input, const Shape& shape) {
  if (input.shape() == shape) return input.View();
  return CallOp1("AddV2", {input, Tensor::Zeros(input.dtype(), shape)});
}

template <typename T>
void CrossEntropy(Step& s) {
  const Shape& shape = s.output(1).shape();
  const int64_t classes = shape[1];
  const Tensor features = BroadcastInput(s.input(0), shape);
  const Tensor all_labels = BroadcastInput(s.input(1), shape);
  ForRows(shape[0], 3 * classes, [&](int64_t begin, int64_t end) {
    const int64_t count = (end - begin) * classes;
    const T* labels = all_labels.data<T>() + begin * classes;
    T* backprop = s.out<T>(1) + begin * classes;
    LogSoftmaxRows(features.data<T>() + begin * classes, backprop, end - begin, classes);
    for (int64_t row = begin, i = 0; row < end; ++row) {
      double loss = 0;
      for (const int64_t row_end = i + classes; i < row_end; ++i) loss -= labels[i] * backprop[i];
      s.out<T>(0)[row] = static_cast<T>(loss);
    }
    Exponentiate(backprop, count);
    MapElements<Cost::kCheap>([](T p, T label) { return p - label; }, count, backprop, backprop,
                              labels);
  });
}

Kernel CrossEntropyCpu(const BindContext& c) {
  return Dispatch<kFloats>(c.dtype(0), []<typename T>() { return &CrossEntropy<T>; });
}

void SparseCrossEntropyShape(ShapeContext& c) {
  Shape features = c.InputWithRank(0, 2);
  features[0] = c.Merge(features[0], c.InputWithRank(1, 1)[0], "the rows of features and labels");
  Require(!c.at_run_time() || features[1] > 0, "there must be a class, but features has shape ",
          features);
  c.SetOutput(0, {features[0]});
  c.SetOutput(1, std::move(features));
}

template <typename T>
void SparseCrossEntropy(Step& s) {
  const Indices labels(s.input(1));
  const int64_t classes = s.input(0).dim(1);
  for (int64_t row = 0; row < labels.size(); ++row) {
    Require(labels[row] >= 0 && labels[row] < classes, "labels[", row, "] is ", labels[row],
            ", which is outside the valid range of [0, ", classes, ")");
  }
  ForRows(labels.size(), 2 * classes, [&](int64_t begin, int64_t end) {
    T* backprop = s.out<T>(1);
    LogSoftmaxRows(s.in<T>(0) + begin * classes, backprop + begin * classes, end - begin, classes);
    for (int64_t row = begin; row < end; ++row) {
      s.out<T>(0)[row] = 0 - backprop[row * classes + labels[row]];
    }
    Exponentiate(backprop + begin * classes, (end - begin) * classes);
    for (int64_t row = begin; row < end; ++row) backprop[row * classes + labels[row]] -= 1;
  });
}

Kernel SparseCrossEntropyCpu(const BindContext& c) {
  return Dispatch<kFloats>(c.dtype(0), []<typename T>() { return &SparseCrossEntropy<T>; });
}

constexpr OpSpec kOps[] = {
    {.signature = "Softmax(logits: T) -> (softmax: T)",
     .attrs = kHalfFirstFloatAttr,
     .shape = SoftmaxShape,
     .cpu = SoftmaxCpu<false>,
     .flags = kHalvesAsFloat},
    {.signature = "LogSoftmax(logits: T) -> (logsoftmax: T)",
     .attrs = kHalfFirstFloatAttr,
     .shape = SoftmaxShape,
     .cpu = SoftmaxCpu<true>,
     .flags = kHalvesAsFloat},
    {.signature = "SoftmaxCrossEntropyWithLogits(features: T, labels: T) -> (loss: T, backprop: T)",
     .attrs = kHalfFirstFloatAttr,
     .shape = CrossEntropyShape,
     .cpu = CrossEntropyCpu,
     .flags = kHalvesAsFloat},
    {.signature = "SparseSoftmaxCrossEntropyWithLogits(features: T, labels: Tlabels) -> "
                  "(loss: T, backprop: T)",
     .attrs = "T: {float16, bfloat16, float32, float64}; Tlabels: {int32, int64} = int64",
     .shape = SparseCrossEntropyShape,
     .cpu = SparseCrossEntropyCpu,
     .flags = kHalvesAsFloat},
};

}  // namespace

OpList SoftmaxOps() { return kOps; }

}  // namespace tenon
