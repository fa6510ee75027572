// The MatrixTasks of the decompositions. They are slow to compile, so each Scalar has a file.
#pragma once

#include "core/ops/linalg/matrices.h"

namespace tenon {

template <typename Scalar>
void Qr(const Attrs& attrs, Step& s, int64_t index);

template <typename Scalar>
void Svd(const Attrs& attrs, Step& s, int64_t index);

template <typename Scalar>
void SelfAdjointEig(const Attrs& attrs, Step& s, int64_t index);

}  // namespace tenon
