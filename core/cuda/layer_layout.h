// Shares a recurrent layer's units and rows out among clusters, warps and lanes. It needs no CUDA.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "core/device/commands.h"

namespace tenon::device::cuda {

struct LayerSize {
  int gates;
  int units;
  int batch;
};

struct Capacity {
  int local_bytes = 0;
  // By their number of blocks, how many run at once if each block fills a multiprocessor.
  int clusters[Recurrence::kMaxParts + 1] = {};
};

// A cluster has all the units of some rows, and each unit a team of lanes in one warp.
struct LayerLayout {
  static constexpr int kWarpLanes = 32;
  // With their weights, this many take all of a multiprocessor's registers.
  static constexpr int kMaxWarps = 8;
  // A lane multiplies the state in runs of this many elements, without a branch.
  static constexpr int kRun = 16;
  // Its registers hold this many runs, divided by the gates. The others are in shared memory.
  static constexpr int kHeldColumns = 9;

  int parts;  // Blocks to a cluster. None is without units.
  int warps;  // To a block.
  int lanes;  // To a team.
  int rows;   // To a cluster. No more than `lanes`.
  int runs;   // To a lane.
  int width;  // Of a row of the state, with zeros after its units.
  int shared_bytes;
};

inline int DivideUp(int count, int piece) { return (count + piece - 1) / piece; }

inline int SpilledRuns(int runs, int gates) {
  return std::max(runs - LayerLayout::kHeldColumns / gates, 0);
}

inline LayerLayout LayOut(LayerSize size, int warps, int lanes, int rows) {
  const int threads = warps * LayerLayout::kWarpLanes;
  const int runs = DivideUp(size.units, LayerLayout::kRun * lanes);
  const int width = runs * LayerLayout::kRun * lanes;
  const int spilled = SpilledRuns(runs, size.gates) * LayerLayout::kRun * size.gates * threads;
  // Two barriers, two states, and weights.
  const int shared_bytes = 16 + 4 * (2 * rows * width + spilled);
  return {DivideUp(size.units * lanes, threads), warps, lanes, rows, runs, width, shared_bytes};
}

// About the nanoseconds of a step. The constants are fitted to an H200, where the layout that they
// pick was on average within 1% of the quickest, over 191 sizes of layer.
inline double StepCost(const LayerLayout& layout, LayerSize size, const Capacity& capacity) {
  constexpr double kStep = 300;
  constexpr double kExchange = 90;
  constexpr double kRunWait = 42;
  constexpr double kShuffleWait = 31;
  constexpr double kGate = 23;
  constexpr double kRunOfGate = 9.6;
  constexpr double kShuffle = 0.2;
  constexpr double kSpilledRun = 5;

  // A multiprocessor has `stacked` blocks to run, `together` at a time.
  const int stacked = DivideUp(DivideUp(size.batch, layout.rows), capacity.clusters[layout.parts]);
  const int together = std::min(
      {stacked, LayerLayout::kMaxWarps / layout.warps, capacity.local_bytes / layout.shared_bytes});
  const int warps = together * layout.warps;
  const int runs = layout.rows * layout.runs;
  const int shuffles = layout.rows * std::countr_zero(static_cast<unsigned>(layout.lanes));
  const int spilled = layout.rows * SpilledRuns(layout.runs, size.gates) * size.gates;
  double cost = kStep + kRunWait * runs + kShuffleWait * shuffles + kSpilledRun * warps * spilled;
  if (layout.parts > 1) cost += kExchange;
  // Four warps issue at once.
  cost += DivideUp(warps, 4) * (size.gates * (kGate + kRunOfGate * runs + kShuffle * shuffles));
  return DivideUp(stacked, together) * cost;
}

// The cheapest that fits, if any does.
inline std::optional<LayerLayout> ChooseLayout(LayerSize size, const Capacity& capacity) {
  std::optional<LayerLayout> best;
  double least = INFINITY;
  for (int lanes = 1; lanes <= LayerLayout::kWarpLanes; lanes *= 2) {
    const int all_warps = DivideUp(size.units * lanes, LayerLayout::kWarpLanes);
    for (int parts = 1; parts <= Recurrence::kMaxParts; ++parts) {
      const int warps = DivideUp(all_warps, parts);
      if (warps > LayerLayout::kMaxWarps) continue;
      for (int rows = 1; rows <= std::min(lanes, size.batch); ++rows) {
        const LayerLayout layout = LayOut(size, warps, lanes, rows);
        if (layout.shared_bytes > capacity.local_bytes || capacity.clusters[layout.parts] == 0)
          break;
        const double cost = StepCost(layout, size, capacity);
        if (cost >= least) continue;
        least = cost;
        best = layout;
      }
    }
  }
  return best;
}

}  // namespace tenon::device::cuda
