#include "core/passes/branch.h"

#include "core/base/dispatch.h"

namespace tenon {

bool IsTrue(const Tensor& condition) {
  if (condition.rank() > 0) return condition.size() > 0;
  if (condition.dtype() == DType::kBool) return *condition.data<bool>();
  if (condition.dtype() == DType::kString) return !condition.data<TString>()->empty();
  Require(Contains(kFloats | kIntegers, condition.dtype()), condition,
          " cannot be used as a condition");
  return Dispatch < kFloats |
         kIntegers > (condition.dtype(), [&]<typename T>() { return *condition.data<T>() != 0; });
}

int SelectCase(const Tensor& index, int num_branches) {
  Require(index.rank() == 0, "branch_index must be a scalar, but is ", index);
  const int32_t branch = *index.data<int32_t>();
  return branch >= 0 && branch < num_branches ? branch : num_branches - 1;
}

int SelectSwitchOutput(const Tensor& predicate) {
  Require(predicate.rank() == 0, "the predicate must be a scalar, but is ", predicate);
  return *predicate.data<bool>() ? 1 : 0;
}

}  // namespace tenon
