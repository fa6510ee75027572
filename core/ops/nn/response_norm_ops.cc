// Local response normalisation and its gradient.

#include "core/cpu/response_norm.h"
#include "core/ops/nn/kernel_tools.h"

namespace tenon {
namespace {

void ResponseNormShape(ShapeContext& c) {
  Shape images = c.InputWithRank(0, 4);
  for (int i = 1; i < c.num_inputs(); ++i) {
    images = ShapeContext::Merge(images, c.Input(i), "the shapes of the images and their gradient");
  }
  c.SetOutput(0, images);
}

Kernel ResponseNormCpu(const BindContext& c) {
  const int64_t radius = c.attrs().Int("depth_radius");
  Require(radius >= 0 && radius < INT32_MAX, "depth_radius must be in [0, 2^31), but is ", radius);
  const int64_t channels = c.shape(0)[3];
  const ResponseNorm norm{channels, std::min(radius, channels - 1), c.attrs().Float("bias"),
                          c.attrs().Float("alpha"), c.attrs().Float("beta")};
  const double pixel_nanos = 30 + 0.1 * static_cast<double>(channels * (norm.radius + 8));
  return [norm, pixel_nanos](Step& s) {
    ParallelWithScratch(s, s.input(0).size() / norm.channels, pixel_nanos, norm.scratch_size(),
                        [&](int64_t begin, int64_t end, float* scratch) {
                          for (int64_t i = begin * norm.channels; i < end * norm.channels;
                               i += norm.channels) {
                            if (s.num_inputs() == 1) {
                              norm.Apply(s.in<float>(0) + i, s.out<float>(0) + i, scratch);
                            } else {
                              norm.Backpropagate(s.in<float>(0) + i, s.in<float>(1) + i,
                                                 s.in<float>(2) + i, s.out<float>(0) + i, scratch);
                            }
                          }
                        });
  };
}

constexpr const char* kAttrs =
    "depth_radius: int = 5; bias: float = 1; alpha: float = 1; beta: float = 0.5; T: {float16, "
    "bfloat16, float32} = float32";

constexpr OpSpec kOps[] = {
    {.signature = "LRN(input: T) -> (output: T)",
     .attrs = kAttrs,
     .shape = ResponseNormShape,
     .cpu = ResponseNormCpu,
     .flags = kHalvesAsFloat},
    {.signature = "LRNGrad(input_grads: T, input_image: T, output_image: T) -> (output: T)",
     .attrs = kAttrs,
     .shape = ResponseNormShape,
     .cpu = ResponseNormCpu,
     .flags = kHalvesAsFloat},
};

}  // namespace

OpList ResponseNormOps() { return kOps; }

}  // namespace tenon
