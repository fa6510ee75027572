#include "core/ops/sparse/sparse_tensor.h"

#include <numeric>

#include "core/ops/sparse/elements.h"

namespace tenon {

SparseDims CheckSparseInput(const ShapeContext& c, SparsePorts ports) {
  const Shape indices = c.InputWithRank(ports.indices, 2);
  return {c.Merge(indices[0], c.InputWithRank(ports.values, 1)[0],
                  "the numbers of sparse indices and values"),
          c.Merge(indices[1], c.InputWithRank(ports.shape, 1)[0],
                  "the lengths of a sparse index and of the dense shape")};
}

void SetSparseOutput(ShapeContext& c, SparseDims dims, SparsePorts ports) {
  c.SetOutput(ports.indices, {dims.count, dims.rank});
  c.SetOutput(ports.values, {dims.count});
  c.SetOutput(ports.shape, {dims.rank});
}

Shape ToDenseShape(Coordinates dims) {
  Shape shape(dims);
  Require(shape.num_elements() >= 0, "the dense shape ", dims, " has a negative dimension");
  return shape;
}

int64_t DenseOffset(Coordinates index, Coordinates dims, int64_t entry) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    Require(index[axis] >= 0 && index[axis] < dims[axis], "indices[", entry, "] = ", index,
            " lies outside the shape ", dims);
    offset = offset * dims[axis] + index[axis];
  }
  return offset;
}

void SparseTensor::CheckBounds() const {
  for (int64_t entry = 0; entry < count(); ++entry) DenseOffset(index(entry), dims_, entry);
}

void SparseTensor::CheckOrder() const {
  CheckBounds();
  for (int64_t entry = 1; entry < count(); ++entry) {
    Require(std::ranges::lexicographical_compare(index(entry - 1), index(entry)), "indices[", entry,
            "] = ", index(entry), " is repeated or out of order; tf.sparse.reorder sorts indices");
  }
}

std::vector<int64_t> SparseTensor::SortedEntries(Coordinates axes) const {
  std::vector<int64_t> entries(count());
  std::iota(entries.begin(), entries.end(), 0);
  const auto precedes = [&](int64_t a, int64_t b) {
    for (const int64_t axis : axes) {
      if (index(a)[axis] != index(b)[axis]) return index(a)[axis] < index(b)[axis];
    }
    return a < b;
  };
  if (!std::ranges::is_sorted(entries, precedes)) std::ranges::sort(entries, precedes);
  return entries;
}

std::vector<int64_t> SparseTensor::SortedEntries() const {
  std::vector<int64_t> axes(rank());
  std::iota(axes.begin(), axes.end(), 0);
  return SortedEntries(axes);
}

SparseWriter::SparseWriter(Step& s, int64_t count, Coordinates dims, SparsePorts ports)
    : indices_(s.Allocate(ports.indices, {count, std::ssize(dims)}).data<int64_t>()),
      values_(&s.Allocate(ports.values, {count})) {
  std::ranges::copy(dims, s.Allocate(ports.shape, {std::ssize(dims)}).data<int64_t>());
}

int64_t* SparseWriter::Append(Coordinates index, const Tensor& values, int64_t entry) {
  int64_t* stored = indices_ + count_ * index.size();
  std::ranges::copy(index, stored);
  CopyElement(*values_, count_++, values, entry);
  return stored;
}

}  // namespace tenon
