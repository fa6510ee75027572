// Diagonals and bands of matrices.
#include <string_view>

#include "core/ops/array/indexing.h"
#include "core/ops/array/run_copier.h"
#include "core/ops/array/strided_copy.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

// Diagonals `low` to `high`; 0 is the main one, and those above it are positive. They are packed
// highest first, each in a row as long as the longest.
struct Band {
  Band() = default;
  explicit Band(const Tensor& k) {
    Require(k.size() == 1 || k.size() == 2, "k must hold one or two values, but is ", k);
    low = IntAt(k, 0);
    high = IntAt(k, k.size() - 1);
    Require(low <= high, "k must not fall, but goes from ", low, " to ", high);
  }

  int64_t count() const { return high - low + 1; }
  int packed_axes() const { return low == high ? 1 : 2; }

  // The packed shape for matrices of `shape`, which has a rank of 2 or more.
  Shape PackedShape(const Shape& shape) const {
    const Dim rows = shape.dim(-2);
    const Dim columns = shape.dim(-1);
    Shape packed = shape.Sub(0, -2);
    if (low != high) packed.Append(count());
    if (rows == kUnknownDim || columns == kUnknownDim) return Concat(packed, {kUnknownDim});
    for (const int64_t diagonal : {low, high}) {
      Require(diagonal == 0 || (diagonal > -rows && diagonal < columns), "a ", rows, " by ",
              columns, " matrix has no diagonal ", diagonal);
    }
    return Concat(
        packed, {std::min(rows + std::min<int64_t>(high, 0), columns - std::max<int64_t>(low, 0))});
  }

  int64_t low = 0;
  int64_t high = 0;
};

// The first version of each op has no `k` input, and takes the main diagonal.
std::optional<Band> BandAt(const ShapeContext& c, int input) {
  if (input >= c.num_inputs()) return Band();
  c.InputWithMaxRank(input, 1);
  return c.Value(input) == nullptr ? std::nullopt : std::optional(Band(*c.Value(input)));
}

Band BandAt(const BindContext& c, int input) {
  return input < c.num_inputs() ? Band(c.value(input)) : Band();
}

// Copies between the band of each matrix and its packed form.
class BandMover {
 public:
  BandMover(const BindContext& c, const Shape& matrices, Band band, Dim longest, bool packs) {
    const Dim rows = matrices.dim(-2);
    const Dim columns = matrices.dim(-1);
    const Dim batch = matrices.Sub(0, -2).num_elements();
    // Where short diagonals go in their rows: above the main one, and then below it.
    const std::string_view align =
        c.attrs().Has("align") ? std::string_view(c.attrs().String("align")) : "LEFT_LEFT";
    // Diagonals that lie wholly outside the matrix hold only padding.
    const int64_t lowest = std::max(band.low, 1 - rows);
    for (int64_t diagonal = std::min(band.high, columns - 1); diagonal >= lowest; --diagonal) {
      const int64_t row = std::max<int64_t>(-diagonal, 0);
      const int64_t column = std::max<int64_t>(diagonal, 0);
      const int64_t length = std::min(rows - row, columns - column);
      const bool is_left = diagonal >= 0 ? align.starts_with("LEFT") : align.ends_with("LEFT");
      StridedView matrix({batch, rows * columns});
      matrix.Narrow(1, (row * columns) + column, length, columns + 1);
      StridedView packed({batch, band.count() * longest});
      packed.Narrow(1, ((band.high - diagonal) * longest) + (is_left ? 0 : longest - length),
                    length);
      copies_.emplace_back(c.dtype(0), packs ? packed : matrix, packs ? matrix : packed);
    }
  }

  void Run(std::byte* to, const std::byte* from) const {
    for (const StridedCopy& copy : copies_) copy.Run(to, from);
  }

 private:
  std::vector<StridedCopy> copies_;
};

// Moves input 0 onto a background of the last input, or of zeros if there is no other.
Kernel PaddedMoveKernel(BandMover mover) {
  return [mover = std::move(mover)](Step& s) {
    Tensor& output = s.output(0);
    if (s.num_inputs() > 1) {
      FillElements(output.dtype(), output.data(), s.in(s.num_inputs() - 1), output.size());
    } else {
      ClearElements(output.dtype(), output.data(), output.size());
    }
    mover.Run(output.data(), s.in(0));
  };
}

void DiagShape(ShapeContext& c) { c.SetOutput(0, Concat(c.InputWithMinRank(0, 1), c.Input(0))); }

Kernel DiagCpu(const BindContext& c) {
  const Dim size = c.shape(0).num_elements();
  return PaddedMoveKernel(BandMover(c, {size, size}, Band(), size, false));
}

