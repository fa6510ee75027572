// Moving blocks of spatial positions into the batch or channel axis, and back.
#include "core/ops/array/indexing.h"
#include "core/ops/array/strided_copy.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

Dim DivideEvenly(Dim dim, int64_t divisor, const char* what) {
  if (dim == kUnknownDim) return dim;
  Require(dim % divisor == 0, what, " must be a multiple of ", divisor, ", but is ", dim);
  return dim / divisor;
}

// The two-dimensional ops take one `block_size` attribute in place of input 1.
bool HasBlockInput(const OpContext& c) { return c.num_inputs() == 3; }

std::vector<int64_t> SquareBlock(const Attrs& attrs) {
  const int64_t size = attrs.Int("block_size");
  return {size, size};
}

void InferBatchBlocks(ShapeContext& c, bool to_batch) {
  const Dim spatial_rank = HasBlockInput(c) ? c.InputWithRank(1, 1)[0] : 2;
  if (spatial_rank == kUnknownDim) return;
  Require(spatial_rank < kMaxRank, "block_shape has ", spatial_rank, " elements");
  const int margins_input = c.num_inputs() - 1;
  ShapeContext::Merge(c.Input(margins_input), {spatial_rank, 2},
                      "the shape of the paddings or crops, and two per blocked axis");
  const Shape input = HasBlockInput(c) ? c.InputWithMinRank(0, static_cast<int>(spatial_rank) + 1)
                                       : c.InputWithRank(0, 4);
  const std::optional<std::vector<int64_t>> block =
      HasBlockInput(c) ? c.IntValues(1) : SquareBlock(c.attrs());
  const Tensor* margins = c.Value(margins_input);
  Shape output = Shape::UnknownDims(spatial_rank + 1);
  if (block) output[0] = input.dim(0);
  for (int64_t i = 0; block && i < spatial_rank; ++i) {
    const int64_t size = (*block)[i];
    Require(size > 0, "block_shape must be positive, but is ", *block);
    output[0] =
        to_batch ? MultiplyDims(output[0], size) : DivideEvenly(output[0], size, "the batch size");
    if (margins == nullptr) continue;
    const int64_t before = IntAt(*margins, 2 * i);
    const int64_t after = IntAt(*margins, (2 * i) + 1);
    Require(before >= 0 && after >= 0, "paddings and crops must not be negative, but axis ", i + 1,
            " has ", before, " and ", after);
    const int64_t margin = CheckedAdd(before, after);
    if (to_batch) {
      output[i + 1] = DivideEvenly(AddDims(input.dim(i + 1), margin), size, "a padded length");
    } else if (const Dim length = MultiplyDims(input.dim(i + 1), size); length != kUnknownDim) {
      Require(margin <= length, "cannot crop ", margin, " elements from a length of ", length);
      output[i + 1] = length - margin;
    }
  }
  c.SetOutput(0, Concat(output, input.Sub(output.rank())));
}

template <bool kToBatch>
void BatchBlocksShape(ShapeContext& c) {
  InferBatchBlocks(c, kToBatch);
}

// One copy per position within a block: each fills its own part of the larger batch.
void MoveBatchBlocks(Step& s, std::span<const int64_t> block, bool to_batch) {
  const DType dtype = s.input(0).dtype();
  const Shape& space = (to_batch ? s.input(0) : s.output(0)).shape();
  const Shape& batched = (to_batch ? s.output(0) : s.input(0)).shape();
  const Tensor& margins = s.input(s.num_inputs() - 1);
  if (s.output(0).size() > s.input(0).size()) ClearElements(dtype, s.out(0), s.output(0).size());
  for (int64_t position = 0; position < batched[0] / space[0]; ++position) {
    StridedView spread(space);
    StridedView packed = StridedView(batched).Narrow(0, position * space[0], space[0]);
    int64_t rest = position;
    for (int axis = static_cast<int>(block.size()); axis > 0; --axis) {
      const int64_t size = block[axis - 1];
      // Packed position p is spread position p * size + shift, if that exists.
      const int64_t shift = (rest % size) - IntAt(margins, int64_t{2} * (axis - 1));
      rest /= size;
      const auto first_reaching = [&](int64_t target) {
        return target <= shift ? 0 : ((target - shift - 1) / size) + 1;
      };
      const int64_t begin = first_reaching(0);
      const int64_t length = first_reaching(space[axis]) - begin;
      packed.Narrow(axis, begin, length);
      spread.Narrow(axis, (begin * size) + shift, length, size);
    }
    StridedCopy(dtype, to_batch ? packed : spread, to_batch ? spread : packed)
        .Run(s.out(0), s.in(0));
  }
}

