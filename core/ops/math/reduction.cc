#include "core/ops/math/reduction.h"

#include <algorithm>
#include <vector>

#include "core/base/parallel.h"

namespace tenon {
namespace {

// A longer axis is reduced in pieces, and then the pieces' totals are. That bounds rounding error
// and gives threads something to share. Contiguous runs are spread over many vector lanes anyway.
constexpr int64_t kMaxRunLength = 4096;
constexpr int64_t kMaxColumnLength = 512;
constexpr int64_t kMaxColumns = 1024;
constexpr double kNanosPerElement = 0.12;

int64_t CeilDivide(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Reduces [outer, length, inner] to [outer, pieces, inner].
struct Pass {
  explicit Pass(AxisSplit split)
      : split(split),
        piece_length(split.inner == 1 ? kMaxRunLength : kMaxColumnLength),
        pieces(std::max<int64_t>(1, CeilDivide(split.length, piece_length))) {}

  int64_t output_size() const { return split.outer * pieces * split.inner; }

  void Run(ReduceLoop loop, const std::byte* in, size_t in_width, std::byte* out,
           size_t out_width) const {
    const int64_t length = split.length;
    const int64_t inner = split.inner;
    if (pieces == 1 && inner <= kMaxColumns) {
      const double nanos = 2 + kNanosPerElement * static_cast<double>(length * inner);
      return ParallelFor(split.outer, nanos, [&](int64_t begin, int64_t end) {
        loop({in + begin * length * inner * in_width, out + begin * inner * out_width, end - begin,
              length, inner, inner});
      });
    }
    const int64_t bands = CeilDivide(inner, kMaxColumns);
    const int64_t block_size = std::min(length, piece_length) * std::min(inner, kMaxColumns);
    ParallelFor(split.outer * pieces * bands, kNanosPerElement * static_cast<double>(block_size),
                [&](int64_t begin, int64_t end) {
                  for (int64_t block = begin; block < end; ++block) {
                    const int64_t column = block % bands * kMaxColumns;
                    const int64_t piece = block / bands;
                    const int64_t row = piece % pieces * piece_length;
                    loop({in + ((piece / pieces * length + row) * inner + column) * in_width,
                          out + (piece * inner + column) * out_width, 1,
                          std::min(piece_length, length - row),
                          std::min(kMaxColumns, inner - column), inner});
                  }
                });
  }

  AxisSplit split;
  int64_t piece_length;
  int64_t pieces;
};

// One run of adjacent axes at a time, the longest first, since that leaves the least to do.
std::vector<Pass> PlanPasses(Shape shape, const AxisSet& axes, int64_t output_size) {
  std::vector<Pass> passes;
  while (shape.num_elements() > output_size) {
    int best_begin = 0;
    int best_end = 0;
    int64_t longest = 1;
    for (int begin = 0, end = 0; begin < shape.rank(); begin = ++end) {
      int64_t length = 1;
      for (; end < shape.rank() && (axes[end] || shape[end] == 1); ++end) length *= shape[end];
      if (length <= longest) continue;
      longest = length;
      best_begin = begin;
      best_end = end;
    }
    std::fill(shape.begin() + best_begin, shape.begin() + best_end, 1);
    AxisSplit split = shape.SplitAt(best_begin);
    for (split.length = longest; split.length > 1; split.length = passes.back().pieces) {
      passes.emplace_back(split);
    }
  }
  // Each total is of one element or of none, and the loop still has to produce it.
  if (passes.empty())
    passes.emplace_back(AxisSplit{1, shape.num_elements() / output_size, output_size});
  return passes;
}

}  // namespace

Kernel BindReduction(const BindContext& c, const AxisSet& axes, const Reducer& reducer) {
  const int64_t size = c.output_shape(0).num_elements();
  std::vector<Pass> passes = PlanPasses(c.shape(0), axes, size);
  const bool ends_in_output = reducer.total_width == SizeOf(c.output_dtype(0));
  // Passes alternate between two buffers, and each writes less than the one before.
  int64_t buffer_bytes[2] = {};
  for (size_t i = 0; i < 2 && i + (ends_in_output ? 1 : 0) < passes.size(); ++i) {
    buffer_bytes[i] = AlignUp(CheckedMultiply(passes[i].output_size(), reducer.total_width));
  }
  return [=, passes = std::move(passes), count = c.shape(0).num_elements() / size](Step& s) {
    std::byte* scratch =
        buffer_bytes[0] == 0 ? nullptr : s.Scratch(buffer_bytes[0] + buffer_bytes[1]);
    const std::byte* in = s.in(0);
    for (size_t i = 0; i < passes.size(); ++i) {
      std::byte* out =
          ends_in_output && i + 1 == passes.size() ? s.out(0) : scratch + i % 2 * buffer_bytes[0];
      passes[i].Run(i == 0 ? reducer.first : reducer.rest, in,
                    i == 0 ? SizeOf(s.input(0).dtype()) : reducer.total_width, out,
                    reducer.total_width);
      in = out;
    }
    if (reducer.finish != nullptr) reducer.finish(in, s.out(0), size, count);
  };
}

}  // namespace tenon
