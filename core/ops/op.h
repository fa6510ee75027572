// All that a file of ops usually needs.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "core/base/dispatch.h"  // IWYU pragma: export
#include "core/base/parallel.h"  // IWYU pragma: export
#include "core/graph/op_spec.h"  // IWYU pragma: export

namespace tenon {

// Runs a pure op at once, with type and count attributes taken from the inputs. Each call binds
// afresh, which costs a microsecond or two: it is for composing rare ops from common ones.
std::vector<Tensor> CallOp(std::string_view op, std::span<const Tensor* const> inputs,
                           Attrs attrs = {});

// Lets CallOp1 take tensors and temporaries in one list, without copying them.
struct TensorArg {
  TensorArg(const Tensor& tensor) : tensor(&tensor) {}
  const Tensor* tensor;
};

// The first output: `CallOp1("Transpose", {x, Tensor::Vector<int32_t>({1, 0})})`.
Tensor CallOp1(std::string_view op, std::initializer_list<TensorArg> inputs, Attrs attrs = {});

}  // namespace tenon
