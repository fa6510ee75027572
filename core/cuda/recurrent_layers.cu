// Runs the Recurrences whose cells have a CellForm. A cluster of blocks takes a few rows through
// all the steps. Each unit has a team of lanes in one warp, which keep its weights in registers,
// share out its sums, and then each run the cell for one of the rows. So a step waits only once,
// for the new state.
#include <algorithm>

#include "core/cuda/cell_forms.h"
#include "core/cuda/launch.h"
#include "core/cuda/layer_layout.h"

#if __CUDA_ARCH__ >= 900
#include "core/cuda/state_exchange.h"
#endif

namespace tenon::device::cuda {
namespace {

using Four = Floats<4>;
using Kind = CellForm::Kind;

template <Kind kKind>
constexpr int kGatesOf = CellForm::GatesOf(kKind);

struct Input {
  const float* array;  // Null stands for zeros.
  int64_t strides[3];
};

struct Sum {
  Input sequence;
  Input biases[2];
  float constant;
  int first_column;
};

struct Layer {
  int steps;
  int batch;
  int units;
  int columns;
  bool is_usual;  // The gating is a sigmoid, and the activation tanh.
  Instruction gating;
  Instruction activation;
  const float* initial;
  const float* weights;
  Input carry;
  Sum sums[4];
  float* results[CellForm::kMaxResults];  // Dense, or null.
  bool is_carry[CellForm::kMaxResults];
};

#if __CUDA_ARCH__ >= 900

// Returns h.
template <Kind kKind, typename Gating, typename Activation>
__device__ float RunCell(const float* sums, float& carry, Gating s, Activation t) {
  if constexpr (kKind == Kind::kLstm) {
    const float shown = s(sums[3]);
    carry = s(sums[0]) * carry + s(sums[1]) * t(sums[2]);
    return shown * t(carry);
  } else if constexpr (kKind == Kind::kGru) {
    const float kept = s(sums[0]);
    return carry = kept * carry + (1 - kept) * t(s(sums[1]) * sums[2] + sums[3]);
  } else {
    return t(sums[0]);
  }
}

template <Kind kKind>
__device__ float RunCell(const Layer& layer, const float* sums, float& carry) {
  if (layer.is_usual) {
    // An exact division branches, which would keep the gates from overlapping.
    const auto sigmoid = [](float x) { return __fdividef(1, 1 + expf(-x)); };
    return RunCell<kKind>(sums, carry, sigmoid, [](float x) { return tanhf(x); });
  }
  return RunCell<kKind>(
      sums, carry, [&](float x) { return Activated<1>(layer.gating, {x}).at[0]; },
      [&](float x) { return Activated<1>(layer.activation, {x}).at[0]; });
}

// A lane's share of one unit's weights. It is every `lanes`th four of each gate's column.
template <Kind kKind>
class Weights {
 public:
  static constexpr int kGates = kGatesOf<kKind>;

  __device__ Weights(const Layer& layer, const LayerLayout& layout, int unit, int lane,
                     Four* shared)
      : runs_(layout.runs), lanes_(layout.lanes), lane_(lane), spilled_(shared + threadIdx.x) {
    const auto load = [&](int run, int four, int gate) {
      const int first = FirstOf(run, four);
      const float* column = layer.weights + layer.sums[gate].first_column + unit;
      Four loaded;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        loaded.at[i] = first + i < layer.units ? column[(first + i) * layer.columns] : 0;
      }
      return loaded;
    };
    ForEach([&](int run, int four, int gate, Four& weights) { weights = load(run, four, gate); });
  }

  __device__ void AddProducts(const float* state, float* sums) {
    ForEach([&](int run, int four, int gate, const Four& place) {
      const Four weights = place;
      const Four values = Four::At(state + FirstOf(run, four));
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[gate] += values.at[i] * weights.at[i];
    });
  }

 private:
  static constexpr int kRun = LayerLayout::kRun;
  static constexpr int kHeldRuns = LayerLayout::kHeldColumns / kGates;
  static constexpr int kFours = kRun / 4 * kGates;  // To a run.

  __device__ int FirstOf(int run, int four) const {
    return run * kRun * lanes_ + (four * lanes_ + lane_) * 4;
  }

