// Ops that move a sparse tensor's entries and leave its values alone.
#include "core/ops/array/indexing.h"
#include "core/ops/sparse/elements.h"
#include "core/ops/sparse/sparse_tensor.h"

namespace tenon {
namespace {

void ReshapeShape(ShapeContext& c) {
  const Shape indices = c.InputWithRank(0, 2);
  c.Merge(indices[1], c.InputWithRank(1, 1)[0], "the lengths of a sparse index and of input_shape");
  const Shape new_rank = c.InputWithRank(2, 1);
  c.SetOutput(0, {indices[0], new_rank[0]});
  c.SetOutput(1, new_rank);
}

// Copies `wanted` to `dims`, with the dimension that is -1 worked out.
void ResolveNewShape(Coordinates old_dims, Coordinates wanted, int64_t* dims) {
  const int64_t size = ToDenseShape(old_dims).num_elements();
  int64_t* inferred = nullptr;
  int64_t product = 1;
  for (const int64_t dim : wanted) {
    Require(dim >= 0 || (dim == -1 && inferred == nullptr), "new_shape ", wanted,
            " may hold one -1, and nothing else that is negative");
    if (dim == -1) inferred = dims;
    product = CheckedMultiply(product, std::abs(dim));
    *dims++ = dim;
  }
  Require(inferred != nullptr ? product > 0 && size % product == 0 : product == size,
          "cannot reshape a sparse tensor of shape ", old_dims, " to ", wanted);
  if (inferred != nullptr) *inferred = size / product;
}

void Reshape(Step& s) {
  const Coordinates from = s.input(1).values<int64_t>();
  ResolveNewShape(from, s.input(2).values<int64_t>(), s.out<int64_t>(1));
  const Coordinates to = s.output(1).values<int64_t>();
  const auto* in = s.in<int64_t>(0);
  auto* out = s.out<int64_t>(0);
  if (std::ranges::equal(from, to)) return CopyElements(DType::kInt64, out, in, s.input(0).size());
  if (s.output(0).size() == 0) return;
  Require(std::ranges::find(to, 0) == to.end(), "no index lies within the shape ", from);
  for (int64_t left = s.input(0).shape()[0]; left > 0; --left) {
    int64_t offset = 0;
    for (const int64_t dim : from) offset = offset * dim + *in++;
    out = WriteCoordinates(offset, to, out);
  }
}

void ReorderShape(ShapeContext& c) {
  CheckSparseInput(c);
  c.SetOutput(0, c.InputWithRank(0, 2));
  c.SetOutput(1, c.InputWithRank(1, 1));
}

void Reorder(Step& s) {
  const SparseTensor in(s);
  ToDenseShape(in.dims());
  int64_t to = 0;
  for (const int64_t entry : in.SortedEntries()) {
    std::ranges::copy(in.index(entry), s.out<int64_t>(0) + to * in.rank());
    CopyElement(s.output(1), to++, in.values(), entry);
  }
}

// Of tensor `i` in an argument list that holds all indices, then all values, then all shapes.
SparsePorts ListedPorts(int i, int count) { return {i, count + i, 2 * count + i}; }

void ConcatShape(ShapeContext& c) {
  const int parts = c.num_inputs() / 3;
  Dim count = 0;
  Dim index_length = kUnknownDim;
  Dim shape_length = kUnknownDim;
  for (int i = 0; i < parts; ++i) {
    const SparsePorts ports = ListedPorts(i, parts);
    count = AddDims(count, CheckSparseInput(c, ports).count);
    index_length = c.Merge(index_length, c.Input(ports.indices).dim(1), "the inputs' ranks");
    shape_length = c.Merge(shape_length, c.Input(ports.shape).dim(0), "the inputs' ranks");
  }
  SetSparseOutput(c, {count, index_length});
  c.SetOutput(2, {shape_length});
}

Kernel ConcatCpu(const BindContext& c) {
  const int parts = c.num_inputs() / 3;
  const int rank = Shape::UnknownDims(c.output_shape(2)[0]).rank();
  return [parts, axis = NormalizeAxis(c.attrs().Int("concat_dim"), rank)](Step& s) {
    Shape dims = ToDenseShape(SparseTensor(s, ListedPorts(0, parts)).dims());
    dims[axis] = 0;
    Tensor indices(DType::kInt64, s.output(0).shape());
    Tensor values(s.output(1).dtype(), s.output(1).shape());
    for (int64_t i = 0, to = 0; i < parts; ++i) {
      const SparseTensor part(s, ListedPorts(static_cast<int>(i), parts));
      Shape others = ToDenseShape(part.dims());
      const Dim length = std::exchange(others[axis], dims[axis]);
      Require(others == dims, "the shapes may differ only along axis ", axis, ", but input ", i,
              " has shape ", part.dims(), " and input 0 has ", s.input(2 * parts).ToInts());
      for (int64_t entry = 0; entry < part.count(); ++entry, ++to) {
        int64_t* index = indices.data<int64_t>() + to * dims.rank();
        std::ranges::copy(part.index(entry), index);
        index[axis] += dims[axis];
        CopyElement(values, to, part.values(), entry);
      }
      dims[axis] = CheckedAdd(dims[axis], length);
    }
    const SparseTensor joined(indices.data<int64_t>(), values, dims.dims());
    SparseWriter out(s, joined.count(), joined.dims());
    for (const int64_t entry : joined.SortedEntries()) {
      out.Append(joined.index(entry), values, entry);
    }
  };
}

void SliceShape(ShapeContext& c) {
  const SparseDims dims = CheckSparseInput(c);
  for (const int i : {3, 4}) {
    c.Merge(dims.rank, c.InputWithRank(i, 1)[0], "the rank and the lengths of start and size");
  }
  SetSparseOutput(c, {kUnknownDim, c.InputWithRank(2, 1)[0]});
  c.SetOutput(2, c.Input(2));
}

void Slice(Step& s) {
  const SparseTensor in(s);
  const auto* start = s.in<int64_t>(3);
  const auto* size = s.in<int64_t>(4);
  Shape dims = ToDenseShape(in.dims());
  for (int axis = 0; axis < dims.rank(); ++axis) {
    const Dim end = std::min(CheckedAdd(start[axis], size[axis]), dims[axis]);
    dims[axis] = start[axis] >= dims[axis] ? 0 : end - start[axis];
    Require(dims[axis] >= 0, "size has a negative element: ", s.input(4).values<int64_t>());
  }
  auto* kept = s.Scratch<int64_t>(in.count());
  int64_t count = 0;
  for (int64_t entry = 0; entry < in.count(); ++entry) {
    bool is_inside = true;
    for (int axis = 0; axis < dims.rank(); ++axis) {
      const int64_t position = in.index(entry)[axis];
      is_inside &= position >= start[axis] && position < start[axis] + size[axis];
    }
    if (is_inside) kept[count++] = entry;
  }
  SparseWriter out(s, count, dims.dims());
  for (const int64_t entry : std::span(kept, count)) {
    int64_t* index = out.Append(in.index(entry), in.values(), entry);
    for (int axis = 0; axis < dims.rank(); ++axis) index[axis] -= start[axis];
  }
}

void SplitShape(ShapeContext& c) {
  c.InputWithRank(0, 0);
  CheckSparseInput(c, {1});
  const int parts = c.num_outputs() / 3;
  for (int i = 0; i < parts; ++i) {
    SetSparseOutput(c, {kUnknownDim, c.InputWithRank(3, 1)[0]}, ListedPorts(i, parts));
    c.SetOutput(ListedPorts(i, parts).shape, c.Input(3));
  }
}

void Split(Step& s) {
  const SparseTensor in(s, {1});
  in.CheckBounds();
  Shape dims = ToDenseShape(in.dims());
  const int axis = NormalizeAxis(*s.in<int64_t>(0), dims.rank());
  const int parts = s.num_outputs() / 3;
  Require(parts <= dims[axis], "cannot split a dimension of ", dims[axis], " into ", parts);
  // The first parts are one longer, to take up the remainder.
  std::vector<int64_t> starts(parts + 1);
  for (int i = 0; i <= parts; ++i) {
    starts[i] = i * (dims[axis] / parts) + std::min<int64_t>(i, dims[axis] % parts);
  }
  const auto part_of = [&](int64_t entry) {
    return std::ranges::upper_bound(starts, in.index(entry)[axis]) - starts.begin() - 1;
  };
  std::vector<int64_t> counts(parts);
  for (int64_t entry = 0; entry < in.count(); ++entry) ++counts[part_of(entry)];
  std::vector<SparseWriter> outputs;
  for (int i = 0; i < parts; ++i) {
    dims[axis] = starts[i + 1] - starts[i];
    outputs.emplace_back(s, counts[i], dims.dims(), ListedPorts(i, parts));
  }
  for (int64_t entry = 0; entry < in.count(); ++entry) {
    const int64_t part = part_of(entry);
    outputs[part].Append(in.index(entry), in.values(), entry)[axis] -= starts[part];
  }
}

constexpr OpSpec kOps[] = {
    {.signature = "SparseReshape(input_indices: int64, input_shape: int64, new_shape: int64) -> "
                  "(output_indices: int64, output_shape: int64)",
     .shape = ReshapeShape,
     .cpu = Always<Reshape>},
    {.signature = "SparseReorder(input_indices: int64, input_values: T, input_shape: int64) -> "
                  "(output_indices: int64, output_values: T)",
     .attrs = "T: type",
     .shape = ReorderShape,
     .cpu = Always<Reorder>},
    {.signature = "SparseConcat(indices: N*int64, values: N*T, shapes: N*int64) -> "
                  "(output_indices: int64, output_values: T, output_shape: int64)",
     .attrs = "concat_dim: int; N: int >= 2; T: type",
     .shape = ConcatShape,
     .cpu = ConcatCpu},
    {.signature = "SparseSlice(indices: int64, values: T, shape: int64, start: int64, size: int64) "
                  "-> (output_indices: int64, output_values: T, output_shape: int64)",
     .attrs = "T: type",
     .shape = SliceShape,
     .cpu = Always<Slice>},
    {.signature = "SparseSplit(split_dim: int64, indices: int64, values: T, shape: int64) -> "
                  "(output_indices: num_split*int64, output_values: num_split*T, "
                  "output_shape: num_split*int64)",
     .attrs = "num_split: int >= 1; T: type",
     .shape = SplitShape,
     .cpu = Always<Split>},
};

}  // namespace

OpList SparseLayoutOps() { return kOps; }

}  // namespace tenon
