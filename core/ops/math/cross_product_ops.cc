// The cross product of vectors in three dimensions.
#include "core/ops/math/elementwise.h"

namespace tenon {
namespace {

void CrossShape(ShapeContext& c) {
  const Shape both =
      c.Merge(c.InputWithMinRank(0, 1), c.InputWithMinRank(1, 1), "the shapes of a and b");
  c.Merge(both.dim(-1), 3, "the last dimension and the length of a vector in space");
  c.SetOutput(0, both);
}

template <typename T>
void Cross(Step& s) {
  const T* a = s.in<T>(0);
  const T* b = s.in<T>(1);
  T* product = s.out<T>(0);
  for (int64_t i = 0; i < s.output(0).size(); i += 3) {
    product[i] = a[i + 1] * b[i + 2] - a[i + 2] * b[i + 1];
    product[i + 1] = a[i + 2] * b[i] - a[i] * b[i + 2];
    product[i + 2] = a[i] * b[i + 1] - a[i + 1] * b[i];
  }
}

Kernel CrossCpu(const BindContext& c) {
  return Dispatch<kWideReals>(c.dtype(0), []<typename T>() { return &Cross<T>; });
}

constexpr OpSpec kOps[] = {
    BinaryOp("Cross(a: T, b: T) -> (product: T)", kRealAttr, CrossCpu, kWidenNarrowTypes,
             CrossShape),
};

}  // namespace

OpList CrossProductOps() { return kOps; }

}  // namespace tenon
