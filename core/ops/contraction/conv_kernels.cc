#include "core/ops/contraction/conv_kernels.h"

#include <functional>

#include "core/cpu/filter_gradient.h"
#include "core/ops/contraction/fused_tail.h"
#include "core/ops/contraction/strided_loops.h"

namespace tenon {
namespace {

// A transposed convolution plans one pass for each of stride^rank phases.
constexpr double kMaxPhases = 1 << 14;

// Computes a result with its channels last, from the op's two tensor inputs in order.
using Compute =
    std::function<void(Step&, const void* first, const void* second, void* out, const Epilogue&)>;

Compute FloatConvolution(const BindContext& c, const ConvGeometry& geometry, ConvResult result) {
  const Tensor* filter = c.constant(1);
  const bool is_constant = filter != nullptr && filter->dtype() == DType::kFloat;
  const bool forward = result == ConvResult::kOutput;
  const std::shared_ptr<const Convolution> plan =
      forward ? Convolution::Forward(geometry, is_constant)
              : Convolution::Transposed(geometry, is_constant);
  const int64_t packed_bytes = CheckedMultiply(plan->packed_size(), sizeof(float));
  const auto packed = is_constant ? PackFilter(c, *filter, *plan) : nullptr;
  return [=](Step& s, const void* first, const void* second, void* out, const Epilogue& epilogue) {
    if (!forward) std::swap(first, second);
    const int64_t own_bytes = is_constant ? 0 : packed_bytes;
    std::byte* scratch = s.Scratch(own_bytes + static_cast<int64_t>(plan->ScratchBytes()));
    float* weights = is_constant ? packed->data<float>() : reinterpret_cast<float*>(scratch);
    if (!is_constant) plan->Pack(static_cast<const float*>(second), weights);
    plan->Run(static_cast<const float*>(first), weights, static_cast<float*>(out), epilogue,
              scratch + own_bytes);
  };
}

Compute FloatFilterGradient(const ConvGeometry& geometry) {
  return [plan = FilterGradient(geometry)](Step& s, const void* image, const void* gradient,
                                           void* out, const Epilogue&) {
    plan.Run(static_cast<const float*>(image), static_cast<const float*>(gradient),
             static_cast<float*>(out), s.Scratch(static_cast<int64_t>(plan.ScratchBytes())));
  };
}

// The offsets at which one tap joins some pixels along a line of the image and of the output.
struct TapRun {
  int64_t pixels;
  int64_t image;
  int64_t filter;
  int64_t output;
};

void ForEachTapRun(const ConvGeometry& geometry, int64_t image, FunctionRef<void(TapRun)> visit) {
  const auto& [zs, ys, xs] = geometry.axes;
  const auto source = [](const ConvAxis& axis, int64_t position, int64_t tap) {
    return position * axis.stride + tap * axis.dilation - axis.pad;
  };
  for (int64_t tap = 0; tap < geometry.taps(); ++tap) {
    const int64_t tap_x = tap % xs.taps;
    const int64_t tap_y = tap / xs.taps % ys.taps;
    const int64_t tap_z = tap / xs.taps / ys.taps;
    const ConvAxis::Range x = xs.Inside(tap_x);
    const ConvAxis::Range rows = ys.Inside(tap_y);
    const ConvAxis::Range planes = zs.Inside(tap_z);
    for (int64_t z = planes.begin; z < planes.end && x.begin < x.end; ++z) {
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        const int64_t in_line =
            (image * zs.input + source(zs, z, tap_z)) * ys.input + source(ys, y, tap_y);
        const int64_t out_line = (image * zs.output + z) * ys.output + y;
        visit({x.end - x.begin,
               (in_line * xs.input + source(xs, x.begin, tap_x)) * geometry.input_width(),
               tap * geometry.in_channels * geometry.output_width(),
               (out_line * xs.output + x.begin) * geometry.output_width()});
      }
    }
  }
}

// Each run of pixels is one small matrix product per group, whichever result is wanted.
Compute AnyConvolution(const ConvGeometry& given, ConvResult result, DType dtype, int64_t size) {
  return [=, geometry = given.Simplified(), add_product = AddProductFor(dtype)](
             Step&, const void* first, const void* second, void* out, const Epilogue&) {
    const int64_t ins = geometry.in_channels;
    const int64_t outs = geometry.out_channels;
    const int64_t image_step = geometry.axes[2].stride * geometry.input_width();
    const int64_t step = geometry.output_width();
    const auto at = [width = SizeOf(dtype)](const void* data, int64_t offset) {
      return static_cast<std::byte*>(const_cast<void*>(data)) + offset * width;
    };
    const auto add_run = [&](TapRun run) {
      for (int64_t group = 0; group < geometry.groups; ++group) {
        const int64_t image = run.image + group * ins;
        const int64_t filter = run.filter + group * outs;
        const int64_t output = run.output + group * outs;
        if (result == ConvResult::kOutput) {
          add_product({run.pixels, outs, ins, image_step, 1, step, 1, step}, at(first, image),
                      at(second, filter), at(out, output));
        } else if (result == ConvResult::kInputGradient) {
          add_product({run.pixels, ins, outs, step, 1, 1, step, image_step}, at(second, output),
                      at(first, filter), at(out, image));
        } else {
          add_product({ins, outs, run.pixels, 1, image_step, step, 1, step}, at(first, image),
                      at(second, output), at(out, filter));
        }
      }
    };
    const auto add_images = [&](int64_t begin, int64_t end) {
      for (int64_t image = begin; image < end; ++image) ForEachTapRun(geometry, image, add_run);
    };
    ClearElements(dtype, out, size);
    if (result == ConvResult::kFilterGradient) return add_images(0, geometry.batch);
    const double nanos = 0.3 * static_cast<double>(geometry.output_pixels() * step) /
                         static_cast<double>(geometry.batch) *
                         static_cast<double>(geometry.taps() * ins);
    ParallelFor(geometry.batch, nanos, add_images);
  };
}

// Swaps the last two axes of data shaped [batch, rows, size / batch / rows].
Tensor SwapLastAxes(const Tensor& tensor, int64_t batch, int64_t rows) {
  const Shape shape = {batch, rows, tensor.size() / batch / rows};
  return CallOp1("Transpose", {Tensor::Borrow(tensor.dtype(), shape, tensor.data()),
                               Tensor::Vector<int32_t>({0, 2, 1})});
}

// Wraps a computation for images whose channels come first.
Compute ChannelsFirst(Compute compute, const ConvGeometry& geometry, ConvResult result,
                      int64_t size) {
  return [=, compute = std::move(compute)](Step& s, const void* first, const void* second,
                                           void* out, const Epilogue&) {
    Tensor image;
    Tensor gradient;
    if (result != ConvResult::kInputGradient) {
      image = SwapLastAxes(s.input(0), geometry.batch, geometry.input_width());
      first = image.data();
    }
    if (result != ConvResult::kOutput) {
      gradient = SwapLastAxes(s.input(2), geometry.batch, geometry.output_width());
      second = gradient.data();
    }
    if (result == ConvResult::kFilterGradient) return compute(s, first, second, out, {});
    Tensor value(s.output(0).dtype(), {size});
    compute(s, first, second, value.data(), {});
    const int64_t pixels =
        result == ConvResult::kOutput ? geometry.output_pixels() : geometry.input_pixels();
    CopyElements(value.dtype(), out,
                 SwapLastAxes(value, geometry.batch, pixels / geometry.batch).data(), size);
  };
}

double CountPhases(const ConvGeometry& geometry) {
  double phases = 1;
  for (const ConvAxis& axis : geometry.axes) {
    phases *= static_cast<double>(std::min(axis.stride, axis.input));
  }
  return phases;
}

}  // namespace

