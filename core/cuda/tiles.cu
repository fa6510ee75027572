// Float32 products and convolutions in one kernel with their tails. The libraries' tiles are too
// large to spread a small problem over the device, and they fuse few tails.
#include <algorithm>

#include "core/cuda/launch.h"

namespace tenon::device::cuda {
namespace {

using Four = Floats<4>;

// out[m, n] = a[m, k] b[k, n], where row i of `a` is the window of output pixel i in some images.
// A plain matrix is an image of one row, under a window of one pixel.
struct Problem {
  int m;
  int n;
  int k;
  ShortSlide rows;
  ShortSlide columns;
  Divisor channels;
  int pixel_stride;
  int b_leading;
  int64_t a_batch_stride;
  int64_t b_batch_stride;
  Instruction activation;

  const float* a = nullptr;
  const float* b = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  float* out = nullptr;
  // Whether four elements can be moved at a time.
  bool is_a_wide = false;
  bool is_b_wide = false;
  bool is_out_wide = false;
};

// A block computes kRows by kColumns results, and each thread kOwnRows by kOwnColumns of them.
// Threads beyond those that this takes form further slices, which share out the depth.
template <int Rows, int Columns, int OwnRows, int OwnColumns, int Depth, int Stages>
struct Tiling {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kOwnRows = OwnRows;
  static constexpr int kOwnColumns = OwnColumns;
  static constexpr int kDepth = Depth;    // Of one stage in shared memory.
  static constexpr int kStages = Stages;  // All but one are being loaded.

  static constexpr int kDown = kRows / kOwnRows;
  static constexpr int kAcross = kColumns / kOwnColumns;
  static constexpr int kSlices = kBlockSize / (kDown * kAcross);
  static_assert(kDepth % (4 * kSlices) == 0);

  // The padding keeps neighbouring rows in different banks.
  static constexpr int kDeepPitch = kDepth + 4;
  static constexpr int kWidePitch = kColumns + 4;
  static constexpr int kFloatsOfA = kRows * kDeepPitch;
  static constexpr int kFloatsOfStage =
      kFloatsOfA + std::max(kColumns * kDeepPitch, kDepth* kWidePitch);
  static constexpr int kSharedBytes =
      sizeof(float) * std::max(kStages * kFloatsOfStage, kSlices* kRows* kWidePitch);
};

// Deals a tile out to the block's threads, in fours along its rows. A thread's are in one column.
template <int kHeight, int kWidth>
struct Share {
  static constexpr int kRowStep = kBlockSize / (kWidth / 4);
  static constexpr int kCount = (kHeight + kRowStep - 1) / kRowStep;

  __device__ static int Row(int i) {
    return static_cast<int>(threadIdx.x) / (kWidth / 4) + i * kRowStep;
  }
  __device__ static int Column() { return static_cast<int>(threadIdx.x) % (kWidth / 4) * 4; }
  __device__ static bool Has(int i) { return kHeight % kRowStep == 0 || Row(i) < kHeight; }
};

template <typename T>
class WindowLoader {
 public:
  __device__ WindowLoader(const Problem& p, int first_row)
      : p_(p), a_(p.a + blockIdx.y * p.a_batch_stride) {
#pragma unroll
    for (int i = 0; i < Own::kCount; ++i) {
      // Rows past the end repeat the last one, and their results are dropped.
      int image = min(first_row + Own::Row(i), p.m - 1);
      left_[i] = p.columns.output.Peel(image) * p.columns.stride - p.columns.pad;
      top_[i] = p.rows.output.Peel(image) * p.rows.stride - p.rows.pad;
      image_top_[i] = image * p.rows.input;
    }
  }

  __device__ void Start(float* tile, int first_k) const {
    if (p_.is_a_wide) return StartColumn<4>(tile, first_k, Own::Column());
#pragma unroll 1
    for (int j = 0; j < 4; ++j) StartColumn<1>(tile, first_k, Own::Column() + j);
  }

 private:
  using Own = Share<T::kRows, T::kDepth>;