void DiagPartShape(ShapeContext& c) {
  const Shape& input = c.Input(0);
  if (!input.has_rank()) return;
  Require(input.rank() > 0 && input.rank() % 2 == 0,
          "input must have an even, positive rank, but has shape ", input);
  c.SetOutput(0, ShapeContext::Merge(input.Sub(0, input.rank() / 2), input.Sub(input.rank() / 2),
                                     "the two halves of the input's shape"));
}

Kernel DiagPartCpu(const BindContext& c) {
  const Dim size = c.output_shape(0).num_elements();
  return PaddedMoveKernel(BandMover(c, {size, size}, Band(), size, true));
}

// A size of -1 is left to the diagonals.
Shape MatrixShapeFor(Band band, Dim longest, int64_t rows, int64_t columns) {
  if (longest == kUnknownDim) return {std::max(rows, kUnknownDim), std::max(columns, kUnknownDim)};
  const int64_t least_rows = CheckedAdd(longest, -std::min<int64_t>(band.high, 0));
  const int64_t least_columns = CheckedAdd(longest, std::max<int64_t>(band.low, 0));
  if (rows == -1 && columns == -1) rows = columns = std::max(least_rows, least_columns);
  if (rows == -1) rows = least_rows;
  if (columns == -1) columns = least_columns;
  Require(rows >= least_rows && columns >= least_columns &&
              (rows == least_rows || columns == least_columns),
          "diagonals ", band.low, " to ", band.high, " of a ", rows, " by ", columns,
          " matrix cannot have a longest length of ", longest);
  return {rows, columns};
}

void MatrixDiagShape(ShapeContext& c) {
  for (int i = 2; i < c.num_inputs(); ++i) c.InputWithRank(i, 0);
  const std::optional<Band> band = BandAt(c, 1);
  const Shape packed = c.InputWithMinRank(0, band ? band->packed_axes() : 1);
  if (!band || !packed.has_rank()) return;
  if (band->count() > 1) {
    ShapeContext::Merge(packed.dim(-2), band->count(), "the numbers of diagonals given and in k");
  }
  const auto size = [&](int i) { return i < c.num_inputs() ? c.IntValue(i) : -1; };
  c.SetOutput(0,
              Concat(packed.Sub(0, -band->packed_axes()),
                     size(2) && size(3) ? MatrixShapeFor(*band, packed.dim(-1), *size(2), *size(3))
                                        : Shape::UnknownDims(2)));
}

Kernel MatrixDiagCpu(const BindContext& c) {
  return PaddedMoveKernel(BandMover(c, c.output_shape(0), BandAt(c, 1), c.shape(0).dim(-1), false));
}

void MatrixDiagPartShape(ShapeContext& c) {
  if (c.num_inputs() > 1) c.InputWithRank(2, 0);
  const Shape matrices = c.InputWithMinRank(0, 2);
  if (c.num_inputs() == 1 && (matrices.dim(-2) == 0 || matrices.dim(-1) == 0)) {
    c.SetOutput(0, Concat(matrices.Sub(0, -2), {0}));
  } else if (const std::optional<Band> band = BandAt(c, 1)) {
    c.SetOutput(0, band->PackedShape(matrices));
  }
}

Kernel MatrixDiagPartCpu(const BindContext& c) {
  return PaddedMoveKernel(BandMover(c, c.shape(0), BandAt(c, 1), c.output_shape(0).dim(-1), true));
}

void MatrixSetDiagShape(ShapeContext& c) {
  Shape matrices = c.InputWithMinRank(0, 2);
  const Shape packed = c.InputWithMinRank(1, 1);
  if (const std::optional<Band> band = BandAt(c, 2)) {
    ShapeContext::Merge(packed, band->PackedShape(matrices),
                        "the shapes of diagonal and of the input's diagonals");
    matrices = ShapeContext::Merge(
        matrices, Concat(packed.Sub(0, -band->packed_axes()), Shape::UnknownDims(2)),
        "the batch dimensions of input and diagonal");
  }
  c.SetOutput(0, std::move(matrices));
}

Kernel MatrixSetDiagCpu(const BindContext& c) {
  return [mover = BandMover(c, c.shape(0), BandAt(c, 2), c.shape(1).dim(-1), false)](Step& s) {
    CopyElements(s.input(0).dtype(), s.out(0), s.in(0), s.input(0).size());
    mover.Run(s.out(0), s.in(1));
  };
}

// A negative count keeps the whole triangle.
int64_t KeptDiagonals(const Tensor& count, Dim limit, const char* name) {
  Require(IntAt(count, 0) <= limit, name, " must be at most ", limit, ", but is ", IntAt(count, 0));
  return IntAt(count, 0) < 0 ? limit : IntAt(count, 0);
}