template <bool kToBatch>
Kernel BatchBlocksCpu(const BindContext& c) {
  return [block = HasBlockInput(c) ? c.value(1).ToInts() : SquareBlock(c.attrs())](Step& s) {
    MoveBatchBlocks(s, block, kToBatch);
  };
}

bool HasChannelsLast(const Attrs& attrs) { return attrs.String("data_format") == "NHWC"; }

template <bool kToDepth>
void DepthBlocksShape(ShapeContext& c) {
  Shape shape = c.InputWithRank(0, c.attrs().String("data_format") == "NCHW_VECT_C" ? 5 : 4);
  const int64_t size = c.attrs().Int("block_size");
  const int64_t area = CheckedMultiply(size, size);
  const int height_axis = HasChannelsLast(c.attrs()) ? 1 : 2;
  for (const int axis : {height_axis, height_axis + 1}) {
    shape[axis] = kToDepth ? DivideEvenly(shape[axis], size, "the height and width")
                           : MultiplyDims(shape[axis], size);
  }
  Dim& depth = shape[height_axis == 1 ? 3 : 1];
  depth = kToDepth ? MultiplyDims(depth, area) : DivideEvenly(depth, area, "the depth");
  c.SetOutput(0, std::move(shape));
}

// Both directions are transposes, once the blocks have axes of their own.
template <bool kToDepth>
Kernel DepthBlocksCpu(const BindContext& c) {
  const Shape& wide = kToDepth ? c.shape(0) : c.output_shape(0);
  const int64_t size = c.attrs().Int("block_size");
  if (HasChannelsLast(c.attrs())) {
    const int64_t columns = wide[2] / size;
    const Shape blocks = {wide[0] * wide[1] / size, kToDepth ? size : columns,
                          kToDepth ? columns : size, size * wide[3]};
    return CopyViewKernel(c.dtype(0), StridedView(blocks).Permute(Shape{0, 2, 1, 3}.dims()));
  }
  const int64_t rows = wide[2] / size;
  const int64_t columns = wide[3] / size;
  const int64_t lanes = wide.rank() == 5 ? wide[4] : 1;
  const Shape blocks = kToDepth ? Shape{wide[0], wide[1], rows, size, columns, size, lanes}
                                : Shape{wide[0], size, size, wide[1], rows, columns, lanes};
  const Shape order = kToDepth ? Shape{0, 3, 5, 1, 2, 4, 6} : Shape{0, 3, 4, 1, 5, 2, 6};
  return CopyViewKernel(c.dtype(0), StridedView(blocks).Permute(order.dims()));
}

constexpr const char* kDepthAttrs =
    "T: type; block_size: int >= 2; data_format: {NHWC, NCHW, NCHW_VECT_C} = 'NHWC'";

constexpr OpSpec kOps[] = {
    {.signature =
         "SpaceToBatchND(input: T, block_shape: Tblock_shape, paddings: Tpaddings) -> (output: T)",
     .attrs = "T: type; Tblock_shape: {int32, int64} = int32; Tpaddings: {int32, int64} = int32",
     .shape = BatchBlocksShape<true>,
     .cpu = BatchBlocksCpu<true>,
     .value_inputs = "block_shape, paddings"},
    {.signature =
         "BatchToSpaceND(input: T, block_shape: Tblock_shape, crops: Tcrops) -> (output: T)",
     .attrs = "T: type; Tblock_shape: {int32, int64} = int32; Tcrops: {int32, int64} = int32",
     .shape = BatchBlocksShape<false>,
     .cpu = BatchBlocksCpu<false>,
     .value_inputs = "block_shape, crops"},
    {.signature = "SpaceToBatch(input: T, paddings: Tpaddings) -> (output: T)",
     .attrs = "T: type; Tpaddings: {int32, int64} = int32; block_size: int >= 2",
     .shape = BatchBlocksShape<true>,
     .cpu = BatchBlocksCpu<true>,
     .value_inputs = "paddings"},
    {.signature = "BatchToSpace(input: T, crops: Tidx) -> (output: T)",
     .attrs = "T: type; block_size: int >= 2; Tidx: {int32, int64} = int32",
     .shape = BatchBlocksShape<false>,
     .cpu = BatchBlocksCpu<false>,
     .value_inputs = "crops"},
    {.signature = "SpaceToDepth(input: T) -> (output: T)",
     .attrs = kDepthAttrs,
     .shape = DepthBlocksShape<true>,
     .cpu = DepthBlocksCpu<true>},
    {.signature = "DepthToSpace(input: T) -> (output: T)",
     .attrs = kDepthAttrs,
     .shape = DepthBlocksShape<false>,
     .cpu = DepthBlocksCpu<false>},
};

}  // namespace

OpList SpaceBlockOps() { return kOps; }

}  // namespace tenon