  template <int kWidth>
  __device__ void StartColumn(float* tile, int first_k, int column) const {
    const bool is_term = first_k + column < p_.k;
    int tap = is_term ? first_k + column : 0;
    const int channel = p_.channels.Peel(tap);
    const int right = p_.columns.taps.Peel(tap) * p_.columns.dilation;
    const int down = tap * p_.rows.dilation;
#pragma unroll
    for (int i = 0; i < Own::kCount; ++i) {
      const int y = top_[i] + down;
      const int x = left_[i] + right;
      const bool is_inside = is_term && p_.rows.Holds(y) && p_.columns.Holds(x);
      const int at =
          is_inside ? ((image_top_[i] + y) * p_.columns.input + x) * p_.pixel_stride + channel : 0;
      if (Own::Has(i))
        StartCopy<kWidth>(tile + Own::Row(i) * T::kDeepPitch + column, a_ + at, is_inside);
    }
  }

  const Problem& p_;
  const float* a_;
  int image_top_[Own::kCount];
  int top_[Own::kCount];
  int left_[Own::kCount];
};

// Starts to load the tile of `b`, which is stored as `height` rows of `width`, that begins at a
// certain row and column.
template <int kHeight, int kWidth>
__device__ void StartTileOfB(const Problem& p, float* tile, int height, int width, int top,
                             int left) {
  using Own = Share<kHeight, kWidth>;
  const float* b = p.b + blockIdx.y * p.b_batch_stride;
  const auto start = [&]<int kFloats>(Floats<kFloats>, int column) {
#pragma unroll
    for (int i = 0; i < Own::kCount; ++i) {
      const int row = Own::Row(i);
      const bool is_inside = top + row < height && left + column < width;
      const int at = is_inside ? (top + row) * p.b_leading + left + column : 0;
      if (Own::Has(i)) StartCopy<kFloats>(tile + row * (kWidth + 4) + column, b + at, is_inside);
    }
  };
  if (p.is_b_wide) return start(Four{}, Own::Column());
#pragma unroll 1
  for (int j = 0; j < 4; ++j) start(Floats<1>{}, Own::Column() + j);
}

// Adds up the slices' sums, and stores their tails.
template <typename T, int kWidth>
__device__ void StoreTile(const Problem& p, const float* sums, int first_row, int first_column) {
  using Value = Floats<kWidth>;
  constexpr int kPerRow = T::kColumns / kWidth;
  constexpr int kRowStep = kBlockSize / kPerRow;
  constexpr int kAtOnce = kWidth > 1 && T::kRows >= 4 * kRowStep ? 4 : 1;
  const int column = static_cast<int>(threadIdx.x) % kPerRow * kWidth;
  if (first_column + column >= p.n) return;
  const int height = min(T::kRows, p.m - first_row);
  const int64_t corner = (int64_t{blockIdx.y} * p.m + first_row) * p.n + first_column + column;
  const Value bias = Value::At(p.bias, first_column + column);
#pragma unroll 1
  for (int top = static_cast<int>(threadIdx.x) / kPerRow; top < height; top += kAtOnce * kRowStep) {
    Value residuals[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int64_t row = min(top + i * kRowStep, height - 1);
      residuals[i] = Value::At(p.residual, corner + row * p.n);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int row = top + i * kRowStep;
      if (row >= height) break;
      Value sum = Value::At(sums + row * T::kWidePitch + column);
#pragma unroll 16
      for (int slice = 1; slice < T::kSlices; ++slice) {
        sum = sum + Value::At(sums + (slice * T::kRows + row) * T::kWidePitch + column);
      }
      Activated(p.activation, sum + bias + residuals[i])
          .StoreAt(p.out + corner + int64_t{row} * p.n);
    }
  }
}

template <typename T, bool kIsBTransposed>
__global__ void __launch_bounds__(kBlockSize, 2) Multiply(const __grid_constant__ Problem p) {
  extern __shared__ float4 shared[];
  float* const stages = reinterpret_cast<float*>(shared);
  const int tiles_across = (p.n + T::kColumns - 1) / T::kColumns;
  const int first_row = static_cast<int>(blockIdx.x) / tiles_across * T::kRows;
  const int first_column = static_cast<int>(blockIdx.x) % tiles_across * T::kColumns;
  const int across = static_cast<int>(threadIdx.x) % T::kAcross;
  const int down = static_cast<int>(threadIdx.x) / T::kAcross % T::kDown;
  const int slice = static_cast<int>(threadIdx.x) / (T::kAcross * T::kDown);
  const auto own_row = [&](int i) { return down + i * T::kDown; };
  const auto own_column = [&](int j) {
    return kIsBTransposed ? across + j * T::kAcross : (across + j / 4 * T::kAcross) * 4 + j % 4;
  };

  const WindowLoader<T> windows(p, first_row);
  AwaitEarlierKernels();
  float sums[T::kOwnRows][T::kOwnColumns] = {};
  const int steps = (p.k + T::kDepth - 1) / T::kDepth;
#pragma unroll 1
  for (int step = 1 - T::kStages; step < steps; ++step) {
    if (step >= 0) {
      AwaitCopyGroups<T::kStages - 2>();
      __syncthreads();
    }
    if (const int ahead = step + T::kStages - 1; ahead < steps) {
      float* tile = stages + ahead % T::kStages * T::kFloatsOfStage;
      const int first_k = ahead * T::kDepth;
      windows.Start(tile, first_k);
      tile += T::kFloatsOfA;
      if constexpr (kIsBTransposed) {
        StartTileOfB<T::kColumns, T::kDepth>(p, tile, p.n, p.k, first_column, first_k);
      } else {
        StartTileOfB<T::kDepth, T::kColumns>(p, tile, p.k, p.n, first_k, first_column);
      }
    }
    EndCopyGroup();
    if (step < 0) continue;

    const float* a = stages + step % T::kStages * T::kFloatsOfStage;
    const float* b = a + T::kFloatsOfA;
#pragma unroll
    for (int round = 0; round < T::kDepth / (4 * T::kSlices); ++round) {
      const int k = 4 * (round * T::kSlices + slice);
      Four left[T::kOwnRows];
#pragma unroll
      for (int i = 0; i < T::kOwnRows; ++i) left[i] = Four::At(a + own_row(i) * T::kDeepPitch + k);
      // Each load gives four terms of one column, or one term of four columns.
#pragma unroll
      for (int j = 0; j < T::kOwnColumns; ++j) {
        const Four right =
            Four::At(kIsBTransposed ? b + own_column(j) * T::kDeepPitch + k
                                    : b + (k + j % 4) * T::kWidePitch + own_column(j / 4 * 4));
#pragma unroll
        for (int e = 0; e < 4; ++e) {
#pragma unroll
          for (int i = 0; i < T::kOwnRows; ++i) {
            sums[i][kIsBTransposed ? j : j / 4 * 4 + e] +=
                left[i].at[kIsBTransposed ? e : j % 4] * right.at[e];
          }
        }
      }
    }
  }

  __syncthreads();
#pragma unroll
  for (int i = 0; i < T::kOwnRows; ++i) {
#pragma unroll
    for (int j = 0; j < T::kOwnColumns; ++j) {
      stages[(slice * T::kRows + own_row(i)) * T::kWidePitch + own_column(j)] = sums[i][j];
    }
  }
  __syncthreads();
  p.is_out_wide ? StoreTile<T, 4>(p, stages, first_row, first_column)
                : StoreTile<T, 1>(p, stages, first_row, first_column);
}

// The numbers of the pointers.
struct Roles {
  int a;
  int b;
  int out;
};

template <typename T>
void AddWay(const Problem& problem, int64_t batch, bool is_b_transposed, Roles roles, Target target,
            std::vector<Way>& ways) {
  // Slicing only pays while there are few tiles.
  constexpr int64_t kMaxSlicedTiles = 4096;
  const int64_t tiles = PiecesOf(problem.m, T::kRows) * PiecesOf(problem.n, T::kColumns);
  if (tiles * batch > (T::kSlices > 2 ? kMaxSlicedTiles : INT_MAX)) return;
  Grid grid(tiles);
  grid.blocks.y = static_cast<unsigned>(batch);
  grid.shared_bytes = T::kSharedBytes;
  const auto kernel = is_b_transposed ? Multiply<T, true> : Multiply<T, false>;
  Check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, T::kSharedBytes),
        "cudaFuncSetAttribute");
  ways.push_back([=](const Pointers& pointers) {
    Problem p = problem;
    p.a = static_cast<const float*>(pointers.at[roles.a]);
    p.b = static_cast<const float*>(pointers.at[roles.b]);
    p.bias = static_cast<const float*>(pointers.at[kBias]);
    p.residual = static_cast<const float*>(pointers.at[kResidual]);
    p.out = static_cast<float*>(pointers.at[roles.out]);
    p.is_a_wide = IsAligned(p.a) && (p.channels.value | p.pixel_stride | p.a_batch_stride) % 4 == 0;
    p.is_b_wide =
        IsAligned(p.b) && ((is_b_transposed ? p.k : p.n) | p.b_leading | p.b_batch_stride) % 4 == 0;
    p.is_out_wide = IsAligned(p.out) && IsAligned(p.bias) && IsAligned(p.residual) && p.n % 4 == 0;
    Launch(kernel, grid, target, p);
  });
}

