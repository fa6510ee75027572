// Times the convolution kernels, and through 1x1 filters the matrix kernels, on typical layers.
//
//   kernels [THREADS [NAME_PART]]
//
// "warm" is the best run with the weights in cache. "cold" rotates through more copies of the
// weights than any cache holds, as the layers of a large model do.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string_view>
#include <vector>

#include "core/base/memory.h"
#include "core/base/parallel.h"
#include "core/cpu/convolution.h"

namespace tenon {
namespace {

struct Layer {
  const char* name;
  int64_t height;
  int64_t width;
  int64_t in_channels;
  int64_t out_channels;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t groups = 1;
  bool transposed = false;
};

constexpr Layer kLayers[] = {
    {"vector", 1, 1, 128, 512},
    {"vector large", 1, 1, 2048, 1000},
    {"vector narrow", 1, 128, 256, 1},
    {"dense odd", 1, 128, 745, 250},
    {"dense square", 1, 128, 256, 256},
    {"dense expand", 1, 128, 256, 1024},
    {"dense reduce", 1, 128, 1024, 256},
    {"stem 3x3", 224, 224, 3, 32, 3, 2},
    {"stem 7x7", 224, 224, 3, 64, 7, 2},
    {"stem mono 3x3", 128, 128, 1, 32, 3},
    {"stem mono 7x7", 128, 128, 1, 32, 7},
    {"thin expand", 112, 112, 16, 96},
    {"thin reduce", 56, 56, 144, 24},
    {"thin output", 128, 128, 16, 3},
    {"pointwise 56 expand", 56, 56, 64, 256},
    {"pointwise 56 reduce", 56, 56, 256, 64},
    {"pointwise 28 expand", 28, 28, 128, 512},
    {"pointwise 28 reduce", 28, 28, 512, 128},
    {"pointwise 14 expand", 14, 14, 256, 1024},
    {"pointwise 14 reduce", 14, 14, 1024, 256},
    {"pointwise 7 expand", 7, 7, 512, 2048},
    {"pointwise 7 reduce", 7, 7, 2048, 512},
    {"3x3 16", 128, 128, 16, 16, 3},
    {"3x3 32", 128, 128, 32, 32, 3},
    {"3x3 64", 56, 56, 64, 64, 3},
    {"3x3 128", 28, 28, 128, 128, 3},
    {"3x3 256", 14, 14, 256, 256, 3},
    {"3x3 512", 7, 7, 512, 512, 3},
    {"3x3 odd", 35, 35, 45, 77, 3},
    {"3x3 narrow", 128, 128, 32, 3, 3},
    {"3x3 strided", 56, 56, 64, 128, 3, 2},
    {"3x3 grouped", 56, 56, 4, 4, 3, 1, 32},
    {"5x5", 28, 28, 32, 64, 5},
    {"5x5 strided", 80, 80, 32, 64, 5, 2},
    {"4x4 strided", 64, 64, 64, 128, 4, 2},
    {"line 3", 1, 1000, 128, 128, 3},
    {"line 7", 1, 1000, 64, 64, 7},
    {"line 9 thin", 1, 4000, 24, 32, 9},
    {"depthwise 112", 112, 112, 1, 1, 3, 1, 32},
    {"depthwise 112 strided", 112, 112, 1, 1, 3, 2, 96},
    {"depthwise 56", 56, 56, 1, 1, 3, 1, 144},
    {"depthwise 14", 14, 14, 1, 1, 3, 1, 576},
    {"depthwise 7", 7, 7, 1, 1, 3, 1, 960},
    {"depthwise 5x5", 28, 28, 1, 1, 5, 1, 240},
    {"depthwise 7x7", 28, 28, 1, 1, 7, 1, 192},
    {"transposed 2x2", 128, 128, 32, 64, 2, 2, 1, true},
    {"transposed 3x3", 64, 64, 64, 128, 3, 2, 1, true},
    {"transposed 4x4", 64, 64, 64, 128, 4, 2, 1, true},
    {"transposed narrow", 128, 128, 3, 32, 4, 2, 1, true},
};

ConvGeometry GeometryOf(const Layer& layer) {
  const auto same = [&](int64_t size) {
    if (size == 1) return ConvAxis{};
    return ConvAxis{size, size / layer.stride, layer.taps, layer.stride, 1, (layer.taps - 1) / 2};
  };
  return {1,
          {{{}, same(layer.height), same(layer.width)}},
          layer.groups,
          layer.in_channels,
          layer.out_channels};
}

Memory Filled(int64_t count) {
  Memory memory(count * sizeof(float));
  std::fill_n(memory.data<float>(), count, 0.01f);
  return memory;
}

// On one thread, this clock stops while other processes have the core.
double Microseconds() {
  timespec now{};
  clock_gettime(ThreadLimit() == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) * 1e6 + static_cast<double>(now.tv_nsec) / 1e3;
}

// The least time that a call takes, since disturbances can only add to it.
double BestMicroseconds(FunctionRef<void(int64_t)> call) {
  double best = 1e9;
  const double deadline = Microseconds() + 20'000;
  for (int64_t i = 0; i < 10 || Microseconds() < deadline; ++i) {
    const double start = Microseconds();
    call(i);
    best = std::min(best, Microseconds() - start);
  }
  return best;
}

void Time(const Layer& layer, const Memory& weights) {
  const ConvGeometry g = GeometryOf(layer);
  const auto plan =
      layer.transposed ? Convolution::Transposed(g, true) : Convolution::Forward(g, true);
  const int64_t filter_size = g.taps() * g.in_channels * g.output_width();
  const Memory filter = Filled(filter_size);
  Memory input = Filled(g.input_pixels() * g.input_width());
  Memory output = Filled(g.output_pixels() * g.output_width());
  if (layer.transposed) std::swap(input, output);
  const Memory channels = Filled(std::max(g.input_width(), g.output_width()));
  const Memory scratch(plan->ScratchBytes());
  const Epilogue epilogue = {
      channels.data<float>(), channels.data<float>(), nullptr, {ActivationKind::kClamp, 0, 6}};
  const int64_t copies = static_cast<int64_t>(weights.size() / sizeof(float)) / plan->packed_size();
  const auto copy = [&](int64_t i) {
    return weights.data<float>() + i % copies * plan->packed_size();
  };
  const auto run = [&](int64_t i) {
    plan->Run(input.data<float>(), copy(i), output.data<float>(), epilogue, scratch.data());
  };
  const double pack = BestMicroseconds([&](int64_t) { plan->Pack(filter.data<float>(), copy(0)); });
  const double warm = BestMicroseconds([&](int64_t) { run(0); });
  const double cold = BestMicroseconds([&](int64_t i) { run(i + 1); });
  const double flops = 2 * static_cast<double>(g.output_pixels() * filter_size);
  std::printf("%-22s %9.1f %9.1f %9.1f %8.0f %8.0f\n", layer.name, pack, warm, cold,
              flops / warm / 1000, flops / cold / 1000);
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) {
  const tenon::CallScope scope(argc > 1 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 1);
  const tenon::Memory weights = tenon::Filled(int64_t{48} << 20);
  std::printf("%-22s %9s %9s %9s %17s\n", "layer", "pack, us", "warm, us", "cold, us", "GFLOP/s");
  for (const tenon::Layer& layer : tenon::kLayers) {
    if (argc < 3 || std::string_view(layer.name).find(argv[2]) != std::string_view::npos) {
      tenon::Time(layer, weights);
    }
  }
}
