// A sparse tensor travels as three: indices [count, rank], values [count] and a shape [rank].
#pragma once

#include <span>
#include <vector>

#include "core/ops/op.h"

namespace tenon {

// The positions of those three among an op's inputs or outputs.
struct SparsePorts {
  int indices = 0;
  int values = indices + 1;
  int shape = values + 1;
};

struct SparseDims {
  Dim count;
  Dim rank;
};

// For shape functions: checks that three inputs fit together.
SparseDims CheckSparseInput(const ShapeContext& c, SparsePorts ports = {});
void SetSparseOutput(ShapeContext& c, SparseDims dims, SparsePorts ports = {});

using Coordinates = std::span<const int64_t>;

// A shape from a tensor's values. Throws if a dimension is negative or the size overflows.
Shape ToDenseShape(Coordinates dims);
// The position of element `entry` in a dense tensor. Throws if `index` lies outside it.
int64_t DenseOffset(Coordinates index, Coordinates dims, int64_t entry);

// The reverse, for dimensions that are all positive. Returns the end of what it wrote.
inline int64_t* WriteCoordinates(int64_t offset, Coordinates dims, int64_t* index) {
  if (dims.empty()) return index;
  for (size_t axis = dims.size() - 1; axis > 0; --axis) {
    const int64_t dim = dims[axis];
    index[axis] = offset % dim;
    offset /= dim;
  }
  index[0] = offset;
  return index + dims.size();
}

// A view: it owns nothing.
class SparseTensor {
 public:
  SparseTensor(const int64_t* indices, const Tensor& values, Coordinates dims)
      : indices_(indices), values_(&values), dims_(dims) {}
  // Of inputs that CheckSparseInput has accepted.
  explicit SparseTensor(const Step& s, SparsePorts ports = {})
      : SparseTensor(s.in<int64_t>(ports.indices), s.input(ports.values),
                     s.input(ports.shape).values<int64_t>()) {}

  int64_t count() const { return values_->size(); }
  int64_t rank() const { return std::ssize(dims_); }
  Coordinates dims() const { return dims_; }
  Coordinates index(int64_t entry) const { return {indices_ + entry * rank(), dims_.size()}; }
  const Tensor& values() const { return *values_; }

  // Throws unless every index lies within the shape.
  void CheckBounds() const;
  // Also throws unless the indices are in row-major order, with none repeated.
  void CheckOrder() const;
  // The entries, ordered by their indices along `axes`, or along all axes. Ties keep their order.
  std::vector<int64_t> SortedEntries(Coordinates axes) const;
  std::vector<int64_t> SortedEntries() const;

 private:
  const int64_t* indices_;
  const Tensor* values_;
  Coordinates dims_;
};

// Allocates the three outputs of a sparse tensor, and fills them entry by entry.
class SparseWriter {
 public:
  SparseWriter(Step& s, int64_t count, Coordinates dims, SparsePorts ports = {});

  // Returns the stored index, which the caller may adjust.
  int64_t* Append(Coordinates index, const Tensor& values, int64_t entry);

 private:
  int64_t* indices_;
  Tensor* values_;
  int64_t count_ = 0;
};

}  // namespace tenon
