// Reduction over any set of axes, written once for every dtype and op.
#pragma once

#include <bitset>
#include <cstdint>

#include "core/cpu/reduce_loops.h"
#include "core/graph/kernel.h"

namespace tenon {

using AxisSet = std::bitset<kMaxRank>;

struct Reducer {
  ReduceLoop first;  // From the input's elements to totals.
  ReduceLoop rest;   // From totals to totals.
  size_t total_width;
  // Turns `size` totals of `count` elements each into results. It may be null if they are the same,
  // and works in place if they have the same width.
  void (*finish)(const void* totals, void* out, int64_t size, int64_t count) = nullptr;
};

// Reduces input 0 over `axes` into output 0. The order of operations depends on the shape alone.
Kernel BindReduction(const BindContext& c, const AxisSet& axes, const Reducer& reducer);

// For any numeric dtype that kWidenNarrowTypes leaves.
Reducer SumReducer(DType dtype);

}  // namespace tenon
