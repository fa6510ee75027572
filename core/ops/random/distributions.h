// Fills tensors from a Philox stream. An element depends only on the stream and its position.
#pragma once

#include "core/base/tensor.h"
#include "core/ops/random/philox.h"

namespace tenon {

// How far a stateful op advances its stream for each element, whatever it used.
inline constexpr uint64_t kBlocksPerElement = 256;

void FillUniform(const Philox& stream, Tensor& out);
void FillNormal(const Philox& stream, Tensor& out);
// Redraws values that lie two or more standard deviations out.
void FillTruncatedNormal(const Philox& stream, Tensor& out);
// Any value of a 32- or 64-bit integer dtype.
void FillBits(const Philox& stream, Tensor& out);
// Integers in [low, high).
void FillIntegers(const Philox& stream, int64_t low, int64_t high, Tensor& out);

// For each row of `logits`, draws a row of class numbers.
void FillCategorical(const Philox& stream, const Tensor& logits, Tensor& out);
// Gives `out` the rows of `value` in random order, using one word for each row but the last.
void ShuffleRows(const Philox& stream, const Tensor& value, Tensor& out);

}  // namespace tenon
