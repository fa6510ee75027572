// Padding with a constant or with a mirror image.
#include "core/ops/array/indexing.h"
#include "core/ops/array/rows.h"
#include "core/ops/array/strided_copy.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

struct Margins {
  Margins(const Tensor& paddings, int axis)
      : before(IntAt(paddings, int64_t{2} * axis)),
        after(IntAt(paddings, (int64_t{2} * axis) + 1)) {}

  int64_t before;
  int64_t after;
};

// How many elements at the edge a mirror image leaves out.
int64_t SkippedEdge(const Attrs& attrs) { return attrs.String("mode") == "REFLECT" ? 1 : 0; }

// Gives each axis the length `resize(length, margins)`.
void InferPadded(ShapeContext& c, FunctionRef<Dim(Dim, Margins)> resize) {
  const Shape paddings_shape = c.InputWithRank(1, 2);
  ShapeContext::Merge(paddings_shape[1], 2, "the length of a row of paddings and 2");
  const Dim rank = ShapeContext::Merge(paddings_shape[0], c.Input(0).rank(),
                                       "the number of rows of paddings and the input's rank");
  if (rank == kUnknownDim) return;
  Shape output = Shape::UnknownDims(rank);
  if (const Tensor* paddings = c.Value(1)) {
    for (int axis = 0; axis < rank; ++axis) {
      const Margins margins(*paddings, axis);
      Require(margins.before >= 0 && margins.after >= 0, "paddings must not be negative, but axis ",
              axis, " has ", margins.before, " and ", margins.after);
      output[axis] = resize(c.Input(0).dim(axis), margins);
    }
  }
  c.SetOutput(0, std::move(output));
}

Dim PaddedLength(Dim length, Margins margins) {
  return AddDims(length, CheckedAdd(margins.before, margins.after));
}

void PadShape(ShapeContext& c) {
  if (c.num_inputs() > 2 && c.at_run_time()) c.InputWithRank(2, 0);
  InferPadded(c, [](Dim length, Margins margins) { return PaddedLength(length, margins); });
}

void CheckMirrorMargins(const ShapeContext& c, Dim length, Margins margins) {
  if (!c.at_run_time()) return;
  const int64_t most = length - SkippedEdge(c.attrs());
  Require(margins.before <= most && margins.after <= most, "an axis of length ", length,
          " can mirror at most ", most, " elements, but its paddings are ", margins.before, " and ",
          margins.after);
}

void MirrorPadShape(ShapeContext& c) {
  InferPadded(c, [&](Dim length, Margins margins) {
    CheckMirrorMargins(c, length, margins);
    return PaddedLength(length, margins);
  });
}

// The copies that fill the margins, innermost axis first, and then the one for the input itself.
// A margin spans the padded length of later axes and the unpadded length of earlier ones, so none
// overlap, and a mirror finds its corners already filled.
std::vector<StridedCopy> PlanPadding(const BindContext& c, bool mirrors) {
  const Shape& input = c.shape(0);
  const StridedView whole(c.output_shape(0));
  StridedView filled = whole;
  for (int axis = 0; axis < input.rank(); ++axis) {
    filled.Narrow(axis, Margins(c.value(1), axis).before, input[axis]);
  }
  StridedCopy centre(c.dtype(0), filled, StridedView(input));
  const int64_t skipped = mirrors ? SkippedEdge(c.attrs()) : 0;
  std::vector<StridedCopy> copies;
  for (int axis = input.rank() - 1; axis >= 0; --axis) {
    const Margins margins(c.value(1), axis);
    const auto add_margin = [&](int64_t begin, int64_t length, int64_t mirrored) {
      if (length == 0) return;
      const StridedView margin = StridedView(filled).Narrow(axis, begin, length);
      copies.emplace_back(c.dtype(0), margin,
                          mirrors ? StridedView(filled).Narrow(axis, mirrored, length, -1)
                                  : StridedView(Shape{}).BroadcastTo(margin.lengths));
    };
    add_margin(-margins.before, margins.before, margins.before - 1 + skipped);
    add_margin(input[axis], margins.after, input[axis] - 1 - skipped);
    filled.Narrow(axis, -margins.before, whole.lengths[axis]);
  }
  copies.push_back(std::move(centre));
  return copies;
}