  template <typename Visit>
  __device__ void ForEach(Visit visit) {
#pragma unroll
    for (int run = 0; run < kHeldRuns; ++run) {
      if (run > 0 && run >= runs_) return;
#pragma unroll
      for (int i = 0; i < kFours; ++i) visit(run, i / kGates, i % kGates, held_[run][i]);
    }
#pragma unroll 1
    for (int run = kHeldRuns; run < runs_; ++run) {
      Four* fours = spilled_ + (run - kHeldRuns) * kFours * blockDim.x;
#pragma unroll
      for (int i = 0; i < kFours; ++i) visit(run, i / kGates, i % kGates, fours[i * blockDim.x]);
    }
  }

  const int runs_;
  const int lanes_;
  const int lane_;
  Four* const spilled_;
  Four held_[kHeldRuns][kFours];
};

#endif

template <Kind kKind>
__global__ void __launch_bounds__(kBlockSize, 1)
    RunLayer(const __grid_constant__ Layer layer, const __grid_constant__ LayerLayout layout) {
#if __CUDA_ARCH__ >= 900
  constexpr int kGates = kGatesOf<kKind>;
  constexpr int kSums = kKind == Kind::kSimple ? 1 : 4;
  const int thread = static_cast<int>(threadIdx.x);
  const int block = static_cast<int>(blockIdx.x);
  // Neighbouring threads have neighbouring units, and so read the same part of the state.
  const int teams = kWarpSize / layout.lanes;
  const int lane = thread % kWarpSize / teams;
  const int first_unit = (block % layout.parts * layout.warps + thread / kWarpSize) * teams;
  const int first_row = block / layout.parts * layout.rows;
  const int rows = min(layout.rows, layer.batch - first_row);
  // Lanes that have the same row share out its sending.
  const int own_row = lane % rows;
  const int copy = lane / rows;
  const int copies = layout.lanes / rows;
  const bool is_spare = first_unit + thread % teams >= layer.units || copy >= copies;
  const int unit = min(first_unit + thread % teams, layer.units - 1);
  const int64_t row = first_row + own_row;
  const int width = layout.width;

  // LayOut counts these.
  extern __shared__ float4 shared[];
  const StateExchange exchange(shared, layout.parts, rows * layer.units * sizeof(float));
  float* const states = reinterpret_cast<float*>(shared + 1);
  Four* const spilled = reinterpret_cast<Four*>(states + 2 * rows * width);
  const auto state_at = [&](int step) { return states + (step & 1) * rows * width; };
  const auto start_of = [&](const Input& input) {
    return input.array + row * input.strides[1] + unit * input.strides[2];
  };
  const auto first_of = [&](const Input& input) { return input.array ? *start_of(input) : 0; };

  AwaitEarlierKernels();
  Weights<kKind> weights(layer, layout, unit, lane, spilled);
  float carry = first_of(layer.carry);
  float biases[kSums];
  float inputs[kSums];
  const float* sequences[kSums];
#pragma unroll
  for (int i = 0; i < kSums; ++i) {
    const Sum& sum = layer.sums[i];
    biases[i] = first_of(sum.biases[0]) + first_of(sum.biases[1]) + sum.constant;
    inputs[i] = first_of(sum.sequence);
    sequences[i] = start_of(sum.sequence);
  }
  for (int i = thread; i < 2 * rows * width; i += blockDim.x) {
    const bool is_given = i < rows * width && i % width < layer.units;
    states[i] = is_given ? layer.initial[(first_row + i / width) * layer.units + i % width] : 0;
  }
  exchange.Open();
  if (first_unit >= layer.units) return;

  int64_t result_at = row * layer.units + unit;
#pragma unroll 1
  for (int step = 0; step < layer.steps; ++step) {
    const bool is_last = step + 1 == layer.steps;
    float sums[kSums];
#pragma unroll
    for (int i = 0; i < kSums; ++i) {
      sums[i] = inputs[i] + biases[i];
      // A step ahead, which hides the wait for it.
      sequences[i] += layer.sums[i].sequence.strides[0];
      if (!is_last && layer.sums[i].sequence.array) inputs[i] = *sequences[i];
    }
    if (step > 0) exchange.Await(step);

#pragma unroll 1
    for (int i = 0; i < rows; ++i) {
      float products[kGates] = {};
      weights.AddProducts(state_at(step) + i * width, products);
#pragma unroll
      for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
        if (distance < teams) break;
#pragma unroll
        for (float& product : products) product += __shfl_xor_sync(~0u, product, distance);
      }
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        if (i == own_row) sums[gate] += products[gate];
      }
    }
    const float h = RunCell<kKind>(layer, sums, carry);

