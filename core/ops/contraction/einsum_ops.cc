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

Kernel EinsumCpu(const BindContext& c) {
  const EinsumEquation equation(c.attrs().String("equation"));
  std::vector<Shape> shapes(NumOperands(c));
  for (int i = 0; i < NumOperands(c); ++i) shapes[i] = c.shape(i);
  const Shape product = equation.OutputShape(shapes);
  std::vector<LoopAxis> loops = equation.LoopAxes(shapes, product);
  if (shapes.size() == 2) return BindProduct(c, std::move(loops), product);
  return [axes = MergeAxes(loops)](Step& s) {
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
