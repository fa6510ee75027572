// Reordering axes, and the positions along them.
#include <complex>

#include "core/ops/array/indexing.h"
#include "core/ops/array/run_copier.h"
#include "core/ops/array/strided_copy.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

// Negative axes count from the end.
Shape AxisOrder(const Tensor& perm) {
  Shape order = Shape::Filled(perm.size(), 0);
  for (int i = 0; i < order.rank(); ++i) order[i] = NormalizeAxis(IntAt(perm, i), order.rank());
  return order;
}

void TransposeShape(ShapeContext& c) {
  const Shape& input = c.Input(0);
  const Tensor* perm = c.Value(1);
  const Dim count = c.Input(1).num_elements();
  if (!input.has_rank() && count == kUnknownDim) return;
  if (!input.has_rank() && count < 2) return;  // TensorFlow leaves this unknown.
  const Dim rank = ShapeContext::Merge(c.InputWithRank(1, 1)[0], input.rank(),
                                       "the length of perm and the input's rank");
  Shape output = Shape::UnknownDims(rank);
  if (perm != nullptr) {
    const Shape order = AxisOrder(*perm);
    for (int axis = 0; axis < rank; ++axis) {
      Require(!c.at_run_time() || std::ranges::find(order, axis) != order.end(), "perm ", order,
              " is not a permutation: it lacks ", axis);
      output[axis] = input.dim(order[axis]);
    }
  }
  c.SetOutput(0, std::move(output));
}

Kernel TransposeCpu(const BindContext& c) {
  return CopyViewKernel(c.dtype(0), StridedView(c.shape(0)).Permute(AxisOrder(c.value(1)).dims()));
}

Kernel ConjugateTransposeCpu(const BindContext& c) {
  if (!Contains(kComplexes, c.dtype(0))) return TransposeCpu(c);
  return [transpose = TransposeCpu(c)](Step& s) {
    transpose.Run(s);
    Dispatch<kComplexes>(s.output(0).dtype(), [&]<typename T>() {
      for (T& element : s.output(0).values<T>()) element = std::conj(element);
    });
  };
}

void InvertPermutationShape(ShapeContext& c) { c.SetOutput(0, c.InputWithRank(0, 1)); }

void RunInvertPermutation(Step& s) {
  const int64_t size = s.input(0).size();
  auto* inverse = s.Scratch<int64_t>(2 * size);
  const std::span<const int64_t> order = WideIndices(s.input(0), inverse + size);
  RequireIndicesBelow(size, order, "x", s.input(0).shape());
  std::fill_n(inverse, size, -1);
  for (int64_t i = 0; i < size; ++i) {
    Require(inverse[order[i]] < 0, "x is not a permutation: it repeats ", order[i]);
    inverse[order[i]] = i;
  }
  StoreIndices(inverse, s.output(0));
}

StridedView Reversed(const Shape& shape, const Tensor& axes) {
  StridedView view(shape);
  Shape seen = Shape::Filled(shape.rank(), 0);
  for (int64_t i = 0; i < axes.size(); ++i) {
    const int axis = NormalizeAxis(IntAt(axes, i), shape.rank());
    Require(seen[axis]++ == 0, "axis ", axis, " is given more than once");
    view.Reverse(axis);
  }
  return view;
}

// Once a graph is imported, TensorFlow returns a scalar or an empty tensor whatever the axes.
bool ReversesNothing(const Shape& shape) { return shape.is_scalar() || shape.num_elements() == 0; }

void ReverseV2Shape(ShapeContext& c) {
  const Shape& input = c.Input(0);
  c.SetOutput(0, input);
  if (c.at_run_time() && ReversesNothing(input)) return;
  c.InputWithRank(1, 1);
  if (input.has_rank() && c.Value(1) != nullptr) Reversed(input, *c.Value(1));
}

Kernel ReverseV2Cpu(const BindContext& c) {
  const Shape& shape = c.shape(0);
  return CopyViewKernel(c.dtype(0),
                        ReversesNothing(shape) ? StridedView(shape) : Reversed(shape, c.value(1)));
}

void ReverseShape(ShapeContext& c) {
  const Dim rank = ShapeContext::Merge(c.InputWithRank(1, 1)[0], c.Input(0).rank(),
                                       "the length of dims and the input's rank");
  c.SetOutput(0, c.Input(0).has_rank() || rank < 0 ? c.Input(0) : Shape::UnknownDims(rank));
}

Kernel ReverseCpu(const BindContext& c) {
  StridedView view(c.shape(0));
  for (int axis = 0; axis < c.shape(0).rank(); ++axis) {
    if (c.value(1).data<bool>()[axis]) view.Reverse(axis);
  }
  return CopyViewKernel(c.dtype(0), view);
}

void ReverseSequenceShape(ShapeContext& c) {
  const Dim batch_size = c.InputWithRank(1, 1)[0];
  Shape shape = c.Input(0);
  if (!shape.has_rank()) return;
  const int64_t batch_axis = c.attrs().Int("batch_dim");
  const int64_t time_axis = c.attrs().Int("seq_dim");
  Require(std::min(batch_axis, time_axis) >= 0 && std::max(batch_axis, time_axis) < shape.rank(),
          "batch_dim ", batch_axis, " and seq_dim ", time_axis, " must be axes of shape ", shape);
  Require(!c.at_run_time() || batch_axis != time_axis, "batch_dim and seq_dim are both ",
          time_axis);
  shape[batch_axis] = ShapeContext::Merge(shape[batch_axis], batch_size,
                                          "the batch size and the length of seq_lengths");
  c.SetOutput(0, std::move(shape));
}

