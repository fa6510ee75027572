// Decompositions with orthogonal factors: QR, singular values and eigenvalues.
#include "core/ops/linalg/decompositions.h"

namespace tenon {
namespace {

Dim Smaller(Dim rows, Dim columns) {
  return rows == 0 || columns == 0 ? 0 : std::min(rows, columns);
}

void QrShape(ShapeContext& c) {
  const Shape input = c.InputWithMinRank(0, 2);
  const Dim rows = input.dim(-2);
  const Dim inner = c.attrs().Bool("full_matrices") ? rows : Smaller(rows, input.dim(-1));
  c.SetOutput(0, Concat(input.Sub(0, -2), {rows, inner}));
  c.SetOutput(1, Concat(input.Sub(0, -2), {inner, input.dim(-1)}));
}

Kernel QrCpu(const BindContext& c) { return MatrixKernel(c, Qr<double>, Qr<Complex128>); }

void SvdShape(ShapeContext& c) {
  const Shape input = c.InputWithMinRank(0, 2);
  const Shape batch = input.Sub(0, -2);
  const Dim count = Smaller(input.dim(-2), input.dim(-1));
  c.SetOutput(0, Concat(batch, {count}));
  for (const int output : {1, 2}) {
    const Dim side = input.dim(output - 3);
    c.SetOutput(output, c.attrs().Bool("compute_uv")
                            ? Concat(batch, {side, c.attrs().Bool("full_matrices") ? side : count})
                            : UnusedOutputShape(c));
  }
}

Kernel SvdCpu(const BindContext& c) { return MatrixKernel(c, Svd<double>, Svd<Complex128>); }

void EigShape(ShapeContext& c) {
  const Shape input = SquareMatrices(c, 0);
  c.SetOutput(0, input.Sub(0, -1));
  c.SetOutput(1, c.attrs().Bool("compute_v") ? input : UnusedOutputShape(c));
}

Kernel EigCpu(const BindContext& c) {
  return MatrixKernel(c, SelfAdjointEig<double>, SelfAdjointEig<Complex128>);
}

constexpr OpSpec kOps[] = {
    {.signature = "Qr(input: T) -> (q: T, r: T)",
     .attrs = "full_matrices: bool = false; T: {float64, float32, float16, complex64, complex128}",
     .shape = QrShape,
     .cpu = QrCpu,
     .flags = kHalvesAsFloat},
    {.signature = "Svd(input: T) -> (s: T, u: T, v: T)",
     .attrs = "compute_uv: bool = true; full_matrices: bool = false; T: {float64, float32, "
              "float16, complex64, complex128}",
     .shape = SvdShape,
     .cpu = SvdCpu,
     .flags = kHalvesAsFloat},
    {.signature = "SelfAdjointEigV2(input: T) -> (e: T, v: T)",
     .attrs = "compute_v: bool = true; T: {float64, float32, float16, complex64, complex128}",
     .shape = EigShape,
     .cpu = EigCpu,
     .flags = kHalvesAsFloat},
};

}  // namespace

OpList DecompositionOps() { return kOps; }

}  // namespace tenon