void BandPartShape(ShapeContext& c) {
  c.SetOutput(0, c.Input(0));
  if (!c.at_run_time()) return;
  c.InputWithMinRank(0, 2);
  c.InputWithRank(1, 0);
  c.InputWithRank(2, 0);
}

void RunBandPart(Step& s) {
  const Tensor& input = s.input(0);
  const DType dtype = input.dtype();
  const Dim rows = input.dim(-2);
  const Dim columns = input.dim(-1);
  const int64_t below = KeptDiagonals(s.input(1), rows, "num_lower");
  const int64_t above = KeptDiagonals(s.input(2), columns, "num_upper");
  const auto width = static_cast<int64_t>(SizeOf(dtype));
  const double nanos = 10 + NanosPerRun(dtype, columns * width);
  ParallelFor(input.size() / columns, nanos, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t left = std::clamp<int64_t>((i % rows) - below, 0, columns);
      const int64_t right = std::min((i % rows) + above + 1, columns);
      std::byte* row = s.out(0) + (i * columns * width);
      ClearElements(dtype, row, left);
      CopyElements(dtype, row + (left * width), input.data() + (((i * columns) + left) * width),
                   right - left);
      ClearElements(dtype, row + (right * width), columns - right);
    }
  });
}

constexpr const char* kDiagAttrs =
    "T: {bfloat16, float16, float32, float64, int32, int64, complex64, complex128}";
constexpr const char* kAlignedAttrs =
    "T: type; align: {LEFT_RIGHT, RIGHT_LEFT, LEFT_LEFT, RIGHT_RIGHT} = 'RIGHT_LEFT'";

constexpr OpSpec kOps[] = {
    {.signature = "Diag(diagonal: T) -> (output: T)",
     .attrs = kDiagAttrs,
     .shape = DiagShape,
     .cpu = DiagCpu},
    {.signature = "DiagPart(input: T) -> (diagonal: T)",
     .attrs = kDiagAttrs,
     .shape = DiagPartShape,
     .cpu = DiagPartCpu},
    {.signature = "MatrixDiag(diagonal: T) -> (output: T)",
     .attrs = "T: type",
     .shape = MatrixDiagShape,
     .cpu = MatrixDiagCpu},
    {.signature = "MatrixDiagV2(diagonal: T, k: int32, num_rows: int32, num_cols: int32, "
                  "padding_value: T) -> (output: T)",
     .attrs = "T: type",
     .shape = MatrixDiagShape,
     .cpu = MatrixDiagCpu,
     .value_inputs = "k, num_rows, num_cols"},
    {.signature = "MatrixDiagV3(diagonal: T, k: int32, num_rows: int32, num_cols: int32, "
                  "padding_value: T) -> (output: T)",
     .attrs = kAlignedAttrs,
     .shape = MatrixDiagShape,
     .cpu = MatrixDiagCpu,
     .value_inputs = "k, num_rows, num_cols"},
    {.signature = "MatrixDiagPart(input: T) -> (diagonal: T)",
     .attrs = "T: type",
     .shape = MatrixDiagPartShape,
     .cpu = MatrixDiagPartCpu},
    {.signature = "MatrixDiagPartV2(input: T, k: int32, padding_value: T) -> (diagonal: T)",
     .attrs = "T: type",
     .shape = MatrixDiagPartShape,
     .cpu = MatrixDiagPartCpu,
     .value_inputs = "k"},
    {.signature = "MatrixDiagPartV3(input: T, k: int32, padding_value: T) -> (diagonal: T)",
     .attrs = kAlignedAttrs,
     .shape = MatrixDiagPartShape,
     .cpu = MatrixDiagPartCpu,
     .value_inputs = "k"},
    {.signature = "MatrixSetDiag(input: T, diagonal: T) -> (output: T)",
     .attrs = "T: type",
     .shape = MatrixSetDiagShape,
     .cpu = MatrixSetDiagCpu},
    {.signature = "MatrixSetDiagV2(input: T, diagonal: T, k: int32) -> (output: T)",
     .attrs = "T: type",
     .shape = MatrixSetDiagShape,
     .cpu = MatrixSetDiagCpu,
     .value_inputs = "k"},
    {.signature = "MatrixSetDiagV3(input: T, diagonal: T, k: int32) -> (output: T)",
     .attrs = kAlignedAttrs,
     .shape = MatrixSetDiagShape,
     .cpu = MatrixSetDiagCpu,
     .value_inputs = "k"},
    {.signature = "MatrixBandPart(input: T, num_lower: Tindex, num_upper: Tindex) -> (band: T)",
     .attrs = "T: type; Tindex: {int32, int64} = int64",
     .shape = BandPartShape,
     .cpu = Always<RunBandPart>},
};

}  // namespace

OpList DiagonalOps() { return kOps; }

}  // namespace tenon
