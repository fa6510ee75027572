#include "core/cpu/conv_chain.h"

#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/cpu/depthwise_lines.h"

namespace tenon {
namespace {

// A step's lines should fit in the second-level cache beside the weights...
constexpr int64_t kStepFloats = 32 << 10;
// ...but be enough to make up for reading those weights again.
constexpr int64_t kMinStepPixels = 48;
// Neighbouring tasks both expand the lines between them, so each needs several of its own.
constexpr int64_t kMinTaskLines = 7;

}  // namespace

ConvChain::ConvChain(const PerStage<std::optional<ConvGeometry>>& stages)
    : middle_(stages[kDepthwise].value()),
      depthwise_(Convolution::Forward(middle_, true)),
      out_channels_(middle_.output_width()) {
  if (const auto& expand = stages[kExpand]) {
    expand_.emplace(std::vector{ForwardPass(expand->Simplified())});
  }
  if (const auto& project = stages[kProject]) {
    project_.emplace(std::vector{ForwardPass(project->Simplified())});
    out_channels_ = project->output_width();
  }
  const auto& [zs, ys, xs] = middle_.axes;
  const int64_t line_floats =
      (xs.input * std::min(ys.stride, ys.input) + xs.output) * middle_.groups;
  step_lines_ = std::min(
      std::max(kStepFloats / line_floats, DivideRoundingUp(kMinStepPixels, xs.output)), ys.output);
  ring_lines_ = std::min((step_lines_ - 1) * ys.stride + (ys.taps - 1) * ys.dilation + 1, ys.input);
}

const Convolution& ConvChain::plan(Stage stage) const {
  if (stage == kDepthwise) return *depthwise_;
  return (stage == kExpand ? expand_ : project_).value();
}

bool ConvChain::RunsByLines() const {
  const auto& [zs, ys, xs] = middle_.axes;
  // Products of fewer than three rows add in another order, which would show in the results.
  return middle_.out_channels == 1 && CanSlideDepthwise(middle_) &&
         std::min(xs.input, xs.output) >= 3 && step_lines_ < ys.output &&
         middle_.batch * ys.output >= kMinTaskLines * ThreadLimit();
}

ConvChain::Buffers ConvChain::BuffersFor(bool by_lines) const {
  const ConvAxis& xs = middle_.axes[2];
  const int64_t expanded = by_lines ? ring_lines_ * xs.input : middle_.input_pixels();
  const int64_t filtered = by_lines ? step_lines_ * xs.output : middle_.output_pixels();
  Buffers buffers = {expand_ ? RoundUp(CheckedMultiply(expanded, middle_.input_width()), 16) : 0,
                     project_ ? RoundUp(CheckedMultiply(filtered, middle_.output_width()), 16) : 0,
                     by_lines ? 0 : depthwise_->ScratchBytes()};
  CheckedMultiply(CheckedAdd(buffers.expanded, buffers.filtered),
                  2 * sizeof(float) * ThreadLimit());
  for (const auto* stage : {&expand_, &project_}) {
    if (!stage->has_value()) continue;
    const size_t bytes = by_lines ? (*stage)->worker_bytes() : (*stage)->ScratchBytes();
    buffers.plan_bytes = std::max(buffers.plan_bytes, bytes);
  }
  return buffers;
}

size_t ConvChain::ScratchBytes() const {
  return RunsByLines() ? BuffersFor(true).bytes() * ThreadLimit() : BuffersFor(false).bytes();
}

void ConvChain::Run(const float* input, const PerStage<Weights>& weights, float* out,
                    std::byte* scratch) const {
  if (!RunsByLines()) return RunWhole(input, weights, out, scratch);
  const int64_t height = middle_.axes[1].output;
  const int64_t lines = middle_.batch * height;
  const int64_t threads = ThreadLimit();
  const int64_t tasks =
      threads == 1 ? 1 : threads * std::clamp<int64_t>(lines / threads / (4 * kMinTaskLines), 1, 4);
  const size_t worker_bytes = BuffersFor(true).bytes();
  ParallelTasks(tasks, [&](int64_t task, int worker) {
    const int64_t end = lines * (task + 1) / tasks;
    for (int64_t line = lines * task / tasks; line < end;) {
      const int64_t y = line % height;
      const int64_t count = std::min(end - line, height - y);
      RunLines(input, weights, line / height, y, y + count, out, scratch + worker * worker_bytes);
      line += count;
    }
  });
}

void ConvChain::RunWhole(const float* input, const PerStage<Weights>& weights, float* out,
                         std::byte* scratch) const {
  const Buffers buffers = BuffersFor(false);
  auto* expanded = reinterpret_cast<float*>(scratch);
  float* filtered = project_ ? expanded + buffers.expanded : out;
  scratch += buffers.bytes() - buffers.plan_bytes;
  const auto run = [&](Stage stage, const float* from, float* to) {
    plan(stage).Run(from, weights[stage].packed, to, weights[stage].epilogue, scratch);
  };
  if (expand_) run(kExpand, input, expanded);
  run(kDepthwise, expand_ ? expanded : input, filtered);
  if (project_) run(kProject, filtered, out);
}

void ConvChain::RunLines(const float* input, const PerStage<Weights>& weights, int64_t image,
                         int64_t begin, int64_t end, float* out, std::byte* scratch) const {
  const auto& [zs, ys, xs] = middle_.axes;
  const int64_t channels = middle_.groups;
  const Buffers buffers = BuffersFor(true);
  auto* ring = reinterpret_cast<float*>(scratch);
  float* filtered = ring + buffers.expanded;
  scratch += buffers.bytes() - buffers.plan_bytes;

  int64_t expanded = 0;  // The input lines before this are in the ring, or no longer needed.
  for (int64_t steps = DivideRoundingUp(end - begin, step_lines_); steps > 0; --steps) {
    const int64_t count = (end - begin) / steps;
    const int64_t top = begin * ys.stride - ys.pad;
    const int64_t bottom =
        std::min(top + (count - 1) * ys.stride + (ys.taps - 1) * ys.dilation + 1, ys.input);
    for (expanded = std::max(expanded, top); expand_ && expanded < bottom;) {
      const int64_t slot = expanded % ring_lines_;
      const int64_t run = std::min(bottom - expanded, ring_lines_ - slot);
      expand_->RunPixels(input, weights[kExpand].packed, (image * ys.input + expanded) * xs.input,
                         run * xs.input, ring + slot * xs.input * channels,
                         weights[kExpand].epilogue, scratch);
      expanded += run;
    }
    const int64_t offset = (image * ys.output + begin) * xs.output * out_channels_;
    SlideDepthwise(middle_,
                   {.begin = begin,
                    .end = begin + count,
                    .input = expand_ ? ring : input + image * ys.input * xs.input * channels,
                    .input_lines = expand_ ? ring_lines_ : ys.input,
                    .weights = weights[kDepthwise].packed,
                    .out = project_ ? filtered : out + offset,
                    .epilogue = weights[kDepthwise].epilogue.At(0, offset)});
    if (project_) {
      project_->RunPixels(filtered, weights[kProject].packed, 0, count * xs.output, out + offset,
                          weights[kProject].epilogue.At(0, offset), scratch);
    }
    begin += count;
  }
}

}  // namespace tenon