std::vector<Way> Ways(const Problem& problem, int64_t batch, bool is_b_transposed, Roles roles,
                      Target target) {
  std::vector<Way> ways;
  const auto add = [&]<typename... Tilings>(Tilings...) {
    (AddWay<Tilings>(problem, batch, is_b_transposed, roles, target, ways), ...);
  };
  add(Tiling<128, 64, 8, 4, 16, 3>(), Tiling<128, 32, 4, 4, 16, 3>(), Tiling<64, 64, 8, 4, 32, 3>(),
      Tiling<32, 32, 4, 4, 64, 4>(), Tiling<16, 32, 4, 4, 64, 4>(), Tiling<16, 16, 4, 4, 128, 4>(),
      Tiling<4, 16, 4, 4, 256, 3>());
  return ways;
}

// With room to round up to whole tiles.
bool IsSmall(int64_t count) { return count <= INT_MAX - 1024; }

}  // namespace

std::vector<Way> TiledWays(const Gemm& gemm, Target target) {
  constexpr int64_t kMaxBatch = 65535;  // A grid's height.
  const Slide columns = {gemm.m, gemm.m};
  if (gemm.dtype != DType::kFloat || gemm.a.is_transposed || gemm.batch > kMaxBatch ||
      !ShortSlide::Fits(columns) || !IsSmall(gemm.m * gemm.a.leading) ||
      !IsSmall((gemm.b.is_transposed ? gemm.n : gemm.k) * gemm.b.leading)) {
    return {};
  }
  const Problem problem = {static_cast<int>(gemm.m),
                           static_cast<int>(gemm.n),
                           static_cast<int>(gemm.k),
                           ShortSlide({}),
                           ShortSlide(columns),
                           Divisor(gemm.k),
                           static_cast<int>(gemm.a.leading),
                           static_cast<int>(gemm.b.leading),
                           gemm.a.batch_stride,
                           gemm.b.batch_stride,
                           gemm.activation};
  return Ways(problem, gemm.batch, gemm.b.is_transposed, {1, 2, 0}, target);
}

std::vector<Way> TiledWays(const Convolution& conv, Target target) {
  const auto& [depth, rows, columns] = conv.axes;
  const int64_t m = conv.batch * rows.output * columns.output;
  const int64_t k = rows.taps * columns.taps * conv.in_channels;
  if (conv.result != Convolution::Result::kOutput || conv.dtype != DType::kFloat ||
      conv.groups != 1 || depth != Slide() || !ShortSlide::Fits(rows) ||
      !ShortSlide::Fits(columns) || !IsSmall(m) || !IsSmall(k * conv.out_channels) ||
      !IsSmall(conv.batch * rows.input * columns.input * conv.in_channels)) {
    return {};
  }
  const Problem problem = {static_cast<int>(m),
                           static_cast<int>(conv.out_channels),
                           static_cast<int>(k),
                           ShortSlide(rows),
                           ShortSlide(columns),
                           Divisor(conv.in_channels),
                           static_cast<int>(conv.in_channels),
                           static_cast<int>(k),
                           0,
                           0,
                           conv.activation};
  return Ways(problem, 1, true, {0, 1, 2}, target);
}

}  // namespace tenon::device::cuda
