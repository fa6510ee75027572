// What array ops share: reading and checking integer inputs, and updating values in place.
#pragma once

#include <span>

#include "core/graph/kernel.h"
#include "core/graph/shape_context.h"

namespace tenon {

// The `cpu` of an op that has nothing to prepare.
template <void (*kRun)(Step&)>
Kernel Always(const BindContext& /*c*/) {
  return kRun;
}

// Element `i` of an int16, int32 or int64 tensor.
inline int64_t IntAt(const Tensor& tensor, int64_t i) {
  if (tensor.dtype() == DType::kInt32) return tensor.data<int32_t>()[i];
  return tensor.dtype() == DType::kInt64 ? tensor.data<int64_t>()[i] : tensor.data<int16_t>()[i];
}

// Input `i` as the shape of a tensor to make. At run time no dimension may be negative.
Shape RequestedShape(const ShapeContext& c, int i);
// Scalar input `i` as a length, which may not be negative.
Dim RequestedLength(const ShapeContext& c, int i);

// The elements of an integer tensor as int64: in place if they are that, and otherwise in `room`.
std::span<const int64_t> WideIndices(const Tensor& indices, int64_t* room);
// Likewise for input `i`, using the step's scratch memory.
std::span<const int64_t> WideIndices(Step& s, int i);
// Fills a tensor of any integer dtype.
void StoreIndices(const int64_t* values, Tensor& tensor);

// Throws unless all `values`, the elements of a tensor of that name and shape, are in [0, limit).
void RequireIndicesBelow(int64_t limit, std::span<const int64_t> values, const char* name,
                         const Shape& shape);

// Whether the `bad_indices_policy` attribute, if there is one, says to skip bad indices.
bool IgnoresBadIndices(const Attrs& attrs);

// Turns each innermost vector of `indices`, `depth` long, into a row number of an array of `shape`
// whose first `depth` axes are merged. A vector out of bounds throws, or gives -1 if `ignore_bad`.
void FlattenIndices(const Tensor& indices, int depth, const Shape& shape, bool ignore_bad,
                    std::span<int64_t> rows);

// Reads the variable that input 0 refers to in place.
void InspectVariable(const Step& s, DType dtype, FunctionRef<void(const Tensor&)> read);
// Changes the variable that input 0 refers to, and passes the reference on if there is an output.
void UpdateVariable(Step& s, DType dtype, FunctionRef<void(Tensor&)> write);
// Makes output 0 the elements of input 0 after `write`, in place if nothing else needs them.
void UpdateCopyOfInput(Step& s, FunctionRef<void(Tensor&)> write);

}  // namespace tenon
