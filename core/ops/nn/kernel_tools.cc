#include "core/ops/nn/kernel_tools.h"

namespace tenon {

Tensor ConvertedTo(DType dtype, const Tensor& tensor) {
  return tensor.dtype() == dtype ? tensor.View() : CallOp1("Cast", {tensor}, {{"DstT", dtype}});
}

void ParallelWithScratch(Step& s, int64_t count, double nanos_per_item, int64_t floats,
                         FunctionRef<void(int64_t, int64_t, float*)> body) {
  constexpr double kNanosPerRange = 10000;
  constexpr int64_t kRangesPerThread = 4;
  const int threads = ThreadLimit();
  const auto worthwhile = static_cast<int64_t>(std::min(nanos_per_item / kNanosPerRange, 1.0) *
                                               static_cast<double>(count));
  const int64_t ranges = threads == 1 ? 1 : std::min(worthwhile, kRangesPerThread * threads);
  if (ranges <= 1) return body(0, count, s.Scratch<float>(floats));
  const int64_t stride = AlignUp(floats, kAlignment / sizeof(float));
  auto* scratch = s.Scratch<float>(CheckedMultiply(stride, threads));
  ParallelTasks(ranges, [&](int64_t range, int worker) {
    body(count * range / ranges, count * (range + 1) / ranges, scratch + worker * stride);
  });
}

}  // namespace tenon
