// Which way control flow goes, for constants while lowering and for tensors at run time.
#pragma once

#include "core/base/tensor.h"

namespace tenon {

// For If and While: a scalar is true unless it is zero or empty text; other tensors unless empty.
bool IsTrue(const Tensor& condition);
// An index out of range selects the last branch.
int SelectCase(const Tensor& index, int num_branches);
// The output that a Switch's predicate makes live.
int SelectSwitchOutput(const Tensor& predicate);

}  // namespace tenon
