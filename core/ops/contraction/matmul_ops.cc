#include "core/ops/contraction/fused_tail.h"
#include "core/ops/contraction/product.h"

namespace tenon {
namespace {

// Whether each operand's last two axes are swapped.
using Flips = std::array<bool, 2>;

Flips Transposes(const Attrs& attrs) {
  return {attrs.Bool("transpose_a"), attrs.Bool("transpose_b")};
}
Flips Adjoints(const Attrs& attrs) { return {attrs.Bool("adj_x"), attrs.Bool("adj_y")}; }

Shape ProductShape(Shape batch, const Shape& a, const Shape& b, Flips flips) {
  const Dim a_depth = a.dim(flips[0] ? -2 : -1);
  const Dim b_depth = b.dim(flips[1] ? -1 : -2);
  Require(a_depth == b_depth || a_depth == kUnknownDim || b_depth == kUnknownDim,
          "the inner dimensions must match, but are ", a_depth, " and ", b_depth, " in ", a,
          flips[0] ? " transposed" : "", " times ", b, flips[1] ? " transposed" : "");
  batch.Append(a.dim(flips[0] ? -1 : -2));
  batch.Append(b.dim(flips[1] ? -2 : -1));
  return batch;
}

void MatMulShape(ShapeContext& c) {
  c.SetOutput(
      0, ProductShape({}, c.InputWithRank(0, 2), c.InputWithRank(1, 2), Transposes(c.attrs())));
}

void FusedMatMulShape(ShapeContext& c) {
  const Shape a = c.InputWithMinRank(0, 2);
  SetProductShape(c, ProductShape(a.Sub(0, -2), a, c.InputWithRank(1, 2), Transposes(c.attrs())));
}

template <bool kBroadcasts>
void BatchMatMulShape(ShapeContext& c) {
  const Shape a = c.InputWithMinRank(0, 2);
  const Shape b = c.InputWithMinRank(1, 2);
  const Shape batch = kBroadcasts ? BroadcastShapes(a.Sub(0, -2), b.Sub(0, -2))
                                  : ShapeContext::Merge(a.Sub(0, -2), b.Sub(0, -2), "batch shapes");
  c.SetOutput(0, ProductShape(batch, a, b, Adjoints(c.attrs())));
}

Kernel BindMatMul(const BindContext& c, Flips flips, bool conjugates) {
  const Shape& a = c.shape(0);
  const Shape& b = c.shape(1);
  const Shape product = ProductShape(BroadcastShapes(a.Sub(0, -2), b.Sub(0, -2)), a, b, flips);
  const std::array strides = {BroadcastingStrides(a), BroadcastingStrides(b),
                              BroadcastingStrides(product)};
  const auto stride = [&](int tensor, int from_end) {
    return from_end <= strides[tensor].rank() ? strides[tensor].dim(-from_end) : 0;
  };
  std::vector<LoopAxis> axes = {
      {product.dim(-2), {stride(0, flips[0] ? 1 : 2), 0, stride(2, 2)}},
      {product.dim(-1), {0, stride(1, flips[1] ? 2 : 1), stride(2, 1)}},
      {a.dim(flips[0] ? -2 : -1), {stride(0, flips[0] ? 2 : 1), stride(1, flips[1] ? 1 : 2), 0}}};
  for (int i = 3; i <= product.rank(); ++i) {
    axes.push_back({product.dim(-i), {stride(0, i), stride(1, i), stride(2, i)}});
  }
  return BindProduct(c, std::move(axes), product, conjugates ? flips : Flips{});
}

Kernel MatMulCpu(const BindContext& c) { return BindMatMul(c, Transposes(c.attrs()), false); }
Kernel BatchMatMulCpu(const BindContext& c) { return BindMatMul(c, Adjoints(c.attrs()), true); }

#define TRANSPOSE_ATTRS "transpose_a: bool = false; transpose_b: bool = false; "
#define MATMUL_ATTRS TRANSPOSE_ATTRS "grad_a: bool = false; grad_b: bool = false; "
#define BATCH_ATTRS \
  "adj_x: bool = false; adj_y: bool = false; grad_x: bool = false; grad_y: bool = false; "
#define COMMON_TYPES "bfloat16, float16, float32, float64, int32, int64, complex64, complex128"

constexpr uint8_t kWidened = kHalvesAsFloat | kSmallIntsAsInt32;

constexpr OpSpec kOps[] = {
    {.signature = "MatMul(a: T, b: T) -> (product: T)",
     .attrs = MATMUL_ATTRS "T: {" COMMON_TYPES ", uint8, uint16, uint32, uint64}",
     .shape = MatMulShape,
     .cpu = MatMulCpu,
     .flags = kWidened},
    {.signature = "SparseMatMul(a: Ta, b: Tb) -> (product: float32)",
     .attrs =
         TRANSPOSE_ATTRS "a_is_sparse: bool = false; b_is_sparse: bool = false; "
                         "Ta: {float32, bfloat16} = float32; Tb: {float32, bfloat16} = float32",
     .shape = MatMulShape,
     .cpu = MatMulCpu,
     .flags = kHalvesAsFloat},
    {.signature = "BatchMatMul(x: T, y: T) -> (output: T)",
     .attrs = BATCH_ATTRS "T: {" COMMON_TYPES "}",
     .shape = BatchMatMulShape<false>,
     .cpu = BatchMatMulCpu,
     .flags = kHalvesAsFloat},
    {.signature = "BatchMatMulV2(x: T, y: T) -> (output: T)",
     .attrs = BATCH_ATTRS "T: {" COMMON_TYPES ", int16, uint8, uint16, uint32, uint64}",
     .shape = BatchMatMulShape<true>,
     .cpu = BatchMatMulCpu,
     .flags = kWidened},
    {.signature = "BatchMatMulV3(x: Ta, y: Tb) -> (output: Tout)",
     .attrs = BATCH_ATTRS "Ta: {" COMMON_TYPES ", uint8, int8, int16}; Tb: {" COMMON_TYPES
                          ", uint8, int8, int16}; Tout: {" COMMON_TYPES ", int16}",
     .shape = BatchMatMulShape<true>,
     .cpu = BatchMatMulCpu,
     .flags = kWidened},
    {.signature = "_FusedMatMul(a: T, b: T, args: num_args*float32) -> (product: T)",
     .attrs = MATMUL_ATTRS "T: {float32} = float32" TENON_FUSED_ATTRS,
     .shape = FusedMatMulShape,
     .cpu = MatMulCpu},
};

}  // namespace

OpList MatmulOps() { return kOps; }

}  // namespace tenon
