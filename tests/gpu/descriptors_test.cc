// Each test computes what a library's documentation says that a descriptor means, and compares that
// with the primitive's own body.
#include "core/cuda/descriptors.h"

#include <barrier>
#include <catch2/catch.hpp>
#include <thread>
#include <vector>

#include "core/device/layer_bodies.h"

namespace tenon::device::cuda {
namespace {

// Small integers, whose sums are exact in any order.
std::vector<float> Numbers(int64_t count, int seed) {
  std::vector<float> numbers(count);
  for (int64_t i = 0; i < count; ++i) numbers[i] = static_cast<float>((i * 7 + seed) % 11 - 5);
  return numbers;
}

template <typename Primitive>
void RunAll(const Primitive& work, const Pointers& pointers) {
  for (int64_t task = 0; task < Count(work); ++task) Run(work, pointers, task, Alone());
}

void* Address(uintptr_t bits) { return reinterpret_cast<void*>(bits); }

TEST_CASE("a row-major product is cuBLASLt's column-major one") {
  const bool flips_a = GENERATE(false, true);
  const bool flips_b = GENERATE(false, true);
  const Gemm gemm{DType::kFloat, 2, 3, 4, 5, {7, 40, flips_a}, {6, 31, flips_b}};
  std::vector<float> a = Numbers(80, 1), b = Numbers(62, 2), bias = Numbers(4, 3);
  std::vector<float> residual = Numbers(24, 4), want(24), got(24);
  const Pointers pointers = {{want.data(), a.data(), b.data(), bias.data(), residual.data()}};
  RunAll(gemm, pointers);

  const LtProblem lt = Describe(gemm, pointers).value();
  const auto offset = [](const LtMatrix& matrix, int64_t batch, int64_t row, int64_t column) {
    if (matrix.is_transposed != 0) std::swap(row, column);
    REQUIRE((row < matrix.rows && column < matrix.columns && matrix.rows <= matrix.leading));
    return batch * matrix.batch_stride + row + column * matrix.leading;
  };
  const int64_t depth = lt.a.is_transposed != 0 ? lt.a.rows : lt.a.columns;
  for (int64_t batch = 0; batch < lt.batch; ++batch) {
    for (int64_t row = 0; row < lt.d.rows; ++row) {
      for (int64_t column = 0; column < lt.d.columns; ++column) {
        float sum = bias.at(row) + residual.at(offset(lt.c, batch, row, column));
        for (int64_t i = 0; i < depth; ++i) {
          sum += b.at(offset(lt.a, batch, row, i)) * a.at(offset(lt.b, batch, i, column));
        }
        got.at(offset(lt.d, batch, row, column)) = sum;
      }
    }
  }
  CHECK(got == want);
}

TEST_CASE("cuBLASLt is told the alignment that every matrix of a batch has") {
  Gemm gemm{DType::kHalf, 1, 3, 8, 5, {5, 15, false}, {8, 64, false}};
  const Pointers pointers = {{Address(0x1000), Address(0x2020), Address(0x3000), Address(0x4008)}};
  LtProblem lt = Describe(gemm, pointers).value();
  CHECK(std::array{lt.a.alignment, lt.b.alignment, lt.d.alignment, lt.bias_alignment} ==
        std::array<int64_t, 4>{256, 32, 256, 8});
  gemm.batch = 2;
  lt = Describe(gemm, pointers).value();
  CHECK(std::array{lt.a.alignment, lt.b.alignment, lt.d.alignment} ==
        std::array<int64_t, 3>{128, 2, 16});
  gemm.m = int64_t{1} << 31;
  CHECK(!Describe(gemm, pointers));
}

// Calls `visit` with every index of the tensor, and its offset.
template <typename Visit>
void ForEachElement(const DnnTensor& tensor, Visit visit) {
  int count = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) count *= tensor.dims[axis];
  for (int i = 0; i < count; ++i) {
    std::array<int, 5> index = {};
    int offset = 0;
    for (int axis = 0, rest = i; axis < tensor.rank; rest /= tensor.dims[axis++]) {
      offset += (index[axis] = rest % tensor.dims[axis]) * tensor.strides[axis];
    }
    visit(index, offset);
  }
}

TEST_CASE("a convolution is cuDNN's cross-correlation") {
  const Slide depth = GENERATE(Slide{}, Slide{3, 2, 2, 1, 1, 0});
  const Convolution conv{Convolution::Result::kOutput,
                         DType::kFloat,
                         2,
                         2,
                         3,
                         2,
                         {depth, {7, 4, 3, 2, 1, 1}, {6, 6, 2, 1, 2, 1}}};
  const Pixels pixels{conv.axes};
  std::vector<float> image = Numbers(2 * pixels.inputs() * 6, 1);
  std::vector<float> filter = Numbers(4 * pixels.taps() * 3, 2);
  std::vector<float> want(Count(conv)), got(want.size());
  RunAll(conv, {{image.data(), filter.data(), want.data()}});

  const DnnProblem dnn = Describe(conv, {}).value();
  const DnnWindow& window = dnn.window;
  CHECK(window.rank == (depth.input == 1 ? 2 : 3));
  CHECK(dnn.weights.dims[1] * dnn.groups == dnn.input.dims[1]);
  for (int i = 0; i < window.rank; ++i) {
    const int span = (dnn.weights.dims[2 + i] - 1) * window.dilations[i] + 1;
    CHECK(dnn.output.dims[2 + i] ==
          1 + (dnn.input.dims[2 + i] + 2 * window.pads[i] - span) / window.strides[i]);
  }
  ForEachElement(dnn.output, [&](std::array<int, 5> out, int out_offset) {
    ForEachElement(dnn.weights, [&](std::array<int, 5> tap, int tap_offset) {
      if (tap[0] != out[1]) return;
      const int group = out[1] / (dnn.output.dims[1] / dnn.groups);
      int offset = out[0] * dnn.input.strides[0] +
                   (group * dnn.weights.dims[1] + tap[1]) * dnn.input.strides[1];
      for (int i = 0; i < window.rank; ++i) {
        const int at =
            out[2 + i] * window.strides[i] + tap[2 + i] * window.dilations[i] - window.pads[i];
        if (at < 0 || at >= dnn.input.dims[2 + i]) return;
        offset += at * dnn.input.strides[2 + i];
      }
      got.at(out_offset) += image.at(offset) * filter.at(tap_offset);
    });
  });
  CHECK(got == want);
}

TEST_CASE("cuDNN is not given what it cannot express") {
  Pooling pool{true, false, DType::kFloat, 1, 4, {{}, {7, 4, 3, 2, 1, 1}, {8, 4, 2, 2, 1, 0}}};
  const DnnWindow window = Describe(pool, {}).value().window;
  CHECK(window.sizes == std::array{3, 2, 0});
  CHECK(window.pads == std::array{1, 0, 0});
  CHECK(!Describe(pool, {{Address(0x1004)}}));
  SECTION("SAME padding that is all at the end") { pool.axes[2] = {8, 4, 3, 2, 1, 0}; }
  SECTION("more elements than an int counts") { pool.batch = int64_t{1} << 24; }
  SECTION("a gradient") { pool.is_gradient = true; }
  CHECK(!Describe(pool, {}));
}

TEST_CASE("a batch norm is one image of one column") {
  const DnnProblem dnn = Describe(BatchNorm{false, DType::kHalf, 100000, 3, 1e-3f}, {}).value();
  CHECK(dnn.input.dims == std::array{1, 3, 100000, 1, 0});
  CHECK(dnn.input.strides == std::array{300000, 1, 3, 3, 0});
  CHECK(dnn.weights.dims == std::array{1, 3, 1, 1, 0});
  CHECK(!Describe(BatchNorm{false, DType::kHalf, 1, 3, 1e-3f}, {}));
}

// Real threads, in place of a warp's lanes.
struct Threads {
  static constexpr int kSize = 4;
  struct Shared {
    std::barrier<> barrier{kSize};
    const void* values[kSize] = {};
  };

