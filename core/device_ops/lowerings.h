// The ops that run on devices. An op's shape function has accepted its inputs before it is lowered.
#pragma once

#include <span>
#include <string_view>

#include "core/device_ops/builder.h"

namespace tenon::device {

// What an op does with the variables that are its first inputs.
enum class Variables : uint8_t {
  kNone,
  kSnapshot,  // Gives the value. No lowering.
  kAssign,    // Replaces the value. No lowering.
  kInspect,   // In(0) is the value.
  kUpdate,    // In(i) is each value, and may be stored to.
};

struct Lowering {
  // Separated by spaces.
  std::string_view ops;
  void (*lower)(Builder&) = nullptr;
  Variables variables = Variables::kNone;
};

using Lowerings = std::span<const Lowering>;
Lowerings ArrayLowerings();
Lowerings LayerLowerings();
Lowerings MathLowerings();
Lowerings ProductLowerings();
Lowerings UpdateLowerings();

// An elementwise op or an activation. For one with a single argument, `y` is `x`.
Expr Applied(std::string_view name, const Expr& x, const Expr& y, float alpha, float beta);
// By one of the names in core/cpu/activation.h. Declines any other.
Expr Activated(std::string_view name, const Expr& x, float alpha, float beta);

// A view of an image in which its channels come last.
Array ChannelsLast(const Array& image, bool channels_first);

// Into the rows of a dense `out`. An item that was never set stands for zeros.
void StackItems(Builder& b, const Array& out, std::span<const Tensor> items);

// Rows of `table` [outer, rows, inner], into a dense `out`. Declines a row that is out of range.
void GatherRows(Builder& b, const Array& out, const Array& table, AxisSplit split,
                const std::vector<int64_t>& rows);
// Combines row i of `updates` into row `rows[i]` of `target`, in order. Both are dense, with rows
// of `inner` elements. Negative rows are skipped.
void ScatterRows(Builder& b, const Array& target, const Array& updates, int64_t inner,
                 const std::vector<int64_t>& rows, Combiner combiner);
void AcceptBelow(int64_t limit, const std::vector<int64_t>& indices);
// By the last word of a name such as "ScatterAdd" or "SegmentMax".
Combiner CombinerOf(std::string_view op);

}  // namespace tenon::device
