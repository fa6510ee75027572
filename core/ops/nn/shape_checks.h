#pragma once

#include "core/graph/shape_context.h"

namespace tenon {

// Throws unless the input's shape is compatible with `expected`.
inline void RequireShape(const ShapeContext& c, int input, const Shape& expected) {
  if (c.Input(input).IsCompatibleWith(expected)) return;
  Fail(Code::kInvalidArgument, c.InputName(input), " must have shape ", expected, ", but has ",
       c.Input(input));
}

// Throws unless every input from `first` on may be a scalar.
inline void RequireScalarsFrom(const ShapeContext& c, int first) {
  for (int i = first; i < c.num_inputs(); ++i) c.InputWithRank(i, 0);
}

}  // namespace tenon