std::shared_ptr<const Memory> PackFilter(const BindContext& c, const Tensor& filter,
                                         const Convolution& plan) {
  return c.Derived<Memory>(filter, plan.layout_name(), [&] {
    Memory packed(CheckedMultiply(plan.packed_size(), sizeof(float)));
    plan.Pack(filter.data<float>(), packed.data<float>());
    return packed;
  });
}

Kernel BindConvolution(const BindContext& c, const ConvGeometry& geometry, ConvResult result,
                       bool channels_first, const Shape& product) {
  const int first = result == ConvResult::kInputGradient ? 1 : 0;
  const int second = result == ConvResult::kOutput ? 1 : 2;
  const DType dtype = c.output_dtype(0);
  const int64_t size = product.num_elements();
  const bool is_zero = c.shape(first).num_elements() == 0 || c.shape(second).num_elements() == 0;
  const bool is_fast =
      !is_zero && dtype == DType::kFloat &&
      (result != ConvResult::kInputGradient || CountPhases(geometry) <= kMaxPhases);
  Compute compute;
  if (is_zero) {
    compute = [=](Step&, const void*, const void*, void* out, const Epilogue&) {
      ClearElements(dtype, out, size);
    };
  } else if (!is_fast) {
    compute = AnyConvolution(geometry, result, dtype, size);
  } else if (result == ConvResult::kFilterGradient) {
    compute = FloatFilterGradient(geometry);
  } else {
    compute = FloatConvolution(c, geometry, result);
  }
  if (channels_first && !is_zero)
    compute = ChannelsFirst(std::move(compute), geometry, result, size);

  FusedTail tail(c, product);
  if (!is_fast || channels_first || (tail.period() != 0 && tail.period() != product.dim(-1))) {
    tail.ApplySeparately();
  }
  return [=, compute = std::move(compute)](Step& s) {
    tail.Run(s, [&](void* out, const Epilogue& epilogue) {
      compute(s, s.in(first), s.in(second), out, epilogue);
    });
  };
}

}  // namespace tenon
