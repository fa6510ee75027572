// Arithmetic on sparse tensors, among themselves and with dense ones.
#include <cmath>

#include "core/cpu/sparse_product.h"
#include "core/ops/array/indexing.h"
#include "core/ops/array/rows.h"
#include "core/ops/sparse/sparse_tensor.h"

namespace tenon {
namespace {

void AddShape(ShapeContext& c) {
  CheckSparseInput(c);
  CheckSparseInput(c, {3});
  c.InputWithRank(6, 0);
  SetSparseOutput(c, {kUnknownDim, c.InputWithRank(2, 1)[0]});
}

// Sets sums[i] = a[i] + b[j], and returns its magnitude.
template <typename T>
double AddEntries(const Tensor& a, int64_t i, const Tensor& b, int64_t j, Tensor& sums) {
  const T sum = sums.data<T>()[i] = a.data<T>()[i] + b.data<T>()[j];
  return std::abs(sum);
}

void Add(Step& s) {
  constexpr TypeSet kAddable = kFloats | kComplexes | kIndices | Types(DType::kInt8, DType::kInt16);
  const SparseTensor a(s);
  const SparseTensor b(s, {3});
  Require(a.rank() > 0 && std::ranges::equal(a.dims(), b.dims()),
          "the operands must have one shape of rank 1 or more, but have ", a.dims(), " and ",
          b.dims());
  const auto add =
      Dispatch<kAddable>(a.values().dtype(), []<typename T>() { return AddEntries<T>; });
  const double threshold = Dispatch<kReals>(
      s.input(6).dtype(), [&]<typename T>() { return static_cast<double>(*s.in<T>(6)); });

  struct Source {
    const SparseTensor* tensor;
    int64_t entry;
  };
  Tensor sums(a.values().dtype(), a.values().shape());
  const SparseTensor both(s.in<int64_t>(0), sums, a.dims());
  auto* sources = s.Scratch<Source>(a.count() + b.count());
  int64_t count = 0;
  for (int64_t i = 0, j = 0; i < a.count() || j < b.count();) {
    if (j == b.count() ||
        (i < a.count() && std::ranges::lexicographical_compare(a.index(i), b.index(j)))) {
      sources[count++] = {&a, i++};
    } else if (i == a.count() || !std::ranges::equal(a.index(i), b.index(j))) {
      sources[count++] = {&b, j++};
    } else {
      if (add(a.values(), i, b.values(), j++, sums) >= threshold) sources[count++] = {&both, i};
      ++i;
    }
  }
  SparseWriter out(s, count, a.dims());
  for (const auto [tensor, entry] : std::span(sources, count)) {
    out.Append(tensor->index(entry), tensor->values(), entry);
  }
}

void DenseAddShape(ShapeContext& c) {
  CheckSparseInput(c);
  c.SetOutput(0, c.Input(3));
}

void DenseAdd(Step& s) {
  const Tensor& dense = s.input(3);
  const std::vector<int64_t> dims = s.input(2).ToInts();
  Require(std::ranges::equal(dims, dense.shape()), "the operands have shapes ", dims, " and ",
          dense.shape());
  const SparseTensor a(WideIndices(s, 0).data(), s.input(1), dims);
  std::vector<int64_t> offsets(a.count());
  for (int64_t i = 0; i < a.count(); ++i) offsets[i] = DenseOffset(a.index(i), dims, i);
  CopyElements(dense.dtype(), s.out(0), dense.data(), dense.size());
  RowCombiner(Combiner::kAdd, dense.dtype()).Run({s.out(0), offsets, a.values().data(), 1});
}

void CwiseShape(ShapeContext& c) {
  CheckSparseInput(c);
  c.SetOutput(0, {c.Input(0).dim(0)});
}

// Combines each sparse value with the dense element that broadcasts to its place.
void Cwise(Step& s, std::string_view op) {
  const SparseTensor a(s);
  const Tensor& dense = s.input(3);
  const Shape dims = ToDenseShape(a.dims());
  Require(BroadcastShapes(dims, dense.shape()) == dims, "the dense shape ", dense.shape(),
          " does not broadcast to the sparse shape ", dims);
  a.CheckBounds();
  const std::span offsets(s.Scratch<int64_t>(a.count()), a.count());
  for (int64_t i = 0; i < a.count(); ++i) {
    const Coordinates index = a.index(i).last(dense.rank());
    offsets[i] = 0;
    for (int axis = 0; axis < dense.rank(); ++axis) {
      const Dim dim = dense.shape()[axis];
      offsets[i] = offsets[i] * dim + (dim == 1 ? 0 : index[axis]);
    }
  }
  GatherRows(dense.dtype(), s.out(0), dense.data(), offsets, 1);
  const Tensor result = CallOp1(op, {a.values(), s.output(0)});
  CopyElements(dense.dtype(), s.out(0), result.data(), a.count());
}

void CwiseAdd(Step& s) { Cwise(s, "AddV2"); }
void CwiseMul(Step& s) { Cwise(s, "Mul"); }
void CwiseDiv(Step& s) { Cwise(s, "Div"); }

// Per axis, 1 if it is reduced.
Shape MarkReducedAxes(int rank, const Tensor& axes) {
  Shape is_reduced = Shape::Filled(rank, 0);
  for (const int32_t axis : axes.values<int32_t>()) is_reduced[NormalizeAxis(axis, rank)] = 1;
  return is_reduced;
}

Shape ReducedShape(const Tensor& dense_shape, const Tensor& axes, bool keep_dims) {
  const Shape dims = ToDenseShape(dense_shape.values<int64_t>());
  const Shape is_reduced = MarkReducedAxes(dims.rank(), axes);
  Shape reduced;
  for (int axis = 0; axis < dims.rank(); ++axis) {
    if (is_reduced[axis] == 0 || keep_dims) reduced.Append(is_reduced[axis] == 0 ? dims[axis] : 1);
  }
  return reduced;
}

// Where each entry goes in a reduction's dense result.
std::vector<int64_t> ReducedOffsets(const Step& s) {
  const SparseTensor in(s);
  in.CheckBounds();
  const Shape is_reduced = MarkReducedAxes(static_cast<int>(in.rank()), s.input(3));
  std::vector<int64_t> offsets(in.count());
  for (int axis = 0; axis < in.rank(); ++axis) {
    if (is_reduced[axis] != 0) continue;
    for (int64_t i = 0; i < in.count(); ++i) {
      offsets[i] = offsets[i] * in.dims()[axis] + in.index(i)[axis];
    }
  }
  return offsets;
}

// Elements of `out` that no value goes to become zero.
void ReduceInto(Combiner combiner, const Tensor& values, Coordinates offsets, Tensor& out) {
  ClearElements(out.dtype(), out.data(), out.size());
  const RowUpdate update{out.data(), offsets, values.data(), 1};
  if (combiner == Combiner::kMax) RowCombiner(Combiner::kAssign, out.dtype()).Run(update);
  RowCombiner(combiner, out.dtype()).Run(update);
}

void ReduceToSparseShape(ShapeContext& c) {
  if (c.at_run_time()) CheckSparseInput(c);
}

void ReduceShape(ShapeContext& c) {
  CheckSparseInput(c);
  if (c.Value(2) == nullptr || c.Value(3) == nullptr) return;
  c.SetOutput(0, ReducedShape(*c.Value(2), *c.Value(3), c.attrs().Bool("keep_dims")));
}

// The ops whose names end in Sparse have three outputs.
void Reduce(Step& s, Combiner combiner, bool keep_dims) {
  const Shape shape = ReducedShape(s.input(2), s.input(3), keep_dims);
  std::vector<int64_t> offsets = ReducedOffsets(s);
  if (s.num_outputs() == 1) return ReduceInto(combiner, s.input(1), offsets, s.output(0));
  std::vector<int64_t> distinct = offsets;
  std::sort(distinct.begin(), distinct.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  for (int64_t& offset : offsets) {
    offset = std::ranges::lower_bound(distinct, offset) - distinct.begin();
  }
  ReduceInto(combiner, s.input(1), offsets, s.Allocate(1, {std::ssize(distinct)}));
  auto* index = s.Allocate(0, {std::ssize(distinct), shape.rank()}).data<int64_t>();
  for (const int64_t offset : distinct) index = WriteCoordinates(offset, shape.dims(), index);
  std::ranges::copy(shape, s.Allocate(2, {shape.rank()}).data<int64_t>());
}

template <Combiner kCombiner>
Kernel ReduceCpu(const BindContext& c) {
  return [keep_dims = c.attrs().Bool("keep_dims")](Step& s) { Reduce(s, kCombiner, keep_dims); };
}

void SoftmaxShape(ShapeContext& c) {
  const Dim rank = CheckSparseInput(c).rank;
  Require(!c.at_run_time() || rank >= 2, "the input needs rank 2 or more, but has rank ", rank);
  c.SetOutput(0, c.InputWithRank(1, 1));
}

template <typename T>
void SoftmaxInPlace(std::span<T> values) {
  const T largest = *std::ranges::max_element(values);
  T sum = 0;
  for (T& value : values) sum += value = std::exp(value - largest);
  for (T& value : values) value /= sum;
}

// As in TensorFlow, the results are in row-major order even if the entries are not.
void Softmax(Step& s) {
  const SparseTensor in(s);
  const std::vector<int64_t> entries = in.SortedEntries();
  Tensor& out = s.output(0);
  GatherRows(out.dtype(), out.data(), in.values().data(), entries, 1);
  const auto row = [&](int64_t i) { return in.index(entries[i]).first(in.rank() - 1); };
  for (int64_t begin = 0, end = 0; begin < in.count(); begin = end) {
    while (end < in.count() && std::ranges::equal(row(begin), row(end))) ++end;
    Dispatch<kFloats>(out.dtype(), [&]<typename T>() {
      SoftmaxInPlace(out.values<T>().subspan(begin, end - begin));
    });
  }
}

void MatMulShape(ShapeContext& c) {
  CheckSparseInput(c);
  const Shape a = c.Merge(c.ShapeFromValue(2), Shape::UnknownDims(2), "a_shape and a matrix's");
  Require(!c.at_run_time() || a.is_fully_known(), "a_shape has a negative dimension");
  const Shape b = c.InputWithRank(3, 2);
  const int a_inner = c.attrs().Bool("adjoint_a") ? 0 : 1;
  const int b_inner = c.attrs().Bool("adjoint_b") ? 1 : 0;
  c.Merge(a[a_inner], b[b_inner], "the inner dimensions of the product");
  c.SetOutput(0, {a[1 - a_inner], b[1 - b_inner]});
}

template <typename T>
T ConjugateIf(bool conjugate, T value) {
  if constexpr (Contains(kComplexes, kDTypeOf<T>)) {
    if (conjugate) return std::conj(value);
  }
  return value;
}

template <typename T>
void AddProduct(Step& s, SparseEntries entries, bool adjoint_a, bool adjoint_b) {
  const int64_t width = s.output(0).dim(1);
  const int64_t row_stride = adjoint_b ? 1 : width;
  const int64_t column_stride = adjoint_b ? s.input(3).dim(1) : 1;
  for (int64_t i = 0; i < entries.count; ++i) {
    const T value = ConjugateIf(adjoint_a, s.in<T>(1)[i]);
    const T* from = s.in<T>(3) + entries.columns[2 * i] * row_stride;
    T* to = s.out<T>(0) + entries.rows[2 * i] * width;
    for (int64_t j = 0; j < width; ++j) {
      to[j] += value * ConjugateIf(adjoint_b, from[j * column_stride]);
    }
  }
}

Kernel MatMulCpu(const BindContext& c) {
  constexpr TypeSet kTypes = kFloats | kComplexes | Types(DType::kInt32);
  return [add = Dispatch<kTypes>(c.dtype(1), []<typename T>() { return AddProduct<T>; }),
          adjoint_a = c.attrs().Bool("adjoint_a"),
          adjoint_b = c.attrs().Bool("adjoint_b")](Step& s) {
    const int64_t* indices = WideIndices(s, 0).data();
    SparseTensor(indices, s.input(1), s.input(2).values<int64_t>()).CheckBounds();
    const SparseEntries entries{indices + (adjoint_a ? 1 : 0), indices + (adjoint_a ? 0 : 1),
                                s.input(1).size()};
    const Tensor& b = s.input(3);
    Tensor& out = s.output(0);
    ClearElements(out.dtype(), out.data(), out.size());
    // Transposing pays only if the entries read most of b.
    if (out.dtype() != DType::kFloat || (adjoint_b && entries.count < b.dim(1))) {
      return add(s, entries, adjoint_a, adjoint_b);
    }
    const Tensor rows =
        adjoint_b ? CallOp1("Transpose", {b, Tensor::Vector<int32_t>({1, 0})}) : b.View();
    AddSparseProduct(entries, s.in<float>(1), rows.data<float>(), out.dim(1), out.data<float>());
  };
}

constexpr char kSumAttrs[] = "keep_dims: bool = false; T: numbertype";
constexpr char kMaxAttrs[] = "keep_dims: bool = false; T: realnumbertype";

constexpr OpSpec kOps[] = {
    {.signature = "SparseAdd(a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, "
                  "b_values: T, b_shape: int64, thresh: Treal) -> "
                  "(sum_indices: int64, sum_values: T, sum_shape: int64)",
     .attrs = "T: numbertype; Treal: realnumbertype",
     .shape = AddShape,
     .cpu = Always<Add>},
    {.signature = "SparseTensorDenseAdd(a_indices: Tindices, a_values: T, a_shape: Tindices, b: T) "
                  "-> (output: T)",
     .attrs = "T: numbertype; Tindices: {int32, int64}",
     .shape = DenseAddShape,
     .cpu = Always<DenseAdd>},
    {.signature = "SparseDenseCwiseAdd(sp_indices: int64, sp_values: T, sp_shape: int64, dense: T) "
                  "-> (output: T)",
     .attrs = "T: numbertype",
     .shape = CwiseShape,
     .cpu = Always<CwiseAdd>},
    {.signature = "SparseDenseCwiseMul(sp_indices: int64, sp_values: T, sp_shape: int64, dense: T) "
                  "-> (output: T)",
     .attrs = "T: numbertype",
     .shape = CwiseShape,
     .cpu = Always<CwiseMul>},
    {.signature = "SparseDenseCwiseDiv(sp_indices: int64, sp_values: T, sp_shape: int64, dense: T) "
                  "-> (output: T)",
     .attrs = "T: numbertype",
     .shape = CwiseShape,
     .cpu = Always<CwiseDiv>},
    {.signature = "SparseReduceSum(input_indices: int64, input_values: T, input_shape: int64, "
                  "reduction_axes: int32) -> (output: T)",
     .attrs = kSumAttrs,
     .shape = ReduceShape,
     .cpu = ReduceCpu<Combiner::kAdd>,
     .value_inputs = "input_shape, reduction_axes"},
    {.signature = "SparseReduceMax(input_indices: int64, input_values: T, input_shape: int64, "
                  "reduction_axes: int32) -> (output: T)",
     .attrs = kMaxAttrs,
     .shape = ReduceShape,
     .cpu = ReduceCpu<Combiner::kMax>,
     .value_inputs = "input_shape, reduction_axes"},
    {.signature = "SparseReduceSumSparse(input_indices: int64, input_values: T, "
                  "input_shape: int64, reduction_axes: int32) -> "
                  "(output_indices: int64, output_values: T, output_shape: int64)",
     .attrs = kSumAttrs,
     .shape = ReduceToSparseShape,
     .cpu = ReduceCpu<Combiner::kAdd>},
    {.signature = "SparseReduceMaxSparse(input_indices: int64, input_values: T, "
                  "input_shape: int64, reduction_axes: int32) -> "
                  "(output_indices: int64, output_values: T, output_shape: int64)",
     .attrs = kMaxAttrs,
     .shape = ReduceToSparseShape,
     .cpu = ReduceCpu<Combiner::kMax>},
    {.signature = "SparseSoftmax(sp_indices: int64, sp_values: T, sp_shape: int64) -> (output: T)",
     .attrs = "T: {float16, float32, float64}",
     .shape = SoftmaxShape,
     .cpu = Always<Softmax>,
     .flags = kHalvesAsFloat},
    {.signature = "SparseTensorDenseMatMul(a_indices: Tindices, a_values: T, a_shape: int64, b: T) "
                  "-> (product: T)",
     .attrs = "T: type; Tindices: {int32, int64} = int64; adjoint_a: bool = false; "
              "adjoint_b: bool = false",
     .shape = MatMulShape,
     .cpu = MatMulCpu,
     .value_inputs = "a_shape",
     .flags = kHalvesAsFloat},
};

}  // namespace

OpList SparseMathOps() { return kOps; }

}  // namespace tenon
