// What the ops on growing tables share.
#pragma once

#include "core/embedding/variable.h"
#include "core/ops/op.h"

#define TENON_KEY_ATTR "Tkeys: {int64, int32, string}"

namespace tenon {

// The table at `input`, whose rows must be of `dtype` if that is given.
embedding::EmbeddingVariable& TableAt(const Step& s, int input, DType dtype = DType::kInvalid);

// A table's handle is said to hold [0, ...]: rows of a known shape, but none that is dense.
Shape RowShapeOf(const ShapeContext& c, int input);

// Throws unless `rows` has one of the table's rows for each of `keys`.
void RequireRowPerKey(const embedding::EmbeddingVariable& table, const Tensor& keys,
                      const Tensor& rows, std::string_view what);

// Sets every one of the output's rows to `row`, or every element if it is a scalar.
void FillRows(Tensor& output, const Tensor& row);

}  // namespace tenon
