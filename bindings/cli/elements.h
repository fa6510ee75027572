// Reading and writing the elements of a tensor of any type, one at a time.
#pragma once

#include <complex>
#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tenon/owned.h"

namespace tenon::cli {

using Dims = std::vector<int64_t>;
using Element =
    std::variant<bool, int64_t, uint64_t, float, double, std::complex<double>, std::string>;

// Throws if a dimension is negative or the product overflows.
int64_t ElementCount(const Dims& dims);
Owned<TF_Tensor> Allocate(TF_DataType type, const Dims& dims);
Dims DimsOf(const TF_Tensor* tensor);
// Writes "float32[?,3]". A rank of -1 is unknown, and gives "float32[...]".
std::string Describe(TF_DataType type, const int64_t* dims, int rank);
std::string Describe(const TF_Tensor* tensor);

Element GetElement(const TF_Tensor* tensor, int64_t index);
// Converts the value. Throws if that would change it by more than a float's rounding.
void SetElement(TF_Tensor* tensor, int64_t index, const Element& value);
// Returns `tensor` itself if it has that type already.
Owned<TF_Tensor> Convert(Owned<TF_Tensor> tensor, TF_DataType type);

}  // namespace tenon::cli
