// Interprets the cell of any Recurrence. A cluster of blocks takes one row through all the steps.
// Each block has some of the units, whose weights and values stay in its shared memory.
#include <algorithm>

#include "core/cuda/launch.h"

namespace tenon::device::cuda {
namespace {

using Four = Floats<4>;

[[maybe_unused]] constexpr int kWarps = kBlockSize / kWarpSize;
// While blocks have at least this many units, more of them make a step quicker.
constexpr int64_t kMinOwnUnits = 16;
// About what a large device runs at once.
constexpr int64_t kMaxSpreadBlocks = 256;

// A value's slot is the number of its instruction.
struct Access {
  float* array;
  int64_t step_stride;
  int64_t row_stride;
  int unit_stride;
  int slot;
  Recurrence::Source source;
};

struct Step {
  Instruction instruction;
  int slot;
};

struct Plan {
  int steps;
  int units;
  int own_units;
  int gates;
  int parts;
  int num_results;
  int num_accesses;
  int num_levels;
  int multiplied_slot;
  const float* initial;
  const float* weights;
  Access accesses[kMaxPointers];  // The results come first.
  // The steps of a level do not depend on each other. Level 0 has the constants.
  uint8_t level_ends[kMaxInstructions + 1];
  Step program[kMaxInstructions];
};

__global__ void __launch_bounds__(kBlockSize) RunRecurrence(const __grid_constant__ Plan plan) {
#if __CUDA_ARCH__ >= 900
  const int thread = static_cast<int>(threadIdx.x);
  const int warp = thread / kWarpSize;
  const int lane = thread % kWarpSize;
  const int64_t row = blockIdx.x / plan.parts;
  const int first_unit = static_cast<int>(blockIdx.x % plan.parts) * plan.own_units;
  const int own_units = min(plan.own_units, plan.units - first_unit);
  const int columns = (plan.gates * plan.own_units + 3) / 4 * 4;
  const int across = min(columns / 4, kBlockSize);
  const int slices = min(kBlockSize / across, plan.units);
  const int slice = thread / across;
  const int first_column = thread % across * 4;

  // Recurrence::LocalBytes counts these.
  extern __shared__ float4 shared[];
  float* const weights = reinterpret_cast<float*>(shared);
  float* const sums = weights + plan.units * columns;
  float* const states = sums + max(4 * kBlockSize, columns);  // Even steps', and then odd ones'.
  float* const slots = states + 2 * plan.units;
  const auto slot = [&](int i, int unit) -> float& { return slots[i * plan.own_units + unit]; };
  const auto element = [&](const Access& access, int step, int unit) {
    return access.array + step * access.step_stride + row * access.row_stride +
           int64_t{first_unit + unit} * access.unit_stride;
  };
  // A warp to each item, and a lane to each unit.
  const auto spread = [&](int begin, int end, auto visit) {
#pragma unroll 1
    for (int i = begin + warp; i < end; i += kWarps) {
#pragma unroll 1
      for (int unit = lane; unit < own_units; unit += kWarpSize) visit(i, unit);
    }
  };

  AwaitEarlierKernels();
  for (int column = lane; column < columns; column += kWarpSize) {
    const int gate = column / plan.own_units;
    const int unit = column % plan.own_units;
    const bool is_inside = gate < plan.gates && unit < own_units;
    const float* top = plan.weights + (is_inside ? gate * plan.units + first_unit + unit : 0);
    for (int k = warp; k < plan.units; k += kWarps) {
      StartCopy<1>(weights + k * columns + column, top + k * plan.gates * plan.units, is_inside);
    }
  }
  for (int k = thread; k < plan.units; k += kBlockSize) {
    StartCopy<1>(states + k, plan.initial + row * plan.units + k);
  }
  spread(0, plan.level_ends[0], [&](int i, int unit) {
    slot(plan.program[i].slot, unit) = plan.program[i].instruction.alpha;
  });
  EndCopyGroup();
  AwaitCopyGroups<0>();
  __cluster_barrier_arrive();
  __cluster_barrier_wait();

  for (int step = 0; step < plan.steps; ++step) {
    spread(plan.num_results, plan.num_accesses, [&](int i, int unit) {
      const Access& access = plan.accesses[i];
      if (access.source.kind == Recurrence::Source::kGate) return;
      if (step > 0 && access.source.kind == Recurrence::Source::kResult) {
        slot(access.slot, unit) = slot(plan.accesses[access.source.index].slot, unit);
      } else if (step == 0 || access.step_stride != 0) {
        StartCopy<1>(&slot(access.slot, unit), element(access, step, unit));
      }
    });
    EndCopyGroup();

    const float* state = states + step % 2 * plan.units;
    for (int column = first_column; slice < slices && column < columns; column += 4 * across) {
      Four sum = {};
#pragma unroll 8
      for (int k = slice; k < plan.units; k += slices) {
        const Four weight = Four::At(weights + k * columns + column);
        for (int e = 0; e < 4; ++e) sum.at[e] += state[k] * weight.at[e];
      }
      sum.StoreAt(sums + slice * columns + column);
    }
    __syncthreads();
    spread(plan.num_results, plan.num_accesses, [&](int i, int unit) {
      const Access& access = plan.accesses[i];
      if (access.source.kind != Recurrence::Source::kGate) return;
      const float* parts = sums + access.source.index * plan.own_units + unit;
      float sum = 0;
#pragma unroll 8
      for (int j = 0; j < slices; ++j) sum += parts[j * columns];
      slot(access.slot, unit) = sum;
    });
    AwaitCopyGroups<0>();
    __syncthreads();

    for (int level = 1; level < plan.num_levels; ++level) {
      spread(plan.level_ends[level - 1], plan.level_ends[level], [&](int i, int unit) {
        const Step own = plan.program[i];
        const uint8_t* from = own.instruction.arguments;
        slot(own.slot, unit) =
            Compute(own.instruction, slot(from[0], unit), slot(from[1], unit), slot(from[2], unit));
      });
      __syncthreads();
    }

    spread(0, plan.parts, [&](int part, int unit) {
      float* next = states + (step + 1) % 2 * plan.units + first_unit + unit;
      *static_cast<float*>(__cluster_map_shared_rank(next, part)) =
          slot(plan.multiplied_slot, unit);
    });
    // Arriving first keeps the others from waiting for these stores.
    __cluster_barrier_arrive();
    spread(0, plan.num_results, [&](int i, int unit) {
      *element(plan.accesses[i], step, unit) = slot(plan.accesses[i].slot, unit);
    });
    __cluster_barrier_wait();
  }
#endif
}

void PlanProgram(const Recurrence& work, const Pointers& pointers, Plan& plan) {
  const Map& cell = work.cell;
  const auto add_access = [&](int operand, int slot) {
    const int64_t* strides = cell.operands[operand].strides;
    plan.accesses[plan.num_accesses++] = {static_cast<float*>(pointers.at[operand]),
                                          strides[0],
                                          strides[1],
                                          static_cast<int>(strides[2]),
                                          slot,
                                          work.sources[operand]};
  };
  for (int i = 0; i < cell.num_results; ++i) add_access(i, cell.operands[i].source);
  // Loads of one operand share the slot of the first. An argument that a function lacks is
  // instruction 0, which is on level 0.
  int slot_of[kMaxInstructions] = {};
  int level_of[kMaxInstructions] = {};
  for (int i = 0; i < cell.num_instructions; ++i) {
    const Instruction& instruction = cell.instructions[i];
    slot_of[i] = i;
    if (instruction.function == Function::kLoad) {
      slot_of[i] =
          static_cast<int>(std::ranges::find(cell.instructions, instruction) - cell.instructions);
      if (slot_of[i] == i) add_access(instruction.arguments[0], i);
    } else if (instruction.function != Function::kConstant) {
      for (const uint8_t from : instruction.arguments)
        level_of[i] = std::max(level_of[i], level_of[from] + 1);
    }
  }
  plan.num_levels = std::ranges::max(level_of) + 1;
  int count = 0;
  for (int level = 0; level < plan.num_levels; ++level) {
    for (int i = 0; i < cell.num_instructions; ++i) {
      Instruction instruction = cell.instructions[i];
      if (level_of[i] != level || instruction.function == Function::kLoad) continue;
      for (uint8_t& from : instruction.arguments) from = static_cast<uint8_t>(slot_of[from]);
      plan.program[count++] = {instruction, i};
    }
    plan.level_ends[level] = static_cast<uint8_t>(count);
  }
}

}  // namespace

void LaunchRecurrence(const Recurrence& work, const Pointers& pointers, Target target) {
  const int64_t batch = work.cell.lengths[1];
  const int64_t units = work.cell.lengths[2];
  int parts = 1;
  while (parts < Recurrence::kMaxParts &&
         (Recurrence::LocalBytes(units, work.gates, parts) > target.local_bytes ||
          (units >= 2 * parts * kMinOwnUnits && 2 * parts * batch <= kMaxSpreadBlocks))) {
    parts *= 2;
  }
  Plan plan = {.steps = static_cast<int>(work.cell.lengths[0]),
               .units = static_cast<int>(units),
               .own_units = static_cast<int>(PiecesOf(units, parts)),
               .gates = static_cast<int>(work.gates),
               .parts = parts,
               .num_results = work.cell.num_results,
               .multiplied_slot = work.cell.operands[work.multiplied].source,
               .initial = static_cast<const float*>(pointers.at[Recurrence::kState]),
               .weights = static_cast<const float*>(pointers.at[Recurrence::kWeights])};
  PlanProgram(work, pointers, plan);
  Grid grid(batch * parts);
  grid.cluster_blocks = parts;
  grid.shared_bytes = Recurrence::LocalBytes(units, work.gates, parts);
  Check(cudaFuncSetAttribute(RunRecurrence, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             target.local_bytes),
        "cudaFuncSetAttribute");
  Launch(RunRecurrence, grid, target, plan);
}

}  // namespace tenon::device::cuda
