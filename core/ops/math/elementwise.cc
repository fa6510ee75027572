#include "core/ops/math/elementwise.h"

#include "core/ops/math/tiling.h"

namespace tenon {
namespace {

constexpr int kMaxInputs = 3;
// Below this, asking whether to use threads would be a noticeable share of the work.
constexpr float kTinyNanos = 1000;

constexpr auto kAdd = []<typename T>(T x, T y) { return x + y; };

Kernel BindDense(const BindContext& c, ElementLoop loop, const ElementSpans& parameters) {
  if (static_cast<float>(parameters.count) * loop.nanos_per_element < kTinyNanos) {
    return [run = loop.run, spans = parameters, num_inputs = c.num_inputs()](Step& s) mutable {
      for (int k = 0; k < num_inputs; ++k) spans.in[k] = s.in(k);
      spans.out = s.out(0);
      run(spans);
    };
  }
  return [loop, parameters](Step& s) {
    // Whole blocks, so that which elements share a vector does not depend on the threads.
    constexpr int64_t kBlock = 256;
    ParallelFor((parameters.count + kBlock - 1) / kBlock, kBlock * loop.nanos_per_element,
                [&](int64_t begin, int64_t end) {
                  const int64_t first = begin * kBlock;
                  ElementSpans spans = parameters;
                  for (int k = 0; k < s.num_inputs(); ++k) {
                    spans.in[k] = s.in(k) + first * SizeOf(s.input(k).dtype());
                  }
                  spans.out = s.out(0) + first * SizeOf(s.output(0).dtype());
                  spans.count = std::min(end * kBlock, parameters.count) - first;
                  loop.run(spans);
                });
  };
}

// An offset string finds its text from its own address, so a copy of its bytes is no use.
bool HasOffsetStrings(const Tensor& tensor) {
  return tensor.dtype() == DType::kString &&
         std::ranges::count(tensor.values<TString>(), TString::Kind::kOffset, &TString::kind) > 0;
}

}  // namespace

Kernel BindElementwise(const BindContext& c, ElementLoop loop, const ElementwiseOptions& options) {
  const Shape& output = c.output_shape(0);
  const ElementSpans parameters = {{}, nullptr, output.num_elements(), options.alpha, options.beta};
  Tiling::Operand operands[kMaxInputs];
  bool is_dense = true;
  for (int k = 0; k < c.num_inputs(); ++k) {
    operands[k] = {c.dtype(k), k == options.aligned_input ? &options.aligned_shape : &c.shape(k)};
    if (c.shape(k).num_elements() == parameters.count) {
      operands[k].shape = &output;
    } else {
      is_dense = false;
    }
  }
  if (is_dense) return BindDense(c, loop, parameters);

  return [loop, parameters, width = SizeOf(c.output_dtype(0)),
          tiling = Tiling(output, std::span(operands, c.num_inputs()))](Step& s) {
    const int num_inputs = s.num_inputs();
    const void* inputs[kMaxInputs];
    std::vector<Tensor> copies;
    for (int k = 0; k < num_inputs; ++k) {
      const Tensor& input = s.input(k);
      inputs[k] = (HasOffsetStrings(input) ? copies.emplace_back(input.Clone()) : input).data();
    }
    std::byte* const out = s.out(0);
    tiling.Run(inputs, loop.nanos_per_element, [&](const Tiling::Tile& tile) {
      ElementSpans spans = parameters;
      for (int k = 0; k < num_inputs; ++k) spans.in[k] = tile.operands[k];
      spans.out = out + tile.first * width;
      spans.count = tile.count;
      loop.run(spans);
    });
  };
}

Kernel BindElementwise(const BindContext& c, ElementLoop (*loop_for)(DType)) {
  const ElementLoop loop = c.dtype(0) == DType::kFloat ? FindFloatLoop(c.op_name()) : ElementLoop{};
  return BindElementwise(c, loop.run != nullptr ? loop : loop_for(c.dtype(0)));
}

ElementLoop AddLoop(DType dtype) {
  if (dtype == DType::kFloat) return FindFloatLoop("AddV2");
  return ScalarLoopFor < kDoublesAndComplexes | kWideInts, kAdd > (dtype);
}

void BroadcastShape(ShapeContext& c) {
  Shape shape = BroadcastShapes(c.Input(0), c.Input(1));
  for (int i = 2; i < c.num_inputs(); ++i) shape = BroadcastShapes(shape, c.Input(i));
  c.SetOutput(0, std::move(shape));
}

void MergedShape(ShapeContext& c) {
  Shape shape = c.Input(0);
  for (int i = 1; i < c.num_inputs(); ++i) shape = c.Merge(shape, c.Input(i), "the inputs' shapes");
  c.SetOutput(0, std::move(shape));
}

}  // namespace tenon