Kernel ReverseSequenceCpu(const BindContext& c) {
  return [batch_axis = static_cast<int>(c.attrs().Int("batch_dim")),
          time_axis = static_cast<int>(c.attrs().Int("seq_dim"))](Step& s) {
    const Tensor& input = s.input(0);
    const StridedView whole(input.shape());
    const int64_t steps = whole.lengths[time_axis];
    const std::span<const int64_t> lengths = WideIndices(s, 1);
    RequireIndicesBelow(steps + 1, lengths, "seq_lengths", s.input(1).shape());
    const int64_t count = std::ssize(lengths);
    const double nanos =
        200 + NanosPerRun(input.dtype(), static_cast<int64_t>(input.bytes()) / count);
    ParallelFor(count, nanos, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        StridedView head = StridedView(whole).Narrow(batch_axis, i, 1);
        const StridedView tail =
            StridedView(head).Narrow(time_axis, lengths[i], steps - lengths[i]);
        head.Narrow(time_axis, 0, lengths[i]);
        StridedCopy(input.dtype(), head, StridedView(head).Reverse(time_axis))
            .Run(s.out(0), s.in(0));
        StridedCopy(input.dtype(), tail, tail).Run(s.out(0), s.in(0));
      }
    });
  };
}

void RollShape(ShapeContext& c) {
  const Shape input = c.InputWithMinRank(0, 1);
  ShapeContext::Merge(c.InputWithMaxRank(1, 1), c.InputWithMaxRank(2, 1),
                      "the shapes of shift and axis");
  if (c.at_run_time()) {
    for (const int64_t axis : c.Value(2)->ToInts()) NormalizeAxis(axis, input.rank());
  }
  c.SetOutput(0, input);
}

// Each shifted axis cuts every piece in two, which swap places.
Kernel RollCpu(const BindContext& c) {
  const Shape& shape = c.shape(0);
  Shape shifts = Shape::Filled(shape.rank(), 0);
  for (int64_t i = 0; i < c.value(1).size(); ++i) {
    const int axis = NormalizeAxis(IntAt(c.value(2), i), shape.rank());
    shifts[axis] =
        (shifts[axis] + (IntAt(c.value(1), i) % shape[axis]) + shape[axis]) % shape[axis];
  }
  std::vector<StridedCopy> copies;
  const int64_t pieces = int64_t{1} << (shape.rank() - std::ranges::count(shifts, 0));
  for (int64_t piece = 0; piece < pieces; ++piece) {
    StridedView to(shape);
    StridedView from(shape);
    for (int axis = 0, bit = 0; axis < shape.rank(); ++axis) {
      if (shifts[axis] == 0) continue;
      const int64_t kept = shape[axis] - shifts[axis];
      const bool wraps = ((piece >> bit++) & 1) != 0;
      to.Narrow(axis, wraps ? 0 : shifts[axis], wraps ? shifts[axis] : kept);
      from.Narrow(axis, wraps ? kept : 0, to.lengths[axis]);
    }
    copies.emplace_back(c.dtype(0), to, from);
  }
  return [copies = std::move(copies)](Step& s) {
    for (const StridedCopy& copy : copies) copy.Run(s.out(0), s.in(0));
  };
}

constexpr const char* kTransposeAttrs = "T: type; Tperm: {int32, int64} = int32";

constexpr OpSpec kOps[] = {
    {.signature = "Transpose(x: T, perm: Tperm) -> (y: T)",
     .attrs = kTransposeAttrs,
     .shape = TransposeShape,
     .cpu = TransposeCpu,
     .value_inputs = "perm"},
    {.signature = "ConjugateTranspose(x: T, perm: Tperm) -> (y: T)",
     .attrs = kTransposeAttrs,
     .shape = TransposeShape,
     .cpu = ConjugateTransposeCpu,
     .value_inputs = "perm"},
    {.signature = "InvertPermutation(x: T) -> (y: T)",
     .attrs = "T: {int32, int64} = int32",
     .shape = InvertPermutationShape,
     .cpu = Always<RunInvertPermutation>},
    {.signature = "Reverse(tensor: T, dims: bool) -> (output: T)",
     .attrs = "T: {uint8, int8, uint16, int16, uint32, int32, uint64, int64, bool, bfloat16, "
              "float16, float32, float64, complex64, complex128, string}",
     .shape = ReverseShape,
     .cpu = ReverseCpu,
     .value_inputs = "dims"},
    {.signature = "ReverseV2(tensor: T, axis: Tidx) -> (output: T)",
     .attrs = "Tidx: {int32, int64} = int32; T: {uint8, int8, uint16, int16, int32, uint32, int64, "
              "uint64, bool, bfloat16, float16, float32, float64, complex64, complex128, string}",
     .shape = ReverseV2Shape,
     .cpu = ReverseV2Cpu,
     .value_inputs = "axis"},
    {.signature = "ReverseSequence(input: T, seq_lengths: Tlen) -> (output: T)",
     .attrs = "seq_dim: int; batch_dim: int = 0; T: type; Tlen: {int32, int64} = int64",
     .shape = ReverseSequenceShape,
     .cpu = ReverseSequenceCpu},
    {.signature = "Roll(input: T, shift: Tshift, axis: Taxis) -> (output: T)",
     .attrs = "T: type; Tshift: {int32, int64}; Taxis: {int32, int64}",
     .shape = RollShape,
     .cpu = RollCpu,
     .value_inputs = "shift, axis"},
};

}  // namespace

OpList TransposeOps() { return kOps; }

}  // namespace tenon