  int lane() const { return index; }
  int size() const { return kSize; }
  template <typename T, typename Combine>
  T Join(T value, Combine combine) const {
    shared->values[index] = &value;
    shared->barrier.arrive_and_wait();
    T total = *static_cast<const T*>(shared->values[kSize - 1]);
    for (int i = 0; i < kSize - 1; ++i)
      total = combine(total, *static_cast<const T*>(shared->values[i]));
    shared->barrier.arrive_and_wait();
    return total;
  }

  Shared* shared;
  int index;
};

template <typename Primitive>
void CheckTeamAgrees(const Primitive& work) {
  std::vector<std::vector<float>> alone;
  for (int i = 0; i < 8; ++i) alone.push_back(Numbers(64, i));
  std::vector<std::vector<float>> together = alone;
  const auto pointers_to = [](std::vector<std::vector<float>>& arrays) {
    Pointers pointers;
    for (size_t i = 0; i < arrays.size(); ++i) pointers.at[i] = arrays[i].data();
    return pointers;
  };
  RunAll(work, pointers_to(alone));
  Threads::Shared shared;
  std::vector<std::jthread> threads(Threads::kSize);
  for (int lane = 0; lane < Threads::kSize; ++lane) {
    threads[lane] = std::jthread([&, lane] {
      for (int64_t task = 0; task < Count(work); ++task) {
        Run(work, pointers_to(together), task, Threads{&shared, lane});
      }
    });
  }
  threads.clear();
  for (size_t i = 0; i < alone.size(); ++i) CHECK_THAT(together[i], Catch::Approx(alone[i]));
}

TEST_CASE("a team of lanes computes what one thread does") {
  // Shorter and longer than the team.
  const int64_t length = GENERATE(3, 13);
  for (const Rows::Kind kind : {Rows::Kind::kSoftmax, Rows::Kind::kLayerNorm}) {
    CheckTeamAgrees(Rows{kind, DType::kFloat, 2, length, 0.1f});
  }
  for (const bool is_gradient : {false, true}) {
    CheckTeamAgrees(BatchNorm{is_gradient, DType::kFloat, length, 2, 0.1f});
  }
  Reduce reduce{{.count = 2 * length, .lengths = {2 * length}, .rank = 1, .num_instructions = 1}};
  reduce.length = length;
  reduce.program.operands[1].strides[0] = 1;
  reduce.program.instructions[0] = {Function::kLoad, {1}};
  for (const Combiner combiner : {Combiner::kSum, Combiner::kMin, Combiner::kArgMax}) {
    reduce.combiner = combiner;
    reduce.pieces = combiner == Combiner::kArgMax ? 1 : 2;
    CheckTeamAgrees(reduce);
  }
}

}  // namespace
}  // namespace tenon::device::cuda
