#include "core/ops/contraction/einsum_equation.h"
#include "core/ops/contraction/fused_tail.h"
#include "core/ops/contraction/product.h"

namespace tenon {
namespace {

int NumOperands(const OpContext& c) { return c.op_name() == "Einsum" ? c.num_inputs() : 2; }

void EinsumShape(ShapeContext& c) {
  std::vector<Shape> shapes(NumOperands(c));
  for (int i = 0; i < NumOperands(c); ++i) shapes[i] = c.Input(i);
  SetProductShape(c, EinsumEquation(c.attrs().String("equation")).OutputShape(shapes));
}

// Collects one loop axis per label, and per dimension under the ellipsis.
class AxisCollector {
 public:
  void Add(const EinsumEquation::Term& term, const Shape& shape, int tensor) {
    const Shape strides = BroadcastingStrides(shape);
    const int before = static_cast<int>(term.before.size());
    const int after = shape.rank() - static_cast<int>(term.after.size());
    for (int i = 0; i < shape.rank(); ++i) {
      // Unlabelled dimensions broadcast from the right, so they are numbered from there.
      int key = i - after;
      if (i < before) key = static_cast<uint8_t>(term.before[i]);
      if (i >= after) key = static_cast<uint8_t>(term.after[i - after]);
      const size_t position = std::ranges::find(keys_, key) - keys_.begin();
      if (position == keys_.size()) {
        keys_.push_back(key);
        axes_.emplace_back();
      }
      if (shape[i] != 1) axes_[position].size = shape[i];
      // A repeated label walks along a diagonal.
      axes_[position].strides[tensor] += strides[i];
    }
  }

  std::vector<LoopAxis> Take() { return std::move(axes_); }

 private:
  std::vector<int> keys_;
  std::vector<LoopAxis> axes_;
};

Kernel EinsumCpu(const BindContext& c) {
  const EinsumEquation equation(c.attrs().String("equation"));
  AxisCollector collector;
  std::vector<Shape> shapes;
  for (int i = 0; i < NumOperands(c); ++i) {
    shapes.push_back(c.shape(i));
    collector.Add(equation.inputs()[i], c.shape(i), i);
  }
  const Shape product = equation.OutputShape(shapes);
  collector.Add(equation.output(), product, LoopAxis::kOut);
  if (shapes.size() == 2) return BindProduct(c, collector.Take(), product);
  return [axes = MergeAxes(collector.Take())](Step& s) {
    Rearrange(s.input(0).dtype(), axes, s.in(0), s.out(0), s.output(0).size());
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "Einsum(inputs: N*T) -> (output: T)",
     .attrs = "equation: string; N: int >= 1; T: type",
     .shape = EinsumShape,
     .cpu = EinsumCpu,
     .flags = kHalvesAsFloat},
    {.signature = "_FusedEinsum(x: T, w: T, args: num_args*float32) -> (output: T)",
     .attrs = "equation: string; N: int = 2; T: {float32} = float32" TENON_FUSED_ATTRS,
     .shape = EinsumShape,
     .cpu = EinsumCpu},
};

}  // namespace

OpList EinsumOps() { return kOps; }

}  // namespace tenon