Kernel PadKernel(const BindContext& c, bool mirrors) {
  return [copies = PlanPadding(c, mirrors), mirrors](Step& s) {
    // Zero bytes are also an empty string and a null object.
    alignas(16) static constexpr std::byte kZero[sizeof(TString)] = {};
    const std::byte* constant = s.num_inputs() > 2 ? s.in(2) : kZero;
    copies.back().Run(s.out(0), s.in(0));
    for (const StridedCopy& margin : std::span(copies).first(copies.size() - 1)) {
      margin.Run(s.out(0), mirrors ? s.out(0) : constant);
    }
  };
}

Kernel PadCpu(const BindContext& c) { return PadKernel(c, false); }

Kernel MirrorPadCpu(const BindContext& c) { return PadKernel(c, true); }

void MirrorPadGradShape(ShapeContext& c) {
  if (c.InputWithRank(1, 2)[0] == kUnknownDim) return;
  InferPadded(c, [&](Dim length, Margins margins) {
    if (length == kUnknownDim) return kUnknownDim;
    const Dim inner = length - CheckedAdd(margins.before, margins.after);
    Require(inner >= 0, "paddings of ", margins.before, " and ", margins.after,
            " do not fit in an axis of length ", length);
    CheckMirrorMargins(c, inner, margins);
    return inner;
  });
}

// Adds the margins of one axis onto the elements that they mirror.
Tensor FoldMargins(const Tensor& padded, int axis, Margins margins, int64_t skipped) {
  const AxisSplit split = padded.shape().SplitAt(axis);
  Shape shape = padded.shape();
  const int64_t length = shape[axis] -= margins.before + margins.after;
  std::vector<int64_t> origins(split.length);
  for (int64_t i = 0; i < split.length; ++i) {
    const int64_t inner = i - margins.before;
    origins[i] = inner < 0 ? skipped - 1 - inner : inner;
    if (inner >= length) origins[i] = (2 * length) - 1 - skipped - inner;
  }
  Tensor folded = Tensor::Zeros(padded.dtype(), shape);
  const RowCombiner add(Combiner::kAdd, padded.dtype());
  const int64_t row_bytes = split.inner * static_cast<int64_t>(SizeOf(padded.dtype()));
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    add.Run({folded.data() + (outer * length * row_bytes), origins,
             padded.data() + (outer * split.length * row_bytes), split.inner});
  }
  return folded;
}

Kernel MirrorPadGradCpu(const BindContext& c) {
  return [skipped = SkippedEdge(c.attrs())](Step& s) {
    Tensor gradient = s.input(0).View();
    for (int axis = 0; axis < gradient.rank(); ++axis) {
      const Margins margins(s.input(1), axis);
      if (margins.before + margins.after > 0) {
        gradient = FoldMargins(gradient, axis, margins, skipped);
      }
    }
    s.SetOutput(0, std::move(gradient));
  };
}

constexpr const char* kPadAttrs = "T: type; Tpaddings: {int32, int64} = int32";
constexpr const char* kMirrorAttrs =
    "T: type; Tpaddings: {int32, int64} = int32; mode: {REFLECT, SYMMETRIC}";

constexpr OpSpec kOps[] = {
    {.signature = "Pad(input: T, paddings: Tpaddings) -> (output: T)",
     .attrs = kPadAttrs,
     .shape = PadShape,
     .cpu = PadCpu,
     .value_inputs = "paddings"},
    {.signature = "PadV2(input: T, paddings: Tpaddings, constant_values: T) -> (output: T)",
     .attrs = kPadAttrs,
     .shape = PadShape,
     .cpu = PadCpu,
     .value_inputs = "paddings"},
    {.signature = "MirrorPad(input: T, paddings: Tpaddings) -> (output: T)",
     .attrs = kMirrorAttrs,
     .shape = MirrorPadShape,
     .cpu = MirrorPadCpu,
     .value_inputs = "paddings"},
    {.signature = "MirrorPadGrad(input: T, paddings: Tpaddings) -> (output: T)",
     .attrs = kMirrorAttrs,
     .shape = MirrorPadGradShape,
     .cpu = MirrorPadGradCpu,
     .value_inputs = "paddings"},
};

}  // namespace

OpList PadOps() { return kOps; }

}  // namespace tenon
