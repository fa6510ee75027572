// Interprets a Map with 32-bit offsets, and four elements at a time where its shape allows. Values
// live in shared memory, into which all the loads go at once.
#include <algorithm>
#include <cstdlib>
#include <optional>

#include "core/cuda/launch.h"

namespace tenon::device::cuda {
namespace {

constexpr int kThreads = 128;
constexpr size_t kMaxSharedBytes = 48 << 10;
// With fewer elements the device has threads to spare, and one element each is quicker.
constexpr int64_t kMinWideCount = 1 << 16;

// Axes go from the innermost outwards.
struct Access {
  void* array;
  DType dtype;
  uint8_t slot;
  bool is_position;
  bool is_whole;  // A thread's elements are float32, and one access moves them.
  int strides[kMaxAxes];
};

// Its arguments are slots.
struct Step {
  Instruction instruction;
  int slot;
};

struct Program {
  int count;  // Of threads.
  int rank;
  int num_results;
  int num_accesses;
  int num_steps;
  Divisor lengths[kMaxAxes];
  Access accesses[kMaxPointers];  // The results come first.
  Step steps[kMaxInstructions];
};

template <int kWidth>
__global__ void __launch_bounds__(kThreads) RunProgram(const __grid_constant__ Program program) {
  using Value = Floats<kWidth>;
  extern __shared__ float4 shared[];
  const auto slot = [&](int i) -> Value& {
    return reinterpret_cast<Value*>(shared)[i * kThreads + threadIdx.x];
  };
  int index = static_cast<int>(blockIdx.x * kThreads + threadIdx.x);
  const bool is_inside = index < program.count;
  int position[kMaxAxes] = {};
#pragma unroll
  for (int axis = 0; axis < kMaxAxes; ++axis) {
    if (axis < 2 || program.rank > 2) position[axis] = program.lengths[axis].Peel(index);
  }
  position[0] *= kWidth;
  const auto offset_of = [&](const Access& access) {
    int offset = position[0] * access.strides[0] + position[1] * access.strides[1];
    if (program.rank <= 2) return offset;
#pragma unroll
    for (int axis = 2; axis < kMaxAxes; ++axis) offset += position[axis] * access.strides[axis];
    return offset;
  };
  if (kWidth == 1) {
    // A small Map mostly waits for its program, which can come while the kernel before still runs.
    int touched = 0;
    for (int i = 0; i < program.num_accesses; ++i) touched |= program.accesses[i].strides[0];
    for (int i = 0; i < program.num_steps; i += 4) touched |= program.steps[i].slot;
    slot(0).at[0] = __int_as_float(touched);
  }
  AwaitEarlierKernels();
  if (!is_inside) return;

  for (int i = program.num_results; i < program.num_accesses; ++i) {
    const Access& access = program.accesses[i];
    const int offset = offset_of(access);
    const auto* floats = static_cast<const float*>(access.array);
    Value& value = slot(access.slot);
    if (access.is_whole) {
      StartCopy<kWidth>(&value, floats + offset);
      continue;
    }
    Value loaded;
    for (int j = 0; j < kWidth; ++j) {
      const int at = offset + j * access.strides[0];
      loaded.at[j] = access.is_position ? static_cast<float>(at) : Load(access.dtype, floats, at);
    }
    value = loaded;
  }
  EndCopyGroup();
  AwaitCopyGroups<0>();

  for (int i = 0; i < program.num_steps; ++i) {
    const Step step = program.steps[i];
    const uint8_t* from = step.instruction.arguments;
    Value x = slot(from[0]);
    const Value y = slot(from[1]);
    const Value z = slot(from[2]);
#pragma unroll
    for (int j = 0; j < kWidth; ++j) x.at[j] = Compute(step.instruction, x.at[j], y.at[j], z.at[j]);
    slot(step.slot) = x;
  }

  for (int i = 0; i < program.num_results; ++i) {
    const Access& access = program.accesses[i];
    const int offset = offset_of(access);
    const Value value = slot(access.slot);
    if (access.is_whole) {
      value.StoreAt(static_cast<float*>(access.array) + offset);
      continue;
    }
    for (int j = 0; j < kWidth; ++j) {
      Store(access.dtype, access.array, offset + j * access.strides[0], value.at[j]);
    }
  }
}

bool ReadsOperand(const Instruction& instruction) {
  return instruction.function == Function::kLoad || instruction.function == Function::kPosition;
}

// Fills in all but what depends on the width. Returns the number of slots, or nothing if an offset
// needs more than 32 bits.
std::optional<int> Translate(const Map& map, const Pointers& pointers, Program& program) {
  const auto add_access = [&](int operand, int slot, bool is_position) {
    if (program.num_accesses == kMaxPointers) return false;
    Access& access = program.accesses[program.num_accesses++];
    access = {pointers.at[operand], map.operands[operand].dtype, static_cast<uint8_t>(slot),
              is_position};
    int64_t reach = 0;
    for (int axis = 0; axis < map.rank; ++axis) {
      const int64_t stride = map.operands[operand].strides[axis];
      reach += std::abs(stride) * map.lengths[axis];
      access.strides[map.rank - 1 - axis] = static_cast<int>(stride);
    }
    return reach <= INT_MAX;
  };

  // An argument that a function lacks is instruction 0, which does no harm.
  int last_reader[kMaxInstructions] = {};
  for (int i = 0; i < map.num_instructions; ++i) {
    if (ReadsOperand(map.instructions[i])) continue;
    for (const uint8_t argument : map.instructions[i].arguments) last_reader[argument] = i;
  }
  for (int i = 0; i < map.num_results; ++i) {
    last_reader[map.operands[i].source] = kMaxInstructions;
    if (!add_access(i, 0, false)) return {};
  }

  uint8_t slot_of[kMaxInstructions] = {};
  int busy_until[kMaxInstructions];
  int num_slots = 0;
  const auto assign = [&](int i, int slot) {
    num_slots = std::max(num_slots, slot + 1);
    busy_until[slot] = last_reader[i];
    return slot_of[i] = static_cast<uint8_t>(slot);
  };
  for (int i = 0; i < map.num_instructions; ++i) {
    const Instruction& load = map.instructions[i];
    if (!ReadsOperand(load)) continue;
    const bool is_position = load.function == Function::kPosition;
    int same = 0;
    while (!(map.instructions[same] == load)) ++same;
    if (same < i) {
      slot_of[i] = slot_of[same];
      busy_until[slot_of[i]] = std::max(busy_until[slot_of[i]], last_reader[i]);
    } else if (!add_access(load.arguments[0], assign(i, num_slots), is_position)) {
      return {};
    }
  }
  for (int i = 0; i < map.num_instructions; ++i) {
    Instruction instruction = map.instructions[i];
    if (ReadsOperand(instruction)) continue;
    for (uint8_t& argument : instruction.arguments) argument = slot_of[argument];
    int free = 0;
    while (free < num_slots && busy_until[free] > i) ++free;
    program.steps[program.num_steps++] = {instruction, assign(i, free)};
  }
  for (int i = 0; i < map.num_results; ++i) {
    program.accesses[i].slot = slot_of[map.operands[i].source];
  }
  return num_slots;
}

}  // namespace

bool LaunchTuned(const Map& map, const Pointers& pointers, Target target) {
  if (map.count > INT_MAX - kThreads) return false;
  Program program = {.rank = map.rank, .num_results = map.num_results};
  const std::optional<int> slots = Translate(map, pointers, program);
  if (!slots) return false;
  const size_t narrow_bytes = *slots * kThreads * sizeof(float);
  const bool is_wide = map.count >= kMinWideCount && map.lengths[map.rank - 1] % 4 == 0 &&
                       4 * narrow_bytes <= kMaxSharedBytes;
  const int width = is_wide ? 4 : 1;
  program.count = static_cast<int>(map.count / width);
  for (int axis = 0; axis < map.rank; ++axis) {
    program.lengths[axis] = Divisor(map.lengths[map.rank - 1 - axis] / (axis == 0 ? width : 1));
  }
  for (int i = 0; i < program.num_accesses; ++i) {
    Access& access = program.accesses[i];
    const bool is_packed =
        access.strides[0] == 1 && IsAligned(access.array) &&
        std::all_of(access.strides + 1, std::end(access.strides), [](int s) { return s % 4 == 0; });
    access.is_whole =
        access.dtype == DType::kFloat && !access.is_position && (!is_wide || is_packed);
  }
  Grid grid(PiecesOf(program.count, kThreads), kThreads);
  grid.shared_bytes = width * narrow_bytes;
  Launch(is_wide ? RunProgram<4> : RunProgram<1>, grid, target, program);
  return true;
}

}  // namespace tenon::device::cuda