    __syncwarp();
    // Nothing is sent to a block that might have ended.
    if (!is_spare && !is_last) {
      exchange.Send(step + 1, state_at(step + 1) + own_row * width + unit, h, copy, copies);
    }
#pragma unroll
    for (int i = 0; i < CellForm::kMaxResults; ++i) {
      if (!is_spare && copy == 0 && layer.results[i]) {
        layer.results[i][result_at] = layer.is_carry[i] ? carry : h;
      }
    }
    result_at += layer.batch * layer.units;
  }
#endif
}

using Kernel = void (*)(Layer, LayerLayout);

Kernel KernelOf(Kind kind) {
  return kind == Kind::kLstm  ? RunLayer<Kind::kLstm>
         : kind == Kind::kGru ? RunLayer<Kind::kGru>
                              : RunLayer<Kind::kSimple>;
}

Layer LayerOf(const Recurrence& work, const CellForm& form, const Pointers& pointers) {
  const Map& cell = work.cell;
  const auto input = [&](int operand) -> Input {
    if (operand == CellForm::kNone) return {};
    const int64_t* strides = cell.operands[operand].strides;
    return {static_cast<const float*>(pointers.at[operand]), {strides[0], strides[1], strides[2]}};
  };
  const auto units = static_cast<int>(cell.lengths[2]);
  Layer layer = {.steps = static_cast<int>(cell.lengths[0]),
                 .batch = static_cast<int>(cell.lengths[1]),
                 .units = units,
                 .columns = static_cast<int>(work.gates) * units,
                 .is_usual = form.gating.function == Function::kSigmoid &&
                             form.activation.function == Function::kTanh,
                 .gating = form.gating,
                 .activation = form.activation,
                 .initial = static_cast<const float*>(pointers.at[Recurrence::kState]),
                 .weights = static_cast<const float*>(pointers.at[Recurrence::kWeights]),
                 .carry = input(form.carry)};
  std::ranges::transform(form.sums, layer.sums, [&](const CellForm::Sum& sum) {
    return Sum{input(sum.sequence),
               {input(sum.biases[0]), input(sum.biases[1])},
               sum.constant,
               sum.gate * units};
  });
  for (int i = 0; i < cell.num_results; ++i) {
    layer.results[i] = static_cast<float*>(pointers.at[i]);
    layer.is_carry[i] = form.is_carry[i];
  }
  return layer;
}

Capacity CapacityFor(Kernel kernel, Target target) {
  Check(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, target.local_bytes),
      "cudaFuncSetAttribute");
  Capacity capacity = {target.local_bytes};
  for (unsigned parts = 1; parts <= Recurrence::kMaxParts; ++parts) {
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {parts, 1, 1};
    const cudaLaunchConfig_t config = {parts,   kBlockSize, static_cast<size_t>(target.local_bytes),
                                       nullptr, &cluster,   1};
    Check(cudaOccupancyMaxActiveClusters(&capacity.clusters[parts], kernel, &config),
          "cudaOccupancyMaxActiveClusters");
  }
  return capacity;
}

void LaunchLayer(const Layer& layer, Kind kind, const LayerLayout& layout, Target target) {
  Grid grid(PiecesOf(layer.batch, layout.rows) * layout.parts, layout.warps * kWarpSize);
  grid.cluster_blocks = layout.parts;
  grid.shared_bytes = layout.shared_bytes;
  Launch(KernelOf(kind), grid, target, layer, layout);
}

}  // namespace

bool LaunchTuned(const Recurrence& work, const Pointers& pointers, Target target) {
  const std::optional<CellForm> form = CellReader(work).Read();
  if (!form) return false;
  const Layer layer = LayerOf(work, *form, pointers);
  const std::optional<LayerLayout> layout =
      ChooseLayout({CellForm::GatesOf(form->kind), layer.units, layer.batch},
                   CapacityFor(KernelOf(form->kind), target));
  if (layout) LaunchLayer(layer, form->kind, *layout, target);
  return layout.has_value();
}

}  // namespace tenon::device::cuda
